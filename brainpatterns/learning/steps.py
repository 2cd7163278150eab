"""The steps that take features to raw scores: adjusting for covariates, then scoring."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import special

from brainpatterns.learning.examples import Examples, least_squares, with_intercept

_REFITTING_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Adjustment:
    """What is expected of each feature: a row of `coefficients` for the intercept, and one per covariate.

    The label takes no part in it. If it did, its estimation noise would write the covariates into the
    adjusted features, and a learner would read the label back from them.
    """

    coefficients: np.ndarray

    @classmethod
    def fit(cls, examples: Examples) -> "Adjustment":
        solver, coefficients = least_squares(examples.design), []
        for strip in examples.strips(0, examples.source.shape[1]):
            columns = examples.columns(strip)
            coefficients.append(solver.astype(columns.dtype) @ columns)
        return cls(np.hstack(coefficients))

    def expected(self, covariates: np.ndarray, index: slice | np.ndarray = np.s_[:]) -> np.ndarray:
        return with_intercept(covariates).astype(self.coefficients.dtype) @ self.coefficients[:, index]

    def columns(self, examples: Examples, index: slice | np.ndarray = np.s_[:]) -> np.ndarray:
        """Some of the examples' features, less what is expected of them."""
        return examples.columns(index) - self.expected(examples.covariates, index)


@dataclass(frozen=True, eq=False)
class LinearScorer:
    weights: np.ndarray  # (features, outputs)
    offset: np.ndarray  # (outputs,)

    def scores(self, adjusted: np.ndarray) -> np.ndarray:
        return adjusted @ self.weights + self.offset

    def linearised(self, adjusted: np.ndarray) -> "LinearScorer":
        return self


@dataclass(frozen=True, eq=False)
class NetworkScorer:
    """One hidden layer of logistic units, and a linear one after it."""

    hidden_weights: np.ndarray
    hidden_offset: np.ndarray
    weights: np.ndarray
    offset: np.ndarray

    def scores(self, adjusted: np.ndarray) -> np.ndarray:
        return special.expit(adjusted @ self.hidden_weights + self.hidden_offset) @ self.weights + self.offset

    def linearised(self, adjusted: np.ndarray) -> LinearScorer:
        """The linear scorer that agrees with this one on the average scan and on one other."""
        push = adjusted @ self.hidden_weights
        rise = special.expit(self.hidden_offset + push) - special.expit(self.hidden_offset)
        slope = np.divide(rise, push, out=np.zeros_like(push), where=push != 0)
        return LinearScorer((self.hidden_weights * slope) @ self.weights, self.scores(0 * adjusted))


Scorer: TypeAlias = LinearScorer | NetworkScorer


class Learned(NamedTuple):
    """The fitted steps, and each example's scores from steps that were fitted and tuned without that person.

    `shifts` is how far simulated scanners moved those scores, if the learner used any.
    """

    adjustment: Adjustment
    scorer: Scorer
    held_out: np.ndarray
    shifts: np.ndarray = np.empty((0, 1))


Learner: TypeAlias = Callable[[Examples], Learned]
# Fits a scorer to the examples' adjusted features.
ScorerFitter: TypeAlias = Callable[[np.ndarray, Examples], Scorer]


def two_sided(score: np.ndarray | float) -> np.ndarray:
    """A score for the second of two classes, as a column for each."""
    return np.multiply.outer(score, [-0.5, 0.5])


def fit_steps(fit_scorer: ScorerFitter, examples: Examples) -> tuple[Adjustment, Scorer]:
    adjustment = Adjustment.fit(examples)
    return adjustment, fit_scorer(adjustment.columns(examples), examples)


def by_refitting(fit_scorer: ScorerFitter) -> Learner:
    """A learner that gets its held-out scores the plain way."""

    def learn(examples: Examples) -> Learned:
        folds, held_out = examples.folds(_REFITTING_FOLDS), np.empty_like(examples.targets)
        for fold in np.unique(folds):
            adjustment, scorer = fit_steps(fit_scorer, examples[folds != fold])
            held_out[folds == fold] = scorer.scores(adjustment.columns(examples[folds == fold]))
        return Learned(*fit_steps(fit_scorer, examples), held_out)

    return learn
