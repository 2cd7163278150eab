"""Extrema of the difference of Gaussians, in space and scale."""

from typing import NamedTuple

import numpy as np

from brainpatterns.keypoints.sift.footprint import Box, grown
from brainpatterns.keypoints.sift.scale_space import SIGMAS, Octave, blocks_around

# BLAS rounds differently from one place to the next, so a flat region that is not zero has extrema
# a few float32 steps high. This is no contrast threshold: real keypoints are far above it.
_ROUNDING = 2e-6


class Candidates(NamedTuple):
    """Extrema in space at one level of an octave, with the 3×3×3 block of D around each."""

    level: int
    voxels: np.ndarray
    around: np.ndarray


class Extrema(NamedTuple):
    """In the octave's voxels, whose centres are at index + 0.5."""

    position: np.ndarray
    scale: np.ndarray
    is_maximum: np.ndarray


def clearance(scale: np.ndarray | float) -> np.ndarray:
    """How far from the border a keypoint of this scale must be."""
    return np.floor(2 * scale + 2)


def least_clearance(level: int) -> int:
    """No voxel nearer to the border can give a keypoint: a parabola peaks within half a step."""
    return int(clearance(SIGMAS[level - 1] + SIGMAS[level])) - 1


def find_candidates(octave: Octave, level: int, slab: Box) -> Candidates:
    """The voxels of a slab at which D at this level is a strict extremum over its 26 neighbours in space."""
    planes, rows, columns = slab
    # Whole rows lie together in memory, which saves more than their empty ends cost.
    rimmed = grown(planes, 1), grown(rows, 1)
    blurred = octave.levels[level][rimmed]
    voxels, around = spatial_extrema(blurred, blurred - octave.levels[level + 1][rimmed])
    inside = (voxels[:, 2] >= columns.start) & (voxels[:, 2] < columns.stop)
    return Candidates(level, voxels[inside] + (rimmed[0].start, rimmed[1].start, 0), around[inside])


def spatial_extrema(blurred: np.ndarray, difference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inner voxels at which a difference of Gaussians beats all 26 neighbours, and their blocks."""
    found = _turning_points(difference)
    blocks = blocks_around(difference, found)
    strict = np.abs(_balance(blocks[:, 1, 1, 1], blocks)) == 26
    voxels, blocks = np.column_stack(np.unravel_index(found[strict], difference.shape)), blocks[strict]
    off_rim = ((voxels > 0) & (voxels + 1 < difference.shape)).all(axis=1)
    is_real = np.abs(blocks[:, 1, 1, 1]) > _ROUNDING * np.abs(blurred[tuple(voxels.T)])
    return voxels[off_rim & is_real], blocks[off_rim & is_real]


def _turning_points(array: np.ndarray) -> np.ndarray:
    """Flat indices at which an array turns the same way along all three axes.

    A few passes over contiguous memory reject nearly every voxel, leaving the full test little to do.
    """
    _, height, width = array.shape
    values, plane = array.reshape(-1), height * width
    count = len(values) - 2 * plane

    def rises(stride: int) -> tuple[np.ndarray, np.ndarray]:
        steps = values[plane : plane + count + stride] > values[plane - stride : plane + count]
        return steps[:count], steps[stride:]

    peaks, rises_after = rises(1)
    turns = peaks != rises_after
    for before, after in map(rises, (width, plane)):
        turns &= before == peaks
        turns &= after != peaks
    return plane + np.flatnonzero(turns)


def _balance(centre: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """How many of each block's 27 values lie below the centre, less how many lie above it."""
    return np.sign(centre[:, None] - blocks.reshape(-1, 27)) @ np.ones(27, np.float32)


def confirm_extrema(octave: Octave, level: int, voxels: np.ndarray, around: np.ndarray) -> Extrema:
    """The candidates that are also strict extrema over both adjacent levels, refined between samples.

    `around` is their own level's 3×3×3 blocks.
    """
    blocks = {level: around}
    # D₀ and D₄ have to be computed, so they come last, for the fewest voxels.
    for other in (level + 1, level - 1) if level == 1 else (level - 1, level + 1):
        blocks[other] = octave.differences_around(other, voxels)
        centre = blocks[level][:, 1, 1, 1]
        keep = _balance(centre, blocks[other]) == 27 * np.sign(centre - blocks[level][:, 1, 1, 0])
        voxels, blocks = voxels[keep], {j: block[keep] for j, block in blocks.items()}

    block = blocks[level]
    centre = block[:, 1, 1, 1]
    before = np.column_stack([block[:, 0, 1, 1], block[:, 1, 0, 1], block[:, 1, 1, 0]])
    after = np.column_stack([block[:, 2, 1, 1], block[:, 1, 2, 1], block[:, 1, 1, 2]])
    position = voxels + 0.5 + _vertex(np.array([-1.0, 0, 1]), before, centre[:, None], after)
    finer, coarser = (blocks[j][:, 1, 1, 1] for j in (level - 1, level + 1))
    scale = 2 * _vertex(SIGMAS[level - 1 : level + 2], finer, centre, coarser)
    margin = clearance(scale)[:, None]
    inside = ((position >= margin) & (position + margin < octave.shape)).all(axis=1)
    return Extrema(position[inside], scale[inside], (centre > before[:, 0])[inside])


def _vertex(at: np.ndarray, before: np.ndarray, centre: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Where the parabola through three samples peaks: its slope is linear between the midpoints."""
    rise = (centre - before) / (at[1] - at[0])
    fall = (centre - after) / (at[2] - at[1])
    return (at[0] + at[1] + (at[2] - at[0]) * rise / (rise + fall)) / 2
