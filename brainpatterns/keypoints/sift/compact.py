"""Keypoints reduced to what the default method learns from: a place, a kind and a few shape values.

Besides featExtract's keypoints, a scan has about ten times as many that its tests reject: those along
edges, and faint ones that are extrema in space but not in scale. Each says little, and together they
say much, so they are kept in this short form.
"""

import numpy as np

COMPACT = np.dtype(
    [("voxel", "<u2", 3), ("scale", "<f2"), ("channel", "u1"), ("weight", "u1"), ("shape", "i1", 8)]
)
FULL_WEIGHT = 255
# An extremum that barely beats a neighbour comes and goes with rounding, so it fades in up to this lead.
_FULL_LEAD = 0.006  # of its curvature
VOXEL_STEPS = 32  # positions are stored in this fraction of a voxel

# A channel is 2 · kind + whether the keypoint is a maximum.
DESCRIBED, FAINT = 0, 1
SHAPE_LENGTHS = {DESCRIBED: 8, FAINT: 6}


def compact_described(
    voxels: np.ndarray, scale: np.ndarray, is_maximum: np.ndarray, descriptor: np.ndarray
) -> np.ndarray:
    """The shape is the descriptor's eight gradient directions, each summed over its eight cells."""
    sums = descriptor.reshape(-1, 8, 8).sum(axis=1, dtype=np.int16)
    return _compact(voxels, scale, 2 * DESCRIBED + is_maximum, (sums - 252) // 2)


def compact_faint(voxels: np.ndarray, scale: float, blocks: np.ndarray) -> np.ndarray:
    """The shape is the curvature of the 3×3×3 block around an extremum, over its trace."""
    centre = blocks[:, 1, 1, 1]
    lines = (blocks[:, :, 1, 1], blocks[:, 1, :, 1], blocks[:, 1, 1, :])
    planes = (blocks[:, :, :, 1], blocks[:, :, 1, :], blocks[:, 1, :, :])
    bends = np.column_stack([np.abs(line[:, 0] + line[:, 2] - 2 * centre) for line in lines])
    twists = np.column_stack([p[:, 0, 0] + p[:, 2, 2] - p[:, 0, 2] - p[:, 2, 0] for p in planes]) / 4
    trace = np.maximum(bends.sum(axis=1), 1e-37)
    shape = np.clip(np.column_stack([bends, twists]) / trace[:, None], -1, 1) * 127
    lead = np.abs(np.delete(blocks.reshape(-1, 27), 13, axis=1) - centre[:, None]).min(axis=1)
    is_maximum = centre > blocks[:, 1, 1, 0]
    slopes = (
        np.column_stack([line[:, 2] - line[:, 0] for line in lines]) * np.where(is_maximum, 1, -1)[:, None]
    )
    compact = _compact(voxels + slopes / np.maximum(2 * bends, 1e-37), scale, 2 * FAINT + is_maximum, shape)
    compact["weight"] = np.round(FULL_WEIGHT * np.minimum(lead / trace / _FULL_LEAD, 1))
    return compact


def mirrored_shapes(compact: np.ndarray, axis: int) -> np.ndarray:
    """The shapes that the keypoints would have in a scan flipped along one voxel axis."""
    shapes = compact["shape"]
    twist_signs = [-1 if axis in pair else 1 for pair in ((0, 1), (0, 2), (1, 2))]
    faint = shapes * np.array([1, 1, 1, *twist_signs, 1, 1], np.int8)
    return np.where(compact["channel"][:, None] // 2 == FAINT, faint, shapes[:, np.arange(8) ^ (4 >> axis)])


def voxels_of(compact: np.ndarray) -> np.ndarray:
    return compact["voxel"] / np.float32(VOXEL_STEPS)


def _compact(
    voxels: np.ndarray, scale: np.ndarray | float, channel: np.ndarray, shape: np.ndarray
) -> np.ndarray:
    compact = np.zeros(len(voxels), COMPACT)
    compact["voxel"] = np.clip(np.round(voxels * VOXEL_STEPS), 0, 2**16 - 1)
    compact["scale"] = scale
    compact["channel"] = channel
    compact["weight"] = FULL_WEIGHT
    compact["shape"][:, : shape.shape[1]] = np.round(shape)
    return compact
