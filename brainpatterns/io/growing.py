"""A file that grows in place, so that a crash or a full disk leaves it whole: as it was, or grown.

It starts with a mark that says where it ends. New pieces go after that end, where no reader looks, and
count only once the mark has moved past them.
"""

import io
import mmap
import os
import struct
import threading
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, NamedTuple

from brainpatterns.io.atomic import replacing, writing

_SIGNATURE = b"BPpieces"
_FIELDS = struct.Struct("<8sQQ8s")
_MARK_LENGTH = _FIELDS.size + 4
# The mark is there twice. A write that is cut short, or read while under way, spoils only one.
START = 2 * _MARK_LENGTH


class Mark(NamedTuple):
    """`revision` is random, and tells this state of the file from every other."""

    end: int
    pieces: int
    revision: bytes

    @classmethod
    def read(cls, stream: BinaryIO) -> "Mark | None":
        stream.seek(0)
        head = stream.read(START).ljust(START)
        for start in (0, _MARK_LENGTH):
            mark = cls(*_FIELDS.unpack_from(head, start)[1:])
            if head.startswith(mark._packed(), start):
                return mark
        return None

    def write(self, stream: BinaryIO) -> None:
        stream.seek(0)
        stream.write(2 * self._packed())

    def _packed(self) -> bytes:
        fields = _FIELDS.pack(_SIGNATURE, *self)
        return fields + zlib.crc32(fields).to_bytes(4, "little")


def mark_of(path: str | Path) -> Mark | None:
    """The mark of a file that has one and is as long as it says."""
    with suppress(OSError, ValueError):
        if Path(path).is_file():
            with Path(path).open("rb") as stream:
                mark = Mark.read(stream)
                return mark if mark and mark.end <= stream.seek(0, os.SEEK_END) else None
    return None


def can_grow(path: str | Path) -> bool:
    """A second hard link is likely to be a backup, which must not grow too."""
    return mark_of(path) is not None and os.access(path, os.W_OK) and Path(path).stat().st_nlink < 2


@contextmanager
def starting(path: str | Path, pieces: int) -> Iterator[BinaryIO]:
    """A stream for the pieces of a new file, which replaces any old one once the block succeeds."""
    with replacing(path, costly=True) as stream:
        stream.write(bytes(START))
        yield stream
        Mark(stream.tell(), pieces, os.urandom(8)).write(stream)


@contextmanager
def appending(path: str | Path, pieces: int) -> Iterator[BinaryIO]:
    """A stream for more pieces of a file that `can_grow`. The caller keeps other writers away."""
    mark = mark_of(path)
    assert mark
    with writing(path):
        try:
            with _changing(path) as stream:
                mark.write(stream)  # An earlier crash may have spoilt one of the two.
                stream.seek(mark.end)
                yield stream
                grown = Mark(stream.tell(), mark.pieces + pieces, os.urandom(8))
            with _changing(path) as stream:
                grown.write(stream)
        finally:
            # What this or a killed writer left over. It is harmless if Windows refuses, for a reader's sake.
            with suppress(OSError):
                if now := mark_of(path):
                    os.truncate(path, now.end)


@contextmanager
def _changing(path: str | Path) -> Iterator[BinaryIO]:
    """What the block writes is on the disk before anything that is written later."""
    with Path(path).open("r+b") as stream:
        yield stream
        stream.flush()
        os.fsync(stream.fileno())


class Snapshot:
    """A file as it was when opened, however it grows or is replaced later. One with no mark is one piece."""

    def __init__(self, path: Path) -> None:
        # On Windows, mapping a file moves its position, and a buffer would not notice.
        self.path, self._stream, self._lock = path, path.open("rb", buffering=0), threading.Lock()
        self.close = weakref.finalize(self, self._stream.close)
        mark, size = Mark.read(self._stream), self._stream.seek(0, os.SEEK_END)
        self.start, self.end, self.pieces = (START, mark.end, mark.pieces) if mark else (0, size, 1)
        if size < self.end:
            raise EOFError("its end is missing")

    def read(self, start: int, length: int) -> bytes:
        with self._lock:
            self._stream.seek(start)
            return self._stream.read(length)

    @cached_property
    def mapped(self) -> mmap.mmap:
        with self._lock:
            return mmap.mmap(self._stream.fileno(), self.end, access=mmap.ACCESS_READ)


class Head(io.RawIOBase):
    """A snapshot as a stream that stops at `end`."""

    def __init__(self, snapshot: Snapshot, end: int) -> None:
        self._snapshot, self._end, self._position = snapshot, end, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._end)[whence]
        if position < 0:
            raise OSError("it is too short")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        left = max(self._end - self._position, 0)
        content = self._snapshot.read(self._position, left if size < 0 else min(size, left))
        self._position += len(content)
        return content
