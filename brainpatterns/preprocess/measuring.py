"""Reading, aligning and describing each scan of a cohort, once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, overload

import numpy as np

from brainpatterns.cohort.table import Cohort
from brainpatterns.errors import InputError
from brainpatterns.geometry.volume import Grid, Volume
from brainpatterns.io.reading import VolumeSource, read_volume, source_files
from brainpatterns.io.storage import Arrays
from brainpatterns.parallel import cache
from brainpatterns.parallel.jobs import Run
from brainpatterns.parallel.spool import Spool
from brainpatterns.preprocess.alignment import Placement
from brainpatterns.progress import Log

_REFERENCE_SCANS = 12


class Describer(Protocol):
    """A method's view of one input. It is sent to worker processes."""

    @property
    def key(self) -> str:
        """A hash of every setting that decides the result."""

    def describe(self, source: VolumeSource, reading: "Reading", threads: int) -> Arrays:
        """Named arrays, including those of `placement_arrays`."""


@dataclass(frozen=True, eq=False)
class Reading:
    """`transform` takes a scan's RAS millimetres to the reference's, in place of automatic alignment."""

    average_frames: bool = False
    transform: np.ndarray | None = None

    def volume(self, source: VolumeSource) -> Volume:
        return read_volume(source, average_frames=self.average_frames)


def placement_arrays(placement: Placement) -> dict[str, np.ndarray]:
    """Enough to put a map back on the scan without reading it again."""
    return {
        "scan_shape": np.array(placement.scan.array.shape),
        "scan_affine": placement.scan.affine,
        "to_scan": placement.to_scan,
        "fit": np.array(placement.fit),
        "moved": np.array(placement.moved),
    }


def placement_of(measured: Arrays) -> Placement:
    """The placement behind `placement_arrays`, with a blank in place of the scan's voxels."""
    blank = Volume(np.broadcast_to(np.float32(0), tuple(measured["scan_shape"])), measured["scan_affine"])
    return Placement(blank, measured["to_scan"], float(measured["fit"]), bool(measured["moved"]))


@dataclass(frozen=True, eq=False)
class _Measuring:
    describer: Describer
    reading: Reading
    use_cache: bool

    @cached_property
    def _settings(self) -> str:
        return cache.digest(self.describer.key, self.reading.average_frames, self.reading.transform)

    def __call__(self, source: VolumeSource, threads: int) -> Arrays:
        key = None
        if self.use_cache and isinstance(source, str | Path):
            with suppress(OSError, ValueError):  # The reader will say what is wrong with the file.
                key = self._settings + cache.file_digest(source_files(source))
        if key is None:
            return self.describer.describe(source, self.reading, threads)
        return cache.cached(key, lambda: self.describer.describe(source, self.reading, threads))


def measure(
    describer: Describer, sources: Sequence[VolumeSource], run: Run, transform: np.ndarray | None = None
) -> Iterator[Arrays | InputError]:
    """Yield each input's description in order, or why it has none."""
    job = _Measuring(describer, Reading(run.average_frames, transform), run.cache)
    limit = cache.size_limit()
    for done, result in enumerate(run.map(job, sources, "Measuring scans")):
        if run.cache and done % 500 == 0:
            cache.trim(limit)
        yield result
    if run.cache:
        cache.trim(limit)


def measure_cohort(describer: Describer, cohort: Cohort, run: Run, log: Log) -> Iterator[tuple[int, Arrays]]:
    """Yield the row and description of each scan that has one, and log the others."""
    errors, moved = [], 0
    for row, result in enumerate(measure(describer, cohort.files, run)):
        if isinstance(result, InputError):
            errors.append(result)
            log.failures[cohort.ids[row]] = str(result)
        else:
            moved += bool(result["moved"])
            yield row, result
    if len(errors) == len(cohort):
        raise InputError(f"None of the scans can be used. The first: {errors[0]}")
    if moved:
        log.notes.append(f"{moved} of {len(cohort)} scans were aligned to the reference.")


def measure_all(
    describer: Describer, cohort: Cohort, run: Run, log: Log
) -> tuple[dict[str, np.ndarray], list[int]]:
    """Stack descriptions whose arrays have the same shapes for every scan. Also returns their rows."""
    spools: dict[str, Spool] = defaultdict(Spool)
    rows = []
    for row, result in measure_cohort(describer, cohort, run, log):
        rows.append(row)
        for name, array in result.items():
            spools[name].append(array[None])
    return {name: spool.joined() for name, spool in spools.items()}, rows


class SampleScans(Sequence[Volume]):
    """About a dozen of a cohort's scans, evenly chosen and read on demand, to make its reference from."""

    def __init__(self, files: Sequence[Path], run: Run) -> None:
        # By name, so that the order of the table's rows does not matter.
        ordered = sorted(files, key=lambda file: (file.name, file))
        chosen = np.linspace(0, len(files) - 1, min(len(files), _REFERENCE_SCANS)).round().astype(int)
        self._files = [ordered[n] for n in chosen]
        self._reading = Reading(run.average_frames)
        self.grids: list[Grid] = []  # of the scans read so far

    def __len__(self) -> int:
        return len(self._files)

    @overload
    def __getitem__(self, index: int) -> Volume: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Volume]: ...
    def __getitem__(self, index: Any) -> Any:
        scan = self._reading.volume(self._files[index])
        self.grids.append(scan.grid)
        return scan
