"""Writing a file so that a crash or a full disk leaves the old one whole."""

import os
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from brainpatterns.errors import InputError


@contextmanager
def replacing(path: str | Path, *, costly: bool = False) -> Iterator[BinaryIO]:
    """Open a hidden file beside `path` that takes its place, and its permissions, once the block succeeds.

    A link is followed. A `costly` file is kept under another name if the old one cannot be replaced.
    """
    target = real(path)
    partial = partial_in(target.parent)
    try:
        with writing(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as stream:
                copy_permissions(target, partial)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            try:
                partial.replace(target)
            except PermissionError as error:
                if not costly:
                    raise
                kept = partial.rename(unused_name(target))
                raise InputError(f"{in_use(path)} The new file is kept as {kept}.") from error
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def writing(path: str | Path) -> Iterator[None]:
    """Report the system's refusal as the user's to put right."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Check the free space and permissions, or choose another place."
        ) from error


def real(path: str | Path) -> Path:
    """Where a path's links lead. Unlike `Path.resolve`, it does not raise if they form a circle."""
    return Path(os.path.realpath(path))


def nearest_existing(path: str | Path) -> Path:
    return next(place for place in (real(path), *real(path).parents) if place.exists())


def own_partials() -> str:
    """A pattern for the hidden files that this process leaves if it is killed."""
    return f".{os.getpid()}-*.partial"


def partial_in(folder: Path) -> Path:
    return folder / own_partials().replace("*", uuid.uuid4().hex)


def copy_permissions(old: Path, new: Path) -> None:
    """As far as there is an old file, the disk keeps permissions, and this user may set them."""
    with suppress(OSError):
        shutil.copymode(old, new)
        if sys.platform != "win32":
            status = old.stat()
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)


def unused_name(path: Path) -> Path:
    """A name beside `path` that says when it was chosen."""
    return path.with_stem(f"{path.stem[:100]} {time.strftime('%Y-%m-%d %H%M')} {uuid.uuid4().hex[:4]}")


def in_use(path: str | Path) -> str:
    return f"{path} cannot be replaced: it is protected, or open in another program such as Excel. Close it."
