import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as reference

from brainpatterns.cohort.labels import Label
from brainpatterns.evaluation.paper_sets import voxel_sets
from brainpatterns.model.metrics import delong, roc_curve, summarise


def simulate(seed, count=70):
    """Two correlated methods' probabilities, with ties."""
    random = np.random.default_rng(seed)
    positive = np.arange(count) % 3 == 0
    signal = positive + random.standard_normal(count)
    return positive, *(
        stats.norm.cdf(signal + noise * random.standard_normal(count)).round(1) for noise in (0.3, 1)
    )


def summary(positive, p, people=None):
    people = np.arange(len(p)) if people is None else people
    return summarise(Label("x", ("a", "b"), positive.astype(float)), np.c_[1 - p, p], people)


@given(st.integers(0, 999))
def test_delong_agrees_with_the_published_matrix_form(seed):
    positive, *methods = simulate(seed)
    wins = [np.sign(p[positive][:, None] - p[~positive]) / 2 + 0.5 for p in methods]
    covariance = sum(np.cov([w.mean(axis=axis) for w in wins]) / wins[0].shape[1 - axis] for axis in (0, 1))
    z = (wins[0].mean() - wins[1].mean()) / np.sqrt([1, -1] @ covariance @ [1, -1])
    found = delong(*methods, positive, np.arange(len(positive)))
    assert (found["z"], found["p"]) == pytest.approx((z, 2 * stats.norm.sf(abs(z))))


@pytest.mark.parametrize("seed", range(3))
def test_metrics_agree_with_scikit_learn(seed):
    positive, p, _ = simulate(seed)
    found, called = summary(positive, p), p > 0.5
    assert found["auc"] == pytest.approx(reference.roc_auc_score(positive, p))
    assert found["brier"] == pytest.approx(reference.brier_score_loss(positive, p))
    for name in ("accuracy", "balanced_accuracy", "recall", "precision"):
        assert found[name] == pytest.approx(getattr(reference, f"{name}_score")(positive, called))
    np.testing.assert_allclose(
        roc_curve(p, positive), reference.roc_curve(positive, p, drop_intermediate=False)[:2], atol=1e-12
    )


@pytest.mark.parametrize(("true", "people"), [(0.5, 20), (0.75, 40), (0.95, 60)])
def test_the_auc_interval_covers_the_truth(true, people):
    random, positive, covered = np.random.default_rng(0), np.arange(people) % 2, []
    label = Label("x", ("a", "b"), positive.astype(float))
    for _ in range(1000):
        p = stats.norm.cdf(random.standard_normal(people) + positive * np.sqrt(2) * stats.norm.ppf(true))
        low, high = summarise(label, np.c_[1 - p, p], np.arange(people), cross_validated=False)[
            "auc_interval"
        ]
        covered.append(low <= true <= high)
    assert 0.92 < np.mean(covered) < 0.995


def test_the_interval_of_a_mean_error_agrees_with_scipy():
    errors = np.random.default_rng(0).exponential(5, 80)
    found = summarise(Label("x", (), np.zeros(80)), errors[:, None], np.arange(80))["mae_interval"]
    expected = stats.bootstrap((errors,), np.mean, method="percentile", random_state=0).confidence_interval
    assert found == pytest.approx(tuple(expected), abs=0.1)


def test_copies_of_a_scan_add_no_certainty():
    positive, first, second = simulate(0)
    people = np.tile(np.arange(len(first)), 4)
    once, copied = summary(positive, first), summary(positive[people], first[people], people)
    assert copied["auc_interval"] == pytest.approx(once["auc_interval"])
    z = delong(first[people], second[people], positive[people], people)["z"]
    assert z == pytest.approx(delong(first, second, positive, people[: len(first)])["z"], rel=0.03)


def test_several_classes_average_each_against_the_rest():
    random = np.random.default_rng(0)
    values, outputs = np.arange(60) % 3, random.dirichlet([1, 1, 1], 60)
    found = summarise(Label("x", ("a", "b", "c"), values.astype(float)), outputs, np.arange(60))
    assert found["auc"] == pytest.approx(reference.roc_auc_score(values, outputs, multi_class="ovr"))


def test_maxt_and_dr_are_chosen_on_the_training_rows_alone():
    random, classes = np.random.default_rng(0), np.arange(30) % 2
    voxels = random.standard_normal((40, 500))
    voxels[:30, :7] += 4 * classes[:, None]
    test = stats.ttest_ind(voxels[:30][classes == 1], voxels[:30][classes == 0])
    max_t, reduced, survivors = voxel_sets(voxels, classes)
    np.testing.assert_array_equal(max_t, voxels[:, np.argsort(-np.abs(test.statistic))[:100]])
    assert (survivors, reduced.shape) == (np.sum(test.pvalue < 0.05 / 500), (40, 29))
    voxels[30:] *= 9
    np.testing.assert_allclose(voxel_sets(voxels, classes)[1][:30], reduced[:30])
