import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from brainpatterns.learning import examples as examples_module
from brainpatterns.learning import kernels, ridge
from brainpatterns.learning.estimator import Estimator
from brainpatterns.learning.examples import Examples, Layout
from brainpatterns.learning.focal import FEATURES, focal_fits
from brainpatterns.learning.folds import at_most, deal_folds, shuffled_rows
from brainpatterns.learning.steps import Adjustment, Learned, LinearScorer, two_sided

LAYOUT = Layout((150, 150), mirrored=True)
DIFFUSE = np.tile(np.r_[np.full(150, 0.15), np.zeros(150)], 2)
AGEING = np.random.default_rng(5).standard_normal(600) * 0.3 + DIFFUSE
UNSEEN = np.arange(2000) % 2.0


def simulate(values, effect, seed=0):
    """Noise, with `effect` added in proportion to each value."""
    noise = np.random.default_rng(seed).standard_normal((len(values), LAYOUT.width))
    return (noise + values[:, None] * effect).astype(np.float32)


def fit_with_held_out(features, values, classes=2, people=None, covariates=None):
    return Estimator.fit(
        ridge.RidgeLearner(LAYOUT), Examples.of(features, values, classes, people, covariates)
    )


def fit(*examples, **more):
    return fit_with_held_out(*examples, **more)[0]


def outputs(estimator, features, covariates=None):
    return estimator.outputs(features, np.empty((len(features), 0)) if covariates is None else covariates)


def test_probabilities_are_calibrated_on_new_people():
    values = np.arange(200) % 2.0
    p = outputs(fit(simulate(values, DIFFUSE), values), simulate(UNSEEN, DIFFUSE, 1))[:, 1]
    assert roc_auc_score(UNSEEN, p) > 0.88
    for part in np.array_split(np.argsort(p), 5):
        assert abs(p[part].mean() - UNSEEN[part].mean()) < 0.1


def test_a_rare_class_is_found_no_worse_among_more_controls():
    unseen, recalls = simulate(UNSEEN, 1.5 * DIFFUSE, 1), []
    for count in (100, 700):
        values = 1.0 * (np.arange(count) < 12)
        called = outputs(fit(simulate(values, 1.5 * DIFFUSE), values), unseen).argmax(axis=1)
        recalls.append(called[UNSEEN == 1].mean())
        assert abs(recalls[-1] - (1 - called[UNSEEN == 0].mean())) < 0.2
    assert recalls[1] > recalls[0] - 0.05


def test_repeated_scans_of_noise_give_no_confidence():
    values, people, confidence = np.arange(40) % 2.0, np.repeat(np.arange(40), 3), []
    for seed in range(10):
        features = simulate(values, 0, seed)[people] + 0.1 * simulate(values[people], 0, 50 + seed)
        p = outputs(fit(features, values[people], people=people), simulate(UNSEEN[:200], 0, 99))[:, 1]
        confidence.append(np.abs(p - 0.5).mean())
    assert np.mean(confidence) < 0.08


def test_the_scores_that_calibrate_chose_nothing():
    values = np.arange(20) % 2.0
    aucs = [
        roc_auc_score(values, fit_with_held_out(simulate(values, 0, seed), values)[1][:, 1])
        for seed in range(60)
    ]
    assert 0.43 < np.mean(aucs) < 0.56


def test_a_folds_scores_do_not_depend_on_its_own_labels():
    values, features = np.arange(30) % 2.0, simulate(np.arange(30) % 2.0, DIFFUSE)
    known = Examples.of(features, values, 2)
    folds = known.folds(ridge.FOLDS)
    flipped = Examples.of(features, np.where(folds == 3, 1 - values, values), 2)
    object.__setattr__(flipped, "folds", lambda count: folds)
    first, second = (ridge.RidgeLearner(LAYOUT)(each)[2] for each in (known, flipped))
    np.testing.assert_allclose(first[folds == 3], second[folds == 3], atol=1e-9)
    assert not np.allclose(first[folds != 3], second[folds != 3], atol=1e-3)


def test_one_strong_feature_on_one_side_is_found_among_the_noise():
    effect, values = np.zeros(600), np.arange(30) % 2.0
    effect[500] = 5
    estimator = fit(simulate(values, effect), values)
    assert roc_auc_score(UNSEEN, outputs(estimator, simulate(UNSEEN, effect, 1))[:, 1]) > 0.99
    assert estimator.scorer.weights[:, 1].argmax() == 500


@pytest.fixture(scope="module")
def small():
    random = np.random.default_rng(0)
    people, values = np.array([0, 0, 1, 2, 3, 3, 3, 4, 5, 6, 7, 8, 9, 9]), random.standard_normal(14)
    known = Examples.of(
        simulate(values, 0.2).astype(float), values, 0, people, random.standard_normal((14, 2))
    )
    return kernels.Kernels.of(known, LAYOUT)


def plainly_standardised(known, shares):
    """The features whose plain products are the mixed kernel."""
    adjusted = known.columns() - known.design @ np.linalg.lstsq(known.design, known.columns())[0]
    left, right, parts = adjusted[:, :300], adjusted[:, 300:], []
    for both, side_share in ((left + right, 5 / 6), (left - right, 1 / 6)):
        for block, share in zip(np.hsplit(both, 2), shares, strict=True):
            block = block / (block.std(axis=0) + 0.3 * block.std(axis=0).mean())
            parts.append(block * np.sqrt(share * side_share / np.mean(np.sum(block**2, axis=1))))
    return np.hstack(parts)


def plain_ridge_scores(features, known, train, penalty):
    """Regress features and label on the covariates of the training rows, then one on the other."""
    design = known.design
    adjusted = features - design @ np.linalg.lstsq(design[train], features[train])[0]
    system = adjusted[train].T @ adjusted[train] + penalty * np.eye(features.shape[1])
    return adjusted @ np.linalg.solve(system, adjusted[train].T @ known.targets[train])


def test_the_weights_are_those_of_a_plain_ridge_regression(small):
    known, shares, rows = small.examples, np.array([0.7, 0.3]), np.arange(14)
    dual = kernels.solve_dual(small.mixed(shares, rows, rows), 0.3, known.design, known.residual_targets)
    (weights,) = small.weights([kernels.Dual(shares, rows, dual)])
    expected = plain_ridge_scores(plainly_standardised(known, shares), known, rows, 0.3)
    np.testing.assert_allclose(small.adjustment.columns(known) @ weights, expected, atol=1e-4)


def test_held_out_scores_match_refitting_without_each_person(small):
    known, shares, rows = small.examples, np.array([0.7, 0.3]), np.arange(14)
    scores = kernels.LeavingOut(known, known.targets).scores(small.mixed(shares, rows, rows), 0.3)
    for out in known.people == np.unique(known.people)[:, None]:
        refitted = plain_ridge_scores(plainly_standardised(known, shares), known, ~out, 0.3)
        np.testing.assert_allclose(scores[out], refitted[out], atol=1e-3)


def test_focal_features_have_the_highest_partial_correlations_in_their_subset(small):
    known, rows = small.examples, np.arange(3, 14)
    both = np.c_[known.values, known.columns()][rows]
    both -= known.design[rows] @ np.linalg.lstsq(known.design[rows], both)[0]
    best = np.argsort(-np.abs(np.corrcoef(both.T)[0, 1:]))[:FEATURES]
    assert sorted(best) == focal_fits(small, [rows])(rows).index.tolist()


def test_neither_the_order_of_rows_nor_streaming_changes_a_model(monkeypatch):
    values, order = np.arange(40) % 2.0, np.random.default_rng(0).permutation(40)
    features, unseen = simulate(values, 2 * DIFFUSE), simulate(UNSEEN[:20], 2 * DIFFUSE, 1)
    expected = outputs(fit(features, values), unseen)
    np.testing.assert_allclose(outputs(fit(features[order], values[order]), unseen), expected, atol=1e-4)
    monkeypatch.setattr(examples_module, "_MOST_IN_MEMORY", 0)
    monkeypatch.setattr(examples_module, "_STRIP", 40 * 64)
    np.testing.assert_allclose(outputs(fit(features, values), unseen), expected, atol=1e-4)


def test_a_feature_of_one_or_two_people_leaves_no_trace():
    values = np.arange(20) % 2.0
    features = simulate(values, DIFFUSE)
    features[2:, 7] = 0
    estimator = fit(features, values)
    assert not estimator.scorer.weights[7].any() and not estimator.adjustment.coefficients[:, 7].any()


@pytest.mark.parametrize(("people", "repeats"), [(12, 40), (300, 2)])
def test_a_number_comes_with_an_interval_that_holds(people, repeats):
    covered = []
    for seed in range(repeats):
        known, unknown = np.split(np.random.default_rng(seed).normal(50, 10, people + 200), [people])
        estimator = fit(simulate(known, DIFFUSE / 5, seed), known, 0)
        errors = np.abs(outputs(estimator, simulate(unknown, DIFFUSE / 5, 99))[:, 0] - unknown)
        covered.append(np.mean(errors <= estimator.calibration.half_interval))
    assert 0.85 < np.mean(covered) < 0.95


def older_patients(count, seed):
    random, ill = np.random.default_rng(seed), np.arange(count) % 2.0
    age = (random.standard_normal(count) + 1.2 * ill - 0.6)[:, None]
    return simulate(ill, DIFFUSE, seed) + age * AGEING, ill, age


def test_adjusted_probabilities_mean_the_same_at_every_age():
    features, ill, age = older_patients(400, 0)
    estimator = fit(features, ill, covariates=age)
    for years in (-1, 0, 1):
        ages = np.full((len(UNSEEN), 1), years)
        p = outputs(estimator, simulate(UNSEEN, DIFFUSE, 1) + ages * AGEING, ages)[:, 1]
        assert roc_auc_score(UNSEEN, p) > 0.88
        assert p.mean() == pytest.approx(0.5, abs=0.08)
        halfway = DIFFUSE / 2 + years * AGEING
        assert outputs(estimator, halfway[None], ages[:1])[0, 1] == pytest.approx(0.5, abs=0.15)


def test_scans_that_tell_nothing_get_even_odds_at_every_age():
    _, ill, age = older_patients(120, 0)
    ages, leans = np.repeat([[-1.5], [1.5]], 100, axis=0), []
    for seed in range(8):
        p = outputs(
            fit(simulate(ill, 0, seed) + age * AGEING, ill, covariates=age),
            simulate(UNSEEN[:200], 0, 99) + ages * AGEING,
            ages,
        )
        leans.append([p[:100, 1].mean(), p[100:, 1].mean()])
    np.testing.assert_allclose(np.mean(leans, axis=0), 0.5, atol=0.02)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_terms_add_up_to_the_score_and_survive_saving(classes):
    values, ages = np.arange(60.0) % (classes or 60), np.random.default_rng(0).standard_normal((60, 1))
    estimator = fit(simulate(values, DIFFUSE), values, classes, covariates=ages)
    for scan, age in zip(simulate(values[:5], DIFFUSE, 1), ages, strict=False):
        terms, shown = (
            Estimator.from_arrays(estimator.to_arrays()).terms(scan, age),
            estimator.outputs(scan, age),
        )
        p = shown[estimator.calibration.focus(terms.scores)]
        expected = np.log(p / (1 - p)) if classes else p
        assert terms.baseline + terms.weights @ (scan - terms.expected) == pytest.approx(expected, abs=1e-3)


def test_scores_that_point_the_wrong_way_are_flattened():
    values = np.arange(40) % 2.0
    steps = Learned(
        Adjustment(np.zeros((1, 1))),
        LinearScorer(two_sided(np.ones(1)), np.zeros(2)),
        two_sided(0.5 - values),
    )
    _, held_out = Estimator.fit(lambda known: steps, Examples.of(values[:, None], values, 2))
    np.testing.assert_allclose(held_out, 0.5, atol=0.04)


PEOPLE = st.lists(st.integers(0, 30), min_size=2, max_size=80).map(np.array)


@given(PEOPLE, st.integers(2, 10), st.integers(0, 9))
def test_folds_keep_people_whole_and_classes_even(people, count, seed):
    folds = deal_folds(people % 2, people, count, seed)
    assert all(len(set(folds[people == person])) == 1 for person in people)
    for parity in (0, 1):
        sizes = [len(set(people[(folds == fold) & (people % 2 == parity)])) for fold in set(folds)]
        assert max(sizes) - min(sizes) <= 1


@given(PEOPLE, st.integers(0, 9))
def test_shuffling_gives_each_person_one_other_persons_labels(people, seed):
    donors = people[shuffled_rows(people, np.random.default_rng(seed))]
    assert len(set(zip(people, donors, strict=True))) == len(set(donors)) == len(set(people))


@given(st.integers(1, 20), st.integers(40, 99))
def test_a_limit_on_scans_spares_the_rare_class(rare, limit):
    classes = np.arange(200) < rare
    kept = at_most(limit, classes, np.arange(200))
    assert (len(kept), classes[kept].sum()) == (limit, rare)
