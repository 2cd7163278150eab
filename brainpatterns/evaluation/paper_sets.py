"""The feature sets that Keator et al. compare (section 3.5), each with both sizes and both classifiers."""

import itertools
from collections.abc import Mapping

import numpy as np
from scipy import special, stats

from brainpatterns.evaluation.study import Study
from brainpatterns.hmax.classifiers import fit_classifier
from brainpatterns.learning.steps import Adjustment
from brainpatterns.options import CLASSIFIER
from brainpatterns.progress import Log, Progress, steps

SIZES = (50, 100)
_FAMILY_WISE_P = 0.05
_DR_VOXELS = 3000  # about what the paper's thresholds let through


def compare_feature_sets(
    study: Study, measured: Mapping[str, np.ndarray], log: Log, progress: Progress
) -> dict[str, np.ndarray]:
    """Held-out probabilities by "set-size-classifier". `measured` has "FTM", "TM", "AP" and "voxels".

    They are the classifiers' own, moved to equal priors.
    """
    outputs: dict[str, np.ndarray] = {}
    survivors = []
    for train, test in steps(study.splits, "Testing the paper's feature sets", progress):
        sets, rows = {}, np.r_[train, test]
        for name in ("FTM", "TM", "AP", "voxels"):
            adjustment = Adjustment.fit(known := study.sample.examples(measured[name], train))
            sets[name] = adjustment.columns(study.sample.examples(measured[name], rows))
        sets["MaxT"], sets["DR"], count = voxel_sets(sets.pop("voxels"), known.values)
        survivors.append(count)
        for (name, features), size, kind in itertools.product(sets.items(), SIZES, CLASSIFIER.choices or ()):
            scorer = fit_classifier(features[: len(train), :size], known, kind, study.options.seed)
            scores = scorer.scores(features[len(train) :, :size]) - np.log(known.targets.mean(axis=0))
            outputs.setdefault(f"{name}-{size}-{kind}", study.untested())[test] = special.softmax(
                scores, axis=1
            )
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
