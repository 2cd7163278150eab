"""The keypoints of a standardised scan, which the default method learns from.

They are SIFT's extrema of the difference of Gaussians, without its tests of scale and shape. A
standardised scan has no detail finer than its 2 mm voxels, so they are found on those.
"""

import itertools

import numpy as np

from brainpatterns.geometry.resample import blur, cropped, sample
from brainpatterns.geometry.volume import Grid, Volume
from brainpatterns.keypoints.sift.compact import (
    COMPACT,
    LEVEL,
    SHIFT,
    compact_faint,
    set_voxels,
    voxels_of,
    with_shape,
)
from brainpatterns.keypoints.sift.detection import spatial_extrema
from brainpatterns.preprocess.standards import Standardised

SIGMAS_MM = 2 * 2 ** (np.arange(5) / 3)
# Noise makes extrema too, and scanners differ in it, so a keypoint fades in up to this σ²-scaled curvature.
_FULL_CURVATURE = 0.036
_MIDDLE_LEVEL = 0.7  # of the bright tissue's
_LARGEST_SHIFT_MM = 10.0


def weak_keypoints(scan: Standardised, grid: Grid) -> np.ndarray:
    """In compact form, with their places on the mean brain as voxels of `grid`."""
    image = cropped(scan.image, scan.image.array > 0, 4.0)
    levels = [np.ascontiguousarray(blur(image, sigma).array) for sigma in SIGMAS_MM]
    parts = []
    for sigma, (finer, coarser) in zip(SIGMAS_MM, itertools.pairwise(levels), strict=False):
        voxels, blocks = spatial_extrema(finer, finer - coarser)
        faint = compact_faint(voxels, 2 * sigma, blocks)
        position = image.grid.to_world(voxels_of(faint))
        shifts = scan.warp.at(position) if scan.warp else np.zeros_like(position)
        set_voxels(faint, grid.to_voxels(position - shifts))
        curvature = _laplacian(blocks) * (sigma / image.grid.spacing[0]) ** 2
        faint["weight"] = np.round(faint["weight"] * np.minimum(curvature / _FULL_CURVATURE, 1) ** 2)
        level = sample(Volume(finer, image.affine), position)[0]
        parts += [faint, with_shape(faint, LEVEL, level[:, None] - _MIDDLE_LEVEL)]
        if scan.warp:
            parts.append(with_shape(faint, SHIFT, shifts / _LARGEST_SHIFT_MM))
    found = np.concatenate(parts, dtype=COMPACT)
    return found[found["weight"] > 0]


def _laplacian(blocks: np.ndarray) -> np.ndarray:
    lines = blocks[:, ::2, 1, 1] + blocks[:, 1, ::2, 1] + blocks[:, 1, 1, ::2]
    return np.abs(lines.sum(axis=1) - 6 * blocks[:, 1, 1, 1])
