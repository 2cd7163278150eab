"""Keypoints reduced to what the default method learns from: a place, a kind and a few shape values.

Besides featExtract's keypoints, a scan has about ten times as many weak ones that its tests reject, such
as those that are extrema in space but not in scale. Each says little, and together they say much, so
they are kept in this short form.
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
# A faint keypoint of a standardised scan comes again for its level, and for the warp's shift at its place.
DESCRIBED, FAINT, LEVEL, SHIFT = range(4)
SHAPE_LENGTHS = {DESCRIBED: 8, FAINT: 6, LEVEL: 1, SHIFT: 3}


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


def with_shape(compact: np.ndarray, kind: int, shape: np.ndarray) -> np.ndarray:
    """The same keypoints as another kind. `shape` is from -1 to 1."""
    other = compact.copy()
    other["channel"], other["shape"] = 2 * kind + compact["channel"] % 2, 0
    other["shape"][:, : SHAPE_LENGTHS[kind]] = np.round(127 * np.clip(shape, -1, 1))
    return other


def mirrored_shapes(compact: np.ndarray, axis: int) -> np.ndarray:
    """The shapes that the keypoints would have in a scan flipped along one voxel axis."""
    shapes, kinds, signs = (
        compact["shape"],
        compact["channel"] // 2,
        np.ones((len(SHAPE_LENGTHS), 8), np.int8),
    )
    signs[FAINT, 3:6] = [-1 if axis in pair else 1 for pair in ((0, 1), (0, 2), (1, 2))]
    signs[SHIFT, axis] = -1
    return np.where(kinds[:, None] == DESCRIBED, shapes[:, np.arange(8) ^ (4 >> axis)], shapes * signs[kinds])


def voxels_of(compact: np.ndarray) -> np.ndarray:
    return compact["voxel"] / np.float32(VOXEL_STEPS)


def set_voxels(compact: np.ndarray, voxels: np.ndarray) -> None:
    compact["voxel"] = np.clip(np.round(voxels * VOXEL_STEPS), 0, 2**16 - 1)


def _compact(
    voxels: np.ndarray, scale: np.ndarray | float, channel: np.ndarray, shape: np.ndarray
) -> np.ndarray:
    compact = np.zeros(len(voxels), COMPACT)
    set_voxels(compact, voxels)
    compact["scale"] = scale
    compact["channel"] = channel
    compact["weight"] = FULL_WEIGHT
    compact["shape"][:, : shape.shape[1]] = np.round(shape)
    return compact
