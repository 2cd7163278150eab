"""Extrema of the difference of Gaussians, in space and scale."""

from functools import partial
from typing import NamedTuple

import numpy as np

from brainpatterns.keypoints.blur import SLAB, Mapper
from brainpatterns.keypoints.scale_space import KEYPOINT_LEVELS, SIGMAS, Octave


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


def find_candidates(octave: Octave, level: int, mapper: Mapper) -> np.ndarray:
    """A short list of voxels that includes every extremum of D at this level."""
    margin = least_clearance(level)
    stop = octave.shape[0] - margin
    slabs = [range(start, min(start + SLAB, stop)) for start in range(margin, stop, SLAB)]
    found = np.concatenate([np.empty(0, int), *mapper(partial(_search_slab, octave, level), slabs)])
    voxels = np.column_stack(np.unravel_index(found, octave.shape))
    return voxels[((voxels >= margin) & (voxels < np.subtract(octave.shape, margin))).all(axis=1)]


def _search_slab(octave: Octave, level: int, planes: range) -> np.ndarray:
    """Flat indices at which D turns the same way along all three axes, and in scale where that is held."""
    _, height, width = octave.shape
    plane = height * width
    levels = {j: array.reshape(-1) for j, array in octave.levels.items()}
    start, stop = planes.start * plane, planes.stop * plane
    difference = levels[level][start - plane : stop + plane] - levels[level + 1][start - plane : stop + plane]
    count = stop - start
    rises = difference[plane : plane + count + 1] > difference[plane - 1 : plane + count]
    rises_into = rises[:-1]
    turns = rises_into != rises[1:]
    for stride in (width, plane):
        rises = difference[plane : plane + count + stride] > difference[plane - stride : plane + count]
        turns &= rises[:count] == rises_into
        turns &= rises[stride:] != rises_into
    found = np.flatnonzero(turns)
    for other in {level - 1, level + 1}.intersection(KEYPOINT_LEVELS):
        beside = levels[other][start + found] - levels[other + 1][start + found]
        found = found[(difference[plane + found] > beside) == rises_into[found]]
    return start + found


def confirm_extrema(octave: Octave, level: int, voxels: np.ndarray) -> Extrema:
    """The candidates that are strict extrema over their 80 neighbours, refined between samples."""
    blocks = {level: octave.differences_around(level, voxels)}
    centre = blocks[level][:, 1, 1, 1]
    is_maximum = centre > blocks[level][:, 1, 1, 0]
    sign = np.where(is_maximum, np.float32(1), np.float32(-1))
    # The levels that the octave does not hold cost most, so they come last, for the fewest voxels.
    for other in (level, level + 1, level - 1) if level == 1 else (level, level - 1, level + 1):
        if other != level:
            blocks[other] = octave.differences_around(other, voxels)
        beaten = ((centre[:, None] - blocks[other].reshape(-1, 27)) * sign[:, None] > 0).sum(axis=1)
        keep = beaten == (26 if other == level else 27)
        voxels, centre, sign = voxels[keep], centre[keep], sign[keep]
        blocks = {j: block[keep] for j, block in blocks.items()}

    block = blocks[level]
    before = np.column_stack([block[:, 0, 1, 1], block[:, 1, 0, 1], block[:, 1, 1, 0]])
    after = np.column_stack([block[:, 2, 1, 1], block[:, 1, 2, 1], block[:, 1, 1, 2]])
    position = voxels + 0.5 + _vertex(np.array([-1.0, 0, 1]), before, centre[:, None], after)
    finer, coarser = (blocks[j][:, 1, 1, 1] for j in (level - 1, level + 1))
    scale = 2 * _vertex(SIGMAS[level - 1 : level + 2], finer, centre, coarser)
    margin = clearance(scale)[:, None]
    inside = ((position >= margin) & (position + margin < octave.shape)).all(axis=1)
    return Extrema(position[inside], scale[inside], sign[inside] > 0)


def _vertex(at: np.ndarray, before: np.ndarray, centre: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Where the parabola through three samples peaks: its slope is linear between the midpoints."""
    rise = (centre - before) / (at[1] - at[0])
    fall = (centre - after) / (at[2] - at[1])
    return (at[0] + at[1] + (at[2] - at[0]) * rise / (rise + fall)) / 2
