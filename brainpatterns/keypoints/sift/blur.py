"""Gaussian blurs as banded matrix products, so that BLAS does the arithmetic."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from scipy import ndimage

from brainpatterns.keypoints.sift.footprint import Box, grown
from brainpatterns.keypoints.threads import Mapper

# Rows of the banded matrix per product. More would multiply mostly zeros, fewer would starve BLAS.
_BLOCK = 16
_CACHED_VOXELS = 1 << 18


@lru_cache
def gaussian_kernel(sigma: float) -> np.ndarray:
    """The shortest kernel that holds more than 99% of the sampled Gaussian, renormalised."""
    reach = int(6 * sigma) + 1
    samples = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    held = 2 * np.cumsum(samples[reach:]) - samples[reach]
    radius = int(np.argmax(held > 0.99 * held[-1]))
    return samples[reach - radius : reach + radius + 1] / held[radius]


def kernel_radius(sigmas: tuple[float, ...]) -> int:
    """How far the blurs reach when they are applied one after another."""
    return sum(len(gaussian_kernel(sigma)) // 2 for sigma in sigmas)


def blur(
    source: np.ndarray, sigmas: tuple[float, ...], boxes: Iterable[Box], result: np.ndarray, mapper: Mapper
) -> None:
    """Blur a C-ordered float32 volume by each σ in turn, with zeros beyond the border.

    `boxes` are slabs that hold every non-zero voxel of the result. Nothing else is written.
    """
    radius = kernel_radius(sigmas)
    across_planes, across_rows, along_rows = (_blur_matrix(sigmas, length) for length in source.shape)

    def blur_slab(box: Box) -> None:
        planes, rows, columns = box
        slab = result[box]
        depth, height, width = slab.shape
        # Stored row by row, which is the order in which the first blur writes.
        once, twice = np.empty((2, height, depth, width), np.float32).swapaxes(1, 2)
        near = grown(planes, radius)
        np.matmul(
            across_planes[planes, near], source[near, rows, columns].swapaxes(0, 1), out=once.swapaxes(0, 1)
        )
        _multiply_band(across_rows[rows, rows], radius, once, twice)
        _multiply_band(along_rows[columns, columns], radius, twice.swapaxes(1, 2), slab.swapaxes(1, 2))

    list(mapper(blur_slab, boxes))


def blur_around(source: np.ndarray, sigmas: tuple[float, ...], voxels: np.ndarray) -> np.ndarray:
    """What `blur` gives in the 3×3×3 block around each voxel, which must be clear of the border."""
    reach = kernel_radius(sigmas) + 1
    weights = _blur_matrix(sigmas, 2 * reach + 1)[reach - 1 : reach + 2]
    return weigh_windows(source, voxels - reach, [weights] * 3)


def weigh_windows(source: np.ndarray, corners: np.ndarray, weights: list[np.ndarray]) -> np.ndarray:
    """Cut a window from `source` at each corner, and multiply each of its axes by a matrix.

    `weights` has one entry per axis: (outputs, window length), or a stack with one such per window.
    """
    first, second, third = weights
    depth, height, width = (matrix.shape[-1] for matrix in weights)
    count, outputs = len(corners), first.shape[-2]
    # Each row of a window is copied as one item, which is twice as fast.
    windows = sliding_window_view(source, (depth, height, width)).view(f"V{width * source.itemsize}")[..., 0]
    first = np.broadcast_to(first, (count, outputs, depth))
    planes = np.empty((count, outputs, height * width), np.float32)
    # A few windows at a time, so that they are still in the cache when they are multiplied.
    run = max(1, _CACHED_VOXELS // (depth * height * width))
    for part in (slice(start, start + run) for start in range(0, count, run)):
        cut = windows[tuple(corners[part].T)].view(source.dtype)
        np.matmul(first[part], cut, out=planes[part])
    rows = planes.reshape(count, outputs * height, width) @ third.swapaxes(-1, -2)
    return second[..., None, :, :] @ rows.reshape(count, outputs, height, outputs)


@lru_cache(maxsize=128)
def _blur_matrix(sigmas: tuple[float, ...], length: int) -> np.ndarray:
    """Several blurs as one matrix. Unlike one longer kernel, it is also right at the border."""
    matrix = np.eye(length)
    for sigma in sigmas:
        matrix = ndimage.correlate1d(matrix, gaussian_kernel(sigma), axis=0, mode="constant")
    return matrix.astype(np.float32)


def _multiply_band(matrix: np.ndarray, radius: int, source: np.ndarray, out: np.ndarray) -> None:
    """`matrix @ source` for a stack of planes, without the zeros beyond a blur matrix's band.

    Away from its ends the band repeats, so one call does all the blocks there. A call for each would
    leave the threads queueing for Python's lock.
    """
    inner = range(-(-radius // _BLOCK) * _BLOCK, len(matrix) - radius - _BLOCK + 1, _BLOCK)
    for start in range(0, len(matrix), _BLOCK):
        if start not in inner:
            outputs = slice(start, start + _BLOCK)
            inputs = grown(outputs, radius)
            np.matmul(matrix[outputs, inputs], source[:, inputs], out=out[:, outputs])
    if inner:
        first, window = inner[0] - radius, _BLOCK + 2 * radius
        (depth, _, width), (plane, row, column) = source.shape, source.strides
        np.matmul(
            matrix[inner[0] : inner[0] + _BLOCK, first : first + window],
            as_strided(
                source[:, first:], (depth, len(inner), window, width), (plane, _BLOCK * row, row, column)
            ),
            # Splitting an axis never copies.
            out=out[:, inner[0] : inner[-1] + _BLOCK].reshape(depth, len(inner), _BLOCK, width),
        )
