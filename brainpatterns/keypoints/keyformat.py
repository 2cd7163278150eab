"""The text of a `.key` file: its header and rows, parsed and checked but not yet placed."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib.recfunctions import unstructured_to_structured

from brainpatterns.errors import InputError
from brainpatterns.keypoints.sift.points import DESCRIPTOR_LENGTH

# About 600,000 rows. A 1 mm brain has under 3,000.
MAX_FILE_BYTES = 200_000_000

MAXIMUM_FLAG = 16
REORIENTED_FLAG = 32

# Word for word as featExtract writes it, the repeated o32 included.
COLUMN_NAMES = (
    "Scale-space location[x y z scale] orientation[o11 o12 o13 o21 o22 o23 o31 o32 o32] "
    "2nd moment eigenvalues[e1 e2 e3] info flag[i1] descriptor[d1 .. d64]"
)
ROW_FORMAT = "%f\t" * 16 + "%d\t" * (1 + DESCRIPTOR_LENGTH)
_COLUMNS = ROW_FORMAT.count("%")
_FLAG_COLUMN = ROW_FORMAT.count("%f")
_ROW = np.dtype(
    [
        ("position", np.float32, 3),
        ("scale", np.float32),
        ("orientation", np.float32, (3, 3)),
        ("eigenvalues", np.float32, 3),
        ("flag", np.int32),
        ("descriptor", np.int32, DESCRIPTOR_LENGTH),
    ]
)


@dataclass
class Header:
    """What the comments state, if anything. `matrix` took the rows from voxels to millimetres."""

    shape: tuple[int, ...] | None = None
    spacing: np.ndarray | None = None
    matrix: np.ndarray | None = None


class _LineError(Exception):
    """Its arguments are a line number and what is wrong there."""


def parse_key_file(path: Path) -> tuple[Header, np.ndarray, list[int]]:
    """The header, every row as a record named as in `Keypoints` plus `flag`, and the rows' line numbers."""
    lines = {number: text for number, line in enumerate(_read(path).split("\n"), 1) if (text := line.strip())}
    if not lines:
        raise InputError(f"{path} is empty. Extract the keypoints again.")
    try:
        header, count_line, count = _parse_header(lines)
        numbers = [number for number in lines if number > count_line]
        if numbers and lines[numbers[0]].lower().startswith("scale-space"):
            del numbers[0]
        rows = _parse_rows([lines[number] for number in numbers], numbers)
        if len(rows) != count:
            raise _LineError(count_line, f"it announces {count} rows, but {len(rows)} follow")
    except _LineError as error:
        number, problem = error.args
        raise InputError(
            f"{path}, line {number}: {problem}. The file is damaged or is not a .key file: "
            "copy it again, or extract the keypoints again."
        ) from None
    return header, rows, numbers


def _read(path: Path) -> str:
    try:
        size = path.stat().st_size
        if size > MAX_FILE_BYTES:
            raise InputError(
                f"{path} takes {size / 1e6:,.0f} MB, but the limit for a .key file is "
                f"{MAX_FILE_BYTES / 1e6:,.0f} MB. Check that it holds the keypoints of one scan."
            )
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from error


def _parse_header(lines: dict[int, str]) -> tuple[Header, int, int]:
    """The header, the number of its `Features:` line, and the row count stated there."""
    header = Header()
    for number, line in lines.items():
        if count := re.fullmatch(r"features\s*:\s*(\d{1,9})", line, re.IGNORECASE):
            return header, number, int(count[1])
        if not line.startswith("#"):
            break
        try:
            _parse_comment(" ".join(line.lower().split()), header)
        except ValueError as error:
            raise _LineError(number, str(error)) from None
    raise _LineError(number, "expected 'Features:' and the number of rows")


def _parse_comment(comment: str, header: Header) -> None:
    if "voxel resolution" in comment:
        lengths = _numbers(comment, 3)
        if (lengths < 1).any() or (lengths % 1).any():
            raise ValueError("the grid size must be three positive whole numbers")
        header.shape = tuple(int(length) for length in lengths)
    elif "voxel size" in comment:
        header.spacing = _numbers(comment, 3)
        if (header.spacing <= 0).any():
            raise ValueError("the voxel size must be positive")
    elif re.search(r"coordinate space ?: ?millimet", comment):
        header.matrix = _numbers(comment, 16).reshape(4, 4)
        if np.linalg.matrix_rank(header.matrix[:3, :3]) < 3 or header.matrix[3].tolist() != [0, 0, 0, 1]:
            raise ValueError("the matrix does not take voxels to millimetres")
    elif "coordinate space" in comment and not re.search(r"space ?: ?voxels", comment):
        raise ValueError("the coordinate space must be voxels or millimeters")


def _numbers(comment: str, count: int) -> np.ndarray:
    """The numbers after a comment's last colon."""
    values = _table([comment.rpartition(":")[2]], count)
    if values is None or not np.isfinite(values).all():
        raise ValueError(f"expected {count} numbers after the colon")
    return values[0].astype(float)


def _table(lines: list[str], columns: int) -> np.ndarray | None:
    """The lines as an array, or None unless each holds that many numbers."""
    if not lines:
        return np.empty((0, columns), np.float32)
    if len(lines[0].split()) != columns:
        return None
    try:
        return np.loadtxt(lines, np.float32, comments=None, ndmin=2)
    except ValueError:
        return None


def _parse_rows(lines: list[str], numbers: list[int]) -> np.ndarray:
    table = _table(lines, _COLUMNS)
    if table is None:
        index = next(index for index, line in enumerate(lines) if _table([line], _COLUMNS) is None)
        words = lines[index].split()
        if len(words) != _COLUMNS:
            raise _LineError(numbers[index], f"the row has {len(words)} values instead of {_COLUMNS}")
        word = next(word for word in words if _table([word], 1) is None)
        raise _LineError(numbers[index], f"{word[:20]!r} is not a number")

    flag, ranks = table[:, _FLAG_COLUMN], table[:, _FLAG_COLUMN + 1 :]
    for problem, is_sound in {
        "a value is not finite": np.isfinite(table).all(axis=1),
        "the scale is not positive": table[:, 3] > 0,
        "the flag is not a whole number, or is out of range": (flag == np.floor(flag))
        & (flag >= 0)
        & (flag < 2**24),
        "the descriptor is not a permutation of 0 to 63": (
            np.sort(ranks) == np.arange(DESCRIPTOR_LENGTH)
        ).all(axis=1),
    }.items():
        if not is_sound.all():
            raise _LineError(numbers[is_sound.argmin()], problem)
    return unstructured_to_structured(table, _ROW)
