"""The cubes of a volume around the templates' centres."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


class Patches:
    """Cubes up to `width` wide, with zeros beyond the volume. One serves many volumes of a shape in turn."""

    def __init__(self, centres: np.ndarray, shape: Sequence[int], width: int) -> None:
        # Only the box that holds every cube is kept.
        low, high = centres.min(axis=0) - width // 2, centres.max(axis=0) + width // 2 + 1
        start, stop = np.maximum(low, 0), np.minimum(high, shape)
        box = np.zeros(high - low, np.float32)
        self._wanted = tuple(map(slice, start, stop))
        self._inside = box[tuple(map(slice, start - low, stop - low))]
        self._windows = sliding_window_view(box, (width,) * 3)
        self._corners = centres - centres.min(axis=0)

    def of(self, volume: np.ndarray) -> "Patches":
        """Turn to another volume."""
        self._inside[...] = volume[self._wanted]
        return self

    def cut(self, size: int, which: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The cubes of one size around `which` of the centres, as new rows."""
        return middles(self._windows, size)[tuple(self._corners[which].T)].reshape(-1, size**3)


def middles(cubes: np.ndarray, size: int) -> np.ndarray:
    """A view of the smaller cube in the middle of each. The cubes are the last three axes."""
    start = (cubes.shape[-1] - size) // 2
    middle = slice(start, start + size)
    return cubes[..., middle, middle, middle]
