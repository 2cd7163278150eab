"""builtin:t1-age: KeypointKDE on the open T1 scans of five scanners, checked on each new one in turn."""

import tempfile
from dataclasses import replace

import numpy as np

from brainpatterns import api
from brainpatterns.model.familiarity import Familiarity

_POOLED = 5  # people whose mean stands for each in the cohort's plot, so that nobody's own score is kept


def built(aligned: api.Cohort, others: api.Cohort) -> api.KeypointModel:
    """The `aligned` cohort gives the mean brain, and is always learned from. `others` have a site each."""
    database, log = api.build_database(aligned, columns=["age"], run=api.Run(reference_scans=len(aligned)))
    assert not log.failures, log.failures
    sites = np.array(others.columns["site"])
    errors, covered, widths = [], [], []
    for site in np.unique(sites):
        model = _trained(database, others.subset(np.flatnonzero(sites != site)))
        with tempfile.TemporaryDirectory() as folder:
            batch = api.predict_batch(model, others.subset(np.flatnonzero(sites == site)), folder, maps=False)
        assert not batch.log.failures, batch.log.failures
        gap, low, actual, high = (np.array(batch.table[name]) for name in ("gap", "low", "actual", "high"))
        print(f"Without {site}: {batch.summary}", flush=True)
        errors += np.abs(gap).tolist()
        covered += ((low <= actual) & (actual <= high)).tolist()
        widths += (high - low).tolist()
    model = _trained(database, others)
    ages = model.card.entries()["Ages"]
    check = (
        f"Leaving out each of {len(set(sites))} sites in turn, the mean error on their {len(errors)} people "
        f"is {np.mean(errors):.1f} years. The 90% intervals, which are {np.mean(widths):.0f} years wide on "
        f"average, hold {np.mean(covered):.0%} of them. These are development figures."
    )
    card = replace(
        model.card,
        title="Age from a T1 MRI scan, for research",
        notice=f"For research, not diagnosis. This model learned from {model.card.people} healthy or nearly "
        f"healthy people aged {ages}, and says nothing of anyone younger or older. At other "
        f"hospitals it was {np.mean(errors):.1f} years off on average.",
        about={"Other scanners": check},
        cautions=[
            "Many of its young people come from one scanner, so it may have learned a little of that.",
            "It cannot recognise its training people, so a result for one of them is no test of it.",
        ],
    )
    calibration = model.estimator.calibration
    runs = np.array_split(calibration.cohort_scores, model.card.scans // _POOLED)
    pooled = replace(calibration, cohort_scores=np.vstack([0 * run + run.mean() for run in runs]))
    return replace(model, card=card, estimator=replace(model.estimator, calibration=pooled))


def _trained(database: api.Database, others: api.Cohort) -> api.KeypointModel:
    """The learner is not told the sites, which are too small to be compared within.

    What is familiar does go by site, or the range of them all would take in every scanner.
    """
    grown, log = api.add_subjects(database, others)
    assert not log.failures, log.failures
    model = api.train_keypoints(grown, "age")[0]
    sites = np.unique([""] * len(database) + others.columns["site"], return_inverse=True)[1]
    qualities = np.array([grown.measured(row)["quality"] for row in range(len(grown))])
    return replace(model, familiarity=Familiarity.fit(qualities, sites))
