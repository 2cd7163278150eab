"""What a map's values are, and the fixed scale on which each kind is coloured."""

from dataclasses import dataclass
from enum import Enum

import numpy as np
from scipy import special

from brainpatterns.colours import Scale
from brainpatterns.geometry.volume import Grid, Volume
from brainpatterns.keypoints.nearby import NEARBY_MM
from brainpatterns.learning.calibration import Calibration
from brainpatterns.learning.norms import NORMAL_LIMIT
from brainpatterns.preprocess.alignment import Placement

_PER_MILLILITRES = 100
_LOG_ODDS_REACH = 4.0
_FAINTEST_SHARE = 0.25  # of the reach
_FAINTEST_POSTERIOR = 0.65


Z_SCALE = Scale("z", 0.0, NORMAL_LIMIT, 2 * NORMAL_LIMIT)


@dataclass(frozen=True, eq=False)
class Overlay:
    """A map to be shown. `name` ends its file's name, and `below` and `above` say what its colours mean."""

    name: str
    title: str
    volume: Volume
    scale: Scale
    below: str
    above: str

    @property
    def explanation(self) -> str:
        scale = self.scale
        low, high = scale.neutral - scale.floor, scale.neutral + scale.floor
        return (
            f'Blue stands for "{self.below}" and red for "{self.above}". The scale is fixed, in '
            f"{scale.legend}, and clear from {low:.3g} to {high:.3g}."
        )


class MapKind(Enum):
    """What a map's values are."""

    AMOUNT = "the part of the score in each voxel"
    NEARBY = "the part of the score around each voxel"
    POSTERIOR = "the probability given the evidence around each voxel"
    Z_SCORE = "the z-score against controls"

    @property
    def neutral(self) -> float:
        """The value where there is no evidence."""
        return 0.5 if self is MapKind.POSTERIOR else 0.0

    def drawn(self, field: np.ndarray, grid: Grid) -> Volume:
        return Volume(special.expit(field) if self is MapKind.POSTERIOR else field, grid.affine)

    def onto_scan(self, field: np.ndarray, grid: Grid, placement: Placement) -> Volume:
        return placement.onto_scan(self.drawn(field, grid), self.neutral, self is MapKind.AMOUNT)

    def scale(self, label: str, calibration: Calibration, grid: Grid) -> Scale:
        """For a model's evidence on `grid`. A number's colours go by the width of its interval."""
        if self is MapKind.POSTERIOR:
            return Scale("probability", 0.5, _FAINTEST_POSTERIOR - 0.5, 0.5)
        # Evidence that is summed over a neighbourhood has far lower peaks.
        error = calibration.half_interval / (1 if self is MapKind.AMOUNT else 3)
        reach = _LOG_ODDS_REACH if calibration.has_classes else float(f"{error:.1g}") or 1.0
        voxel = (
            abs(np.linalg.det(grid.affine)) if self is MapKind.AMOUNT else (2 * np.pi * NEARBY_MM**2) ** 1.5
        )
        legend = f"{'log-odds' if calibration.has_classes else label} per {_PER_MILLILITRES} mL"
        return Scale(legend, 0.0, _FAINTEST_SHARE * reach, reach, float(1000 * _PER_MILLILITRES / voxel))
