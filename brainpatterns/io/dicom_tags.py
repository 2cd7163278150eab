"""What the DICOM readers share: looking up tags, and telling like slices from unlike."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from pydicom.dataset import Dataset

from brainpatterns.errors import InputError
from brainpatterns.io.checks import damaged, machine_fault

EXPORT_AGAIN = "Export the series again, or convert it to NIfTI with Slicer or dcm2niix."
# Fewer are a localizer, which has up to three.
FEWEST_SLICES = 4

T = TypeVar("T")


@contextmanager
def parsing(path: Path) -> Iterator[None]:
    """Blame the file for whatever pydicom raises. It parses each value only when that is asked for."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise machine_fault(str(path), error) or damaged(str(path), error) from error


def values(dataset: Dataset, keyword: str) -> list[Any]:
    """A tag's values or a sequence's items. There are none if it is absent or empty."""
    value = dataset.get(keyword)
    if value is None or (isinstance(value, str | bytes) and not value):
        return []
    return [value] if isinstance(value, str | bytes | int | float) else list(value)


def numbers(sources: Sequence[Dataset], keyword: str, count: int) -> np.ndarray | None:
    """A tag's numbers, from the first of the sources that has them all."""
    for source in sources:
        found = [float(value) for value in values(source, keyword) if value not in ("", None)]
        if len(found) == count and np.isfinite(found).all():
            return np.array(found)
    return None


def number(sources: Sequence[Dataset], keyword: str, default: float = 0.0) -> float:
    found = numbers(sources, keyword, 1)
    return default if found is None else float(found[0])


def most_alike(items: Sequence[T], traits: Sequence[Sequence[float]]) -> list[T]:
    """The largest group of items whose traits are equal but for rounding."""
    table = np.array(traits)
    largest, rest = np.arange(0), np.arange(len(items))
    while len(rest) > len(largest):
        alike = np.isclose(table[rest], table[rest[0]], rtol=0, atol=2e-3).all(axis=1)
        largest, rest = max(largest, rest[alike], key=len), rest[~alike]
    return [items[n] for n in largest.tolist()]
