"""What a task is given: a way to report, and a way to write that Cancel cannot leave half done."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from brainpatterns.io.atomic import own_partials, real

# Slicer imports this file at start-up, and the first task installs what these need.
if TYPE_CHECKING:
    from brainpatterns.io.output_file import Inputs, Saved
    from brainpatterns.io.output_folder import OutputFolder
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
    def staged_folder(
        self, folder: str | Path, replace: bool = False, inputs: "Inputs" = ()
    ) -> Iterator["OutputFolder"]:
        """An output folder whose results arrive once the block succeeds, and not if it is cancelled."""
        from brainpatterns.io.output_folder import OutputFolder

        out = OutputFolder(folder, replace, inputs)
        self.report({"leftover": (str(out.staging.parent), out.staging.name)})
        with out.filled():
            yield out
            self.progress("Saving")

    @contextmanager
    def staged_file(self, path: str, saved: "Saved | None" = None, inputs: "Inputs" = ()) -> Iterator[Path]:
        """Check where a file is to go, and have Cancel delete the hidden one in which saving stages it."""
        from brainpatterns.io.output_file import check_target

        check_target(path, saved, inputs)
        self.report({"leftover": (str(real(path).parent), own_partials())})
        yield Path(path)
