"""3D SIFT-Rank keypoints of a volume, interchangeable with featExtract's upright ones."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from brainpatterns.errors import InputError
from brainpatterns.imaging.volume import Volume
from brainpatterns.keypoints.blur import Mapper
from brainpatterns.keypoints.description import describe, sample_patches
from brainpatterns.keypoints.detection import confirm_extrema, find_candidates, least_clearance
from brainpatterns.keypoints.points import Keypoints, voxel_size
from brainpatterns.keypoints.scale_space import KEYPOINT_LEVELS, Octave

# Candidates per task: enough to outweigh Python's overhead, yet several tasks for each thread.
_BATCH = 1024


def extract_keypoints(volume: Volume, *, threads: int = 1, max_edge_ratio: float = 140.0) -> Keypoints:
    """Find and describe the upright keypoints of a volume, on its own voxels and in its axis order.

    Parameters
    ----------
    volume : Volume
        Resample it first if its voxels are not cubes of the size that the keypoints are compared at.
    threads : int
        How many cores to use. The result does not depend on it.
    max_edge_ratio : float
        A keypoint is kept if its eigenvalues satisfy (Σe)³ < `max_edge_ratio` · Πe. The ratio is 27 for
        a round blob and grows without bound along an edge or a tube. Infinity keeps every keypoint.
    """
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
            keypoints, source = _search_octave(Octave(source, step, mapper), np.argsort(memory_order), mapper)
            found.append(keypoints)
            step *= 2

    keypoints = Keypoints.concatenate(found)
    if np.isfinite(max_edge_ratio):
        eigenvalues = keypoints.eigenvalues.astype(float)
        keypoints = keypoints[eigenvalues.sum(axis=1) ** 3 < max_edge_ratio * eigenvalues.prod(axis=1)]
    keypoints = keypoints[np.lexsort(keypoints.position.T)]
    return replace(
        keypoints,
        position=volume.grid.to_world(keypoints.position).astype(np.float32),
        scale=keypoints.scale * np.float32(voxel_size(volume.grid)),
    )


def _search_octave(octave: Octave, axes: np.ndarray, mapper: Mapper) -> tuple[Keypoints, np.ndarray]:
    """An octave's keypoints, and the source of the next octave."""
    batches = []
    for level in KEYPOINT_LEVELS:
        voxels = find_candidates(octave, level, mapper)
        batches += [(level, voxels[start : start + _BATCH]) for start in range(0, len(voxels), _BATCH)]
    found = list(mapper(partial(_keypoints_among, octave, axes), batches))
    return Keypoints.concatenate(found), octave.halved(mapper)


def _keypoints_among(octave: Octave, axes: np.ndarray, batch: tuple[int, np.ndarray]) -> Keypoints:
    """The keypoints among one level's candidates, in the volume's voxels. `axes` undoes the memory order."""
    level, voxels = batch
    position, scale, is_maximum = confirm_extrema(octave, level, voxels)
    patches = sample_patches(octave.levels[level], position, scale).transpose(0, *(axes + 1))
    return Keypoints(
        (position[:, axes] * octave.step - 0.5).astype(np.float32),
        (scale * octave.step).astype(np.float32),
        is_maximum,
        *describe(patches),
    )
