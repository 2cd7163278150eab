"""Switch off each hand-set part of the default learner in turn, for the table in docs/validation.md.

Usage: CLINICAL_PET=TABLE python Testing/validation/learner_parts.py DATA
"""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
from cohorts import ATLAS, T1, clinical
from sklearn.metrics import log_loss, roc_auc_score

from brainpatterns import api
from brainpatterns.learning import calibration, kernels, ridge
from brainpatterns.learning.folds import deal_folds

SEEDS = (0, 1)
PARTS = {
    "nothing": (ridge, "FOLDS", ridge.FOLDS),
    "standardising": (kernels, "SPREAD_FLOOR", 100),
    "its floor": (kernels, "SPREAD_FLOOR", 0.001),
    "favouring symmetry": (kernels, "ASYMMETRY_SHARE", 0.5),
    "the blocks' shares": (ridge, "SHARE_POWER", 0),
    "choosing the penalty": (ridge, "PENALTIES", (1.0,)),
    "the focal regression": (ridge, "FOCAL_MUST_LEAVE", 0),
    "shrinking the slope": (calibration, "EVEN_ODDS_Z", 0),
}


def with_a_lesion(scan):
    """A simulated loss of 30% within 12 mm of a point in the left parietal white matter."""
    places = scan.grid.to_world(np.moveaxis(np.indices(scan.array.shape), 0, -1))
    return replace(
        scan, array=scan.array * np.where(np.linalg.norm(places - (-30, -45, 35), axis=-1) < 12, 0.7, 1)
    )


def tasks():
    """A title, features, the label, and the measure of quality."""

    def auc(values, outputs):
        return roc_auc_score(values, outputs)

    def error(values, outputs):
        return np.abs(values - outputs).mean()

    def codes(cohort, name):
        return np.unique(cohort.columns[name], return_inverse=True)[1]

    yield (
        "clinical PET",
        api.HmaxFeatures(ATLAS).fit_transform(clinical().files),
        codes(clinical(), "group"),
        auc,
    )
    for name, transformer in (
        ("BrainHMAX", api.HmaxFeatures(ATLAS)),
        ("KeypointKDE", api.KeypointFeatures()),
    ):
        features = transformer.fit_transform(T1.files)
        yield f"{name} sex", features, codes(T1, "sex"), auc
        yield f"{name} age", features, np.array(T1.columns["age"], float), error
    yield "KeypointKDE sex, 16 people", features[:16], codes(T1, "sex")[:16], log_loss
    scans = [api.read_volume(file) for file in T1.files[:40]]
    lesioned = [with_a_lesion(scan) if n % 2 else scan for n, scan in enumerate(scans)]
    yield "planted lesion", api.HmaxFeatures(ATLAS).fit_transform(lesioned), np.arange(40) % 2, auc


def held_out(features, values, seed):
    folds, outputs = deal_folds(values, np.arange(len(values)), 10, seed), np.empty(len(values))
    for test in folds == np.arange(10)[:, None]:
        if values.dtype == float:
            outputs[test] = api.PatternRegressor().fit(features[~test], values[~test]).predict(features[test])
        else:
            outputs[test] = (
                api.PatternClassifier()
                .fit(features[~test], values[~test])
                .predict_proba(features[test])[:, 1]
            )
    return outputs


if __name__ == "__main__":
    for title, features, values, quality in tasks():
        figures = {}
        for part, setting in PARTS.items():
            with patch.object(*setting):
                figures[part] = round(
                    float(np.mean([quality(values, held_out(features, values, s)) for s in SEEDS])), 3
                )
        print(f"{title}, without each part: {figures}", flush=True)
