"""From a method's raw scores to probabilities, or to a number with an interval."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from brainpatterns.learning.targets import as_targets, correlation

INTERVAL = 0.9


def two_sided(score: np.ndarray | float) -> np.ndarray:
    """A score for the second of two classes, as a column for each."""
    return np.multiply.outer(score, [-0.5, 0.5])


@dataclass(frozen=True, eq=False)
class Calibration:
    """`slope · scores + intercept` is the classes' log-probabilities up to a constant, or the number.

    It is learned from scores that training subjects got while held out. Those are kept, without
    names, to show where a new scan lies among them.
    """

    slope: np.ndarray
    intercept: np.ndarray
    cohort_scores: np.ndarray
    cohort_values: np.ndarray

    @classmethod
    def fit(cls, scores: np.ndarray, values: np.ndarray, people: int) -> "Calibration":
        """`scores` has a column per class, or one for a numeric label. They come from this many `people`."""
        unit = scores.std() or 1.0
        fit = _fit_classes if scores.shape[1] > 1 else _fit_numbers
        slope, intercept = fit(scores / unit, values, _belief(scores, values, people))
        order = np.argsort(scores[:, -1], kind="stable")
        return cls(np.array(slope / unit), intercept, scores[order], values[order])

    @classmethod
    def unchanged(cls, scores: np.ndarray, values: np.ndarray) -> "Calibration":
        """For scores that are to be taken as log-probabilities as they are."""
        return replace(
            cls.fit(scores, values, len(values)), slope=np.array(1.0), intercept=np.zeros(scores.shape[1])
        )

    @property
    def has_classes(self) -> bool:
        return len(self.intercept) > 1

    @property
    def half_interval(self) -> float:
        """The held-out error that a share `INTERVAL` of numeric predictions stay within."""
        errors = np.sort(np.abs(self.outputs(self.cohort_scores)[:, -1] - self.cohort_values))
        return float(errors[min(int(np.ceil(INTERVAL * (len(errors) + 1))), len(errors)) - 1])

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


# Scores that did not predict the training labels are flattened, never turned upside down.
_LEAST_SLOPE = 0.03


def _belief(scores: np.ndarray, values: np.ndarray, people: int) -> float:
    """Near 1 if the scores clearly follow the label, and near 0 if luck would do as well.

    The model was chosen by these same scores, so in a small cohort noise alone makes them look useful.
    """
    agreement = correlation(scores, as_targets(values, scores.shape[1]))
    standard_errors = np.arctanh(np.clip(agreement, 0, 0.999)) * np.sqrt(max(people - 3, 1))
    odds = (standard_errors / 3) ** 4
    return max(float(odds / (1 + odds)), _LEAST_SLOPE)


def _fit_numbers(scores: np.ndarray, values: np.ndarray, belief: float) -> tuple[float, np.ndarray]:
    slope = belief * max(np.cov(scores[:, 0], values, bias=True)[0, 1], _LEAST_SLOPE * values.std())
    return slope, values.mean() - slope * scores.mean(axis=0)


def _fit_classes(scores: np.ndarray, values: np.ndarray, belief: float) -> tuple[float, np.ndarray]:
    """Platt scaling with the classes weighted equally. Its soft targets keep a small cohort modest."""
    classes = scores.shape[1]
    member = values[:, None] == np.arange(classes)
    sizes = member @ member.sum(axis=0)
    doubt = (1 / (sizes + 2))[:, None]
    targets = np.where(member, 1 - doubt, doubt / (classes - 1))
    weights = (1 / sizes / classes)[:, None]
    middle = (weights * scores).sum(axis=0)
    centred = scores - middle

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        logs = special.log_softmax(parameters[0] * centred + parameters[1:], axis=1)
        excess = weights * (np.exp(logs) - targets)
        return -np.vdot(weights * targets, logs), np.r_[np.vdot(excess, centred), excess.sum(axis=0)]

    bounds = [(_LEAST_SLOPE, None)] + [(None, None)] * classes
    start = np.r_[1.0, np.zeros(classes)]
    best = optimize.minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-12).x
    # With no slope to speak of, what is left of the intercepts is an artefact of the soft targets.
    slope, intercept = belief * best[0], belief * best[1:] * (best[0] > _LEAST_SLOPE)
    return slope, intercept - slope * middle
