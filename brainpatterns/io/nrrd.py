"""NRRD files, read through SimpleITK as Slicer reads them."""

import re
from pathlib import Path

from brainpatterns.geometry.volume import Volume
from brainpatterns.io.itk import files_named, header_lines, read_with_itk

_ANATOMICAL_SPACE = re.compile(r"right-anterior-superior|left-(anterior|posterior)-superior|ras|las|lps")
_MM_PER_UNIT = {"m": 1000.0, "cm": 10.0, "um": 0.001, "µm": 0.001, "microns": 0.001}


def read_nrrd(path: Path, allow_frames: bool) -> Volume:
    fields = read_fields(path)
    has_list = bool({"list", "time"} & set(fields.get("kinds", "").split()))
    # ITK names no space when it writes four dimensions, but means its own.
    is_placed = _ANATOMICAL_SPACE.match(fields.get("space", "").lower()) or (
        fields.get("dimension") == fields.get("space dimension") == "4"
    )
    return read_with_itk(
        path,
        "NrrdImageIO",
        allow_frames,
        unplaced="" if is_placed else "its header names no anatomical space",
        components_are_frames=has_list,
        mm_per_unit=_MM_PER_UNIT.get(fields.get("space units", "").partition(" ")[0].strip('"'), 1.0),
    )


def read_fields(path: Path) -> dict[str, str]:
    """The header's fields and key-value pairs."""
    pairs = (re.fullmatch(r"([^#].*?):[= ](.*)", line) for line in _lines(path))
    return {pair[1]: pair[2].strip() for pair in pairs if pair}


def data_files(path: Path) -> list[Path]:
    """The files that a detached header points to."""
    fields = read_fields(path)
    return files_named(path, fields.get("data file") or fields.get("datafile", ""), _lines(path))


def _lines(path: Path) -> list[str]:
    return header_lines(path, lambda line: not line)
