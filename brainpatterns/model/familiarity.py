"""Whether a scan is like those that a model learned from, and what differs if it is not."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from brainpatterns.learning.calibration import Doubt
from brainpatterns.preprocess.fit import LOWEST_FIT
from brainpatterns.preprocess.quality import BRIGHT_PONS, MEASURES

_FALSE_ALARMS = 0.004  # on each measure, among scans from the training scanner
_FEWEST_FOR_SPREAD = 6
_LEAST, _MOST = np.array([measure[:2] for measure in MEASURES.values()]).T
_WORDS = np.array([(measure.lower, measure.higher) for measure in MEASURES.values()])
_PONS, _FIT = map(list(MEASURES).index, ("pons", "fit"))


@dataclass(frozen=True)
class Likeness:
    """`familiar` is None if the model cannot tell. `refusal` says why there can be no answer, if so."""

    familiar: bool | None = None
    differences: tuple[str, ...] = ()
    doubt: Doubt = Doubt.NONE
    refusal: str = ""

    @property
    def notes(self) -> list[str]:
        if not self.differences:
            return []
        *others, last = self.differences
        words = f"{', '.join(others)} and {last}" if others else last
        return [f"This scan is unfamiliar. Against the training scans, it has {words}."]


@dataclass(frozen=True, eq=False)
class Familiarity:
    """The `low` and `high` end of each of `MEASURES`, in a row for each site. NaN where it is not taken."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def fit(cls, qualities: np.ndarray, sites: np.ndarray) -> "Familiarity":
        """Student's prediction limits, which widen as they should for a small cohort."""
        by_site = [np.ma.masked_invalid(qualities[sites == site].astype(float)) for site in np.unique(sites)]
        freedom = max(len(qualities) - len(by_site), 1)
        squares = np.ma.vstack([(own - own.mean(axis=0)) ** 2 for own in by_site]).sum(axis=0).filled(0)
        reach = special.stdtrit(freedom, 1 - _FALSE_ALARMS / 2) * np.sqrt(squares / freedom)
        ends = [_ends(own, np.maximum(reach * np.sqrt(1 + 1 / len(own)), _LEAST)) for own in by_site]
        return cls(*np.swapaxes(ends, 0, 1))

    def moved_to(self, qualities: np.ndarray) -> "Familiarity":
        """For another site, and that one alone, from a few of its scans."""
        reach = np.fmax.reduce(self.high - self.low) / 2 * np.sqrt(1 + 1 / len(qualities))
        if len(qualities) >= _FEWEST_FOR_SPREAD:
            own = Familiarity.fit(qualities, np.zeros(len(qualities)))
            reach = np.maximum(reach, (own.high - own.low)[0] / 2)
        return Familiarity(*_ends(np.ma.masked_invalid(qualities.astype(float)), reach)[:, None])

    def of(self, quality: np.ndarray) -> Likeness:
        """Against the site that the scan is most like."""
        if np.isnan(self.low + quality).all():
            return Likeness()
        beyond = np.nan_to_num(np.stack([self.low - quality, quality - self.high], axis=-1)).clip(0)
        beyond *= _WORDS != ""
        site = (beyond.sum(axis=2) / _LEAST).sum(axis=1).argmin()
        beyond, middle = beyond[site], (self.low[site] + self.high[site]) / 2
        if not beyond.any():
            return Likeness(True)
        differences = tuple(_WORDS[beyond > 0].tolist())
        doubt = Doubt.UNKNOWN if np.any(beyond.max(axis=1) > _MOST) else Doubt.SCANNER
        if beyond[_PONS].any() and (quality[_PONS] > BRIGHT_PONS) != (middle[_PONS] > BRIGHT_PONS):
            own, usual = quality[_PONS], middle[_PONS]
            cause = f"Its pons has {own:.0%} of its brightest tissue's uptake, and theirs {usual:.0%}."
            return Likeness(False, differences, Doubt.UNKNOWN, cause)
        if beyond[_FIT].any() and quality[_FIT] < LOWEST_FIT < self.low[site, _FIT]:
            cause = f"Its fit is {quality[_FIT]:.2f}, and theirs is about {middle[_FIT]:.2f}."
            return Likeness(False, differences, Doubt.UNKNOWN, cause)
        return Likeness(False, differences, doubt)


def _ends(qualities: np.ma.MaskedArray, reach: np.ndarray) -> np.ndarray:
    """Wide enough for any kind of scan that the cohort has several of, such as a rare class."""
    ordered, middle = np.ma.sort(qualities, axis=0).filled(np.nan), qualities.mean(axis=0).filled(np.nan)
    last, rare = np.maximum(qualities.count(axis=0) - 1, 0), max(len(qualities) // 100, 1)
    lowest, highest = (
        ordered[row, np.arange(len(last))] for row in (np.minimum(rare, last), np.maximum(last - rare, 0))
    )
    return np.array(
        [np.minimum(middle - reach, lowest - _LEAST / 2), np.maximum(middle + reach, highest + _LEAST / 2)]
    )
