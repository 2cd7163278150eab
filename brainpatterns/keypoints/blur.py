"""Gaussian blurs as banded matrix products, so that BLAS does the arithmetic."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

# The built-in `map`, or a thread pool's. Work is always cut the same way, so results never differ.
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

# Rows of the banded matrix per product. More would multiply mostly zeros, fewer would starve BLAS.
BLOCK = 16
# Planes that go through all three passes together, while they are in the processor's cache.
SLAB = 16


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


def blur(source: np.ndarray, sigmas: tuple[float, ...], mapper: Mapper) -> np.ndarray:
    """Blur a C-ordered float32 volume by each σ in turn, with zeros beyond the border."""
    depth, height, width = source.shape
    across_planes = list(_blocks(sigmas, depth, SLAB))
    across_rows = list(_blocks(sigmas, height, BLOCK))
    along_rows = list(_blocks(sigmas, width, BLOCK))
    result = np.empty_like(source)

    def blur_slab(block: tuple[slice, slice, np.ndarray]) -> None:
        planes, inputs, weights = block
        slab = result[planes]
        np.matmul(weights, source[inputs].reshape(-1, height * width), out=slab.reshape(-1, height * width))
        scratch = np.empty_like(slab)
        for outputs, inputs, weights in across_rows:
            np.matmul(weights, slab[:, inputs], out=scratch[:, outputs])
        rows, blurred_rows = scratch.reshape(-1, width), slab.reshape(-1, width)
        for outputs, inputs, weights in along_rows:
            np.matmul(rows[:, inputs], weights.T, out=blurred_rows[:, outputs])

    list(mapper(blur_slab, across_planes))
    return result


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
    windows = sliding_window_view(source, (depth, height, width))[tuple(corners.T)]
    windows = first @ windows.reshape(count, depth, height * width)
    windows = windows.reshape(count, outputs * height, width) @ third.swapaxes(-1, -2)
    return second[..., None, :, :] @ windows.reshape(count, outputs, height, outputs)


@lru_cache(maxsize=128)
def _blur_matrix(sigmas: tuple[float, ...], length: int) -> np.ndarray:
    """Several blurs as one matrix. Unlike one longer kernel, it is also right at the border."""
    matrix = np.eye(length)
    for sigma in sigmas:
        matrix = ndimage.correlate1d(matrix, gaussian_kernel(sigma), axis=0, mode="constant")
    return matrix.astype(np.float32)


def _blocks(sigmas: tuple[float, ...], length: int, size: int) -> Iterator[tuple[slice, slice, np.ndarray]]:
    """The non-zero band of the blur matrix, as (outputs, inputs, weights) for each run of outputs."""
    matrix, radius = _blur_matrix(sigmas, length), kernel_radius(sigmas)
    for start in range(0, length, size):
        outputs, inputs = slice(start, start + size), slice(max(start - radius, 0), start + size + radius)
        yield outputs, inputs, matrix[outputs, inputs]
