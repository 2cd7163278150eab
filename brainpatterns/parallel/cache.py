"""Finished work, kept on disk under a hash of everything that decided it."""

import hashlib
import io
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from brainpatterns.errors import InputError
from brainpatterns.io.atomic import replacing
from brainpatterns.io.storage import Arrays

_DEFAULT_LIMIT_GB = 5.0
_CHECKSUM_BYTES = 64


def cache_folder() -> Path:
    root = os.environ.get("BRAINPATTERNS_CACHE") or platformdirs.user_cache_dir("BrainPatterns", False)
    return Path(root) / "results"


def digest(*parts: object) -> str:
    """A hash of arrays, of mappings of them, and of anything else by its `repr`."""
    hasher = hashlib.sha256()
    for part in parts:
        if isinstance(part, Mapping):
            part = [(name, digest(value)) for name, value in sorted(part.items())]
        if isinstance(part, np.ndarray):
            hasher.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
            part = (part.shape, part.dtype)
        hasher.update(repr(part).encode(errors="backslashreplace"))
    return hasher.hexdigest()


def file_digest(files: Iterable[Path]) -> str:
    hashes = []
    for file in files:
        with file.open("rb") as stream:
            hashes.append(hashlib.file_digest(stream, "sha256").hexdigest())
    return digest(hashes)


@cache
def engine_digest() -> str:
    """Any change to the code may change results, whether or not the version number says so."""
    package = Path(__file__).parents[1]
    # As text, so that a checkout on Windows agrees with a cluster on Linux.
    return digest(
        {file.relative_to(package).parts: file.read_text("utf-8") for file in package.rglob("[!.]*.py")}
    )


def cached(key: str, compute: Callable[[], Arrays]) -> Arrays:
    """The arrays kept under `key`, computed first if need be. A broken or full cache only costs time."""
    if (arrays := recalled(key)) is None:
        keep(key, arrays := dict(compute()))
    return arrays


def recalled(key: str) -> Arrays | None:
    path = _entry(key)
    with suppress(OSError):
        entry = path.read_bytes()
        content = entry[:-_CHECKSUM_BYTES]
        if entry[-_CHECKSUM_BYTES:] == _checksum(path, content):
            with suppress(OSError):  # A cache that cannot be written can still be read.
                os.utime(path)
            return dict(np.load(io.BytesIO(content)))
    return None


def keep(key: str, arrays: Mapping[str, Any]) -> None:
    path, packed = _entry(key), io.BytesIO()
    np.savez(packed, **arrays)
    with suppress(OSError, InputError):
        # Entries describe people's brains, so other users of the machine may not read them.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(path) as stream:
            stream.writelines([packed.getvalue(), _checksum(path, packed.getvalue())])


def _entry(key: str) -> Path:
    return cache_folder() / f"{digest(engine_digest(), key)}.npz"


def _checksum(path: Path, content: bytes) -> bytes:
    """ZIP's own checksums leave out its index, where damage can lose or rename an array unnoticed."""
    return digest(path.name, np.frombuffer(content, np.uint8)).encode()


def size_limit() -> int:
    """In bytes."""
    setting = os.environ.get("BRAINPATTERNS_CACHE_GB", _DEFAULT_LIMIT_GB)
    try:
        return int(float(setting) * 1e9)
    except (ValueError, OverflowError) as error:
        raise InputError(f'BRAINPATTERNS_CACHE_GB is "{setting}". Set it to a number such as 5.') from error


def trim(limit: int) -> int:
    """Delete the entries used longest ago until at most `limit` bytes remain, and return how many do."""
    entries = []
    for path in cache_folder().glob(f"{'?' * 64}.npz"):
        with suppress(OSError):
            status = path.stat()
            entries.append((status.st_mtime, status.st_size, path))
    total = sum(size for _, size, _ in entries)
    for _, size, path in sorted(entries):
        if total <= limit:
            break
        with suppress(OSError):
            path.unlink()
            total -= size
    return total
