"""Reading, preparing and measuring each scan of a cohort, once."""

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
from brainpatterns.preprocess.intensity import without_offset
from brainpatterns.preprocess.recipe import Reading, Recipe
from brainpatterns.preprocess.reference import build_reference
from brainpatterns.preprocess.unseen import Unseen
from brainpatterns.progress import Log
from brainpatterns.text import listing

_REFERENCE_SCANS = 12


class Measurer(Protocol):
    """A method's view of one input. It is sent to worker processes."""

    @property
    def key(self) -> str:
        """A hash of every setting that decides the result."""

    def measure(self, source: VolumeSource, reading: Reading, threads: int) -> Arrays:
        """Named arrays, including those of `placement_arrays`."""


def placement_arrays(placement: Placement) -> dict[str, np.ndarray]:
    """Enough to put a map back on the scan without reading it again.

    "acquisition" is its three voxel sizes, then 1 if it shows the head, 0 if not, and NaN if unknown.
    """
    return {
        "scan_shape": np.array(placement.scan.array.shape),
        "scan_affine": placement.scan.affine,
        "to_scan": placement.to_scan,
        "fit": np.array(placement.fit),
        "moved": np.array(placement.moved),
        "cuts": placement.unseen.cuts,
        "acquisition": np.r_[np.sort(placement.scan.grid.spacing), np.array(placement.has_head, float)],
    }


def placement_of(measured: Arrays) -> Placement:
    """The placement behind `placement_arrays`, with a blank in place of the scan's voxels."""
    blank = Volume(np.broadcast_to(np.float32(0), tuple(measured["scan_shape"])), measured["scan_affine"])
    fit, moved, unseen = float(measured["fit"]), bool(measured["moved"]), Unseen(measured["cuts"])
    return Placement(blank, measured["to_scan"], fit, moved, unseen=unseen)


@dataclass(frozen=True, eq=False)
class _Measuring:
    measurer: Measurer
    reading: Reading
    use_cache: bool

    @cached_property
    def _settings(self) -> str:
        return cache.digest(self.measurer.key, self.reading.average_frames, self.reading.transform)

    def __call__(self, source: VolumeSource, threads: int) -> Arrays:
        key = None
        if self.use_cache and isinstance(source, str | Path):
            with suppress(OSError, ValueError):  # The reader will say what is wrong with the file.
                key = self._settings + cache.file_digest(source_files(source))
        if key is None:
            return self.measurer.measure(source, self.reading, threads)
        return cache.cached(key, lambda: self.measurer.measure(source, self.reading, threads))


def measure(
    measurer: Measurer, sources: Sequence[VolumeSource], run: Run, transform: np.ndarray | None = None
) -> Iterator[Arrays | InputError]:
    """Yield each input's measurements in order, or why it has none."""
    job = _Measuring(measurer, Reading(run.average_frames, transform), run.cache)
    limit = cache.size_limit()
    for done, result in enumerate(run.map(job, sources, "Measuring scans")):
        if run.cache and done % 500 == 0:
            cache.trim(limit)
        yield result
    if run.cache:
        cache.trim(limit)


def measure_cohort(measurer: Measurer, cohort: Cohort, run: Run, log: Log) -> Iterator[tuple[int, Arrays]]:
    """Yield the row and measurements of each scan that has them, and log the others."""
    errors, cut, moved = [], [], 0
    for row, result in enumerate(measure(measurer, cohort.files, run)):
        if isinstance(result, InputError):
            errors.append(result)
            log.failures[cohort.ids[row]] = str(result)
        else:
            moved += bool(result["moved"])
            cut += [cohort.ids[row]] * bool(Unseen(result["cuts"]).share)
            yield row, result
    if len(errors) == len(cohort):
        raise InputError(f"None of the scans can be used. The first: {errors[0]}")
    if moved:
        log.notes.append(f"{moved} of {len(cohort)} scans were aligned to the reference.")
    if cut:
        log.notes.append(f"Part of the brain is cut off or blank, and gives no evidence, in {listing(cut)}.")


def measure_all(
    measurer: Measurer, cohort: Cohort, run: Run, log: Log
) -> tuple[dict[str, np.ndarray], list[int]]:
    """Stack measurements whose arrays have the same shapes for every scan. Also returns their rows."""
    spools: dict[str, Spool] = defaultdict(Spool)
    rows = []
    for row, result in measure_cohort(measurer, cohort, run, log):
        rows.append(row)
        for name, array in result.items():
            spools[name].append(array[None])
    return {name: spool.joined() for name, spool in spools.items()}, rows


def evenly(count: int, most: int) -> list[int]:
    """Up to `most` positions, spread evenly over `count`."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


class SampleScans(Sequence[Volume]):
    """About a dozen of a cohort's scans, evenly chosen and read on demand, to make its reference from."""

    def __init__(self, files: Sequence[VolumeSource], run: Run) -> None:
        # By name, so that the order of the table's rows does not matter.
        ordered = sorted(
            files, key=lambda file: (file.name, file.parts) if isinstance(file, Path) else ("", ())
        )
        self._files = [ordered[n] for n in evenly(len(files), _REFERENCE_SCANS)]
        self._average_frames = run.average_frames
        self.grids: list[Grid] = []  # of the scans read so far

    def recipe(self, template: Volume | None, run: Run) -> Recipe:
        return Recipe(build_reference(self, template, run.progress), run.average_frames)

    def __len__(self) -> int:
        return len(self._files)

    @overload
    def __getitem__(self, index: int) -> Volume: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Volume]: ...
    def __getitem__(self, index: Any) -> Any:
        scan = read_volume(self._files[index], average_frames=self._average_frames)
        self.grids.append(scan.grid)
        return without_offset(scan)
