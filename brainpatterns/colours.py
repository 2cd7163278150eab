"""The fixed scale on which a map is coloured, in Slicer and on a page alike."""

from dataclasses import dataclass

import numpy as np

# From ColorBrewer's RdBu, which people with any colour-vision deficiency can read.
BLUE, RED = (0.13, 0.40, 0.67), (0.70, 0.09, 0.17)
_RAMP = {
    -1: (0.02, 0.19, 0.55),
    -0.65: BLUE,
    -0.25: (0.57, 0.77, 0.87),
    0: (0.97, 0.97, 0.97),
    0.25: (0.96, 0.65, 0.51),
    1: RED,
}
_COLOURS = 256


@dataclass(frozen=True)
class Scale:
    """It is the same for every scan that a model judges, so that a faint map looks faint.

    Attributes
    ----------
    neutral, floor, reach
        The value of no evidence; how far from it a map stays clear; and how far the colours go.
    unit
        What a voxel's value is multiplied by to be on the scale.
    """

    legend: str
    neutral: float
    floor: float
    reach: float
    unit: float = 1.0

    @property
    def colours(self) -> np.ndarray:
        """Red, green, blue and opacity, from the scale's low end to its high one."""
        places = (np.arange(_COLOURS) + 0.5) * 2 / _COLOURS - 1
        channels = [np.interp(places, list(_RAMP), stops) for stops in zip(*_RAMP.values(), strict=True)]
        # Neutral falls between two entries, and both stay clear whatever the floor.
        return np.column_stack([*channels, np.abs(places) > max(self.floor / self.reach, 2 / _COLOURS)])

    @property
    def decimals(self) -> int:
        """Enough for a tenth of the reach."""
        return max(1 - int(np.floor(np.log10(self.reach))), 1)

    def painted(self, values: np.ndarray) -> np.ndarray:
        """The colours of values that are on the scale."""
        entries = ((values - self.neutral) / self.reach + 1) * _COLOURS / 2
        return self.colours[np.clip(entries, 0, _COLOURS - 1).astype(int)]

    def over_anatomy(self, values: np.ndarray, anatomy: np.ndarray) -> np.ndarray:
        """Red, green and blue. Where the map is clear, `anatomy` from 0 to 1 shows in light greys."""
        colours, grey = self.painted(values), np.clip(0.45 + 0.5 * anatomy[..., None], 0, 1)
        return np.where(colours[..., 3:] > 0, colours[..., :3], grey)
