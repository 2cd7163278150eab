"""The container of models and databases: a ZIP of one JSON manifest and plain NumPy arrays.

A file that grows is a row of such pieces.
"""

import io
import json
import math
import struct
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeAlias

import numpy as np

from brainpatterns import __version__
from brainpatterns.errors import InputError
from brainpatterns.io.atomic import replacing
from brainpatterns.io.growing import Head, Snapshot, appending, starting

Arrays: TypeAlias = Mapping[str, np.ndarray]

FORMAT_VERSION = 2
_MANIFEST = "manifest.json"
_MAX_INFLATED_BYTES = 2**31
_AT_ONCE = 2**20
_LEAST_MAPPED = 2**13  # bytes; a smaller array has been read by the time it is checked
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    ValueError,
    LookupError,
    TypeError,
    EOFError,
    RuntimeError,
    OSError,
)


class Contents(NamedTuple):
    """Of one piece. The `mappable` arrays are left uncompressed, to be mapped into memory."""

    manifest: Mapping[str, Any]
    arrays: Arrays
    mappable: Collection[str] = ()


def save(
    path: str | Path, kind: str, manifest: Mapping[str, Any], arrays: Arrays, mappable: Collection[str] = ()
) -> None:
    """Write a file of one piece, atomically."""
    with replacing(path, costly=True) as stream:
        _write(stream, kind, Contents(manifest, arrays, mappable))


def save_pieces(path: str | Path, kind: str, pieces: Sequence[Contents], append: bool = False) -> None:
    """Write a file that can grow, or `append` to one, atomically."""
    with (appending if append else starting)(path, len(pieces)) as stream:
        for contents in pieces:
            _write(stream, kind, contents)


def _write(stream: BinaryIO, kind: str, contents: Contents) -> None:
    manifest, arrays, mappable = contents
    header = {"kind": kind, "format": FORMAT_VERSION, "software": __version__, "arrays": sorted(arrays)}
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        file.writestr(_MANIFEST, json.dumps(header | dict(manifest)))
        for name, array in arrays.items():
            entry = zipfile.ZipInfo(f"{name}.npy") if name in mappable else f"{name}.npy"
            with file.open(entry, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array, order="C"), (1, 0), allow_pickle=False)


class Piece(Mapping[str, np.ndarray]):
    """The ZIP that ends at `end`. Each array is checked against its checksum when it is first asked for."""

    def __init__(self, snapshot: Snapshot, end: int) -> None:
        self._snapshot, self._zip = snapshot, zipfile.ZipFile(Head(snapshot, end))
        entries = self._zip.infolist()
        if sum(entry.file_size for entry in entries if entry.compress_type) > _MAX_INFLATED_BYTES:
            raise ValueError("it would unpack to more than 2 GB")
        self.manifest: dict[str, Any] = json.loads(self._zip.read(_MANIFEST))
        self.start = self._zip.getinfo(_MANIFEST).header_offset
        self._entries = {
            entry.filename.removesuffix(".npy"): entry for entry in entries if entry.filename != _MANIFEST
        }
        self._checked: dict[str, np.ndarray] = {}
        self._mapped_at: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._checked:
            entry = self._entries[name]
            with _reporting_damage(self._snapshot.path, self.manifest["kind"]):
                self._checked[name] = self._read(name, entry)
        return self._checked[name]

    def rows(self, name: str, run: slice) -> np.ndarray:
        """A copy of consecutive rows. Read through the mapping, they would stay in the process's memory."""
        array = self[name]
        if name not in self._mapped_at:
            return array[run]
        with _reporting_damage(self._snapshot.path, self.manifest["kind"]):
            start = self._mapped_at[name] + int(run.start) * array.strides[0]
            content = self._snapshot.read(start, array[run].nbytes)
            return np.frombuffer(content, array.dtype).reshape(array[run].shape)

    def _read(self, name: str, entry: zipfile.ZipInfo) -> np.ndarray:
        # Reading a member to its end makes zipfile compare the checksum, before anything in it is trusted.
        with self._zip.open(entry) as member:
            content = io.BytesIO(member.read(-1 if entry.compress_type else _AT_ONCE))
            while member.read(_AT_ONCE):
                pass
        np.lib.format.read_magic(content)
        shape, _, dtype = np.lib.format.read_array_header_1_0(content)
        if dtype.hasobject:
            raise ValueError("it holds Python objects")
        if entry.compress_type or entry.file_size < _LEAST_MAPPED:
            return np.frombuffer(content.read(), dtype).reshape(shape)
        name_and_extra = struct.unpack("<HH", self._snapshot.read(entry.header_offset + 26, 4))
        start = self._mapped_at[name] = entry.header_offset + 30 + sum(name_and_extra) + content.tell()
        return np.frombuffer(self._snapshot.mapped, dtype, math.prod(shape), start).reshape(shape)


@contextmanager
def opened(path: str | Path, *kinds: str) -> Iterator[tuple[dict[str, Any], Arrays]]:
    """Give the manifest and arrays of a file of one piece, all checked against their checksums.

    Whatever the block then finds missing or misshapen is reported as damage too.
    """
    with opened_pieces(path, *kinds) as (piece,):
        yield piece.manifest, dict(piece)


@contextmanager
def opened_pieces(path: str | Path, *kinds: str) -> Iterator[list[Piece]]:
    """Like `opened`, but no array is read yet. The file stays open for as long as a piece is kept."""
    path, kind = Path(path), " or ".join(kinds)
    if not path.is_file():
        raise InputError(f"There is no {kind} at {path}. Check the name and the folder.")
    with _reporting_damage(path, kind):
        snapshot = Snapshot(path)
        try:
            yield _pieces(snapshot, kinds)
        except BaseException:
            snapshot.close()  # The error may be kept for long, and Windows cannot replace an open file.
            raise


def _pieces(snapshot: Snapshot, kinds: Collection[str]) -> list[Piece]:
    pieces, end = [], snapshot.end
    # A ZIP is read from its end, and each ends where the next starts.
    for _ in range(snapshot.pieces):
        piece = Piece(snapshot, end)
        _check_kind(snapshot.path, kinds, piece.manifest)
        if sorted(piece) != piece.manifest["arrays"]:
            raise ValueError("some of its parts are missing")
        pieces.append(piece)
        end = piece.start
    if end != snapshot.start:
        raise ValueError("it does not start as it should")
    return pieces[::-1]


@contextmanager
def _reporting_damage(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
    except _DAMAGE as error:
        raise InputError(
            f"{path.name} is damaged, or is not a {kind} ({error}). Copy it again, or make it again."
        ) from error


def kind_of(path: str | Path) -> str | None:
    """What a file says that it is, or None if `opened` would refuse it."""
    with suppress(*_DAMAGE):
        snapshot = Snapshot(Path(path))
        return Piece(snapshot, snapshot.end).manifest["kind"]
    return None


def _check_kind(path: Path, kinds: Collection[str], manifest: Mapping[str, Any]) -> None:
    if manifest["kind"] not in kinds:
        raise InputError(f"{path.name} is a {manifest['kind']}, but a {' or '.join(kinds)} is needed here.")
    if manifest["format"] > FORMAT_VERSION:
        raise InputError(
            f"{path.name} was saved by a newer BrainPatterns, in format {manifest['format']}. This one "
            f"reads up to format {FORMAT_VERSION}. Update BrainPatterns."
        )


def nest(prefix: str, arrays: Arrays) -> dict[str, np.ndarray]:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def unnest(prefix: str, arrays: Arrays) -> dict[str, np.ndarray]:
    start = f"{prefix}/"
    return {name.removeprefix(start): arrays[name] for name in arrays if name.startswith(start)}


def arrays_of(record: Any) -> dict[str, np.ndarray]:
    """The fields of a dataclass that holds only arrays. `type(record)(**arrays)` is the way back."""
    return {field.name: getattr(record, field.name) for field in fields(record)}
