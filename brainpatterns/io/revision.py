"""Noticing that someone else has changed a file between our reading it and our saving over it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from brainpatterns.errors import InputError
from brainpatterns.io.atomic import real, writing


class Revisions:
    """The state in which each file was last read or saved, for one line of changes."""

    def __init__(self) -> None:
        self._seen: dict[Path, tuple[int, int, int] | None] = {}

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
                if target in self._seen:
                    self.note(target)
            finally:
                # Whoever waits sees that the file has gone, and locks a new one. Windows deletes it later.
                with suppress(OSError):
                    lock.unlink()


def _state(path: str | Path) -> tuple[int, int, int] | None:
    with suppress(OSError, ValueError):
        status = Path(path).stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None
