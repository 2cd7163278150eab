"""A column as the thing to predict, and filters on rows."""

import math
import operator
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

import numpy as np

from brainpatterns import options
from brainpatterns.cohort.cells import is_missing, plain_number, to_number
from brainpatterns.cohort.headings import squash
from brainpatterns.errors import InputError
from brainpatterns.text import caseless, clean, listing

Columns = Mapping[str, Sequence[str]]

_HEALTHY = re.compile(
    r"(healthy|normal)?(controls?|volunteers?)|healthy|(cognitively)?normal|nondemented|hc|cn|nc|ctr?l|hv"
)
# A capital N is as likely to be part of the name, as in NPH.
_NEGATED = re.compile(r"(?i:non[\W_]*|(?:not?|without)[\W_]+)(.+)|(?:[Nn]ot?|n)([A-Z].+)")
# The lack of these is the illness.
_FAVOURABLE = re.compile(r"well|typical|intact|stable|negative|recovered|(respond|remitt)ers?|survivors?")
_ORDER = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


def find_column(columns: Columns, name: str) -> str:
    """The column called `name`, ignoring letter case and spaces. Unique leading words are enough."""
    found = _columns_like(columns, name)
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(f'Several columns could be "{name}": {listing(found)}. Give the full heading.')
    choice = f"Choose from: {listing(list(columns), 40)}." if columns else "Add it to the table."
    raise InputError(f'There is no column "{name}". {choice}')


def has_column(columns: Columns, name: str) -> bool:
    """Whether `find_column` would succeed."""
    return len(_columns_like(columns, name)) == 1


def _columns_like(columns: Columns, name: str) -> list[str]:
    words = _words(name)
    return (
        [column for column in columns if column == name]
        or [column for column in columns if caseless(column) == caseless(name)]
        or [column for column in columns if words and squash(column) == squash(name)]
        or [column for column in columns if words and _words(column)[: len(words)] == words]
    )


def _words(heading: str) -> list[str]:
    return re.findall(r"[^\W_]+", caseless(heading))


@dataclass(frozen=True, eq=False)
class Label:
    """What is predicted, and its value for each row.

    Attributes
    ----------
    classes
        Empty for a numeric label. The first is the baseline.
    values
        The class index or the number, and NaN where a row has no label.
    has_controls
        Whether the baseline is known to be the healthy class.
    threshold
        Where numbers were split into two classes, if they were.
    """

    name: str
    classes: tuple[str, ...]
    values: np.ndarray
    has_controls: bool = False
    description: str = ""
    threshold: float | None = None

    def subset(self, indices: Iterable[int]) -> "Label":
        return replace(self, values=self.values[list(indices)])

    def encode(self, cells: Sequence[str]) -> np.ndarray:
        """The values of other cells under this definition: NaN if missing or of an unknown class."""
        if not self.classes:
            return np.array([to_number(cell) for cell in cells], dtype=np.float64)
        if self.threshold is not None:
            low, high = _sides(self.threshold)
            numbers = map(to_number, cells)
            cells = ["" if math.isnan(n) else high if n > self.threshold else low for n in numbers]
        index = {_class_key(name): n for n, name in enumerate(self.classes)}
        return np.array([index.get(_class_key(cell), math.nan) for cell in cells], dtype=np.float64)

    def to_json(self) -> dict[str, Any]:
        """The definition, without anyone's values."""
        return {
            "name": self.name,
            "classes": list(self.classes),
            "has_controls": self.has_controls,
            "description": self.description,
            "threshold": self.threshold,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Label":
        return cls(
            name=str(stored["name"]),
            classes=tuple(map(str, stored["classes"])),
            values=np.empty(0),
            has_controls=bool(stored["has_controls"]),
            description=str(stored["description"]),
            threshold=None if stored["threshold"] is None else float(stored["threshold"]),
        )


def read_label(
    columns: Columns,
    name: str,
    *,
    control: str | None = None,
    threshold: float | None = None,
    as_classes: bool = False,
) -> Label:
    """Take a column as classes if it has text or at most two values, and otherwise as numbers.

    Parameters
    ----------
    control
        The baseline class. By default an obviously healthy one, else of two classes such as AD and non-AD the
        negated one, else the first in order.
    threshold
        Split numbers into two classes, up to and above this value.
    as_classes
        Make each different value a class, even if they are numbers.
    """
    name = find_column(columns, name)
    cells = [clean(cell) for cell in columns[name] if not is_missing(cell)]
    if not cells:
        raise InputError(f'The column "{name}" is empty for every scan. Fill it in, or choose another label.')
    classes = _distinct(cells)
    if threshold is not None:
        if not math.isfinite(threshold):
            raise InputError(f'The threshold for "{name}" is {threshold}. Give an ordinary number.')
        _check_numbers(name, columns[name], "Correct or empty that cell, or use no threshold.")
        threshold = float(threshold)
        classes = list(_sides(threshold))
    elif not as_classes and len(classes) > 2 and _mostly_numbers(cells):
        _check_numbers(
            name, columns[name], f"Correct or empty that cell, or ask for classes ({options.AS_CLASSES})."
        )
        if control is not None:
            raise InputError(
                f'"{name}" holds numbers, so it has no control class "{control}". '
                f"Ask for classes ({options.AS_CLASSES}) or a threshold ({options.THRESHOLD}), or name "
                "no control."
            )
        classes = []
    baseline = _baseline(name, classes, control)
    classes.sort(key=lambda class_: class_ != baseline)
    description = f'"{name}" was taken as numbers.'
    if classes:
        description = (
            f'"{name}" was taken as classes ({listing(classes)}), with "{classes[0]}" as the baseline.'
        )
    label = Label(name, tuple(classes), np.empty(0), baseline is not None, description, threshold)
    return replace(label, values=label.encode(columns[name]))


def select_rows(columns: Columns, where: Sequence[str]) -> np.ndarray:
    """Which rows pass every filter, such as "age>60", "sex=F" or "site!=Guys". A missing cell passes none."""
    keep = np.ones(len(next(iter(columns.values()), ())), dtype=bool)
    for condition in where:
        passing = _passing(columns, condition)
        keep &= passing
        if not keep.any():
            raise InputError(f'No scan is left after the filter "{condition}". Loosen or remove a filter.')
    return keep


def _passing(columns: Columns, condition: str) -> np.ndarray:
    # A heading may itself hold an operator, as in "SEX (1=m, 2=f)".
    headings = "".join(f"{re.escape(name)}|" for name in sorted(columns, key=len, reverse=True))
    parts = re.fullmatch(rf"({headings}.+?)\s*(>=|<=|!=|==|=|>|<)\s*(.+)", clean(condition), re.IGNORECASE)
    if not parts:
        raise InputError(
            f'Cannot understand the filter "{condition}". Write it like age>60, sex=F or site!=Guys.'
        )
    name, sign, value = find_column(columns, parts[1]), parts[2], parts[3].strip("'\"")
    cells = columns[name]
    if sign in _ORDER:
        if math.isnan(to_number(value)):
            raise InputError(
                f'The filter "{condition}" needs a number after {sign}. Compare text with = or !=.'
            )
        _check_numbers(name, cells, "Correct or empty that cell, or compare text with = or !=.")
        return _ORDER[sign](np.array([to_number(cell) for cell in cells]), to_number(value))
    equal = np.array([_class_key(cell) == _class_key(value) for cell in cells], dtype=bool)
    filled = np.array([not is_missing(cell) for cell in cells], dtype=bool)
    # Otherwise a misspelt exclusion would quietly exclude nobody.
    if not equal.any() and math.isnan(to_number(value)):
        values = listing(_distinct([cell for cell in cells if not is_missing(cell)]))
        raise InputError(
            f'The filter "{condition}" names a value that "{name}" lacks. Choose from: {values}.'
        )
    return filled & (~equal if sign == "!=" else equal)


def _sides(threshold: float) -> tuple[str, str]:
    return f"<={threshold:.15g}", f">{threshold:.15g}"


def _class_key(cell: str) -> str:
    return plain_number(cell) or caseless(cell).rstrip(".")


def _distinct(cells: Sequence[str]) -> list[str]:
    """Each value in its most common spelling: numbers by size, then words alphabetically."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for cell in cells:
        spellings[_class_key(cell)][cell] += 1
    order = sorted(spellings, key=lambda key: (float(plain_number(key) or math.inf), key))
    return [max(sorted(spellings[key]), key=spellings[key].__getitem__) for key in order]


def _is_word(cell: str) -> bool:
    """Among numbers, "None" is how Python writes a missing one."""
    return math.isnan(to_number(cell)) and not is_missing(cell) and caseless(cell) != "none"


def _mostly_numbers(cells: Sequence[str]) -> bool:
    numbers = sum(not math.isnan(to_number(cell)) for cell in cells)
    return numbers > sum(map(_is_word, cells))


def _check_numbers(name: str, cells: Sequence[str], remedy: str) -> None:
    for row, cell in enumerate(cells, start=1):
        if _is_word(cell):
            raise InputError(
                f'The column "{name}" should hold numbers, but scan {row} has "{cell}". {remedy}'
            )


def _baseline(name: str, classes: Sequence[str], control: str | None) -> str | None:
    if control is None:
        healthy = (class_ for class_ in classes if _HEALTHY.fullmatch(squash(class_)))
        return next(healthy, None) or _negated(classes)
    for class_ in classes:
        if _class_key(class_) == _class_key(control):
            return class_
    raise InputError(
        f'The column "{name}" has no class "{control}". Choose the control from: {listing(classes)}.'
    )


def _negated(classes: Sequence[str]) -> str | None:
    """Of two classes, the one that is named as the lack of the other. A third might be the healthy one."""
    if len(classes) != 2:
        return None
    for class_, other in permutations(classes):
        parts = _NEGATED.fullmatch(class_)
        if parts and squash(parts[1] or parts[2]) == squash(other):
            return None if _FAVOURABLE.fullmatch(squash(other)) else class_
    return None
