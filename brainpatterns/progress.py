"""The one way the engine reports progress and is cancelled."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

T = TypeVar("T")

# Called as progress(stage, done, total). Raising `Cancelled` from it stops the work.
Progress: TypeAlias = Callable[[str, int, int], None]


@dataclass
class Log:
    """What a job assumed or left out, as sentences, and why each failed scan failed, by ID.

    Examples
    --------
    >>> api.predict_batch(model, [demo.patient, "absent.nii"], "out").log.failures.keys()
    dict_keys(['absent'])
    """

    notes: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)


def silent(stage: str, done: int, total: int) -> None:
    """Report nothing."""


def steps(items: Sequence[T], stage: str, progress: Progress) -> Iterator[T]:
    """Yield the items, reporting before the first and after each."""
    progress(stage, 0, len(items))
    for done, item in enumerate(items, start=1):
        yield item
        progress(stage, done, len(items))
