"""Where a volume is not zero, so that no work is spent on the empty space around a brain."""

from collections.abc import Iterator

import numpy as np

Box = tuple[slice, slice, slice]

# Planes that are worked on together: few enough to stay in the processor's cache from step to step.
_SLAB = 8


def grown(span: slice, reach: int) -> slice:
    return slice(max(span.start - reach, 0), span.stop + reach)


class Footprint:
    """The rows and columns of each plane that hold a non-zero voxel."""

    def __init__(self, array: np.ndarray) -> None:
        filled = array != 0
        self._shape = array.shape
        self._rows, self._columns = filled.any(axis=2), filled.any(axis=1)

    def slabs(self, reach: int, margin: int = 0) -> Iterator[Box]:
        """Boxes of a few planes each that hold every voxel within `reach` of a non-zero one.

        The `margin` voxels next to each face of the volume are left out.
        """
        depth, height, width = (length - margin for length in self._shape)
        for start in range(margin, depth, _SLAB):
            planes = slice(start, min(start + _SLAB, depth))
            near = grown(planes, reach)
            rows = _span(self._rows[near], reach, margin, height)
            columns = _span(self._columns[near], reach, margin, width)
            if rows and columns:
                yield planes, rows, columns


def _span(filled: np.ndarray, reach: int, start: int, stop: int) -> slice | None:
    """The part of start:stop from `reach` before the first filled line to `reach` after the last."""
    lines = np.flatnonzero(filled.any(axis=0)).tolist()
    if not lines:
        return None
    start, stop = max(lines[0] - reach, start), min(lines[-1] + reach + 1, stop)
    return slice(start, stop) if start < stop else None
