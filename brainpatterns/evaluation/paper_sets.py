"""The feature sets that Keator et al. compare (section 3.5), each with both sizes and both classifiers."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from scipy import special, stats

from brainpatterns.evaluation.study import Study
from brainpatterns.hmax.classifiers import CLASSIFIERS, Classifier
from brainpatterns.learning.calibration import two_sided
from brainpatterns.progress import Log, Progress, steps

SIZES = (50, 100)
_FAMILY_WISE_P = 0.05
_DR_VOXELS = 3000  # about what the paper's thresholds let through


def probabilities(classifier: Classifier, features: np.ndarray) -> np.ndarray:
    return special.softmax(two_sided(classifier.log_odds(features)), axis=1)


def compare_feature_sets(
    study: Study, measured: Mapping[str, np.ndarray], log: Log, progress: Progress
) -> dict[str, np.ndarray]:
    """Held-out probabilities by "set-size-classifier". `measured` has "FTM", "TM", "AP" and "voxels"."""
    outputs: dict[str, np.ndarray] = {}
    survivors = []
    for train, test in steps(study.splits, "Testing the paper's feature sets", progress):
        rows, classes = np.r_[train, test], study.label.values[train]
        sets = {name: study.adjusted(measured[name], train)[rows] for name in ("FTM", "TM", "AP")}
        sets["MaxT"], sets["DR"], count = voxel_sets(study.adjusted(measured["voxels"], train)[rows], classes)
        survivors.append(count)
        for name, features in sets.items():
            for size in SIZES:
                fit: Callable[[str], Classifier] = partial(
                    Classifier.fit, features[: len(train), :size], classes, seed=study.options.seed
                )
                for kind in CLASSIFIERS:
                    gathered = outputs.setdefault(
                        f"{name}-{size}-{kind}", np.full((len(study.ids), 2), np.nan)
                    )
                    gathered[test] = probabilities(fit(kind), features[len(train) :, :size])
    if short := sum(count < max(SIZES) for count in survivors):
        log.notes.append(
            f"In {short} of {len(survivors)} folds, fewer than {max(SIZES)} voxels survived the family-wise "
            "correction, so MaxT and DR took those with the highest |t|."
        )
    return outputs


def voxel_sets(voxels: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """MaxT and DR for all rows, chosen on the first ones, which have `classes`; and how many voxels survived.

    The correction is Bonferroni's, which needs no estimate of smoothness.
    """
    groups = [voxels[: len(classes)][classes == n] for n in (0, 1)]
    freedom = len(classes) - 2
    pooled = sum(len(group) * group.var(axis=0) for group in groups) / freedom
    error = np.sqrt(pooled * sum(1 / len(group) for group in groups))
    t = np.abs(groups[1].mean(axis=0) - groups[0].mean(axis=0)) / np.where(error > 0, error, np.inf)
    count = int((t > stats.t.isf(_FAMILY_WISE_P / 2 / len(t), freedom)).sum())
    order = np.argsort(-t, kind="stable")
    chosen = voxels[:, order[: min(count, _DR_VOXELS) if count >= max(SIZES) else _DR_VOXELS]].astype(float)
    chosen -= chosen[: len(classes)].mean(axis=0)
    components = np.linalg.svd(chosen[: len(classes)], full_matrices=False)[2][
        : min(max(SIZES), len(classes) - 1)
    ]
    return voxels[:, order[: max(SIZES)]].astype(float), chosen @ components.T, count
