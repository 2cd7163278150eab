"""Filtering and resampling along axes as matrix products, which BLAS does faster than SciPy's loops.

The matrices are mostly zeros away from a band, and those are skipped.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# Outputs per product. More would multiply mostly zeros, and fewer would starve BLAS.
_ROWS = 16
_LONGEST_WHOLE = 48  # an axis so short gains nothing by being cut up


class Block(NamedTuple):
    """Some rows of each matrix, less their columns of zeros, as (matrices, outputs, inputs)."""

    outputs: slice
    inputs: slice
    weights: np.ndarray


class Banded(NamedTuple):
    """Matrices of one shape, cut into blocks. Keep one that will be used again."""

    outputs: int
    inputs: int
    blocks: list[Block]

    @classmethod
    def of(cls, matrices: np.ndarray, rows: int = _ROWS) -> "Banded":
        """From one matrix or a stack of them. The identity has no blocks."""
        stack = np.asarray(matrices, np.float32).reshape(-1, *matrices.shape[-2:])
        _, outputs, inputs = stack.shape
        used = np.abs(stack).max(axis=0) > 0
        if outputs == inputs == np.count_nonzero(used) and np.all(stack.diagonal(0, 1, 2) == 1):
            return cls(outputs, inputs, [])
        rows, blocks = rows if inputs > _LONGEST_WHOLE else outputs, []
        for part in (slice(start, start + rows) for start in range(0, outputs, rows)):
            columns = np.flatnonzero(used[part].any(axis=0))
            span = slice(columns[0], columns[-1] + 1) if len(columns) else slice(0)
            blocks.append(Block(part, span, np.ascontiguousarray(stack[:, part, span])))
        return cls(outputs, inputs, blocks)

    @classmethod
    def convolving(cls, filters: Sequence[np.ndarray], length: int, rows: int = _ROWS) -> "Banded":
        """By filters of one odd size, with zeros beyond `length`."""
        taps, voxels = np.pad(np.array(filters), [(0, 0), (length, length)]), np.arange(length)
        return cls.of(taps.take(taps.shape[1] // 2 + voxels[:, None] - voxels, axis=1), rows)

    def multiply(self, volumes: np.ndarray, axis: int, out: np.ndarray) -> None:
        """Put the products in `out`, as (matrices, i, j, k), given one volume for all or one for each."""
        for outputs, inputs, weights in self.blocks:
            if axis == 0:
                source, target = (each.reshape(*each.shape[:2], -1) for each in (volumes, out))
                np.matmul(weights, source[:, inputs], out=target[:, outputs])
            elif axis == 1:
                np.matmul(weights[:, None], volumes[:, :, inputs], out=out[:, :, outputs])
            else:
                source, target = (each.reshape(len(each), -1, each.shape[3]) for each in (volumes, out))
                np.matmul(source[..., inputs], weights.swapaxes(1, 2), out=target[..., outputs])


def multiply_axes(array: np.ndarray, matrices: Sequence[np.ndarray | Banded]) -> np.ndarray:
    """Apply one matrix along each axis, in float32 and in the array's own memory order."""
    order = sorted(range(3), key=lambda axis: -abs(array.strides[axis]))
    volume = np.ascontiguousarray(array.transpose(order), dtype=np.float32)[None]
    bands = [each if isinstance(each, Banded) else Banded.of(each) for each in (matrices[n] for n in order)]
    # The last axis is the slowest to work along, so it is done when the array is smallest.
    shrinking = [axis for axis in (0, 1, 2) if bands[axis].outputs <= bands[axis].inputs]
    for axis in [*shrinking, *(axis for axis in (2, 1, 0) if axis not in shrinking)]:
        if bands[axis].blocks:
            shape = list(volume.shape)
            shape[1 + axis] = bands[axis].outputs
            bands[axis].multiply(volume, axis, out := np.empty(shape, np.float32))
            volume = out
    return volume[0].transpose([order.index(axis) for axis in range(3)])
