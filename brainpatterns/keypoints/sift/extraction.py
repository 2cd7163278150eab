"""3D SIFT-Rank keypoints of a volume, interchangeable with featExtract's upright ones."""

import operator
from dataclasses import replace
from functools import partial

import numpy as np

from brainpatterns.errors import InputError
from brainpatterns.geometry.volume import Volume
from brainpatterns.keypoints.sift.compact import COMPACT, compact_faint
from brainpatterns.keypoints.sift.description import descriptors_of, sample_patches
from brainpatterns.keypoints.sift.detection import (
    Candidates,
    Extrema,
    confirm_extrema,
    find_candidates,
    least_clearance,
)
from brainpatterns.keypoints.sift.footprint import Box
from brainpatterns.keypoints.sift.points import Keypoints, voxel_size
from brainpatterns.keypoints.sift.scale_space import KEYPOINT_LEVELS, SIGMAS, Octave
from brainpatterns.keypoints.threads import Mapper, mapping_on

# Enough to outweigh Python's overhead, yet several tasks for each thread.
_TASK_PLANES = 48
_BATCH = 256  # keypoints described together, which bounds the memory that their patches take


def extract_keypoints(volume: Volume, *, threads: int = 1) -> Keypoints:
    """Find and describe the upright keypoints of a volume, on its own voxels and in its axis order.

    Resample it first if its voxels are not cubes of the size that the keypoints are compared at.
    The result does not depend on `threads`.

    Examples
    --------
    >>> api.extract_keypoints(api.read_volume(demo.patient)).descriptor.shape[1]
    64
    """
    every, _ = _extract(volume, threads)
    return every[every.is_blob]


def extract_all(volume: Volume, threads: int = 1) -> tuple[Keypoints, np.ndarray]:
    """Every extremum in space and scale, blob or not, and the first octave's faint ones in compact form."""
    every, candidates = _extract(volume, threads)
    axes = np.argsort(_memory_order(volume))
    parts = [
        compact_faint(voxels[:, axes], 2 * SIGMAS[level], around.transpose(0, *(axes + 1)))
        for level, voxels, around in candidates
    ]
    faint = np.concatenate([np.empty(0, COMPACT), *parts], dtype=COMPACT)
    faint["scale"] *= voxel_size(volume.grid)
    return every, faint


def _memory_order(volume: Volume) -> np.ndarray:
    """The pyramid is built in the array's memory order, since transposing it costs as much as a blur."""
    return np.argsort([-abs(stride) for stride in volume.array.strides], kind="stable")


def _extract(volume: Volume, threads: int) -> tuple[Keypoints, list[Candidates]]:
    memory_order = _memory_order(volume)
    source = np.ascontiguousarray(volume.array.transpose(memory_order), dtype=np.float32)
    if not np.isfinite(source).all():
        raise InputError(f"{volume.name} has NaN or infinite voxels. Replace them with zero.")
    with mapping_on(threads) as mapper:
        keypoints, candidates = _search_pyramid(source, 1, np.argsort(memory_order), mapper)
    keypoints = keypoints[np.lexsort(keypoints.position.T)]
    return replace(
        keypoints,
        position=volume.grid.to_world(keypoints.position).astype(np.float32),
        scale=keypoints.scale * np.float32(voxel_size(volume.grid)),
    ), candidates


def _search_pyramid(
    source: np.ndarray, step: int, axes: np.ndarray, mapper: Mapper
) -> tuple[Keypoints, list[Candidates]]:
    """The keypoints of an octave and all coarser ones, in voxels, and that octave's candidates."""
    if min(source.shape) <= 2 * least_clearance(KEYPOINT_LEVELS[0]):
        return Keypoints.concatenate([]), []
    octave = Octave(source, step, mapper)
    # The coarser octaves are too small to share out, so they are one task, beside this octave's.
    tasks = [partial(_search_pyramid, octave.halved(mapper), 2 * step, axes, map)]
    for level in KEYPOINT_LEVELS:
        slabs = octave.slabs(level + 1, _TASK_PLANES, least_clearance(level))
        tasks += [partial(_search_slab, octave, level, slab, axes) for slab in slabs]
    found = list(mapper(operator.call, tasks))
    return Keypoints.concatenate([part for part, _ in found]), [c for _, part in found[1:] for c in part]


def _search_slab(
    octave: Octave, level: int, slab: Box, axes: np.ndarray
) -> tuple[Keypoints, list[Candidates]]:
    candidates = find_candidates(octave, level, slab)
    extrema = confirm_extrema(octave, *candidates)
    parts = [
        _described(octave, level, Extrema(*(column[start : start + _BATCH] for column in extrema)), axes)
        for start in range(0, len(extrema.scale), _BATCH)
    ]
    return Keypoints.concatenate(parts), [candidates]


def _described(octave: Octave, level: int, extrema: Extrema, axes: np.ndarray) -> Keypoints:
    """In the first octave's voxels. `axes` undoes the memory order."""
    position, scale, is_maximum = extrema
    patches = sample_patches(octave.levels[level], position, scale).transpose(0, *(axes + 1))
    return Keypoints(
        (position[:, axes] * octave.step - 0.5).astype(np.float32),
        (scale * octave.step).astype(np.float32),
        is_maximum,
        *descriptors_of(patches),
    )
