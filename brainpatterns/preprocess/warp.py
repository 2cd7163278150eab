"""A smooth warp that takes up the millimetres by which an affine alignment misses.

An affine alignment goes partly by the brain's surface, so it depends on how the skull was stripped. The
warp goes by the inside alone. Grids here run along R, A and S.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from brainpatterns.geometry.resample import at_voxels, blur, resample, sample
from brainpatterns.geometry.volume import Grid, Volume

STIFFNESS_MM = 15.0  # the Gaussian over which shifts are averaged
_SIGMA_MM, _SPACING_MM = 2.5, 4.0  # of the images that are compared
_LEVEL_MM = 8.0  # a difference in level over a longer distance is not one of position
_LARGEST_DIFFERENCE = 0.2  # of white matter's level, so that a lesion pulls no harder than a sulcus
_STEPS = 6
_SHARE = 0.75  # of the shifts that are found; the rest is left in the scan as its own anatomy


@dataclass(frozen=True, eq=False)
class Warp:
    """`shifts` (3, ...) leads from each place in the mean brain to its like in the aligned scan, in mm."""

    shifts: np.ndarray
    affine: np.ndarray

    def at(self, points: np.ndarray) -> np.ndarray:
        return np.column_stack([sample(part, points)[0] for part in self._parts])

    def on(self, grid: Grid) -> np.ndarray:
        return np.array([resample(part, grid).array for part in self._parts])

    def applied(self, volume: Volume, within: np.ndarray) -> Volume:
        """An aligned scan, moved onto the mean brain in a mask, and zero beyond it."""
        return self._moved(volume, within, 1)

    def undone(self, volume: Volume, is_amount: bool = False) -> Volume:
        """A map on the mean brain, moved back onto the aligned scan. The warp is smooth enough to negate.

        An amount keeps its total of each sign.
        """
        moved = self._moved(volume, np.ones(volume.array.shape, bool), -1)
        for sign in (1, -1) if is_amount else ():
            own = sign * moved.array > 0
            moved.array[own] *= volume.array[sign * volume.array > 0].sum() / (moved.array[own].sum() or 1)
        return moved

    def _moved(self, volume: Volume, within: np.ndarray, sign: int) -> Volume:
        shifts = self.on(volume.grid)[:, within] * (sign / volume.grid.spacing[:, None]).astype(np.float32)
        array = np.zeros(within.shape, np.float32)
        array[within] = ndimage.map_coordinates(volume.array, shifts + np.nonzero(within), order=1)
        return Volume(array, volume.affine, volume.name)

    @cached_property
    def _parts(self) -> list[Volume]:
        return [Volume(part, self.affine) for part in self.shifts.astype(np.float32)]


class WarpTarget:
    """A mean brain with white matter at 1, made ready for standardised scans to be warped onto it."""

    def __init__(self, mean: Volume, depth: np.ndarray) -> None:
        self._mean = blur(mean, _SIGMA_MM, _SPACING_MM)
        inside = Volume(np.clip((depth - 0.6) / 0.3, 0, 1), mean.affine)
        self._weights = resample(inside, self._mean.grid).array
        self._used = self._weights > 0
        self._slopes = np.array(np.gradient(self._mean.array))
        squares = [self._smooth(self._weights * slope**2, STIFFNESS_MM) for slope in self._slopes]
        self._firmness = [each + 0.1 * each.max() for each in squares]
        self._cover = self._smooth(self._weights, _LEVEL_MM) + 1e-3

    def warp_of(self, image: Volume) -> Warp:
        """Lucas and Kanade's steps, along each axis by itself."""
        small, used = blur(image, _SIGMA_MM, _SPACING_MM).array, self._used
        voxels, wanted = np.array(np.nonzero(used), np.float32), self._mean.array[used]
        places = np.flatnonzero(used)
        shifts, difference = np.zeros_like(self._slopes), np.zeros_like(small)
        for _ in range(_STEPS):
            difference[used] = at_voxels(small, voxels + shifts.reshape(3, -1).take(places, 1)) - wanted
            level = self._smooth(difference * self._weights, _LEVEL_MM) / self._cover
            pull = np.clip(difference - level, -_LARGEST_DIFFERENCE, _LARGEST_DIFFERENCE) * self._weights
            for shift, slope, firmness in zip(shifts, self._slopes, self._firmness, strict=True):
                shift -= self._smooth(slope * pull, STIFFNESS_MM) / firmness
        # Every second place is enough for so smooth a field, and keeps the cache small.
        kept = (_SHARE * _SPACING_MM * shifts[:, ::2, ::2, ::2]).astype(np.float16)
        return Warp(kept, self._mean.affine @ np.diag([2, 2, 2, 1]))

    def _smooth(self, array: np.ndarray, sigma: float) -> np.ndarray:
        return blur(Volume(array, self._mean.affine), sigma).array
