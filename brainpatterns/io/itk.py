"""What the formats read through SimpleITK share."""

import locale
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from brainpatterns.errors import InputError
from brainpatterns.geometry.volume import Volume
from brainpatterns.io.checks import (
    cannot_read,
    check_header,
    damaged,
    machine_fault,
    no_orientation,
    not_scalar,
)

_MAX_HEADER_BYTES = 1 << 24


def itk_name(path: Path) -> str:
    """A name by which SimpleITK finds `path` whatever the locale. It hands names to C as UTF-8."""
    if sys.platform == "win32":
        locale.setlocale(locale.LC_CTYPE, ".UTF-8")
    try:
        return os.fsencode(path).decode()
    except UnicodeError as error:
        raise InputError(f"The name of {path!a} is not in UTF-8. Rename the file or its folder.") from error


def reader_for(path: Path, image_io: str) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetImageIO(image_io)
    reader.SetFileName(itk_name(path))
    return reader


def read_with_itk(
    path: Path,
    image_io: str,
    allow_frames: bool,
    *,
    unplaced: str,
    components_are_frames: bool = False,
    mm_per_unit: float = 1.0,
) -> Volume:
    """Read a file that ITK places in LPS. `unplaced` says why its header gives no orientation, if so."""
    reader = reader_for(path, image_io)
    try:
        reader.ReadImageInformation()
        shape = reader.GetSize()
        if reader.GetNumberOfComponents() > 1:
            if not components_are_frames:
                raise not_scalar(path.name)
            shape += (reader.GetNumberOfComponents(),)
        affine = _ras_affine(reader)
        affine[:3] *= mm_per_unit
        check_header(path.name, shape, np.dtype(np.float32), affine, allow_frames)
        if unplaced:
            raise no_orientation(path.name, unplaced)
        image = reader.Execute()
    except RuntimeError as error:
        # For MetaImage, ITK gives only the C library's last error, which is often "Success".
        cause = "its header or voxels cannot be read" if image_io == "MetaImageIO" else error
        raise machine_fault(path.name, error) or damaged(path.name, cause) from error
    # Whether a list of one gets an axis of its own depends on SimpleITK's version.
    array = sitk.GetArrayFromImage(image).reshape(*image.GetSize()[::-1], -1)
    return Volume(np.moveaxis(array.T, 0, -1), affine, path.name)


def _ras_affine(header: sitk.ImageFileReader) -> np.ndarray:
    dimension = header.GetDimension()
    n = min(dimension, 3)
    affine = np.eye(4)
    affine[:n, :n] = (np.reshape(header.GetDirection(), (dimension, -1)) * header.GetSpacing())[:n, :n]
    affine[:n, 3] = header.GetOrigin()[:n]
    affine[:2] *= -1
    return affine


def header_lines(path: Path, is_last: Callable[[str], bool]) -> list[str]:
    """The text at the start of a file, which SimpleITK exposes only in part."""
    lines = []
    try:
        with path.open("rb") as stream:
            while stream.tell() < _MAX_HEADER_BYTES and (line := stream.readline(_MAX_HEADER_BYTES)):
                lines.append(line.strip().decode(errors="replace"))
                if is_last(lines[-1]):
                    break
    except OSError as error:
        raise cannot_read(path, error) from error
    return list(filter(None, lines))


def files_named(path: Path, entry: str, lines: list[str]) -> list[Path]:
    """The files that an entry among a header's lines points to: one name, a list, or a numbered range."""
    if entry.split()[:1] == ["LIST"]:
        names = lines[1 + max(n for n, line in enumerate(lines) if line.endswith(entry)) :]
    elif numbered := re.fullmatch(r"([^%]*%\d*d[^%\s]*) (\d{1,5}) (\d{1,5}) (-?[1-9]\d*)( \d)?", entry):
        first, last, step = map(int, numbered.group(2, 3, 4))
        names = [numbered[1] % n for n in range(first, last + (1 if step > 0 else -1), step)]
    else:
        names = [entry] if entry else []
    return [path.parent / name for name in names]
