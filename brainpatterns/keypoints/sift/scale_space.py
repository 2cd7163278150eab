"""The Gaussian pyramid in which keypoints are found."""

from collections.abc import Iterator

import numpy as np

from brainpatterns.keypoints.sift.blur import blur, blur_around, kernel_radius
from brainpatterns.keypoints.sift.footprint import Box, Footprint
from brainpatterns.keypoints.threads import Mapper

INPUT_SIGMA = 0.5
SIGMAS = 1.6 * 2 ** (np.arange(6) / 3)
# Keypoints are sought in these differences of Gaussians, Dⱼ = Gⱼ − Gⱼ₊₁.
KEYPOINT_LEVELS = (1, 2, 3)

_FIRST_BLUR = float(np.sqrt(SIGMAS[0] ** 2 - INPUT_SIGMA**2))
_INCREMENTS = tuple(np.sqrt(np.diff(SIGMAS**2)).tolist())
_BLOCK = np.moveaxis(np.indices((3, 3, 3)) - 1, 0, -1)
# Planes that are worked on together: few enough to stay in the processor's cache from step to step.
_SLAB = 8


class Octave:
    """One resolution of the pyramid: a volume blurred to each of `SIGMAS`, as levels G₀ to G₅.

    Only G₁ to G₄ are held. G₀ and G₅ serve just to confirm candidates, so they are computed around
    those alone, which saves a third of the time and memory.

    Attributes
    ----------
    step : int
        The edge of a voxel, in voxels of the first octave.
    """

    def __init__(self, source: np.ndarray, step: int, mapper: Mapper) -> None:
        self.step = step
        self.shape = source.shape
        self._source = source
        self._footprint = Footprint(source, mapper)
        # The blurs that lead to each level from the one before it. Later octaves start at G₀.
        self._blurs = [(_FIRST_BLUR,) if step == 1 else (), *((sigma,) for sigma in _INCREMENTS)]
        # One allocation, since the system supplies a large one in far fewer pages.
        self.levels = dict(enumerate(np.zeros((4, *self.shape), np.float32), 1))
        blur(source, self._blurs[0] + self._blurs[1], self.slabs(1), self.levels[1], mapper)
        for level in (2, 3, 4):
            blur(self.levels[level - 1], self._blurs[level], self.slabs(level), self.levels[level], mapper)

    def slabs(self, level: int, thickness: int = _SLAB, margin: int = 0) -> Iterator[Box]:
        """Boxes that hold all of this level's non-zero voxels, but for a margin at the border."""
        return self._footprint.slabs(sum(map(kernel_radius, self._blurs[: level + 1])), thickness, margin)

    def differences_around(self, level: int, voxels: np.ndarray) -> np.ndarray:
        """The 3×3×3 block of D at this level around each voxel."""
        return self._around(level, voxels) - self._around(level + 1, voxels)

    def halved(self, mapper: Mapper) -> np.ndarray:
        """The source of the next octave: G₃, which has twice G₀'s σ, averaged over 2×2×2 blocks."""
        result = np.empty([length // 2 for length in self.shape], np.float32)
        depth, height, width = result.shape

        def halve_slab(start: int) -> None:
            slab = self.levels[3][2 * start : 2 * min(start + _SLAB, depth), : 2 * height]
            slab = slab[0::2] + slab[1::2]
            slab = slab[:, 0::2] + slab[:, 1::2]
            result[start : start + _SLAB] = (slab[..., : 2 * width : 2] + slab[..., 1::2]) / 8

        list(mapper(halve_slab, range(0, depth, _SLAB)))
        return result

    def _around(self, level: int, voxels: np.ndarray) -> np.ndarray:
        if level not in self.levels:
            return blur_around(self.levels[4] if level else self._source, self._blurs[level], voxels)
        return blocks_around(self.levels[level], np.ravel_multi_index(tuple(voxels.T), self.shape))


def blocks_around(array: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """The 3×3×3 block around each flat index of a C-ordered array. Those on its faces come out wrong."""
    _, height, width = array.shape
    return array.take(indices[:, None, None, None] + _BLOCK @ (height * width, width, 1), mode="clip")
