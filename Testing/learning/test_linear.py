import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from brainpatterns.cohort.labels import Label
from brainpatterns.learning import ridge
from brainpatterns.learning.calibration import Calibration, two_sided
from brainpatterns.learning.folds import deal_folds
from brainpatterns.learning.linear import LinearModel

BLOCKS = [150, 150]


def simulate(values, effect, seed=0):
    """Noise, with `effect` (2, features) added in proportion to each value."""
    noise = np.random.default_rng(seed).standard_normal((len(values), 2, sum(BLOCKS)))
    return (noise + values[:, None, None] * effect).astype(np.float32)


def fit(features, values, classes=("a", "b"), people=None):
    rows = np.arange(len(values))
    return LinearModel.fit(
        features, BLOCKS, Label("x", classes, values), rows, rows if people is None else people
    )


def outputs(model, features):
    return model.calibration.outputs(model.ridge.scores(features))


DIFFUSE = np.tile(np.r_[np.full(150, 0.15), np.zeros(150)], (2, 1))
UNSEEN = np.arange(2000) % 2.0


def test_probabilities_are_calibrated_on_new_people():
    values = np.arange(200) % 2.0
    p = outputs(fit(simulate(values, DIFFUSE), values), simulate(UNSEEN, DIFFUSE, 1))[:, 1]
    assert roc_auc_score(UNSEEN, p) > 0.88
    for part in np.array_split(np.argsort(p), 5):
        assert abs(p[part].mean() - UNSEEN[part].mean()) < 0.1


def test_a_rare_class_is_not_neglected():
    values = 1.0 * (np.arange(200) % 5 == 0)
    called = outputs(fit(simulate(values, DIFFUSE), values), simulate(UNSEEN, DIFFUSE, 1)).argmax(axis=1)
    assert abs(called[UNSEEN == 1].mean() - (1 - called[UNSEEN == 0].mean())) < 0.2


def test_repeated_scans_of_noise_give_no_confidence():
    values = np.arange(40) % 2.0
    people = np.repeat(np.arange(40), 3)
    confidence = []
    for seed in range(10):
        features = simulate(values, 0, seed)[people] + 0.1 * simulate(values[people], 0, 50 + seed)
        p = outputs(fit(features, values[people], people=people), simulate(UNSEEN[:200], 0, 99))[:, 1]
        confidence.append(np.abs(p - 0.5).mean())
    assert np.mean(confidence) < 0.1


def test_one_strong_feature_on_one_side_is_found_among_the_noise():
    effect, values = np.zeros((2, 300)), np.arange(30) % 2.0
    effect[1, 200] = 5
    model = fit(simulate(values, effect), values)
    assert roc_auc_score(UNSEEN, outputs(model, simulate(UNSEEN, effect, 1))[:, 1]) > 0.99
    assert np.unravel_index(model.ridge.weights[..., 1].argmax(), effect.shape) == (1, 200)


def test_held_out_scores_match_refitting_without_each_person():
    random = np.random.default_rng(0)
    people, wanted = np.array([0, 0, 1, 2, 3, 3, 3, 4, 5, 6]), random.standard_normal((10, 1))
    wanted -= wanted.mean()
    shard = ridge._Shard(simulate(wanted[:, 0], 0.2), BLOCKS, wanted, people)
    kernel = shard._kernel
    for person in np.unique(people):
        out = people == person
        refit = kernel[out][:, ~out] @ np.linalg.solve(kernel[~out][:, ~out], wanted[~out])
        np.testing.assert_allclose(shard._left_out(kernel)[out], refit - wanted[~out].mean(), atol=1e-8)


def test_shards_keep_gaining_from_more_people(monkeypatch):
    monkeypatch.setattr(ridge, "SHARD", 60)
    values, unseen = np.arange(480) % 2.0, simulate(UNSEEN, DIFFUSE / 1.5, 1)
    features = simulate(values, DIFFUSE / 1.5)
    few, many = (
        roc_auc_score(UNSEEN, outputs(fit(features[:n], values[:n]), unseen)[:, 1]) for n in (60, 480)
    )
    assert many > few + 0.05


def test_a_number_comes_with_an_interval_that_holds():
    known, unknown = (np.random.default_rng(seed).normal(50, 10, 300) for seed in (3, 4))
    model = fit(simulate(known, DIFFUSE / 5), known, classes=())
    errors = np.abs(outputs(model, simulate(unknown, DIFFUSE / 5, 1))[:, 0] - unknown)
    assert errors.mean() < 3.5
    assert 0.84 < np.mean(errors <= model.calibration.half_interval) < 0.96


@pytest.mark.parametrize("classes", [(), ("a", "b"), ("a", "b", "c")])
def test_the_terms_add_up_to_the_score(classes):
    values = np.arange(60.0) % (len(classes) or 60)
    features = simulate(values, DIFFUSE)
    model = fit(features, values, classes)
    for scan in simulate(values[:5], DIFFUSE, 1):
        terms, shown = model.terms(scan), outputs(model, scan)
        p = shown[model.calibration.focus(terms.scores)]
        expected = np.log(p / (1 - p)) if classes else p
        assert terms.baseline + (terms.weights * (scan - terms.centre)).sum() == pytest.approx(
            expected, abs=1e-3
        )


def test_scores_that_point_the_wrong_way_are_flattened():
    values = np.arange(40) % 2.0
    calibration = Calibration.fit(two_sided(-values), values, 40)
    np.testing.assert_allclose(calibration.outputs(two_sided(np.array([-1.0, 0]))), 0.5, atol=0.01)


@given(st.lists(st.integers(0, 30), min_size=2, max_size=80), st.integers(2, 10), st.integers(0, 9))
def test_folds_keep_people_whole_and_classes_even(people, count, seed):
    people = np.array(people)
    folds = deal_folds(people % 2, people, count, seed)
    assert all(len(set(folds[people == person])) == 1 for person in people)
    for parity in (0, 1):
        sizes = [len(set(people[(folds == fold) & (people % 2 == parity)])) for fold in set(folds)]
        assert max(sizes) - min(sizes) <= 1
