"""run.json, by which an output folder says what made it, for which scans, and which files are its own."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any, Protocol

from brainpatterns import __version__
from brainpatterns.io.export import write_json

RECORD = "run.json"
SOFTWARE = "BrainPatterns"


@dataclass
class Record:
    """`scans` and `files` give a checksum for each ID and each relative path, or None if it is not known."""

    task: str = ""
    details: dict[str, object] = field(default_factory=dict)
    scans: dict[str, str | None] = field(default_factory=dict)
    files: dict[str, str | None] = field(default_factory=dict)

    def write(self, path: Path) -> None:
        heading = {"software": SOFTWARE, "version": __version__, "task": self.task}
        write_json(path, heading | self.details | {"scans": self.scans, "files": self.files})

    @classmethod
    def read(cls, path: Path) -> "Record | None":
        stored = json_in(path)
        with suppress(LookupError, TypeError, ValueError):
            if stored["software"] == SOFTWARE:
                files = {name: sum_ for name, sum_ in dict(stored["files"]).items() if _is_inside(name)}
                return cls(stored["task"], {}, dict(stored["scans"]), files | {path.name: None})
        return None


class Recorded(Protocol):
    record: Record


def write_record(folder: Recorded, task: str, **details: object) -> None:
    """Have an output folder say what made it. The details name no folders, since outputs get shared."""
    folder.record.task, folder.record.details = task, details


def json_in(path: Path) -> dict[str, Any]:
    """The object in a file, or an empty one if it has none."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    return {}


def checksum(files: Iterable[Path]) -> str | None:
    """Of the files' content, or None if they cannot be read."""
    hasher = hashlib.sha256()
    with suppress(OSError):
        for file in files:
            with file.open("rb") as stream:
                hashlib.file_digest(stream, lambda: hasher)
        return hasher.hexdigest()[:16]
    return None


def _is_inside(name: str) -> bool:
    """Records get shared, and one from elsewhere must not have files deleted beyond its folder."""
    path = PureWindowsPath(name)  # It knows both kinds of slash.
    return not path.anchor and ".." not in path.parts
