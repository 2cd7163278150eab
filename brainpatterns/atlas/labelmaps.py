"""An atlas's voxels: a labelmap, a scalar volume of whole numbers, or a Slicer segmentation."""

import re
from pathlib import Path

import numpy as np

from brainpatterns.errors import InputError
from brainpatterns.geometry.volume import Volume
from brainpatterns.io.reading import VolumeSource, read_frames
from brainpatterns.io.scan_files import is_nrrd


def read_labelmap(source: VolumeSource) -> tuple[Volume, dict[int, str]]:
    """The labels as int32, and the names that the file itself gives them."""
    stored = read_frames(source, allow_frames=True)
    layers = _whole_numbers(stored.array, stored.name)
    names: dict[int, str] = {}
    if isinstance(source, str | Path) and is_nrrd(Path(source)) and (segments := _segments(Path(source))):
        labels, names = _merge_segments(layers, segments, stored.name)
    elif layers.shape[3] == 1:
        labels = layers[..., 0]
    else:
        raise InputError(
            f"{stored.name} has {layers.shape[3]} frames, but an atlas has one label per voxel. "
            "Use its 3D labelmap."
        )
    if not labels.any():
        raise InputError(f"{stored.name} is empty: it has no regions. Choose the atlas's labelmap.")
    if _looks_like_scan(labels):
        raise InputError(f"{stored.name} looks like a scan, not an atlas. Choose the atlas's labelmap.")
    return Volume(labels, stored.affine, stored.name), names


def _whole_numbers(array: np.ndarray, name: str) -> np.ndarray:
    if array.dtype.kind == "f":
        array = np.where(np.isfinite(array), array, 0)
        whole = np.rint(array)
        # Saving with a scale factor leaves labels a little off.
        if np.abs(array - whole).max() > 0.1:
            raise InputError(
                f"{name} is not an atlas: its values are not whole numbers. Choose a labelmap, "
                "and resample labelmaps with nearest-neighbour interpolation only."
            )
        array = whole
    if array.min() < 0 or float(array.max()) >= 2**31:
        raise InputError(
            f"{name} has values from {array.min():g} to {array.max():g}. "
            "Choose a labelmap with 0 for the background and positive numbers for the regions."
        )
    return array.astype(np.int32, copy=False)


def _looks_like_scan(labels: np.ndarray) -> bool:
    """Intensities change at nearly every voxel, but by little; labels change rarely."""
    here, beside = labels[:-1, ::2, ::2], labels[1:, ::2, ::2]
    inside = (here > 0) & (beside > 0)
    here, beside = here[inside], beside[inside]
    return bool(
        here.size > 5000
        and (here == beside).mean() < 0.35
        and np.abs(here - beside).mean() < 0.8 * here.std()
    )


def _segments(path: Path) -> list[tuple[int, int, str]]:
    """The layer, value and name of each segment. Before Slicer 4.11 each had a binary layer."""
    from brainpatterns.io.nrrd import read_fields

    fields = read_fields(path)
    numbers = sorted(int(key[1]) for field in fields if (key := re.fullmatch(r"Segment(\d+)_Name", field)))
    try:
        return [
            (
                int(fields.get(f"Segment{n}_Layer", n)),
                int(fields.get(f"Segment{n}_LabelValue", 1)),
                fields[f"Segment{n}_Name"],
            )
            for n in numbers
        ]
    except ValueError as error:
        raise InputError(f"{path.name} has a damaged list of segments. Save it again from Slicer.") from error


def _merge_segments(
    layers: np.ndarray, segments: list[tuple[int, int, str]], file: str
) -> tuple[np.ndarray, dict[int, str]]:
    if layers.shape[3] == 1:
        return layers[..., 0], {value: name for _, value, name in segments}
    labels = np.zeros(layers.shape[:3], np.int32)
    names: dict[int, str] = {}
    for label, (layer, value, name) in enumerate(segments, start=1):
        inside = (layers[..., layer : layer + 1] == value).any(axis=3)
        if other := labels[inside].max(initial=0):
            raise InputError(
                f"In {file}, the segments {names[other]} and {name} overlap, but an atlas has one region "
                "per voxel. Remove the overlap, or export the segmentation to a labelmap in Slicer."
            )
        labels[inside] = label
        names[label] = name
    return labels, names
