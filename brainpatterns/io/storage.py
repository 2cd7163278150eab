"""The container of models and databases: a ZIP of one JSON manifest and plain NumPy arrays."""

import json
import struct
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from brainpatterns import __version__
from brainpatterns.errors import InputError
from brainpatterns.io.atomic import replacing

Arrays: TypeAlias = Mapping[str, np.ndarray]

FORMAT_VERSION = 2
_MANIFEST = "manifest.json"
_MAX_INFLATED_BYTES = 2**31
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


def save(
    path: str | Path, kind: str, manifest: Mapping[str, Any], arrays: Arrays, mappable: Collection[str] = ()
) -> None:
    """Write atomically. The `mappable` arrays are left uncompressed, to be mapped into memory."""
    header = {"kind": kind, "format": FORMAT_VERSION, "software": __version__, "arrays": sorted(arrays)}
    with (
        replacing(path, costly=True) as stream,
        zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file,
    ):
        file.writestr(_MANIFEST, json.dumps(header | dict(manifest)))
        for name, array in arrays.items():
            entry = zipfile.ZipInfo(f"{name}.npy") if name in mappable else f"{name}.npy"
            with file.open(entry, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array, order="C"), (1, 0), allow_pickle=False)


@contextmanager
def opened(path: str | Path, *kinds: str) -> Iterator[tuple[dict[str, Any], Arrays]]:
    """Give a file's manifest and arrays, all checked against their checksums.

    Whatever the block then finds missing or misshapen is reported as damage too.
    """
    path, kind = Path(path), " or ".join(kinds)
    if not path.is_file():
        raise InputError(f"There is no {kind} at {path}. Check the name and the folder.")
    try:
        with zipfile.ZipFile(path) as file:
            entries = file.infolist()
            if sum(entry.file_size for entry in entries if entry.compress_type) > _MAX_INFLATED_BYTES:
                raise ValueError("it would unpack to more than 2 GB")
            manifest = json.loads(file.read(_MANIFEST))
            _check_kind(path, kinds, manifest)
            arrays = {
                entry.filename.removesuffix(".npy"): _read_array(path, file, entry)
                for entry in entries
                if entry.filename != _MANIFEST
            }
        if sorted(arrays) != manifest["arrays"]:
            raise ValueError("some of its parts are missing")
        yield manifest, arrays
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
    with suppress(*_DAMAGE), zipfile.ZipFile(path) as file, file.open(_MANIFEST) as manifest:
        return json.loads(manifest.read(_MAX_INFLATED_BYTES))["kind"]
    return None


def _check_kind(path: Path, kinds: Collection[str], manifest: Mapping[str, Any]) -> None:
    if manifest["kind"] not in kinds:
        raise InputError(f"{path.name} is a {manifest['kind']}, but a {' or '.join(kinds)} is needed here.")
    if manifest["format"] > FORMAT_VERSION:
        raise InputError(
            f"{path.name} was saved by a newer BrainPatterns, in format {manifest['format']}. This one "
            f"reads up to format {FORMAT_VERSION}. Update BrainPatterns."
        )


def _read_array(path: Path, file: zipfile.ZipFile, entry: zipfile.ZipInfo) -> np.ndarray:
    # Reading a member to its end makes zipfile compare the checksum, before anything in it is trusted.
    with file.open(entry) as member:
        while member.read(2**20):
            pass
    with file.open(entry) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        if dtype.hasobject:
            raise ValueError("it holds Python objects")
        if entry.compress_type or 0 in shape:
            return np.frombuffer(member.read(), dtype).reshape(shape)
        header_length = member.tell()
    with path.open("rb") as stream:
        stream.seek(entry.header_offset + 26)
        start = entry.header_offset + 30 + sum(struct.unpack("<HH", stream.read(4)))
    return np.asarray(np.memmap(path, dtype, "r", start + header_length, shape))


def nest(prefix: str, arrays: Arrays) -> dict[str, np.ndarray]:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def unnest(prefix: str, arrays: Arrays) -> dict[str, np.ndarray]:
    start = f"{prefix}/"
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}


def arrays_of(record: Any) -> dict[str, np.ndarray]:
    """The fields of a dataclass that holds only arrays. `type(record)(**arrays)` is the way back."""
    return {field.name: getattr(record, field.name) for field in fields(record)}
