"""Working memory that is used again and again, since fresh memory is slow."""

import math

import numpy as np

_CACHE_LINE = 64  # bytes


class Buffers:
    def __init__(self) -> None:
        self._kept: dict[object, np.ndarray] = {}

    def get(self, name: object, *shape: int) -> np.ndarray:
        """A float32 array with any contents, in the memory that `name` had before if that is enough."""
        size = math.prod(shape)
        if name not in self._kept or len(self._kept[name]) < size:
            # Vector instructions are slower on data that straddles cache lines.
            memory = np.empty(size + _CACHE_LINE, np.float32)
            self._kept[name] = memory[-memory.ctypes.data % _CACHE_LINE // memory.itemsize :]
        return self._kept[name][:size].reshape(shape)
