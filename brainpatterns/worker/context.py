"""What a task is given: a way to report, and a way to write that Cancel cannot leave half done."""

import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from brainpatterns.errors import InputError

if TYPE_CHECKING:
    from brainpatterns.parallel.jobs import Run

_REPORT_SECONDS = 0.05


@dataclass
class Context:
    """`folder` is private, and is deleted after the task. `report` raises `Cancelled` once it is."""

    folder: Path
    run_options: dict[str, Any]
    report: Callable[[dict[str, Any]], None]
    _last: tuple[str, float] = ("", 0.0)

    def progress(self, stage: str, done: int = 0, total: int = 0) -> None:
        now = time.monotonic()
        if stage != self._last[0] or done == total or now > self._last[1] + _REPORT_SECONDS:
            self._last = stage, now
            self.report({"progress": [stage, done, total]})

    @cached_property
    def run(self) -> "Run":
        # Both need packages that may not be installed yet.
        from brainpatterns.parallel.cache import cache_folder
        from brainpatterns.parallel.jobs import Run

        self.report({"leftover": (str(cache_folder()), ".*.partial")})
        return Run(progress=self.progress, **self.run_options)

    @contextmanager
    def staged_folder(self, folder: str | Path) -> Iterator[Path]:
        """A hidden folder whose files move into `folder` once the block succeeds."""
        folder = Path(folder)
        existing = next(place for place in (folder, *folder.parents) if place.exists())
        staging = existing / f".{uuid.uuid4().hex}.staging"
        self.report({"leftover": (str(existing), staging.name)})
        try:
            with _writing(folder):
                staging.mkdir()
            yield staging
            self.progress("Saving")
            with _writing(folder):
                for file in [path for path in staging.rglob("*") if path.is_file()]:
                    target = folder / file.relative_to(staging)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    file.replace(target)
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    @contextmanager
    def staged_file(self, path: str) -> Iterator[Path]:
        if Path(path).is_dir():
            raise InputError(f"{path} is a folder. Give the name of a file to save as.")
        with self.staged_folder(Path(path).parent) as staging:
            yield staging / Path(path).name


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}. Choose another place.") from error
