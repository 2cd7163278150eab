"""3D SIFT-Rank keypoints of a volume, interchangeable with featExtract's upright ones."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from brainpatterns.errors import InputError
from brainpatterns.geometry.volume import Volume
from brainpatterns.keypoints.sift.blur import Mapper
from brainpatterns.keypoints.sift.compact import COMPACT, compact_faint
from brainpatterns.keypoints.sift.description import descriptors_of, sample_patches
from brainpatterns.keypoints.sift.detection import confirm_extrema, find_candidates, least_clearance
from brainpatterns.keypoints.sift.points import Keypoints, voxel_size
from brainpatterns.keypoints.sift.scale_space import KEYPOINT_LEVELS, SIGMAS, Octave

# Candidates per task: enough to outweigh Python's overhead, yet several tasks for each thread.
_BATCH = 1024


def extract_keypoints(volume: Volume, *, threads: int = 1) -> Keypoints:
    """Find and describe the upright keypoints of a volume, on its own voxels and in its axis order.

    Resample it first if its voxels are not cubes of the size that the keypoints are compared at.
    The result does not depend on `threads`.

    Examples
    --------
    >>> api.extract_keypoints(api.read_volume(demo.patient)).descriptor.shape[1]
    64
    """
    every, _ = extract_all(volume, threads)
    return every[every.is_blob]


def extract_all(volume: Volume, threads: int = 1) -> tuple[Keypoints, np.ndarray]:
    """Every extremum in space and scale, blob or not, and the first octave's faint ones in compact form."""
    # The pyramid is built in the array's memory order, since transposing it costs as much as a blur.
    memory_order = np.argsort([-abs(stride) for stride in volume.array.strides], kind="stable")
    source = np.ascontiguousarray(volume.array.transpose(memory_order), dtype=np.float32)
    if not np.isfinite(source).all():
        raise InputError(f"{volume.name} has NaN or infinite voxels. Replace them with zero.")

    found = []
    # BLAS's own threads gain nothing on products this small, and would compete with ours.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
        mapper = pool.map if threads > 1 else map
        step = 1
        while min(source.shape) > 2 * least_clearance(KEYPOINT_LEVELS[0]):
            parts, source = _search_octave(Octave(source, step, mapper), np.argsort(memory_order), mapper)
            found += parts
            step *= 2

    keypoints = Keypoints.concatenate([keypoints for keypoints, _ in found])
    keypoints = keypoints[np.lexsort(keypoints.position.T)]
    faint = np.concatenate([np.empty(0, COMPACT), *(compact for _, compact in found)], dtype=COMPACT)
    faint["scale"] *= voxel_size(volume.grid)
    return replace(
        keypoints,
        position=volume.grid.to_world(keypoints.position).astype(np.float32),
        scale=keypoints.scale * np.float32(voxel_size(volume.grid)),
    ), faint


def _search_octave(
    octave: Octave, axes: np.ndarray, mapper: Mapper
) -> tuple[list[tuple[Keypoints, np.ndarray]], np.ndarray]:
    """An octave's findings, and the source of the next octave."""
    batches = []
    for level in KEYPOINT_LEVELS:
        voxels = find_candidates(octave, level, mapper)
        batches += [(level, voxels[start : start + _BATCH]) for start in range(0, len(voxels), _BATCH)]
    return list(mapper(partial(_keypoints_among, octave, axes), batches)), octave.halved(mapper)


def _keypoints_among(
    octave: Octave, axes: np.ndarray, batch: tuple[int, np.ndarray]
) -> tuple[Keypoints, np.ndarray]:
    """One level's described and faint keypoints, in voxels. `axes` undoes the memory order."""
    level, voxels = batch
    around = octave.differences_around(level, voxels)
    position, scale, is_maximum = confirm_extrema(octave, level, voxels, around)
    patches = sample_patches(octave.levels[level], position, scale).transpose(0, *(axes + 1))
    keypoints = Keypoints(
        (position[:, axes] * octave.step - 0.5).astype(np.float32),
        (scale * octave.step).astype(np.float32),
        is_maximum,
        *descriptors_of(patches),
    )
    if octave.step > 1:
        return keypoints, np.empty(0, COMPACT)
    return keypoints, compact_faint(voxels[:, axes], 2 * SIGMAS[level], around.transpose(0, *(axes + 1)))
