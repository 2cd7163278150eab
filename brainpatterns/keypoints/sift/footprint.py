"""Where a volume is not zero, so that no work is spent on the empty space around a brain."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from brainpatterns.keypoints.threads import Mapper

Box = tuple[slice, slice, slice]

_PARTS = 4


def grown(span: slice, reach: int) -> slice:
    return slice(max(span.start - reach, 0), span.stop + reach)


class Footprint:
    """The first and last row and column of each plane that hold a non-zero voxel."""

    def __init__(self, array: np.ndarray, mapper: Mapper) -> None:
        self._shape = array.shape
        rows, columns = zip(*mapper(_filled_lines, np.array_split(array, _PARTS)), strict=True)
        self._rows, self._columns = _ends(np.concatenate(rows)), _ends(np.concatenate(columns))

    def slabs(self, reach: int, thickness: int, margin: int = 0) -> Iterator[Box]:
        """Boxes of `thickness` planes each that hold every voxel within `reach` of a non-zero one.

        The `margin` voxels next to each face of the volume are left out.
        """
        depth, height, width = (length - margin for length in self._shape)
        for start in range(margin, depth, thickness):
            planes = slice(start, min(start + thickness, depth))
            near = grown(planes, reach)
            rows = _span(self._rows[near], reach, margin, height)
            columns = _span(self._columns[near], reach, margin, width)
            if rows and columns:
                yield planes, rows, columns


def _filled_lines(planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    filled = planes != 0
    return filled.any(axis=2), filled.any(axis=1)


def _ends(filled: np.ndarray) -> list[tuple[int, ...]]:
    """Each plane's first and last filled line, or nothing if it is empty."""
    firsts, lasts = filled.argmax(axis=1), filled.shape[1] - 1 - filled[:, ::-1].argmax(axis=1)
    pairs = zip(firsts.tolist(), lasts.tolist(), strict=True)
    return [(first, last) if filled[plane, first] else () for plane, (first, last) in enumerate(pairs)]


def _span(ends: list[tuple[int, ...]], reach: int, start: int, stop: int) -> slice | None:
    """The part of start:stop from `reach` before the first filled line to `reach` after the last."""
    lines = list(chain.from_iterable(ends))
    if not lines:
        return None
    start, stop = max(min(lines) - reach, start), min(max(lines) + reach + 1, stop)
    return slice(start, stop) if start < stop else None
