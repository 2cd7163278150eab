"""A DICOM series as a volume: its slices, stacked by the position that each states."""

import warnings
from collections.abc import Callable, Hashable
from pathlib import Path

import numpy as np

from brainpatterns.errors import InputError
from brainpatterns.geometry.volume import Volume
from brainpatterns.io.checks import check_header, check_size
from brainpatterns.io.dicom_series import find_series
from brainpatterns.io.dicom_slices import Slice, read_slices
from brainpatterns.io.dicom_tags import EXPORT_AGAIN, FEWEST_SLICES, most_alike

_SAME_PLACE_MM = 0.02
# In steps. One missing slice puts another at least a third of a step from its place.
_LARGEST_OFFSET = 0.2


def series_files(path: Path) -> list[Path]:
    with _quietly():
        return [header.path for header in find_series(path)]


def read_series(path: Path, allow_frames: bool) -> Volume:
    """Read the one scan in a folder, or the one that a file belongs to.

    Slices in the same place are the volume's frames, in the order of the files' names.
    """
    name = path.absolute().name
    with _quietly():
        headers = find_series(path)
        check_size(name, (*headers[0].size, sum(header.count for header in headers)))
        slices = [each for header in headers for each in read_slices(header, name)]
    places = _without_copies(_by_place(_one_stack(slices, name)))
    affine = _affine(places, name)
    shape = (*places[0][0].pixels.T.shape, len(places), len(places[0]))
    check_header(name, shape, np.dtype(np.float32), affine, allow_frames)
    array = np.empty(shape, np.float32, order="F")
    for k, place in enumerate(places):
        for frame, each in enumerate(place):
            array[:, :, k, frame] = each.pixels.T * each.slope + each.intercept
    return Volume(array, affine, name)


def _quietly() -> warnings.catch_warnings:
    """pydicom warns of every breach of the standard, and scanners commit many that do no harm."""
    return warnings.catch_warnings(action="ignore", category=UserWarning)


def _one_stack(slices: list[Slice], name: str) -> list[Slice]:
    """Leave out the picture or two that a scanner adds to show where the slices lie."""
    stack = most_alike(slices, [(*each.pixels.shape, *each.axes.flat) for each in slices])
    if len(slices) - len(stack) >= min(FEWEST_SLICES, len(stack)):
        raise InputError(f"{name} mixes slices of different size or direction. {EXPORT_AGAIN}")
    return stack


def _by_place(slices: list[Slice]) -> list[list[Slice]]:
    heights = np.array([each.position for each in slices]) @ slices[0].normal
    order = np.argsort(heights)
    breaks = np.flatnonzero(np.diff(heights[order]) > _SAME_PLACE_MM) + 1
    return [[slices[n] for n in sorted(place)] for place in np.split(order, breaks)]


def _without_copies(places: list[list[Slice]]) -> list[list[Slice]]:
    # Equal pixels alone do not make a copy: an empty slice is the same at every time point.
    places = [_distinct(place, lambda each: (each.identity, each.content)) for place in places]
    frames = min(map(len, places))
    # A slice that was exported twice has a new UID, but it also leaves its place with one too many.
    return [_distinct(place, lambda each: each.content) if len(place) > frames else place for place in places]


def _distinct(place: list[Slice], key: Callable[[Slice], Hashable]) -> list[Slice]:
    return list({key(each): each for each in place}.values()) if len(place) > 1 else place


def _affine(places: list[list[Slice]], name: str) -> np.ndarray:
    first, last = places[0][0], places[-1][0]
    fewest, most = min(places, key=len), max(places, key=len)
    if len(fewest) < len(most):
        raise InputError(
            f"{name} has {len(most)} different slices in the place of {most[-1].path.name}, but "
            f"{len(fewest)} in that of {fewest[0].path.name}: some are missing, or belong to another scan. "
            f"{EXPORT_AGAIN}"
        )
    step = (last.position - first.position) / (len(places) - 1) if len(places) > 1 else first.normal
    positions = np.array([[each.position for each in place] for place in places])
    even = first.position + np.arange(len(places))[:, None, None] * step
    if np.linalg.norm(positions - even, axis=2).max() > _LARGEST_OFFSET * np.linalg.norm(step):
        steps = np.diff(positions[:, 0], axis=0)
        odd = np.linalg.norm(steps - step, axis=1).argmax() if len(steps) else 0
        raise InputError(
            f"{name} has missing or unevenly spaced slices, next to slice {odd + 1} of {len(places)} "
            f"({places[odd][0].path.name}). {EXPORT_AGAIN}"
        )
    affine = np.eye(4)
    affine[:3] = np.column_stack([*first.axes, step, first.position])
    affine[:2] *= -1  # DICOM is in LPS.
    return affine
