"""The Gaussian pyramid in which keypoints are found."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from brainpatterns.keypoints.blur import Mapper, blur, blur_around

INPUT_SIGMA = 0.5
SIGMAS = 1.6 * 2 ** (np.arange(6) / 3)
# Keypoints are sought in these differences of Gaussians, Dⱼ = Gⱼ − Gⱼ₊₁.
KEYPOINT_LEVELS = (1, 2, 3)

_FIRST_BLUR = float(np.sqrt(SIGMAS[0] ** 2 - INPUT_SIGMA**2))
_INCREMENTS = tuple(np.sqrt(np.diff(SIGMAS**2)).tolist())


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
        self._first_blur = (_FIRST_BLUR,) if step == 1 else ()
        self.levels = {1: blur(source, (*self._first_blur, _INCREMENTS[0]), mapper)}
        for level in (1, 2, 3):
            self.levels[level + 1] = blur(self.levels[level], (_INCREMENTS[level],), mapper)

    def differences_around(self, level: int, voxels: np.ndarray) -> np.ndarray:
        """The 3×3×3 block of D at this level around each voxel."""
        return self._around(level, voxels) - self._around(level + 1, voxels)

    def halved(self) -> np.ndarray:
        """The source of the next octave: G₃, which has twice G₀'s σ, averaged over 2×2×2 blocks."""
        depth, height, width = (length // 2 * 2 for length in self.shape)
        array = self.levels[3]
        array = array[0:depth:2] + array[1:depth:2]
        array = array[:, 0:height:2] + array[:, 1:height:2]
        return (array[..., 0:width:2] + array[..., 1:width:2]) / 8

    def _around(self, level: int, voxels: np.ndarray) -> np.ndarray:
        if level == 0:
            return blur_around(self._source, self._first_blur, voxels)
        if level == 5:
            return blur_around(self.levels[4], (_INCREMENTS[4],), voxels)
        return sliding_window_view(self.levels[level], (3, 3, 3))[tuple(voxels.T - 1)]
