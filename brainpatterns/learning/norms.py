"""Z-scores against controls, place by place."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from brainpatterns.learning.examples import least_squares, with_intercept

NORMAL_LIMIT = 3.0  # a healthy newcomer's z passes it as rarely as a normal variable does
_PRIOR_PEOPLE = 3  # what the typical spread counts for beside a place's own, which few controls give poorly
_FURTHEST_CONTROL = 2.5  # standard deviations; a clinic's controls have lesions of their own
_FEWEST_SEEN = 3


@dataclass(frozen=True, eq=False)
class Norms:
    """A regression of each place's level on the controls' covariates.

    Attributes
    ----------
    coefficients : (1 + covariates, places)
    spread
        Of the controls about it, widened for how few they are. Infinite where too few show the place.
    uncertainty : (1 + covariates, 1 + covariates)
        The coefficients' covariance, in units of that spread.
    """

    coefficients: np.ndarray
    spread: np.ndarray
    uncertainty: np.ndarray

    @classmethod
    def fit(cls, levels: np.ndarray, covariates: np.ndarray, kinds: np.ndarray) -> tuple["Norms", np.ndarray]:
        """Also returns each control's z-scores by norms made without them.

        `levels` has a row per person, and NaN where a scan does not show the place. Places that share a
        number in `kinds` vary about as much, for their level.
        """
        design, seen = with_intercept(covariates), ~np.isnan(levels)
        solver, counts = least_squares(design), seen.sum(axis=0)
        mean, freedom = (
            np.nansum(levels, axis=0) / np.maximum(counts, 1),
            counts - np.linalg.matrix_rank(design),
        )
        known = np.where(seen, levels, mean)
        fitted = design @ (solver @ known)
        reach = _FURTHEST_CONTROL * np.sqrt(((known - fitted) ** 2).sum(axis=0) / np.maximum(freedom, 1))
        known = np.clip(known, fitted - reach, fitted + reach)
        errors = (known - design @ (coefficients := solver @ known)) * seen
        squares = (errors**2).sum(axis=0)
        spread = np.where(counts < _FEWEST_SEEN, np.inf, _spread(squares, freedom, mean, kinds))
        others = np.maximum(1 - np.einsum("nc,cn->n", design, solver), 1e-6)[:, None]  # 1 less the leverage
        without = _spread(squares - errors**2 / others, freedom - 1, mean, kinds) / np.sqrt(others)
        norms = cls(coefficients.astype(np.float32), spread.astype(np.float32), solver @ solver.T)
        return norms, (levels - known + errors / others) / without

    def expected(self, covariates: np.ndarray) -> np.ndarray:
        return with_intercept(covariates) @ self.coefficients

    def z(self, levels: np.ndarray, covariates: np.ndarray, added: np.ndarray | float = 0.0) -> np.ndarray:
        """Of one scan or a row each. `added` is the spread of whatever else may have moved the levels."""
        design = with_intercept(covariates)
        leverage = np.einsum("...c,cd,...d->...", design, self.uncertainty, design)[..., None]
        return (levels - self.expected(covariates)) / np.hypot(self.spread * np.sqrt(1 + leverage), added)

    def moved_to(self, levels: np.ndarray, covariates: np.ndarray) -> "Norms":
        """For another site, from a few of its controls."""
        shift, share = beyond_luck(levels - self.expected(covariates), self.spread)
        coefficients, uncertainty = self.coefficients.copy(), self.uncertainty.copy()
        coefficients[0] += shift
        uncertainty[0, 0] += share / len(levels)
        return replace(self, coefficients=coefficients, uncertainty=uncertainty)


def beyond_luck(errors: np.ndarray, spread: np.ndarray) -> tuple[np.ndarray, float]:
    """Some people's mean error at each place, shrunk as James and Stein do; and the share that is kept."""
    mean = np.nan_to_num(errors).mean(axis=0)
    z = (mean / spread)[np.isfinite(spread)]
    share = max(1 - max(z.size, 1) / (len(errors) * float(z @ z) + 1e-12), 0)
    return share * mean, share


def _spread(squares: np.ndarray, freedom: np.ndarray, mean: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """From sums of squares, along the last axis."""
    squares, freedom = np.maximum(squares, 0), np.maximum(freedom, 0)
    relative, typical = squares / np.maximum(freedom * mean**2, 1e-12), np.empty_like(squares)
    for own in kinds == np.unique(kinds)[:, None]:
        # The floor keeps a nearly blank place from making much of nothing.
        level = np.maximum(mean[own] ** 2, 0.01 * np.mean(mean[own] ** 2))
        typical[..., own] = level * np.median(relative[..., own], axis=-1, keepdims=True) + 1e-18
    freedom = freedom + _PRIOR_PEOPLE
    student = special.stdtrit(np.arange(freedom.max() + 1), special.ndtr(NORMAL_LIMIT))[freedom]
    return np.sqrt((squares + _PRIOR_PEOPLE * typical) / freedom) * student / NORMAL_LIMIT
