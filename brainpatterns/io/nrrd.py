"""NRRD files, read through SimpleITK as Slicer reads them."""

import re
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from brainpatterns.errors import InputError
from brainpatterns.geometry.volume import Volume
from brainpatterns.io.checks import check_header, damaged, no_orientation, not_scalar

_ANATOMICAL_SPACE = re.compile(r"right-anterior-superior|left-(anterior|posterior)-superior|ras|las|lps")
_MM_PER_UNIT = {"m": 1000.0, "cm": 10.0, "um": 0.001, "µm": 0.001, "microns": 0.001}
_MAX_HEADER_BYTES = 1 << 24


def read_nrrd(path: Path, allow_frames: bool) -> Volume:
    fields = read_fields(path)
    reader = sitk.ImageFileReader()
    reader.SetImageIO("NrrdImageIO")
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        shape = reader.GetSize()
        if reader.GetNumberOfComponents() > 1:
            if not {"list", "time"} & set(fields.get("kinds", "").split()):
                raise not_scalar(path.name)
            shape += (reader.GetNumberOfComponents(),)
        affine = ras_affine(reader)
        affine[:3] *= _MM_PER_UNIT.get(fields.get("space units", "").partition(" ")[0].strip('"'), 1.0)
        check_header(path.name, shape, np.dtype(np.float32), affine, allow_frames)
        # ITK names no space when it writes four dimensions, but means its own.
        if not _ANATOMICAL_SPACE.match(fields.get("space", "").lower()) and reader.GetDimension() != 4:
            raise no_orientation(path.name, "its header names no anatomical space")
        image = reader.Execute()
    except RuntimeError as error:
        raise damaged(path.name, error) from error
    # Whether a list of one gets an axis of its own depends on SimpleITK's version.
    array = sitk.GetArrayFromImage(image).reshape(*image.GetSize()[::-1], -1)
    return Volume(np.moveaxis(array.T, 0, -1), affine, path.name)


def ras_affine(header: sitk.ImageFileReader) -> np.ndarray:
    """The voxel-to-RAS matrix of a header that ITK has read, which is in LPS."""
    dimension = header.GetDimension()
    n = min(dimension, 3)
    affine = np.eye(4)
    affine[:n, :n] = (np.reshape(header.GetDirection(), (dimension, -1)) * header.GetSpacing())[:n, :n]
    affine[:n, 3] = header.GetOrigin()[:n]
    affine[:2] *= -1
    return affine


def read_fields(path: Path) -> dict[str, str]:
    """The header's fields and key-value pairs, which SimpleITK exposes only in part."""
    pairs = (re.fullmatch(r"([^#].*?):[= ](.*)", line) for line in _header_lines(path))
    return {pair[1]: pair[2].strip() for pair in pairs if pair}


def data_files(path: Path) -> list[Path]:
    """The files that a detached header points to: one name, a list, or a numbered range."""
    fields = read_fields(path)
    entry = fields.get("data file") or fields.get("datafile", "")
    if entry.startswith("LIST"):
        lines = _header_lines(path)
        names = lines[1 + max(n for n, line in enumerate(lines) if line.endswith(f": {entry}")) :]
    elif numbered := re.fullmatch(r"([^%]*%\d*d[^%\s]*) (\d{1,5}) (\d{1,5}) (-?[1-9]\d*)( \d)?", entry):
        first, last, step = map(int, numbered.group(2, 3, 4))
        names = [numbered[1] % n for n in range(first, last + (1 if step > 0 else -1), step)]
    else:
        names = [entry] if entry else []
    return [path.parent / name for name in names]


def _header_lines(path: Path) -> list[str]:
    lines = []
    try:
        with path.open("rb") as stream:
            while stream.tell() < _MAX_HEADER_BYTES and (line := stream.readline(_MAX_HEADER_BYTES).strip()):
                lines.append(line.decode(errors="replace"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
    return lines
