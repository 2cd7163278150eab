"""Whether features tell anything of a label: a permutation test that learns anew from every shuffle."""

import numpy as np
from threadpoolctl import threadpool_limits

from brainpatterns.learning.examples import Examples, Layout, residuals
from brainpatterns.learning.folds import shuffled_rows
from brainpatterns.learning.kernels import Kernels, LeavingOut
from brainpatterns.learning.ridge import BLOCK_PENALTY

PERMUTATIONS = 499
_MOST_SCANS = 2000


def permutation_p(examples: Examples, layout: Layout, seed: int = 0) -> float:
    """How often shuffled labels do as well as the real ones, by the better of two statistics.

    They are the two that the default learner goes by: the best held-out correlation of a block or of all
    together, and the closest that a single feature follows the label. With covariates or sites, it is
    what they leave of the label that is shuffled (Freedman and Lane).
    """
    examples, random = examples[examples.at_most(_MOST_SCANS)].within_sites, np.random.default_rng(seed)
    real = examples.residual_targets[:, 1:] if examples.classes == 2 else examples.residual_targets
    shuffles = [real[shuffled_rows(examples.people, random)] for _ in range(PERMUTATIONS)]
    targets = residuals(np.hstack([real, *shuffles]), examples.design)
    with threadpool_limits(1):
        kernels = Kernels.of(examples, layout)
        statistics = np.array([_diffuse(kernels, targets), _focal(kernels, targets)])
    from scipy import stats  # slow to import, and only a study needs it

    # Rounded, so that a shuffle which repeats the real labels ties with them.
    ranks = stats.rankdata(-statistics.round(5), method="max", axis=1).min(axis=0)
    return float(np.mean(ranks <= ranks[0]))


def _diffuse(kernels: Kernels, targets: np.ndarray) -> np.ndarray:
    def unit(columns: np.ndarray) -> np.ndarray:
        by_shuffle = (columns - columns.mean(axis=0)).reshape(len(columns), PERMUTATIONS + 1, -1)
        return by_shuffle / np.maximum(np.linalg.norm(by_shuffle, axis=(0, 2), keepdims=True), 1e-12)

    leaving_out, rows, blocks = (
        LeavingOut(kernels.examples, targets),
        np.arange(len(targets)),
        len(kernels.matrices),
    )
    agreements = [
        np.sum(
            unit(leaving_out.scores(kernels.mixed(shares, rows, rows), BLOCK_PENALTY)) * unit(targets), (0, 2)
        )
        for shares in (*np.eye(blocks), np.full(blocks, 1 / blocks))
    ]
    return np.max(agreements, axis=0)


def _focal(kernels: Kernels, targets: np.ndarray) -> np.ndarray:
    def unit(columns: np.ndarray) -> np.ndarray:
        return (columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-12)).astype(np.float32)

    labels, closest = unit(targets).T, np.zeros(targets.shape[1])
    for strip in kernels.examples.strips(0, kernels.layout.width):
        closest = np.maximum(closest, np.abs(labels @ unit(kernels.adjusted(strip))).max(axis=1))
    return closest.reshape(PERMUTATIONS + 1, -1).max(axis=1)
