"""A regression on the few features that follow the label most closely.

A small lesion changes a few hundred features of a hundred thousand, and among them all it drowns.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from brainpatterns.learning.examples import residuals
from brainpatterns.learning.kernels import Kernels

FEATURES = 50
PENALTY = 0.3


@dataclass(frozen=True, eq=False)
class FocalFit:
    """The features that some examples chose, their weights, and the scores that all examples then get.

    The scores of the examples' changes follow theirs, as in `Kernels`.
    """

    index: np.ndarray
    weights: np.ndarray
    scores: np.ndarray


def focal_fits(kernels: Kernels, subsets: Iterable[np.ndarray]) -> Callable[[np.ndarray], FocalFit]:
    """Fit to each subset of the examples, given by their positions, and return a look-up by subset.

    Choosing features looks at the labels, so each subset chooses its own. One pass serves them all.
    """
    distinct = {rows.tobytes(): rows for rows in subsets}
    explained = _explained(kernels, list(distinct.values()))
    fits = {
        key: _fit(kernels, distinct[key], shares) for key, shares in zip(distinct, explained, strict=True)
    }
    return lambda rows: fits[rows.tobytes()]


def _fit(kernels: Kernels, rows: np.ndarray, explained: np.ndarray) -> FocalFit:
    first = max(len(explained) - FEATURES, 0)
    index = np.sort(np.argpartition(explained, first)[first:])
    columns = np.vstack([kernels.adjusted(index), kernels.changes(index)], dtype=float)
    known = residuals(columns[rows], kernels.examples.within_sites.design[rows])
    prior = (explained[index].astype(float) / np.maximum(1 - explained[index], 0.001)) ** 2
    scale = np.sqrt(prior / (prior.sum() or 1)) / np.where(prior > 0, known.std(axis=0), 1)
    known *= scale
    changes = columns[kernels.changes_of(rows)] * scale
    system = known.T @ known + changes.T @ changes + PENALTY * np.eye(len(index))
    weights = scale[:, None] * np.linalg.solve(system, known.T @ kernels.examples.targets[rows])
    return FocalFit(index, weights, columns @ weights)


def _explained(kernels: Kernels, subsets: list[np.ndarray]) -> np.ndarray:
    """Each feature's squared partial correlation with the label, or its likeliest class, in each subset."""
    examples = kernels.examples.within_sites
    outputs = np.s_[1:] if examples.classes == 2 else np.s_[:]  # the first would mirror the second
    members = np.zeros((len(subsets), len(examples)), np.float32)
    bases = np.zeros((len(subsets), examples.design.shape[1], len(examples)), np.float32)
    labels = np.zeros((len(subsets), examples.targets[:, outputs].shape[1], len(examples)), np.float32)
    for member, basis, label, rows in zip(members, bases, labels, subsets, strict=True):
        span, targets = linalg.orth(examples.design[rows], 1e-8), examples.targets[rows, outputs]
        targets = targets - span @ (span.T @ targets)
        member[rows], basis[: span.shape[1], rows] = 1, span.T
        label[:, rows] = (targets / np.maximum(np.linalg.norm(targets, axis=0), 1e-9)).T
    explained = np.empty((len(subsets), kernels.layout.width), np.float32)
    for strip in examples.strips(0, kernels.layout.width):
        columns = kernels.adjusted(strip)
        along_bases, along_labels = (np.square(np.tensordot(rows, columns, 1)) for rows in (bases, labels))
        squares = members @ np.square(columns)
        left = squares - along_bases.sum(axis=1)
        explained[:, strip] = along_labels.max(axis=1) / np.where(left > 1e-4 * squares, left, np.inf)
    return explained
