"""A DICOM series, stacked by the position that each slice states."""

import math
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from brainpatterns.errors import InputError
from brainpatterns.geometry.volume import Volume
from brainpatterns.io.checks import check_header, damaged, no_orientation, not_scalar
from brainpatterns.io.nrrd import ras_affine
from brainpatterns.io.scan_files import is_dicom

_SERIES_UID, _POSITION, _ORIENTATION = "0020|000e", "0020|0032", "0020|0037"
_BITS_ALLOCATED = "0028|0100"
_PIXEL_ELEMENT = rb"\xe0\x7f\x10\x00(O[BW]\x00\x00)?"
_CONVERT = "Export the series again, or convert it to NIfTI with Slicer or dcm2niix."


def series_files(path: Path) -> list[Path]:
    return [Path(header.GetFileName()) for header in _series(path)]


def read_series(path: Path, allow_frames: bool) -> Volume:
    """Read the one series in a folder, or the series that a file belongs to."""
    name = path.absolute().name
    headers = _series(path)
    first = headers[0]
    if first.GetNumberOfComponents() > 1:
        raise not_scalar(name)
    affine = ras_affine(first)
    if any(
        header.GetSize() != first.GetSize()
        or not np.allclose(ras_affine(header)[:3, :2], affine[:3, :2], atol=1e-3)
        for header in headers
    ):
        raise InputError(f"{name} mixes slices of different size or direction. {_CONVERT}")
    positions = _by_position(headers, np.cross(affine[:3, 0], affine[:3, 1]))
    width, height, depth = first.GetSize()
    if len(headers) > 1 and depth == 1 and not (_tag(first, _POSITION) and _tag(first, _ORIENTATION)):
        raise no_orientation(name, "its slices have no patient position")
    if len(positions) > 1:
        if depth > 1:
            raise InputError(f"{name} holds several multi-frame volumes at different places. {_CONVERT}")
        affine[:3, 3], affine[:3, 2] = _origin_and_step(positions, name)
    shape = (width, height, depth * len(positions), len(positions[0]))
    check_header(name, shape, np.dtype(np.float32), affine, allow_frames)
    array = np.empty(shape, np.float32, order="F")
    for k, frames in enumerate(positions):
        for frame, header in enumerate(frames):
            # One file at a time, since each PET slice has its own scale.
            array[:, :, k : k + depth, frame] = _pixels(header)
    return Volume(array, affine, name)


def _pixels(header: sitk.ImageFileReader) -> np.ndarray:
    path = Path(header.GetFileName())
    # The SimpleITK in Slicer 5.10 pads a file that is cut short, so check its pixel element's length.
    length = math.prod(header.GetSize()) * int(_tag(header, _BITS_ALLOCATED) or 0) // 8
    content = path.read_bytes()
    element = re.search(_PIXEL_ELEMENT + re.escape(length.to_bytes(8, "little")[:4]), content)
    if element and element.end() + length > len(content):
        raise damaged(str(path), "its pixels are cut short")
    try:
        return sitk.GetArrayFromImage(header.Execute()).T
    except RuntimeError as error:
        raise damaged(str(path), "its pixels cannot be decoded") from error


def _series(path: Path) -> list[sitk.ImageFileReader]:
    series = defaultdict(list)
    for file in sorted((path if path.is_dir() else path.parent).iterdir()):
        if not file.is_file() or not is_dicom(file):
            continue
        header = sitk.ImageFileReader()
        header.SetImageIO("GDCMImageIO")
        header.SetFileName(str(file))
        try:
            header.ReadImageInformation()
        except RuntimeError:
            continue  # Reports lie beside the images. A damaged slice shows up as a gap.
        series[_tag(header, _SERIES_UID)].append(header)
    found = [
        headers
        for headers in series.values()
        if path.is_dir() or any(Path(header.GetFileName()).name == path.name for header in headers)
    ]
    if not found:
        raise damaged(path.name, "no DICOM image can be read from it")
    if len(found) > 1:
        examples = ", ".join(Path(headers[0].GetFileName()).name for headers in found[:8])
        raise InputError(
            f"{path} holds {len(found)} DICOM series. Name one file of the series you want ({examples}), "
            "or give it a folder of its own."
        )
    return found[0]


def _tag(header: sitk.ImageFileReader, key: str) -> str:
    return header.GetMetaData(key).strip(" \0") if header.HasMetaDataKey(key) else ""


def _by_position(headers: list[sitk.ImageFileReader], normal: np.ndarray) -> list[list[sitk.ImageFileReader]]:
    """The slices in spatial order. Those in the same place are frames."""
    positions = defaultdict(list)
    for header in headers:
        positions[round(ras_affine(header)[:3, 3] @ normal / np.linalg.norm(normal), 2)].append(header)
    return [positions[height] for height in sorted(positions)]


def _origin_and_step(positions: list[list[sitk.ImageFileReader]], name: str) -> tuple[np.ndarray, np.ndarray]:
    origins = np.array([ras_affine(frames[0])[:3, 3] for frames in positions])
    step = (origins[-1] - origins[0]) / (len(origins) - 1)
    uneven = np.linalg.norm(np.diff(origins, axis=0) - step, axis=1).max() > 0.1 * np.linalg.norm(step)
    if uneven or len({len(frames) for frames in positions}) > 1:
        raise InputError(f"{name} has missing, damaged or unevenly spaced slices. {_CONVERT}")
    return origins[0], step
