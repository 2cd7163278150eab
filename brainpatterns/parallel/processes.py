"""Local worker processes as a pool."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

_SINGLE_THREADED = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_installed: list[Callable[..., Any]] = []


@contextmanager
def on_processes(work: Callable[..., Any], count: int) -> Iterator["Processes"]:
    from joblib.externals import loky

    # Wrapped, so that a worker reads it all before its imports, and the next need not wait to start.
    work = loky.wrap_non_picklable_objects(work, keep_wrapper=False)
    # The timeout ends the workers of a parent that was killed.
    executor = loky.ProcessPoolExecutor(
        count, timeout=20, initializer=_install, initargs=(work,), env=_SINGLE_THREADED
    )
    try:
        yield Processes(executor, count)
    finally:
        executor.shutdown(kill_workers=True)


@dataclass(frozen=True)
class Processes:
    executor: Any
    width: int

    def submit(self, *arguments: object) -> Future:
        return self.executor.submit(_call_installed, *arguments)

    def result(self, future: Future, seconds: float) -> tuple[bool, Any]:
        return (True, future.result()) if wait([future], seconds).done else (False, None)


def _install(work: Callable[..., Any]) -> None:
    _installed.append(work)


def _call_installed(*arguments: object) -> Any:
    return _installed[0](*arguments)
