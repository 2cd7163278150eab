"""Threads of our own in place of BLAS's, which gain nothing on small products and would compete."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

# The built-in `map`, or a thread pool's. Work is always cut the same way, so results never differ.
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


@contextmanager
def mapping_on(threads: int) -> Iterator[Mapper]:
    with _libraries().limit(limits=1, user_api="blas"), ThreadPoolExecutor(threads) as pool:
        yield pool.map if threads > 1 else map


@cache
def _libraries() -> ThreadpoolController:
    """Listing them takes milliseconds. Only numpy's matters, and it is loaded before any call."""
    return ThreadpoolController()
