"""From raw scores to probabilities, or to a number with an interval."""

from dataclasses import dataclass, replace
from enum import Enum

import numpy as np
from scipy import special

from brainpatterns.learning.examples import Examples, correlation
from brainpatterns.learning.logistic import LEAST_SLOPE, fit_logistic

INTERVAL = 0.9
EVEN_ODDS_Z = 3.0  # held-out scores that follow the label by this many standard errors count half
_Z_INTERVAL = float(special.ndtri((1 + INTERVAL) / 2))
_NEW_IN_SHIFTS = 0.85  # the rest of what a simulated scanner does is noise that held-out errors have too
_PRIOR_PEOPLE = 10  # what the training cohort's errors count for beside a few local ones


class Doubt(Enum):
    """What else than the person may have moved a scan's scores."""

    NONE = "nothing"
    SCANNER = "a scanner such as those that the model was taught to ignore"
    UNKNOWN = "something that the model knows nothing of"


def shrinkage_factor(held_out: np.ndarray, examples: Examples) -> float:
    """Near 1 if the scores clearly follow the label beyond covariates and site, and near 0 if luck would."""
    within = examples.within_sites
    agreement = np.clip(correlation(examples.less_sites(held_out), within.residual_targets), 0, 0.999)
    freedom = max(examples.head_count - 2 - np.linalg.matrix_rank(within.design), 1)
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
    scanner_spread
        How far another scanner moves a scan's scores, as `_spread` measures it. NaN if that is not known.
    lean
        A number's estimates lean towards the first of these values, and follow the truth by the second.
    """

    slope: np.ndarray
    intercept: np.ndarray
    half_interval: np.ndarray
    cohort_scores: np.ndarray
    class_sizes: np.ndarray
    scanner_spread: np.ndarray
    lean: np.ndarray

    @classmethod
    def fit(
        cls,
        held_out: np.ndarray,
        shifts: np.ndarray,
        examples: Examples,
        weights: np.ndarray,
        shrinkage: float,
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
        scanner_spread = np.array(_NEW_IN_SHIFTS * _spread(shifts) if len(shifts) else np.nan)
        lean = lean_of(slope / unit * held_out[:, 0], examples.values)
        return cls(np.array(slope / unit), intercept, np.array(half), cohort, sizes, scanner_spread, lean)

    def doubting(self, scores: np.ndarray, doubt: Doubt) -> "Calibration":
        """For one unfamiliar scan: a wider interval, or probabilities averaged over what it might score."""
        if doubt is Doubt.NONE:
            return self
        spread = float(self.slope * self.scanner_spread)
        if doubt is Doubt.UNKNOWN or np.isnan(spread):  # Then all of its score may be the scanner's.
            linear, cohort = self._linear(scores[None]), self._linear(self.cohort_scores)
            middle = 0 if self.has_classes else cohort.mean()
            spread = max(_spread(linear - middle), _spread(cohort - middle))
        if not self.has_classes:
            return replace(self, half_interval=np.hypot(self.half_interval, _Z_INTERVAL * spread))
        factor = 1 / np.sqrt(1 + np.pi * spread**2 / 8)  # MacKay's approximation
        return replace(self, slope=factor * self.slope, intercept=factor * self.intercept)

    def moved_to(self, scores: np.ndarray, values: np.ndarray, people: int) -> "Calibration":
        """For another site, from the scores and labels of a few `people`'s scans there.

        Their mean error is taken away, as far as it is not luck.
        """
        linear = self._linear(scores)
        if self.has_classes:
            by_class = np.split(self._linear(self.cohort_scores), np.cumsum(self.class_sizes)[:-1])
            errors = linear - np.array([own.mean(axis=0) for own in by_class])[values.astype(int)]
            noise = _spread(np.vstack([own - own.mean(axis=0) for own in by_class]))
        else:
            errors, noise = linear - values[:, None], float(self.half_interval) / _Z_INTERVAL
        bias = errors.mean(axis=0)
        likely = np.fmax(self.slope * self.scanner_spread, _spread(bias[None])) ** 2
        shift = bias * likely / (likely + noise**2 / people or 1)
        scatter = people * _spread(errors - bias) ** 2 / (noise**2 or 1)
        widening = np.sqrt(
            max((_PRIOR_PEOPLE + scatter) / (_PRIOR_PEOPLE + people - 1), 1) * (1 + 1 / people)
        )
        return replace(
            self,
            intercept=self.intercept - shift,
            half_interval=self.half_interval * widening,
            cohort_scores=self.cohort_scores + shift / self.slope,
            lean=np.array([values.mean(), self.lean[1]]),
        )

    def _linear(self, scores: np.ndarray) -> np.ndarray:
        return self.slope * scores + self.intercept

    @property
    def has_classes(self) -> bool:
        return len(self.intercept) > 1

    def outputs(self, scores: np.ndarray) -> np.ndarray:
        """Probabilities with equal priors, or the number, along the last axis."""
        linear = self._linear(scores)
        return special.softmax(linear, axis=-1) if self.has_classes else linear

    def focus(self, scores: np.ndarray) -> int:
        """The output that a scan's evidence is for: the positive one of two classes, else the likeliest."""
        return 1 if len(scores) == 2 else int(self.outputs(scores).argmax())

    def final_score(self, scores: np.ndarray, focus: int) -> np.ndarray:
        """The log-odds of one class against the rest, or the number."""
        linear = self._linear(scores)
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
            shares = special.softmax(self._linear(scores)[rest])
            signs[rest], entropy = -shares, special.entr(shares).sum()
        return self.slope * signs, float(self.intercept @ signs - entropy)


def _spread(rows: np.ndarray) -> float:
    """The root mean square of a number, or of the odds between the two classes that differ most."""
    return float(np.sqrt(np.mean((np.ptp(rows, axis=1) if rows.shape[1] > 1 else rows) ** 2)))


def lean_of(estimates: np.ndarray, values: np.ndarray) -> np.ndarray:
    centred = values - values.mean()
    return np.array([values.mean(), centred @ estimates / (centred @ centred or 1)])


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
