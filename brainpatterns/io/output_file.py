"""Whether a model, a database or a `.key` file may be saved under a name."""

from collections.abc import Iterable
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import TypeAlias

from brainpatterns.errors import InputError
from brainpatterns.io.atomic import nearest_existing, partial_in, real, writing
from brainpatterns.io.builtin import builtin_name
from brainpatterns.io.scan_files import first_bytes
from brainpatterns.io.storage import kind_of

Inputs: TypeAlias = Iterable[str | Path | None]

KEY_SIGNATURE = "# featExtract 1.1 format, written by BrainPatterns"


class Saved(Enum):
    MODEL = "model"
    DATABASE = "database"
    KEY_FILE = ".key file"

    def is_at(self, path: Path) -> bool:
        """Whether BrainPatterns wrote one there. Either method's model counts."""
        if self is Saved.KEY_FILE:
            return first_bytes(path).startswith(KEY_SIGNATURE.encode())
        return str(kind_of(path)).endswith(f" {self.value}")


def check_target(path: str | Path, saved: Saved | None, inputs: Inputs = ()) -> None:
    """An input is never replaced. What is `saved` replaces only its like, or an empty file."""
    if builtin_name(path):
        raise InputError(f"{path} is a name for what is ready-made. Save under another name.")
    path = Path(path)
    with writing(path):
        probe = partial_in(nearest_existing(real(path).parent))  # Better to learn it before the work.
        probe.touch()
        probe.unlink()
        if not path.exists():
            return
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give the name of a file to save as.")
        if identities([path]) & identities(inputs):
            raise InputError(f"{path} is one of the inputs. Save under another name.")
        if saved and (not path.is_file() or (path.stat().st_size and not saved.is_at(path))):
            raise InputError(
                f"{path} exists, and is not a {saved.value} that BrainPatterns wrote. "
                "Save under another name, or delete it first."
            )


def identities(paths: Inputs) -> set[tuple[int, int]]:
    """What the files that exist are, whatever link or spelling leads to them."""
    found = set()
    for path in filter(None, paths):
        with suppress(OSError, ValueError):
            status = Path(path).stat()
            found.add((status.st_dev, status.st_ino))
    return found
