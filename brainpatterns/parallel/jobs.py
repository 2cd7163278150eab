"""The one seam through which per-subject work runs: here, on local cores or on a Dask cluster."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from threadpoolctl import threadpool_limits

from brainpatterns import options
from brainpatterns.errors import InputError
from brainpatterns.progress import Progress, silent

T = TypeVar("T")
R = TypeVar("R")

# Called as job(item, threads). It must survive pickling, and may raise InputError about the item.
Job: TypeAlias = Callable[[T, int], R]
_Submit: TypeAlias = Callable[[Any], Any]

_FEWEST_FOR_PROCESSES = 5  # below this, starting processes takes longer than the work
_POLL_SECONDS = 0.2
_SINGLE_THREADED = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


@dataclass(frozen=True)
class Run:
    """How scans are read, and where the work on them is done.

    Attributes
    ----------
    workers
        How many local cores to use. By default, all.
    scheduler
        The address of a Dask cluster to use instead. Its workers must see the same files.
    cache
        Whether finished subjects are kept on disk and reused.
    average_frames
        Average the frames of 4D scans instead of refusing them.
    already_aligned
        Leave every scan where it lies, instead of aligning those that seem to need it.

    Examples
    --------
    >>> api.predict(model, demo.patient, run=api.Run(workers=1, cache=False)).verdict.predicted
    'patient'
    """

    workers: int | None = None
    scheduler: str | None = None
    cache: bool = options.CACHE.default
    average_frames: bool = options.AVERAGE_FRAMES.default
    progress: Progress = silent
    already_aligned: bool = options.ALREADY_ALIGNED.default

    def __post_init__(self) -> None:
        options.check_fields(self)

    @property
    def cores(self) -> int:
        import joblib  # Worker processes never need it.

        return max(self.workers or joblib.cpu_count(), 1)

    def map(self, job: Job[T, R], items: Sequence[T], stage: str) -> Iterator[R | InputError]:
        """Yield each item's result in order, or the error that it raised."""
        done = 0

        def report() -> None:
            self.progress(stage, done, len(items))

        report()
        for last_chance in (False, True):
            try:
                for result in self._results(job, items[done:], report):
                    done += 1
                    report()
                    yield result
                return
            except BrokenExecutor as error:
                if last_chance:
                    raise InputError(
                        "Worker processes keep being killed, probably for lack of memory. "
                        f"Use fewer ({options.WORKERS})."
                    ) from error

    def _results(self, job: Job[T, R], items: Sequence[T], report: Callable[[], None]) -> Iterator[Any]:
        if not self.scheduler and (self.cores == 1 or len(items) < _FEWEST_FOR_PROCESSES):
            yield from (_attempt(job, item, self.cores) for item in items)
            return
        pool = _on_cluster(job, self.scheduler) if self.scheduler else _on_processes(job, self.cores)
        with pool as (submit, width), threadpool_limits(1):
            # Only a few results wait at a time, so that a cohort streams.
            waiting = iter(items)
            pending = deque(map(submit, itertools.islice(waiting, 2 * width)))
            while pending:
                result = _wait(pending.popleft(), report)
                pending.extend(map(submit, itertools.islice(waiting, 1)))
                yield result


def _wait(future: Any, report: Callable[[], None]) -> Any:
    """Reporting while waiting lets the user cancel."""
    while True:
        with suppress(TimeoutError):
            return future.result(_POLL_SECONDS)
        report()


def _attempt(job: Job[T, R], item: T, threads: int = 1) -> R | InputError:
    try:
        with threadpool_limits(1):
            return job(item, threads)
    except InputError as error:
        return type(error)(str(error))  # without the traceback, whose frames hold whole scans


_installed: list[Job] = []


def _install(job: Job) -> None:
    _installed.append(job)


def _attempt_installed(item: object) -> object:
    return _attempt(_installed[0], item)


@contextmanager
def _on_processes(job: Job, count: int) -> Iterator[tuple[_Submit, int]]:
    from joblib.externals import loky

    # The timeout ends the workers of a parent that was killed.
    pool = loky.ProcessPoolExecutor(
        count, timeout=20, initializer=_install, initargs=(job,), env=_SINGLE_THREADED
    )
    try:
        yield (lambda item: pool.submit(_attempt_installed, item)), count
    finally:
        pool.shutdown(kill_workers=True)


@contextmanager
def _on_cluster(job: Job, address: str) -> Iterator[tuple[_Submit, int]]:
    try:
        import distributed
    except ImportError as error:
        raise InputError('A scheduler needs Dask. Install BrainPatterns with its "dask" extra.') from error
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}. Check the address.") from error
    with client:
        # As the result of a task, unlike scattered data, the job is made again if its worker dies.
        shared = client.submit(lambda: job, pure=False)
        width = max(sum(client.nthreads().values()), 4)
        try:
            yield (lambda item: client.submit(_attempt, shared, item, pure=False)), width
        except distributed.KilledWorker as error:
            raise BrokenExecutor from error
