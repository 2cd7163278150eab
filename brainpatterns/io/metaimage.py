"""MetaImage files, read through SimpleITK as Slicer reads them."""

import re
from pathlib import Path

from brainpatterns.errors import InputError
from brainpatterns.geometry.volume import Volume
from brainpatterns.io.itk import files_named, header_lines, read_with_itk

_DIRECTION_FIELDS = {"TransformMatrix", "Orientation", "Rotation"}
_VOXELS_FOLLOW = re.compile(r"ElementDataFile\s*=\s*local", re.IGNORECASE)


def read_metaimage(path: Path, allow_frames: bool) -> Volume:
    for file in data_files(path):
        if not file.exists():
            raise InputError(f"{path.name} lacks {file.name}, which holds its voxels. Keep them together.")
    # ITK ignores AnatomicalOrientation, and programs disagree on which way its letters point.
    is_placed = _DIRECTION_FIELDS & _fields(_lines(path)).keys()
    unplaced = "" if is_placed else "its header has no TransformMatrix"
    return read_with_itk(path, "MetaImageIO", allow_frames, unplaced=unplaced)


def data_files(path: Path) -> list[Path]:
    """The files that a detached header points to."""
    lines = _lines(path)
    entry = _fields(lines).get("ElementDataFile", "")
    return [] if entry.upper() == "LOCAL" else files_named(path, entry, lines)


def _lines(path: Path) -> list[str]:
    return header_lines(path, lambda line: bool(_VOXELS_FOLLOW.fullmatch(line)))


def _fields(lines: list[str]) -> dict[str, str]:
    return {key.strip(): value.strip() for key, _, value in (line.partition("=") for line in lines)}
