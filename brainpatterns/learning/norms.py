"""Z-scores against controls, at every place and in every region."""

from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from brainpatterns.io.storage import Arrays, arrays_of
from brainpatterns.learning.examples import Examples
from brainpatterns.learning.steps import Adjustment

_PRIOR_PEOPLE = 3  # what the typical spread counts for beside a place's own, which few controls give poorly
_SPREAD_FOLDS = 10
_NEWCOMER_FOLDS = 20


@dataclass(frozen=True, eq=False)
class Norms:
    """The controls' mean and spread of some kinds of level, such as intensity and texture.

    A row of features holds the first kind at every place, then the next. `regions` (places, regions)
    averages one kind over each region.

    Attributes
    ----------
    region_spread : (kinds, regions)
        Of a newcomer's mean z in a region.
    extremes
        Each control's furthest region, in the first kind, when judged by norms made without them.
    """

    adjustment: Adjustment
    spread: np.ndarray
    region_spread: np.ndarray
    extremes: np.ndarray

    @classmethod
    def fit(cls, controls: Examples, regions: np.ndarray) -> "Norms":
        folds, extremes = controls.folds(_NEWCOMER_FOLDS), np.empty(len(controls))
        with threadpool_limits(1):
            for fold in np.unique(folds):
                others, newcomers = cls._by_region(controls[folds != fold], regions), controls[folds == fold]
                deviations = others.deviations(others.z(newcomers.columns(), newcomers.covariates), regions)[
                    :, 0
                ]
                extremes[folds == fold] = deviations[
                    np.arange(len(newcomers)), np.abs(deviations).argmax(axis=1)
                ]
            return replace(cls._by_region(controls, regions), extremes=np.sort(extremes[controls.firsts]))

    def moved_to(self, local: Examples) -> "Norms":
        """For another site, from a few of its controls. Their mean counts as far as it is not luck."""
        z, people = self.z(local.source[local.rows], local.covariates).mean(axis=0), local.head_count
        share = max(1 - 1 / (people * np.mean(z**2) + 1e-12), 0)  # James and Stein's
        coefficients, widening = self.adjustment.coefficients.copy(), np.sqrt(1 + share / people)
        coefficients[0] += share * z * self.spread
        return replace(self, adjustment=Adjustment(coefficients), spread=self.spread * widening)

    def z(self, features: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        return np.nan_to_num((features - self.adjustment.expected(covariates)) / self.spread, copy=False)

    def deviations(self, z: np.ndarray, regions: np.ndarray) -> np.ndarray:
        """Each region's mean z over its spread among newcomers, as (…, kinds, regions)."""
        return z.reshape(*z.shape[:-1], -1, len(regions)) @ regions / self.region_spread

    @classmethod
    def _by_region(cls, controls: Examples, regions: np.ndarray) -> "Norms":
        folds, means = controls.folds(_SPREAD_FOLDS), []
        for fold in np.unique(folds):
            others, newcomers = cls._by_place(controls[folds != fold], len(regions)), controls[folds == fold]
            means.append(others.deviations(others.z(newcomers.columns(), newcomers.covariates), regions))
        variance = np.mean(np.concatenate(means) ** 2, axis=0)
        variance = _moderated(variance, np.median(variance, axis=1, keepdims=True), controls.head_count - 1)
        return replace(
            cls._by_place(controls, len(regions)), region_spread=np.sqrt(np.maximum(variance, 1e-12))
        )

    @classmethod
    def _by_place(cls, controls: Examples, places: int) -> "Norms":
        adjustment, people = Adjustment.fit(controls), controls.head_count
        freedom = max(people - int(np.linalg.matrix_rank(controls.design)), 1)
        variance = np.mean(adjustment.columns(controls) ** 2, axis=0).reshape(-1, places) * people / freedom
        level = controls.columns().mean(axis=0).reshape(-1, places) ** 2
        typical = level * np.median(variance / np.maximum(level, 1e-12), axis=1, keepdims=True)
        # A newcomer is further from the controls' mean than the controls that made it.
        spread = np.sqrt(_moderated(variance, typical, freedom) * (1 + 1 / people))
        spread = np.maximum(spread, 0.01 * spread.mean(axis=1, keepdims=True) + 1e-9)
        return cls(adjustment, spread.ravel(), np.ones((1, 1)), np.empty(0))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return arrays_of(self) | {"adjustment": self.adjustment.coefficients}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Norms":
        return cls(
            Adjustment(arrays["adjustment"]), arrays["spread"], arrays["region_spread"], arrays["extremes"]
        )


def _moderated(variance: np.ndarray, typical: np.ndarray, freedom: int) -> np.ndarray:
    return (freedom * variance + _PRIOR_PEOPLE * typical) / (freedom + _PRIOR_PEOPLE)
