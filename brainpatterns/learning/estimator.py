"""The one fitted object that training saves, a study tests and a prediction runs."""

from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from brainpatterns.io.storage import Arrays, arrays_of, nest, unnest
from brainpatterns.learning.calibration import Calibration, Doubt, shrinkage_factor
from brainpatterns.learning.covariates import balancing_weights, restoration
from brainpatterns.learning.examples import Examples
from brainpatterns.learning.steps import Adjustment, Learner, LinearScorer, NetworkScorer, Scorer

_FEWEST_FOR_THREADS = 1000


@dataclass(frozen=True, eq=False)
class Terms:
    """One scan's final score as `baseline + Σ weights · (features − expected)`."""

    scores: np.ndarray
    weights: np.ndarray
    expected: np.ndarray
    baseline: float


@dataclass(frozen=True, eq=False)
class Estimator:
    """Adjusts features for covariates, scores them, and calibrates the scores.

    Adjusting takes away whatever goes with the covariates, and where patients are older that includes
    some of the disease. `restored` (covariates, outputs) puts that part back, as far as the
    held-out scores show that there is a disease to see. A scan that tells nothing then gets even odds at
    every age.
    """

    adjustment: Adjustment
    scorer: Scorer
    restored: np.ndarray
    calibration: Calibration

    @classmethod
    def fit(cls, learner: Learner, examples: Examples) -> tuple["Estimator", np.ndarray]:
        """Also returns the examples' held-out outputs: a probability per class, or the number."""
        # On small matrices, BLAS's threads spin for far longer than they work.
        with threadpool_limits(1 if len(examples) < _FEWEST_FOR_THREADS else None):
            adjustment, scorer, held_out, shifts = learner(examples)
            shrinkage, weights = shrinkage_factor(held_out, examples), balancing_weights(examples)
            restored = shrinkage * restoration(held_out, examples, weights)
            held_out = held_out + examples.covariates @ restored
            calibration = Calibration.fit(held_out, shifts, examples, weights, shrinkage)
        return cls(adjustment, scorer, restored, calibration), calibration.outputs(held_out)

    def scores(self, features: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        """The raw scores of one scan, or of a row each. A feature that is NaN gives no evidence."""
        adjusted = np.nan_to_num(features - self.adjustment.expected(covariates), copy=False)
        return self.scorer.scores(adjusted) + covariates @ self.restored

    def outputs(self, features: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        """A probability per class with equal priors, or the number, along the last axis."""
        return self.calibration.outputs(self.scores(features, covariates))

    def terms(
        self,
        features: np.ndarray,
        covariates: np.ndarray,
        focus: int | None = None,
        doubt: Doubt = Doubt.NONE,
    ) -> Terms:
        """Take one scan's score apart, for the output `focus` or else the calibration's choice."""
        scores, expected = self.scores(features, covariates), self.adjustment.expected(covariates)
        focus = self.calibration.focus(scores) if focus is None else focus
        contrast, constant = self.calibration.doubting(scores, doubt).contrast(scores, focus)
        linear = self.scorer.linearised(np.nan_to_num(features - expected, copy=False))
        offset = linear.offset + covariates @ self.restored
        weights = (linear.weights @ contrast.astype(linear.weights.dtype)) * ~np.isnan(features)
        return Terms(scores, weights, expected, constant + float(offset @ contrast))

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {"adjustment": self.adjustment.coefficients, "restored": self.restored}
        return (
            arrays | nest("scorer", arrays_of(self.scorer)) | nest("calibration", arrays_of(self.calibration))
        )

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Estimator":
        scorer = NetworkScorer if "scorer/hidden_weights" in arrays else LinearScorer
        return cls(
            Adjustment(arrays["adjustment"]),
            scorer(**unnest("scorer", arrays)),
            arrays["restored"],
            Calibration(**unnest("calibration", arrays)),
        )
