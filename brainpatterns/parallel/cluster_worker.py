"""What a worker of a Dask cluster does with each task."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from distributed.protocol.pickle import loads

from brainpatterns.parallel.cache import engine_digest


def perform(digest: str, work: bytes, arguments: bytes) -> Any:
    """Other code might give other results, whether or not its version number says so."""
    if engine_digest() != digest:
        raise ImportError("its code differs")
    return _unpacked(work)(*loads(arguments))


@lru_cache(maxsize=1)
def _unpacked(work: bytes) -> Callable[..., Any]:
    """Kept from task to task, with whatever it has worked out about the reference."""
    return loads(work)
