"""A batch whose numeric label is known."""

import csv

import numpy as np
import pytest

from brainpatterns import api
from brainpatterns.learning.calibration import lean_of


@pytest.fixture(scope="module")
def halves(cohort):
    """The label is the planted loss with noise added, so that estimates lean towards the mean."""
    noise = np.random.default_rng(0).normal(0, 8, len(cohort))
    ages = 50 + 100 * np.array(cohort.columns["loss"], float) + noise
    aged = api.Cohort(cohort.ids, cohort.files, {"age": [f"{age:.1f}" for age in ages]})
    return api.train_hmax(aged.subset(range(22)), "age")[0], aged.subset(range(20, 32))


def test_gaps_bias_and_coverage_leave_out_training_scans_and_unknown_labels(halves, tmp_path):
    model, tested = halves
    tested.columns["age"][-1] = ""
    batch = api.predict_batch(model, tested, tmp_path, maps=False)
    rows = list(csv.DictReader((tmp_path / "predictions.csv").read_text("utf-8-sig").splitlines()))
    assert [row["gap"] == "" for row in rows] == [True] * 2 + [False] * 9 + [True]
    scored = [
        {name: float(row[name]) for name in ("predicted", "low", "high", "actual", "gap")}
        for row in rows[2:-1]
    ]
    assert [row["gap"] for row in scored] == pytest.approx(
        [row["predicted"] - row["actual"] for row in scored]
    )
    assert batch.metrics["bias"] == pytest.approx(np.mean([row["gap"] for row in scored]))
    covered = np.mean([row["low"] <= row["actual"] <= row["high"] for row in scored])
    assert batch.metrics["interval_coverage"] == covered and f"hold {covered:.0%} of them" in batch.summary
    lift = np.subtract(batch.table["gap_corrected"], batch.table["gap"])[2:-1]
    assert np.corrcoef(lift, batch.table["actual"][2:-1])[0, 1] == pytest.approx(1)
    assert "Predicted age" in (tmp_path / "estimates.svg").read_text()


def test_corrected_gaps_do_not_follow_age_on_held_out_people():
    """The oracle is the usual correction: the residual from a line through the held-out gaps."""
    random = np.random.default_rng(1)
    actual = random.uniform(20, 80, 2000)
    seen = actual + random.normal(0, 15, len(actual))
    estimates = np.polyval(np.polyfit(seen, actual, 1), seen)
    lean = tuple(lean_of(estimates, actual))
    pairs = zip(estimates, actual, strict=True)
    verdicts = [api.Verdict(0.0, score, "", "", "", {}, lean=lean, actual=age) for score, age in pairs]
    gaps, corrected = np.transpose([verdict.gaps for verdict in verdicts])
    line = np.polyfit(actual, gaps, 1)
    assert line[0] < -0.3
    np.testing.assert_allclose(corrected, gaps - np.polyval(line, actual), atol=1e-6)


def test_a_model_of_noise_gives_gaps_that_follow_age_and_corrected_ones_that_do_not(cohort, tmp_path):
    ages = np.random.default_rng(2).uniform(20, 80, len(cohort))
    aged = api.Cohort(cohort.ids, cohort.files, {"age": [f"{age:.1f}" for age in ages]})
    model = api.train_hmax(aged.subset(range(22)), "age")[0]
    table = api.predict_batch(model, aged.subset(range(22, 32)), tmp_path, maps=False).table
    raw, corrected = (np.polyfit(table["actual"], table[name], 1)[0] for name in ("gap", "gap_corrected"))
    assert raw < -0.8 and abs(corrected) < 0.15
