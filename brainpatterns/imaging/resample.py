"""Moving a volume onto another grid, in world space."""

import numpy as np
from scipy import ndimage

from brainpatterns.imaging.volume import Grid, Volume

# Positions this close to a voxel centre are on it: headers store geometry in float32 or as text.
ROUNDING_VOXELS = 0.011


def resample(
    volume: Volume, grid: Grid, to_source: np.ndarray | None = None, *, nearest: bool = False
) -> Volume:
    """Sample `volume` at the voxels of `grid`, with zeros outside it.

    Interpolation is linear, and averages over the finer voxels when the grid is coarser. `nearest`
    keeps label values instead. `to_source` takes the grid's millimetres to the volume's.
    """
    world = grid.affine if to_source is None else to_source @ grid.affine
    index_map = np.linalg.inv(volume.affine) @ world
    axes = np.abs(index_map[:3, :3]).argmax(axis=0)
    skew = index_map[:3, :3].copy()
    skew[axes, range(3)] = 0
    if len(set(axes)) == 3 and (np.abs(skew) @ grid.shape).max() < ROUNDING_VOXELS:
        array = volume.array.transpose(axes)
        positions = [
            index_map[source, 3] + index_map[source, axis] * np.arange(grid.shape[axis])
            for axis, source in enumerate(axes)
        ]
        array = _pick(array, positions) if nearest else _interpolate(array, positions)
    else:
        array = _resample_oblique(volume.array, index_map, grid.shape, nearest)
    return Volume(array, grid.affine, volume.name)


def _pick(array: np.ndarray, positions: list[np.ndarray]) -> np.ndarray:
    for axis, position in enumerate(positions):
        index = np.floor(position + 0.5 + ROUNDING_VOXELS).astype(int)
        outside = (index < 0) | (index >= array.shape[axis])
        array = array.take(index, axis, mode="clip")
        np.moveaxis(array, axis, 0)[outside] = 0
    return array


def _interpolate(array: np.ndarray, positions: list[np.ndarray]) -> np.ndarray:
    """Interpolate one axis at a time, as matrix products in the array's own memory order."""
    order = np.argsort([-abs(stride) for stride in array.strides], kind="stable")
    array = np.ascontiguousarray(array.transpose(order), dtype=np.float32)
    for axis, position in enumerate(positions[source] for source in order):
        weights = _tent_weights(position, array.shape[axis])
        if np.array_equal(weights, np.eye(array.shape[axis])):
            continue
        if axis == 0:
            array = np.tensordot(weights, array, 1)
        elif axis == 1:
            array = weights @ array
        else:
            array = np.tensordot(array, weights.T, 1)
    return array.transpose(np.argsort(order))


def _tent_weights(position: np.ndarray, length: int) -> np.ndarray:
    width = max(1.0, round(float(abs(position[-1] - position[0])) / max(len(position) - 1, 1), 3))
    halves = np.round(2 * position) / 2
    if np.abs(position - halves).max() < ROUNDING_VOXELS:
        position = halves
    reach = int(np.ceil(width))
    weights = np.maximum(0, 1 - np.abs(position[:, None] - np.arange(-reach, length + reach)) / width)
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
    return weights[:, reach:-reach].astype(np.float32)


def _resample_oblique(
    array: np.ndarray, index_map: np.ndarray, shape: tuple[int, ...], nearest: bool
) -> np.ndarray:
    stride = np.linalg.norm(index_map[:3, :3], axis=1)
    if not nearest and stride.max() > 1.4:
        stride = np.where(stride > 1.4, stride, 1)
        counts = np.maximum(np.ceil(array.shape / stride), 2).astype(int)
        # Centred, so that the result does not depend on which way an axis is stored.
        starts = (np.array(array.shape) - 1 - (counts - 1) * stride) / 2
        array = _interpolate(array, [starts[a] + stride[a] * np.arange(counts[a]) for a in range(3)])
        coarse = np.diag([*stride, 1.0])
        coarse[:3, 3] = starts
        index_map = np.linalg.inv(coarse) @ index_map
    return ndimage.affine_transform(
        array,
        index_map,
        output_shape=shape,
        output=array.dtype if nearest else np.float32,
        order=0 if nearest else 1,
        mode="grid-constant",
    )
