"""A Dask cluster as a pool. Dask itself would wait for ever for one that cannot do the work."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import contextmanager, suppress
from typing import Any

import dask
import distributed
from distributed.protocol.pickle import dumps
from distributed.utils import silence_logging_cmgr

from brainpatterns import __version__, options
from brainpatterns.errors import InputError
from brainpatterns.parallel.cache import engine_digest

_CONNECT_SECONDS = 10
_PATIENCE_SETTING = "distributed.comm.timeouts.connect"


@contextmanager
def on_cluster(work: Callable[..., Any], address: str) -> Iterator["Cluster"]:
    # Dask logs a traceback for each failure that is reported here in a sentence.
    with silence_logging_cmgr(logging.CRITICAL):
        try:
            client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except Exception as error:  # Each of Dask's protocols has its own way to reject an address.
            raise InputError(
                f"No Dask scheduler answers at {address}. Check the address ({options.SCHEDULER})."
            ) from error
        try:
            yield Cluster(client, work, address)
        finally:
            with suppress(OSError):  # A scheduler that has gone does not say goodbye.
                client.close(_CONNECT_SECONDS)


class Cluster:
    """The work travels as bytes, so that only a worker with the same engine ever unpacks it."""

    def __init__(self, client: distributed.Client, work: Callable[..., Any], address: str) -> None:
        self._client, self._address, self._task = client, address, _task_for(__version__, engine_digest())
        self._patience = dask.utils.parse_timedelta(dask.config.get(_PATIENCE_SETTING))
        self._last_staffed = time.monotonic()
        packed = dumps(work)
        with self._explaining():
            # As the result of a task, unlike scattered data, the work is made again if its worker dies.
            self._work = client.submit(lambda: packed, pure=False)
        self.width = max(self._threads(), 4)

    def submit(self, *arguments: object) -> distributed.Future:
        with self._explaining():
            return self._client.submit(self._task, self._work, dumps(arguments), pure=False)

    def result(self, future: distributed.Future, seconds: float) -> tuple[bool, Any]:
        with self._explaining():
            try:
                # Fetching starts afresh each time, so a finished result needs longer on a slow network.
                result = future.result(self._patience if future.done() else seconds)
            except TimeoutError:
                if future.status == "error":
                    raise
            else:
                self._last_staffed = time.monotonic()
                return True, result
        self._check_workers()
        return False, None

    def _threads(self) -> int:
        with self._explaining():
            return sum(self._client.nthreads(callback_timeout=self._patience).values())

    def _check_workers(self) -> None:
        if self._threads():
            self._last_staffed = time.monotonic()
        elif time.monotonic() - self._last_staffed > self._patience:
            raise InputError(
                f"The Dask cluster at {self._address} has had no workers for {self._patience:g} seconds. "
                f"Start some and run this again, or leave out {options.SCHEDULER}."
            )

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except distributed.KilledWorker as error:
            raise BrokenExecutor from error
        except ImportError as error:
            raise InputError(
                f"A worker of the Dask cluster at {self._address} lacks this version of BrainPatterns "
                f"({error}). Install this copy of {__version__} for every worker, and restart them."
            ) from error
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, OSError | CancelledError):
                raise
            raise InputError(
                f"The Dask cluster at {self._address} has gone away, or was restarted. "
                f"Run this again once it is back, or leave out {options.SCHEDULER}."
            ) from error


def _task_for(version: str, digest: str) -> Callable[[bytes, bytes], Any]:
    """A nested function is sent as code, so it runs even where BrainPatterns is not installed."""

    def task(work: bytes, arguments: bytes) -> Any:
        from brainpatterns import __version__ as installed

        if installed != version:
            raise ImportError(f"it has {installed}")
        from brainpatterns.parallel.cluster_worker import perform

        return perform(digest, work, arguments)

    return task
