"""From raw scores to probabilities, or to a number with an interval."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from brainpatterns.learning.examples import Examples, correlation
from brainpatterns.learning.logistic import LEAST_SLOPE, fit_logistic

INTERVAL = 0.9
EVEN_ODDS_Z = 3.0  # held-out scores that follow the label by this many standard errors count half


def shrinkage_factor(held_out: np.ndarray, examples: Examples) -> float:
    """Near 1 if the scores clearly follow the label beyond the covariates, and near 0 if luck would do."""
    agreement = np.clip(correlation(held_out, examples.residual_targets), 0, 0.999)
    freedom = max(examples.head_count - 2 - np.linalg.matrix_rank(examples.design), 1)
    z = np.arctanh(agreement) * np.sqrt(freedom)
    return float(z**4 / (z**4 + EVEN_ODDS_Z**4 or 1))


@dataclass(frozen=True, eq=False)
class Calibration:
    """`slope · scores + intercept` is the classes' log-probabilities up to a constant, or the number.

    Attributes
    ----------
    half_interval
        How far a share `INTERVAL` of new people's numbers lie from their estimates at most.
    cohort_scores, class_sizes
        The training scans' held-out scores, class after class, to show where a new scan lies among them.
        Neither their order nor their numeric labels are kept.
    """

    slope: np.ndarray
    intercept: np.ndarray
    half_interval: np.ndarray
    cohort_scores: np.ndarray
    class_sizes: np.ndarray

    @classmethod
    def fit(
        cls, held_out: np.ndarray, examples: Examples, weights: np.ndarray, shrinkage: float
    ) -> "Calibration":
        """`held_out` has a column per class, or one for a number."""
        unit = held_out.std() or 1.0
        if examples.classes:
            (slope, intercept), half = _fit_classes(held_out / unit, examples, weights, shrinkage), 0.0
        else:
            slope, intercept, half = _fit_numbers(held_out / unit, examples, shrinkage)
        group = examples.values.astype(int) if examples.classes else np.zeros(len(examples), int)
        cohort = held_out[np.lexsort((held_out[:, -1], group))]
        sizes = np.bincount(group, minlength=examples.classes)
        return cls(np.array(slope / unit), intercept, np.array(half), cohort, sizes)

    @property
    def has_classes(self) -> bool:
        return len(self.intercept) > 1

    def outputs(self, scores: np.ndarray) -> np.ndarray:
        """Probabilities with equal priors, or the number, along the last axis."""
        linear = self.slope * scores + self.intercept
        return special.softmax(linear, axis=-1) if self.has_classes else linear

    def focus(self, scores: np.ndarray) -> int:
        """The output that a scan's evidence is for: the positive one of two classes, else the likeliest."""
        return 1 if len(scores) == 2 else int(self.outputs(scores).argmax())

    def final_score(self, scores: np.ndarray, focus: int) -> np.ndarray:
        """The log-odds of one class against the rest, or the number."""
        linear = self.slope * scores + self.intercept
        if not self.has_classes:
            return linear[..., 0]
        return linear[..., focus] - special.logsumexp(np.delete(linear, focus, axis=-1), axis=-1)

    def contrast(self, scores: np.ndarray, focus: int) -> tuple[np.ndarray, float]:
        """Write one scan's `final_score` as `scores @ contrast + constant`.

        The other classes count by their probabilities, and their entropy goes into the constant.
        """
        signs, entropy = np.ones(len(scores)), 0.0
        if self.has_classes:
            rest = np.arange(len(scores)) != focus
            shares = special.softmax((self.slope * scores + self.intercept)[rest])
            signs[rest], entropy = -shares, special.entr(shares).sum()
        return self.slope * signs, float(self.intercept @ signs - entropy)


def half_interval(errors: np.ndarray, people: int) -> float:
    """The error that a new person stays within with probability `INTERVAL`, from others' held-out errors."""
    level = min(INTERVAL * (people + 1) / people, 1)
    return float(np.quantile(np.abs(errors), level, method="interpolated_inverted_cdf"))


def _fit_numbers(scores: np.ndarray, examples: Examples, shrinkage: float) -> tuple[float, np.ndarray, float]:
    values, centred = examples.values, scores[:, 0] - scores.mean()
    slope = max(shrinkage * np.mean(centred * values), LEAST_SLOPE * values.std())
    errors = values - values.mean() - slope * centred
    # The mean was taken of these same people, which took this much off their errors.
    half = half_interval(errors, examples.head_count) / (1 - 1 / examples.head_count)
    return slope, values.mean() - slope * scores.mean(axis=0), half


def _fit_classes(
    scores: np.ndarray, examples: Examples, weights: np.ndarray, shrinkage: float
) -> tuple[float, np.ndarray]:
    """Platt scaling."""
    middle = weights @ scores
    slope, (intercept,) = fit_logistic(examples, np.ones((len(scores), 1)), weights, scores - middle)
    # With no slope to speak of, what is left of the intercepts is an artefact of the soft targets.
    intercept = shrinkage * intercept * (slope > LEAST_SLOPE)
    slope = max(shrinkage * slope, LEAST_SLOPE)
    return slope, intercept - slope * middle
