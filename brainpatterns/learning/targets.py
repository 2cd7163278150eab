"""A label as columns to regress on, and how closely scores follow them."""

import numpy as np


def as_targets(values: np.ndarray, classes: int) -> np.ndarray:
    """A column of 0 and 1 for each class, or with fewer than two classes one column of the numbers."""
    return (values[:, None] == np.arange(classes) if classes > 1 else values[:, None]).astype(float)


def correlation(scores: np.ndarray, targets: np.ndarray) -> float:
    """Over all columns together, and 0 if either side is constant."""
    scores, targets = scores - scores.mean(axis=0), targets - targets.mean(axis=0)
    return float(np.vdot(scores, targets) / (np.linalg.norm(scores) * np.linalg.norm(targets) or 1))
