"""Noticing that someone else has changed a file between our reading it and our saving over it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from brainpatterns.errors import InputError
from brainpatterns.io.atomic import real, writing
from brainpatterns.io.growing import mark_of


class Revisions:
    """The state in which each file was last read or saved, for one line of changes.

    `contents` is the caller's own note of what each then held, by its `real` path.
    """

    def __init__(self) -> None:
        self._seen: dict[Path, object] = {}
        self.contents: dict[Path, Any] = {}

    def note(self, path: str | Path) -> None:
        self._seen[real(path)] = _state(path)

    @contextmanager
    def saving(self, path: str | Path) -> Iterator[None]:
        """Let nobody else save until the block ends. Raises if somebody has since `note`."""
        target = real(path)
        lock = target.with_name(f".{target.name}.lock")
        with writing(path), FileLock(lock):
            try:
                state = _state(target)
                if state and self._seen.get(target, state) != state:
                    raise InputError(
                        f"{path} was changed by another run in the meantime, so this change was not saved. "
                        "Make it again."
                    )
                yield
                self.note(target)
            finally:
                # Whoever waits sees that the file has gone, and locks a new one. Windows deletes it later.
                with suppress(OSError):
                    lock.unlink()


def _state(path: str | Path) -> object:
    # Sizes and times miss the moment at which a file grows, and change with a write that came to nothing.
    if mark := mark_of(path):
        return mark
    with suppress(OSError, ValueError):
        status = Path(path).stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None
