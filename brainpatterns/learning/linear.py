"""The calibrated linear model behind both default methods."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from brainpatterns.cohort.labels import Label
from brainpatterns.io.storage import Arrays, arrays_of, nest, unnest
from brainpatterns.learning.calibration import Calibration
from brainpatterns.learning.ridge import Features, Ridge, fit_ridge
from brainpatterns.learning.targets import as_targets
from brainpatterns.progress import Progress, silent


@dataclass(frozen=True, eq=False)
class Terms:
    """One scan's final score as `baseline + Σ weights · (features − centre)`."""

    scores: np.ndarray
    weights: np.ndarray
    centre: np.ndarray
    baseline: float


@dataclass(frozen=True, eq=False)
class LinearModel:
    ridge: Ridge
    calibration: Calibration

    @classmethod
    def fit(
        cls,
        features: Features,
        blocks: Sequence[int],
        label: Label,
        rows: np.ndarray,
        people: np.ndarray,
        progress: Progress = silent,
    ) -> "LinearModel":
        """Learn from some `rows` of the features, the label and the people's codes."""
        values = label.values[rows]
        targets = as_targets(values, len(label.classes))
        # The matrices are small, and BLAS's threads spin for far longer than they work on them.
        with threadpool_limits(1):
            ridge, held, scores = fit_ridge(features, rows, blocks, targets, people[rows], progress)
            return cls(ridge, Calibration.fit(scores, values[held], len(np.unique(people[rows][held]))))

    def terms(self, features: np.ndarray, focus: int | None = None) -> Terms:
        """Take one scan's score apart, for the output `focus` or else the calibration's choice."""
        scores = self.ridge.scores(features)
        contrast, constant = self.calibration.contrast(
            scores, self.calibration.focus(scores) if focus is None else focus
        )
        weights = (self.ridge.weights.reshape(-1, len(scores)) @ contrast.astype(np.float32)).reshape(2, -1)
        return Terms(scores, weights, self.ridge.centre, constant + float(self.ridge.offset @ contrast))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return nest("ridge", arrays_of(self.ridge)) | nest("calibration", arrays_of(self.calibration))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "LinearModel":
        return cls(Ridge(**unnest("ridge", arrays)), Calibration(**unnest("calibration", arrays)))
