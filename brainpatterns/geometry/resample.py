"""Moving a volume onto another grid, in world space."""

import math
from functools import lru_cache

import numpy as np
from scipy import ndimage

from brainpatterns.geometry.banded import Banded, multiply_axes
from brainpatterns.geometry.volume import Grid, Volume

# Positions this close to a voxel centre are on it: headers store geometry in float32 or as text.
ROUNDING_VOXELS = 0.011
SLAB_SLICES = 16
_CORNERS = np.moveaxis(np.indices((2, 2, 2)), 0, -1)


def resample(
    volume: Volume,
    grid: Grid,
    to_source: np.ndarray | None = None,
    *,
    nearest: bool = False,
    sharp: bool = False,
) -> Volume:
    """Sample `volume` at the voxels of `grid`, with zeros outside it.

    Interpolation is linear, and averages over the finer voxels when the grid is coarser. `nearest`
    keeps label values instead. `to_source` takes the grid's millimetres to the volume's. `sharp`
    offsets the blur of interpolating a turned volume.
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
    elif nearest:
        array = ndimage.affine_transform(
            volume.array, index_map, output_shape=grid.shape, order=0, mode="grid-constant"
        )
    else:
        array = _interpolate_oblique(volume.array, index_map, grid.shape, sharp)
    return Volume(array, grid.affine, volume.name)


def blur(volume: Volume, sigma: float, spacing: float = 0.0) -> Volume:
    """Smooth by a Gaussian of `sigma` mm, keeping voxels at least `spacing` mm apart on the same axes.

    Nothing is assumed beyond the border, so a brain cut by the field of view gains no edge there.
    """
    sizes, shape = volume.grid.spacing, volume.array.shape
    stride = np.where(spacing > 1.05 * sizes, spacing / sizes, 1)
    matrices = [
        _gaussian(*axis) for axis in zip(shape, stride.tolist(), (sigma / sizes).tolist(), strict=True)
    ]
    to_fine = _coarser(shape, stride)[1]
    return Volume(multiply_axes(volume.array, matrices), volume.affine @ to_fine, volume.name)


def coarsen(volume: Volume, spacing: float) -> Volume:
    """Average down to voxels of `spacing` mm along those of the volume's own axes that are much finer."""
    return _coarsen_by(volume, spacing / volume.grid.spacing)


def bounding_box(mask: np.ndarray, margin: np.ndarray | int = 0) -> tuple[slice, ...]:
    used = [np.flatnonzero(mask.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    spare = np.broadcast_to(margin, 3)
    return tuple(slice(max(at[0] - more, 0), at[-1] + 1 + more) for at, more in zip(used, spare, strict=True))


def cropped(volume: Volume, keep: np.ndarray, margin: float) -> Volume:
    """The box around the true voxels of `keep`, with `margin` mm to spare where the volume has it."""
    box = bounding_box(keep, np.rint(margin / volume.grid.spacing).astype(int))
    affine = volume.affine.copy()
    affine[:3, 3] = volume.grid.to_world([each.start for each in box])
    return Volume(volume.array[box].copy(), affine, volume.name)


def sample(volume: Volume, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Linear interpolation at points in mm, and how far each is inside the field of view, from 0 to 1."""
    inverse = np.linalg.inv(volume.affine)
    voxels = (inverse[:3, :3] @ points.T + inverse[:3, 3:]).astype(np.float32)
    last = np.array(volume.array.shape, np.float32)[:, None] - 1
    inside = np.clip(np.minimum(voxels, last - voxels).min(axis=0) + 1, 0, 1)
    return at_voxels(volume.array, voxels), inside


def at_voxels(array: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    """Linear interpolation at (3, points), with the border's values beyond it. Twice as fast as scipy's."""
    if not array.flags.forc:
        array = array.copy()
    last = np.array(array.shape, np.float32)[:, None] - 1
    voxels = np.fmin(np.fmax(voxels, 0), last)
    low, steps = np.floor(voxels), np.array(array.strides) // array.itemsize
    # On the border, the corner beyond is some other voxel with no weight.
    corners = (_CORNERS @ steps)[..., None] + (steps.astype(float) @ low).astype(np.intp)
    values = array.ravel(order="A").take(corners, mode="clip").astype(np.float32, copy=False)
    for share in voxels - low:
        values = values[0] + share * (values[1] - values[0])
    return values


@lru_cache(maxsize=512)
def _gaussian(length: int, stride: float, sigma: float) -> Banded:
    """In voxels, at the positions that `_coarser` gives."""
    squares = ((_coarser_positions(length, stride)[:, None] - np.arange(length)) / sigma) ** 2
    # Cut off, because denormal weights would slow the products down many times.
    weights = np.exp(-0.5 * squares) * (squares < squares.min(axis=1, keepdims=True) + 24)
    return Banded.of(weights / weights.sum(axis=1, keepdims=True))


def _coarsen_by(volume: Volume, stride: np.ndarray) -> Volume:
    if stride.max() <= 1.4:
        return volume
    positions, to_fine = _coarser(volume.array.shape, np.where(stride > 1.4, stride, 1))
    tents = [_tent_weights(*axis) for axis in zip(positions, volume.array.shape, strict=True)]
    matrices = [tent / tent.sum(axis=1, keepdims=True) for tent in tents]
    return Volume(multiply_axes(volume.array, matrices), volume.affine @ to_fine, volume.name)


def _coarser(shape: tuple[int, ...], stride: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Positions `stride` voxels apart along each axis, and the matrix from their indices to the voxels'."""
    positions = [_coarser_positions(*axis) for axis in zip(shape, stride.tolist(), strict=True)]
    to_fine = np.diag([*stride, 1.0])
    to_fine[:3, 3] = [position[0] for position in positions]
    return positions, to_fine


def _coarser_positions(length: int, stride: float) -> np.ndarray:
    count = math.ceil((length - 1) / stride - 0.137) + 1  # no common size lies on this rounding's edge
    # Centred, so that the result does not depend on which way an axis is stored.
    return (length - 1 - (count - 1) * stride) / 2 + stride * np.arange(count)


def _pick(array: np.ndarray, positions: list[np.ndarray]) -> np.ndarray:
    for axis, position in enumerate(positions):
        index = np.floor(position + 0.5 + ROUNDING_VOXELS).astype(int)
        outside = (index < 0) | (index >= array.shape[axis])
        array = array.take(index, axis, mode="clip")
        np.moveaxis(array, axis, 0)[outside] = 0
    return array


def _interpolate(array: np.ndarray, positions: list[np.ndarray]) -> np.ndarray:
    return multiply_axes(array, [_tent_weights(*axis) for axis in zip(positions, array.shape, strict=True)])


def _tent_weights(position: np.ndarray, length: int) -> np.ndarray:
    width = max(1.0, round(float(abs(position[-1] - position[0])) / max(len(position) - 1, 1), 3))
    halves = np.round(2 * position) / 2
    if np.abs(position - halves).max() < ROUNDING_VOXELS:
        position = halves
    reach = int(np.ceil(width))
    weights = np.maximum(0, 1 - np.abs(position[:, None] - np.arange(-reach, length + reach)) / width)
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
    return weights[:, reach:-reach].astype(np.float32)


def _sharpen(array: np.ndarray) -> None:
    """Undo in place the blur of linear interpolation, whose variance averages a sixth of a voxel²."""
    lowest = array.min(initial=0)
    for axis in range(3):
        ndimage.correlate1d(array, [-1 / 12, 7 / 6, -1 / 12], axis, output=array, mode="nearest")
    np.maximum(array, lowest, out=array)


def _interpolate_oblique(
    array: np.ndarray, index_map: np.ndarray, shape: tuple[int, ...], sharp: bool
) -> np.ndarray:
    """Several times faster than scipy. Works in slabs, because SimpleITK's result has to be copied."""
    import SimpleITK as sitk  # slow to import, and aligned scans never need it

    source = _coarsen_by(Volume(array, np.linalg.inv(index_map)), np.linalg.norm(index_map[:3, :3], axis=1))
    needed = source.grid.to_voxels(Grid(shape, np.eye(4)).corners)
    low = np.clip(np.floor(needed.min(axis=0)), 0, source.array.shape).astype(int)
    high = np.clip(np.floor(needed.max(axis=0)) + 2, low, source.array.shape).astype(int)
    padded = np.zeros(high - low + 2, np.float32, order="F")
    padded[1:-1, 1:-1, 1:-1] = source.array[tuple(map(slice, low, high))]
    if sharp:
        _sharpen(padded[1:-1, 1:-1, 1:-1])
    image = sitk.GetImageFromArray(padded.T)
    del padded
    image.SetOrigin((low - 1.0).tolist())
    to_source = np.linalg.inv(source.affine)
    resampler = sitk.ResampleImageFilter()
    resampler.SetNumberOfThreads(1)  # scans are already spread over the cores
    resampler.SetTransform(
        sitk.AffineTransform(to_source[:3, :3].ravel().tolist(), to_source[:3, 3].tolist())
    )
    result = np.empty(shape, np.float32, order="F")
    for start in range(0, shape[2], SLAB_SLICES):
        slab = result[:, :, start : start + SLAB_SLICES]
        resampler.SetSize(slab.shape)
        resampler.SetOutputOrigin((0, 0, start))
        resampled = resampler.Execute(image)
        slab[:] = sitk.GetArrayViewFromImage(resampled).T
    return result
