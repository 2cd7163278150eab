"""The one seam through which per-subject work runs: here, on local cores or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeAlias, TypeVar

from threadpoolctl import threadpool_limits

from brainpatterns import options
from brainpatterns.errors import InputError
from brainpatterns.io.checks import USE_LESS_MEMORY, working_on
from brainpatterns.parallel.processes import on_processes
from brainpatterns.progress import Progress, silent

T = TypeVar("T")
R = TypeVar("R")

# Called as job(item, threads). It must survive pickling, and may raise InputError about the item.
Job: TypeAlias = Callable[[T, int], R]

_FEWEST_FOR_PROCESSES = 5  # below this, starting processes takes longer than the work
_POLL_SECONDS = 0.2
_MOST_DEATHS_IN_A_ROW = 5  # beyond this, the machine is at fault and not the scans


class Pool(Protocol):
    """Workers that all do the same work. Either method raises BrokenExecutor if one was killed."""

    @property
    def width(self) -> int:
        """How many items it works on at once."""

    def submit(self, *arguments: object) -> Any:
        """Start on an item, and return its future."""

    def result(self, future: Any, seconds: float) -> tuple[bool, Any]:
        """Whether the item finished within about that long, and if so its result."""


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
    reference_scans
        How many of a cohort's scans its mean brain is made of. More take longer, and show less of any one.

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
    reference_scans: int = 12

    def __post_init__(self) -> None:
        options.check_fields(self)

    @property
    def cores(self) -> int:
        import joblib  # Worker processes never need it.

        return max(self.workers or joblib.cpu_count(), 1)

    def map(
        self,
        job: Job[T, R],
        items: Sequence[T],
        stage: str,
        name: Callable[[T], str] = str,
        recalled: Callable[[T], R | None] = lambda item: None,
    ) -> Iterator[R | InputError]:
        """Yield each item's result in order, or why it has none. Messages call an item by its `name`.

        No worker is started for as long as the results can be `recalled` here.
        """
        done = 0

        def report() -> None:
            self.progress(stage, done, len(items))

        report()
        # A cluster may see files that this computer does not, and a few items start no workers anyway.
        while not self.scheduler and len(items) - done >= _FEWEST_FOR_PROCESSES:
            if (known := recalled(items[done])) is None:
                break
            done += 1
            report()
            yield known
        named = [(item, name(item)) for item in items[done:]]
        if self.scheduler or (self.cores > 1 and len(named) >= _FEWEST_FOR_PROCESSES):
            results = self._pooled(job, named, report)
        else:
            results = (_attempt(job, *each, self.cores) for each in named)
        with closing(results):  # Cancelling must end the workers at once.
            for result in results:
                done += 1
                report()
                yield result

    def _pooled(
        self, job: Job[T, R], named: Sequence[tuple[T, str]], report: Callable[[], None]
    ) -> Generator[R | InputError, None, None]:
        """When a worker is killed, the items then under way are redone one at a time, to find the cause."""
        done = suspects_end = deaths = 0
        while done < len(named):
            with self._pool(job) as pool, threadpool_limits(1):
                # Only a few results wait at a time, so that a cohort streams.
                pending, window = deque[Any](), 2 * pool.width
                with suppress(BrokenExecutor):
                    while done < len(named):
                        end = done + (1 if done < suspects_end else window)
                        pending.extend(pool.submit(*each) for each in named[done + len(pending) : end])
                        yield _wait(pool, pending.popleft(), report)
                        done, deaths = done + 1, 0
                    return
            if done >= suspects_end:
                suspects_end = done + window
                continue
            done, deaths = done + 1, deaths + 1
            if deaths > _MOST_DEATHS_IN_A_ROW:
                raise InputError(
                    "Worker processes keep being killed, even one at a time, probably for lack of memory. "
                    "Close other programs, or use a computer with more."
                )
            yield InputError(
                f"The process working on {named[done - 1][1]} was killed, probably for lack of memory. "
                f"{USE_LESS_MEMORY}"
            )

    def _pool(self, job: Job) -> AbstractContextManager[Pool]:
        work = partial(_attempt, job)
        if not self.scheduler:
            return on_processes(work, self.cores)
        try:
            from brainpatterns.parallel.cluster import on_cluster
        except ImportError as error:
            raise InputError(
                'A scheduler needs Dask. Install BrainPatterns with its "dask" extra.'
            ) from error
        return on_cluster(work, self.scheduler)


def _wait(pool: Pool, future: Any, report: Callable[[], None]) -> Any:
    """Reporting while waiting lets the user cancel."""
    while True:
        finished, result = pool.result(future, _POLL_SECONDS)
        if finished:
            return result
        report()


def _attempt(job: Job[T, R], item: T, name: str, threads: int = 1) -> R | InputError:
    try:
        with threadpool_limits(1), working_on(name):
            return job(item, threads)
    except InputError as error:
        return type(error)(str(error))  # without the traceback, whose frames hold whole scans
