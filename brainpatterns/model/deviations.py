"""What is abnormal in one scan: its z-map, its table of regions, and a sentence."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from brainpatterns.atlas.naming import readable, side_and_stem
from brainpatterns.hmax.levels import Levels
from brainpatterns.learning.norms import NORMAL_LIMIT
from brainpatterns.model.maps import MapKind
from brainpatterns.model.result import Comparison
from brainpatterns.preprocess.alignment import Placement
from brainpatterns.tables import Table
from brainpatterns.text import listing

_NORMAL_SHARE = 0.02  # of the brain, that a healthy person may have beyond the limit
_MOST_NAMED = 3


@dataclass(frozen=True, eq=False)
class Deviations:
    """The scan's `own` levels, those `expected` of a control and their `z`, as `levels` lays them out.

    The controls were so many `people`, with these `extremes` and `focal_limits`. The spreads may be
    `widened` for another scanner.
    """

    levels: Levels
    own: np.ndarray
    expected: np.ndarray
    z: np.ndarray
    people: int
    allowed_for: list[str]
    extremes: np.ndarray
    focal_limits: Sequence[float]
    widened: bool
    notes: list[str]

    @cached_property
    def by_node(self) -> np.ndarray:
        """The z of intensity, then of any texture. It is 0 where the scan does not show the brain."""
        return np.nan_to_num(self.levels.split(self.z)[0])

    @cached_property
    def by_region(self) -> np.ndarray:
        return np.nan_to_num(self.levels.split(self.z)[1])

    @cached_property
    def field(self) -> np.ndarray:
        return self.levels.lattice.interpolate(self.by_node[0])

    def columns(self) -> dict[str, Table]:
        """For the tables "regions" and "lobes", in the atlas's order."""
        names = {"regions": self.levels.space.region_names, "lobes": list(self.levels.lobes)}
        parts = zip(*(self.levels.split(row)[1:] for row in (self.own, self.expected, self.z)), strict=True)
        tables = {}
        for name, (own, expected, z) in zip(names, parts, strict=True):
            percent = 100 * own[0] / np.where(expected[0] > 0, expected[0], np.nan)
            numbers = {
                "ratio": own[0].astype(float).round(3),
                "percent_of_normal": percent.round(1),
                "z": z[0].round(2),
                "asymmetry": _asymmetry(names[name], percent).round(1),
            }
            tables[name] = {"finding": [*map(_finding, z[0])]} | {k: v.tolist() for k, v in numbers.items()}
        return tables

    def comparison(self, controls: str, placement: Placement, with_map: bool) -> Comparison:
        """`controls` is the name of their class."""
        levels = self.levels
        inside = self.field[levels.lattice.mask]
        low, high = float(np.mean(inside <= -NORMAL_LIMIT)), float(np.mean(inside >= NORMAL_LIMIT))
        normal = bool(low + high < _NORMAL_SHARE and not self._stands_out(self.z))
        allowing = f", allowing for {' and '.join(self.allowed_for)}" * bool(self.allowed_for)
        found = "the scan is within normal limits" if normal else self._abnormal(low, high)
        if normal and np.abs(self.by_region[0]).max() >= NORMAL_LIMIT:
            found += ", though with some mild findings"
        sentence = (
            f'Against {self.people} "{controls}" people{allowing}, {found}. '
            f"Intensity is relative to {levels.reference}."
            + " The limits are wider than usual, to allow for another scanner."
            * self.widened
        )
        zmap = MapKind.Z_SCORE.onto_scan(self.field, levels.space.grid, placement) if with_map else None
        return Comparison(normal, low, high, sentence, levels.reference, self.allowed_for, zmap)

    def _stands_out(self, z: np.ndarray) -> bool:
        return bool(np.any(self.levels.furthest(z) >= self.focal_limits))

    def _abnormal(self, low: float, high: float) -> str:
        parts = []
        for sign, word, share in ((-1, "low", low), (1, "high", high)):
            z = sign * self.by_region[0]
            names = [
                readable(self.levels.space.region_names[n])
                for n in np.argsort(-z)[: np.sum(z >= NORMAL_LIMIT)]
            ]
            most = f" ({listing([name[0].lower() + name[1:] for name in names], _MOST_NAMED)})" * bool(names)
            if share >= _NORMAL_SHARE / 2 or self._stands_out(np.maximum(sign * self.z, 0)):
                parts.append(
                    f"{f'{share:.0%}' if share >= 0.01 else 'under 1%'} of the brain is {word}{most}"
                )
        return " and ".join(parts)


def _finding(z: float) -> str:
    if np.isnan(z):
        return "not shown"
    return "low" if z <= -NORMAL_LIMIT else "high" if z >= NORMAL_LIMIT else "within limits"


def _asymmetry(names: list[str], percent: np.ndarray) -> np.ndarray:
    """Left less right, as a percentage of their mean, beyond what is normal. NaN with no mirror image."""
    sided = [side_and_stem(name) for name in names]
    known = dict(zip(sided, percent.tolist(), strict=True))
    left, right = (
        np.array([known.get((side, stem), np.nan) for _, stem in sided]) for side in ("left", "right")
    )
    return 200 * (left - right) / np.where(left + right > 0, left + right, np.nan)
