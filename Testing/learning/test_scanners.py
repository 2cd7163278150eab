"""Learning to ignore simulated scanners and sites, and correcting for a new one. All on simulated arrays."""

import numpy as np
import pytest
from array_studies import DISEASE, LAYOUT, brains, study
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from sklearn.metrics import roc_auc_score

from brainpatterns.learning import kernels
from brainpatterns.learning.calibration import Doubt
from brainpatterns.learning.estimator import Estimator
from brainpatterns.learning.examples import Examples, Layout
from brainpatterns.learning.norms import Norms
from brainpatterns.learning.ridge import FOLDS, RidgeLearner

# It looks much like the disease, as blur looks like atrophy.
SCANNER = DISEASE + np.random.default_rng(9).standard_normal(LAYOUT.width)


def people(random, values, strength=0.2):
    return brains(random, len(values)) + strength * values[:, None] * DISEASE


def fit(examples):
    return Estimator.fit(RidgeLearner(LAYOUT), examples)[0]


def scores(estimator, features):
    return estimator.scores(features, np.empty((len(features), 0)))


def last_output(estimator, features):
    return estimator.calibration.outputs(scores(estimator, features))[:, -1]


def with_copies(random, examples):
    copies = examples.source + random.normal(0, 0.5, (len(examples), 1)) * SCANNER
    return examples.with_copies(copies, np.ones(len(examples), bool))


def test_changes_are_rows_of_a_plain_ridge_regression_whose_target_is_zero():
    random, copied, rows = np.random.default_rng(0), np.arange(12) % 3 > 0, np.arange(12)
    features, values = random.standard_normal((12, 30)), random.standard_normal(12)
    changes = random.standard_normal((8, 30))
    known = Examples.of(features, values, 0).with_copies(features[copied] + changes, copied)
    made, share = kernels.Kernels.of(known, Layout((30,))), np.ones(1)
    dual = kernels.solve_dual(made.mixed(share, rows, rows), 0.3, known.design, known.residual_targets)
    centred = features - features.mean(axis=0)
    system = (
        centred.T @ centred / 0.3 + changes.T @ changes / kernels.CHANGE_PENALTY + np.diag(1 / made.priors[0])
    )
    np.testing.assert_allclose(
        made.weights([kernels.Dual(share, rows, dual)])[0][:, 0],
        np.linalg.solve(system, centred.T @ values / 0.3),
        atol=1e-5,
    )


def test_a_simulated_scanner_is_ignored_and_the_disease_is_not():
    random = np.random.default_rng(1)
    values, unseen = random.uniform(0, 3, 60), random.uniform(0, 3, 500)
    plain, new = Examples.of(people(random, values), values, 0), people(random, unseen)
    before, after = (
        last_output(fit(each), new + SCANNER) - unseen for each in (plain, with_copies(random, plain))
    )
    assert before.mean() > 2 and abs(after.mean()) < 0.3 and after.std() < 0.7 * unseen.std()


def test_a_held_out_score_does_not_depend_on_that_persons_copy():
    random, values = np.random.default_rng(2), np.arange(30) % 2.0
    known = with_copies(random, Examples.of(people(random, values), values, 2))
    own = known.folds(FOLDS) == 3
    other = known.with_copies(known.copy_source + own[:, None] * DISEASE, np.ones(30, bool))
    first, second = (RidgeLearner(LAYOUT)(each).held_out for each in (known, other))
    np.testing.assert_allclose(first[own], second[own], atol=1e-9)
    assert not np.allclose(first[~own], second[~own], atol=1e-3)


def two_sites(random, count, strength, agreement=0.8):
    """The site is the class for a share `agreement` of the people."""
    values = np.arange(count) % 2.0
    sites = np.where(np.arange(count) < agreement * count, values, 1 - values)
    return people(random, values, strength) + 0.5 * sites[:, None] * SCANNER, values, sites


def test_a_site_that_goes_with_the_class_is_not_taken_for_it():
    found = {"named": [], "unnamed": []}
    for seed in range(12):
        features, values, sites = two_sites(np.random.default_rng(seed), 60, 0)
        found["unnamed"].append(study(features, {"group": values > 0}, folds=3))
        found["named"].append(study(features, {"group": values > 0, "site": sites}, folds=3))
    auc = {
        name: np.mean([each.metrics["methods"]["default"]["auc"] for each in own])
        for name, own in found.items()
    }
    assert auc["unnamed"] > 0.7 and abs(auc["named"] - 0.5) < 0.08
    assert sum(each.better_than_chance for each in found["named"]) <= 1
    assert "only within each site" in " ".join(found["named"][0].metrics["warnings"])


def test_a_model_of_two_sites_is_right_where_they_go_with_the_other_class():
    random = np.random.default_rng(3)
    features, values, sites = two_sites(random, 120, 0.25)
    new, truth, _ = two_sites(random, 1000, 0.25, agreement=0)
    named, unnamed = (
        last_output(fit(Examples.of(features, values, 2, sites=each)), new) for each in (sites, None)
    )
    assert roc_auc_score(truth, named) > 0.78 and roc_auc_score(truth, unnamed) < 0.6


def test_sites_that_each_have_one_class_teach_nothing():
    features, values, sites = two_sites(np.random.default_rng(4), 40, 0, agreement=1)
    np.testing.assert_allclose(
        last_output(fit(Examples.of(features, values, 2, sites=sites)), features), 0.5, atol=0.01
    )


def test_a_site_of_older_people_still_reads_older():
    random = np.random.default_rng(5)
    sites = np.arange(620) % 2
    values = 2 * sites + random.uniform(0, 3, 620)
    features = people(random, values, 0.3) - 0.5 * sites[:, None] * SCANNER
    errors = (
        last_output(fit(Examples.of(features[:120], values[:120], 0, sites=sites[:120])), features) - values
    )
    assert all(abs(errors[120:][sites[120:] == site].mean()) < 0.25 for site in (0, 1))


@pytest.fixture(scope="module")
def trained():
    """A model of a number, and of two classes."""
    random, values = np.random.default_rng(6), np.arange(120) % 2.0
    numbers = random.uniform(0, 3, 120)
    return [
        fit(with_copies(random, Examples.of(people(random, own), own, classes)))
        for own, classes in ((numbers, 0), (values, 2))
    ]


@given(st.floats(-30, 30))
def test_doubt_never_changes_the_answer_nor_makes_it_surer(trained, score):
    number, classes = (each.calibration for each in trained)
    halves = [number.doubting(np.array([score]), doubt).half_interval for doubt in Doubt]
    assert halves[0] == number.half_interval < halves[1] < halves[2]
    pair = np.array([-score, score])
    odds = [float(classes.doubting(pair, doubt).final_score(pair, 1)) for doubt in Doubt]
    assert abs(odds[0]) >= abs(odds[1]) >= abs(odds[2]) and odds[0] * odds[2] >= 0
    assert special.expit(abs(odds[2])) < 0.84


def test_a_tempered_probability_is_the_mean_over_what_the_scanner_may_have_added(trained):
    calibration, pair = trained[1].calibration, np.array([-0.3, 0.3])
    added = np.random.default_rng(0).normal(0, calibration.slope * calibration.scanner_spread, 100_000)
    expected = special.expit(calibration.final_score(pair, 1) + added).mean()
    assert calibration.doubting(pair, Doubt.SCANNER).outputs(pair)[1] == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("kind", ["number", "controls alone"])
@pytest.mark.parametrize("offset", [0, 0.5])
def test_ten_local_people_take_away_a_sites_offset_and_invent_none(trained, kind, offset):
    random, estimator = np.random.default_rng(7), trained[kind != "number"]
    before, left = estimator.calibration, []
    for _ in range(30):
        values = random.uniform(0, 3, 10) * (kind == "number")
        after = before.moved_to(scores(estimator, people(random, values) + offset * DISEASE), values, 10)
        plain, local = (scores(estimator, added * DISEASE[None]) for added in (0, offset))
        left.append(after.final_score(local, 1) - before.final_score(plain, 1))
    one_class_apart = np.ptp(before.final_score(scores(estimator, np.outer([0, 0.2], DISEASE)), 1))
    assert np.mean(np.abs(left)) < 0.3 * one_class_apart
    np.testing.assert_allclose(
        after.final_score(after.cohort_scores, 1), before.final_score(before.cohort_scores, 1)
    )


@pytest.mark.parametrize("offset", [0, 3])
def test_local_controls_bring_a_sites_z_scores_back_to_normal(offset):
    random = np.random.default_rng(8)
    pattern = offset * random.standard_normal(200)
    known, local, new = (10 + random.standard_normal((count, 200)) for count in (40, 8, 100))
    norms = Norms.fit(known, np.empty((40, 0)), np.zeros(200))[0]
    z = norms.moved_to(local + pattern, np.empty((8, 0))).z(new + pattern, np.empty((100, 0)))
    assert z.std() == pytest.approx(0.95, abs=0.06)
