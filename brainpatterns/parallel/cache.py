"""Finished work, kept on disk under a hash of everything that decided it."""

import hashlib
import os
import zipfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import platformdirs

from brainpatterns.errors import InputError
from brainpatterns.io.atomic import replacing
from brainpatterns.io.storage import Arrays

_DEFAULT_LIMIT_GB = 5.0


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
    return file_digest(sorted(package.rglob("*.py")))


def cached(key: str, compute: Callable[[], Arrays]) -> Arrays:
    """The arrays kept under `key`, computed first if need be. A broken or full cache only costs time."""
    path = cache_folder() / f"{digest(engine_digest(), key)}.npz"
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), path.open("rb") as stream:
        arrays = dict(np.load(stream))
        os.utime(path)
        return arrays
    arrays = dict(compute())
    with suppress(OSError, InputError):
        # Entries describe people's brains, so other users of the machine may not read them.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(path) as stream:
            np.savez(stream, **arrays)
    return arrays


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
