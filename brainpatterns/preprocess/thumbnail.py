"""A scan's brain at 4 mm: what the baselines learn from, and all that a database keeps of its voxels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from brainpatterns.geometry.resample import resample
from brainpatterns.geometry.volume import Grid, Volume
from brainpatterns.preprocess.reference import Reference

_SPACING_MM = 4.0
_MEAN_LEVEL = 80  # of 255, which leaves room for hot spots


@dataclass(frozen=True, eq=False)
class Thumbnails:
    reference: Reference

    @cached_property
    def grid(self) -> Grid:
        return Grid.covering(self.reference.template.grid.corners, _SPACING_MM)

    @cached_property
    def mask(self) -> np.ndarray:
        return self.reference.brain_mask(self.grid)

    def of(self, placed: Volume) -> np.ndarray:
        """The voxels in `mask` of a scan in the reference's space, relative to their mean, as bytes."""
        values = resample(placed, self.grid).array[self.mask]
        return np.clip(np.round(values * (_MEAN_LEVEL / (values.mean() or 1))), 0, 255).astype(np.uint8)
