"""Convolution along an axis as products with a banded matrix, which BLAS does faster than SciPy's loops."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Block(NamedTuple):
    """Some rows of each filter's matrix, less their columns of zeros, as (filters, outputs, inputs)."""

    outputs: slice
    inputs: slice
    matrices: np.ndarray


def banded_blocks(filters: Sequence[np.ndarray], length: int, rows: int) -> list[Block]:
    """Filters of one odd size, with zeros beyond `length`. Fewer `rows` skip more zeros, in more products."""
    reach, voxels = len(filters[0]) // 2, np.arange(length)
    taps = np.pad(np.array(filters, np.float32), [(0, 0), (length, length)])
    blocks = []
    for start in range(0, length, rows):
        outputs, inputs = slice(start, start + rows), slice(max(start - reach, 0), start + rows + reach)
        offsets = voxels[outputs, None] - voxels[inputs]
        blocks.append(Block(outputs, inputs, taps.take(length + reach + offsets, axis=1)))
    return blocks


def convolve_axis(volumes: np.ndarray, blocks: Sequence[Block], axis: int, out: np.ndarray) -> None:
    """Put each filter's response in `out`, as (filters, i, j, k), given one volume for all or one each."""
    length = out.shape[1 + axis]
    for outputs, inputs, matrices in blocks:
        if axis == 0:
            source, target = (each.reshape(len(each), length, -1) for each in (volumes, out))
            np.matmul(matrices, source[:, inputs], out=target[:, outputs])
        elif axis == 1:
            np.matmul(matrices[:, None], volumes[:, :, inputs], out=out[:, :, outputs])
        else:
            source, target = (each.reshape(len(each), -1, length) for each in (volumes, out))
            np.matmul(source[..., inputs], matrices.swapaxes(1, 2), out=target[..., outputs])
