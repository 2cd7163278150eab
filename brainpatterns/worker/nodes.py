"""A node's volume as the engine reads its file. Slicer's own readers place and scale some files otherwise."""

import itertools
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from brainpatterns.geometry.volume import Grid, Volume
from brainpatterns.io.reading import read_frames
from brainpatterns.io.scan_files import is_dicom, is_scan

_FLIPS = [axes for count in range(4) for axes in itertools.combinations(range(3), count)]


def as_its_file(volume: Volume, source: dict[str, Any] | None) -> Volume | None:
    """The file's frames where the node's parent transforms put them, if that is not what the node holds.

    `source` is None for a node that has no file, or has been changed since it was read.
    """
    if source is None or not (file := Path(source["file"])).is_file() or not is_scan(file):
        return None
    stored = read_frames(file, allow_frames=True)
    stored = replace(stored, affine=source["to_world"] @ stored.affine, name=volume.name)
    first, shown = np.nan_to_num(stored.array[..., 0]), np.nan_to_num(volume.array)
    alike = [axes for axes in _FLIPS if _are_equal(np.flip(first, axes), shown)]
    if stored.array.shape[3] == 1 and any(_flipped(stored, axes).matches(volume.grid) for axes in alike):
        return None
    # Other voxels mean that the file was replaced after it was loaded, but ITK also misreads DICOM's.
    return stored if alike or is_dicom(file) else None


def _are_equal(first: np.ndarray, second: np.ndarray) -> bool:
    if first.shape != second.shape:
        return False
    first, second = first[::3, ::3, ::3].astype(float), second[::3, ::3, ::3]
    return bool(np.allclose(first, second, rtol=1e-4, atol=1e-6 * np.abs(first).max()))


def _flipped(volume: Volume, axes: tuple[int, ...]) -> Grid:
    shape, flip = volume.array.shape[:3], np.eye(4)
    for axis in axes:
        flip[axis, axis], flip[axis, 3] = -1, shape[axis] - 1
    return Grid(shape, volume.affine @ flip)
