"""Columns such as age, sex and site, as numbers to adjust for or match on."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from brainpatterns import options
from brainpatterns.cohort.cells import is_missing
from brainpatterns.cohort.labels import Columns, Label, find_column, has_column, read_label
from brainpatterns.errors import InputError
from brainpatterns.text import listing

SITE_HEADINGS = ("site", "scanner", "centre", "center", "hospital")
_FURTHEST = 5  # standard deviations; a straight line says little beyond


@dataclass(frozen=True)
class Covariate:
    """A column of `categories`, or else of numbers with this mean and spread."""

    name: str
    categories: tuple[str, ...] = ()
    mean: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, name: str, cells: Sequence[str]) -> "Covariate":
        # Sites are often numbered, but site 3 is not the mean of sites 2 and 4.
        is_site = any(has_column({name: cells}, heading) for heading in SITE_HEADINGS)
        read = read_label({name: cells}, name, as_classes=is_site)
        if read.classes:
            return cls(name, read.classes)
        return cls(name, (), float(np.nanmean(read.values)), float(np.nanstd(read.values)))

    def values(self, cells: Sequence[str]) -> np.ndarray:
        """The numbers or the categories' indices, with NaN for a cell that is neither."""
        return Label(self.name, self.categories, np.empty(0)).encode(cells)

    def encode(self, cells: Sequence[str]) -> np.ndarray:
        """The standardised number, or a column for each category but the first. NaN where unknown."""
        values = self.values(cells)[:, None]
        if self.categories:
            return np.where(np.isnan(values), np.nan, values == np.arange(1, len(self.categories)))
        return (values - self.mean) / self.spread

    def encode_new(self, cell: str) -> np.ndarray:
        """For a scan that a model is applied to."""
        (value,) = self.values([cell])
        if is_missing(cell):
            raise InputError(
                f'The model is adjusted for "{self.name}", which is not known for this scan. Give it in the '
                f"scans' table, or on its own ({options.COVARIATES})."
            )
        if math.isnan(value):
            needed = f"one of {listing(self.categories, 20)}" if self.categories else "a number"
            raise InputError(f'"{self.name}" is "{cell}" for this scan, but the model needs {needed}.')
        if not self.categories and abs(value - self.mean) > _FURTHEST * self.spread:
            raise InputError(
                f'"{self.name}" is {cell} for this scan, and {self.mean:.3g} ± {self.spread:.3g} in the '
                "model's people: too far to adjust for. Check the value and its unit."
            )
        return self.encode([cell])[0]


@dataclass(frozen=True)
class Covariates:
    each: tuple[Covariate, ...] = ()

    @classmethod
    def of(cls, columns: Columns, names: Sequence[str], rows: np.ndarray) -> "Covariates":
        headings = dict.fromkeys(find_column(columns, name) for name in names)
        return cls(tuple(Covariate.of(name, [columns[name][row] for row in rows]) for name in headings))

    @property
    def names(self) -> list[str]:
        return [covariate.name for covariate in self.each]

    def with_actual(self, label: Label) -> "Covariates":
        """These and a numeric label itself, whose actual value gives an estimate its gap."""
        return self if label.classes else Covariates((*self.each, Covariate(label.name)))

    def matrix(self, columns: Columns, count: int) -> np.ndarray:
        return np.hstack([np.empty((count, 0)), *(each.encode(columns[each.name]) for each in self.each)])

    def vector(self, cells: Mapping[str, str]) -> np.ndarray:
        """One new scan's covariates, from cells by the covariates' names."""
        return np.concatenate([[], *(each.encode_new(cells.get(each.name, "")) for each in self.each)])

    def cells(self, columns: Columns, count: int) -> list[dict[str, str]]:
        """What a table says of them, row by row."""
        found = {
            name: columns[find_column(columns, name)] for name in self.names if has_column(columns, name)
        }
        return [
            {name: cells[row] for name, cells in found.items() if not is_missing(cells[row])}
            for row in range(count)
        ]

    def stated(self, given: Mapping[str, object]) -> dict[str, str]:
        """Values that the user typed, under the covariates' own names."""
        known: Columns = dict.fromkeys(self.names, ())
        for name in given:
            if not has_column(known, name):
                instead = f"and takes only {listing(self.names)}" if known else "or for anything else"
                raise InputError(
                    f'The model is not adjusted for "{name}", {instead}. Leave it out of '
                    f"{options.COVARIATES}, or train with {options.ADJUST}."
                )
        return {find_column(known, name): str(value) for name, value in given.items()}

    def to_json(self) -> list[dict[str, Any]]:
        return [asdict(covariate) for covariate in self.each]

    @classmethod
    def from_json(cls, stored: Sequence[Mapping[str, Any]]) -> "Covariates":
        return cls(tuple(replace(Covariate(**each), categories=tuple(each["categories"])) for each in stored))


def read_covariates(words: Sequence[str]) -> dict[str, str]:
    """Words such as "age=71", as values by name."""
    for word in words:
        if "=" not in word.strip("="):
            raise InputError(f'{options.COVARIATES} needs a name and a value, such as age=71, not "{word}".')
    return {name.strip(): value.strip() for name, _, value in (word.rpartition("=") for word in words)}
