"""Reading, preparing and measuring each scan of a cohort, once."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, overload

import numpy as np

from brainpatterns.cohort.table import Cohort
from brainpatterns.errors import InputError
from brainpatterns.geometry.volume import Grid, Volume
from brainpatterns.io.checks import working_on
from brainpatterns.io.reading import VolumeSource, read_volume, source_files, source_name
from brainpatterns.io.storage import Arrays, nest, unnest
from brainpatterns.parallel import cache
from brainpatterns.parallel.jobs import Run
from brainpatterns.parallel.spool import Spool
from brainpatterns.preprocess.alignment import Placement
from brainpatterns.preprocess.intensity import without_offset
from brainpatterns.preprocess.recipe import Reading
from brainpatterns.preprocess.scanners import SCANNERS
from brainpatterns.preprocess.unseen import Unseen
from brainpatterns.preprocess.warp import Warp
from brainpatterns.progress import Log
from brainpatterns.text import listing


class Measurer(Protocol):
    """A method's view of one input. It is sent to worker processes."""

    @property
    def key(self) -> str:
        """A hash of every setting that decides the result."""

    def measure(self, source: VolumeSource, reading: Reading, threads: int) -> Arrays:
        """Named arrays, including those of `placement_arrays`. A simulated copy's begin with "copy/"."""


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


def placement_of(measured: Arrays, standardised: bool = True) -> Placement:
    """The placement behind `placement_arrays`, with a blank in place of the scan's voxels.

    It is of the features that were taken from the `standardised` scan, or else from the scan as it came.
    """
    warp = Warp(**unnest("warp", measured)) if standardised and "warp/shifts" in measured else None
    blank = Volume(np.broadcast_to(np.float32(0), tuple(measured["scan_shape"])), measured["scan_affine"])
    fit, moved, unseen = float(measured["fit"]), bool(measured["moved"]), Unseen(measured["cuts"])
    return Placement(blank, measured["to_scan"], fit, moved, unseen=unseen, warp=warp)


@dataclass(frozen=True, eq=False)
class _Measuring:
    measurer: Measurer
    reading: Reading
    use_cache: bool

    @cached_property
    def _settings(self) -> str:
        return cache.digest(self.measurer.key, self.reading.average_frames, self.reading.transform)

    def __call__(self, item: tuple[VolumeSource, int | None], threads: int) -> Arrays:
        (source, scanner), key = item, self._key(item[0])
        if arrays := _recalled(key, scanner):
            return arrays
        arrays = self.measurer.measure(source, replace(self.reading, scanner=scanner), threads)
        if key:  # A scan's own entry serves whether or not a simulated scanner is to copy it.
            cache.keep(key, {name: array for name, array in arrays.items() if not name.startswith("copy/")})
            if scanner is not None:
                cache.keep(f"{key} {scanner}", unnest("copy", arrays))
        return arrays

    def recalled(self, item: tuple[VolumeSource, int | None]) -> Arrays | None:
        return _recalled(self._key(item[0]), item[1])

    def _key(self, source: VolumeSource) -> str | None:
        if self.use_cache and isinstance(source, str | Path):
            with suppress(OSError, ValueError):  # The reader will say what is wrong with the file.
                return f"{self._settings} {cache.file_digest(source_files(source))}"
        return None


def _recalled(key: str | None, scanner: int | None) -> Arrays | None:
    own = cache.recalled(key) if key else None
    if own is None or scanner is None:
        return own
    copy = cache.recalled(f"{key} {scanner}")
    return None if copy is None else {**own, **nest("copy", copy)}


def scanners_for(sources: Sequence[VolumeSource], taken: int = 0) -> dict[int, int]:
    """Which scans to copy, by position, and with which simulated scanner. Some may be `taken` already."""
    ordered = _by_name(sources)
    return {ordered[n]: taken + turn for turn, n in enumerate(evenly(len(sources), max(SCANNERS - taken, 0)))}


def _by_name(sources: Sequence[VolumeSource]) -> list[int]:
    """The positions in an order that does not depend on that of a table's rows."""
    keys = [(each.name, each.parts) if isinstance(each, Path) else ("", ()) for each in sources]
    return sorted(range(len(sources)), key=keys.__getitem__)


def measure(
    measurer: Measurer,
    sources: Sequence[VolumeSource],
    run: Run,
    transform: np.ndarray | None = None,
    scanners: Mapping[int, int] | None = None,
) -> Iterator[Arrays | InputError]:
    """Yield each input's measurements in order, or why it has none."""
    job = _Measuring(measurer, Reading.of(run, transform), run.cache)
    items = [(source, (scanners or {}).get(n)) for n, source in enumerate(sources)]
    limit = cache.size_limit()
    # Starting a job takes milliseconds, and a table may list 100,000 files that are not there.
    absent = {
        n for n, source in enumerate(sources) if isinstance(source, Path) and not os.path.lexists(source)
    }
    present = [item for n, item in enumerate(items) if n not in absent]
    results = run.map(job, present, "Measuring scans", lambda item: source_name(item[0]), job.recalled)
    for done, source in enumerate(sources):
        if done in absent:
            yield InputError(f"{source} does not exist. Check the name and the folder.")
            continue
        result = next(results)
        if run.cache and done % 500 == 499:
            cache.trim(limit)
        yield result
    next(results, None)  # Ends the workers.
    if run.cache:
        cache.trim(limit)


def measure_cohort(
    measurer: Measurer, cohort: Cohort, run: Run, log: Log, scanners: Mapping[int, int]
) -> Iterator[tuple[int, Arrays]]:
    """Yield the row and measurements of each scan that has them, and log the others."""
    errors, cut, moved = [], [], 0
    for row, result in enumerate(measure(measurer, cohort.files, run, scanners=scanners)):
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
    measurer: Measurer, cohort: Cohort, run: Run, log: Log, scanners: Mapping[int, int]
) -> tuple[dict[str, np.ndarray], list[int]]:
    """Stack measurements whose arrays have the same shapes for every scan. Also returns their rows.

    The copies' arrays have a row only for the scans that are "copied".
    """
    spools: dict[str, Spool] = defaultdict(Spool)
    rows = []
    for row, result in measure_cohort(measurer, cohort, run, log, scanners):
        rows.append(row)
        for name, array in {**result, "copied": np.array(bool(unnest("copy", result)))}.items():
            spools[name].append(array[None])
    return {name: spool.joined() for name, spool in spools.items()}, rows


def evenly(count: int, most: int) -> list[int]:
    """Up to `most` positions, spread evenly over `count`."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


class SampleScans(Sequence[Volume]):
    """Some of a cohort's scans, evenly chosen and read on demand, to make its reference from."""

    def __init__(self, files: Sequence[VolumeSource], run: Run) -> None:
        ordered = _by_name(files)
        self._files = [files[ordered[n]] for n in evenly(len(files), max(run.reference_scans, 1))]
        self._average_frames = run.average_frames
        self.grids: dict[int, Grid] = {}  # of the scans read so far

    def __len__(self) -> int:
        return len(self._files)

    @property
    def files(self) -> list[VolumeSource]:
        return self._files

    @overload
    def __getitem__(self, index: int) -> Volume: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Volume]: ...
    def __getitem__(self, index: Any) -> Any:
        scan = read_volume(self._files[index], average_frames=self._average_frames)
        self.grids[index] = scan.grid
        with working_on(scan.name):
            return without_offset(scan)
