"""Bringing a sheet's label columns to one spelling of numbers and of missing values."""

from collections import defaultdict
from itertools import islice

from brainpatterns.cohort.cells import is_missing, plain_number, proved_mark
from brainpatterns.cohort.codes import missing_codes
from brainpatterns.cohort.sheets import StoredNumber
from brainpatterns.text import clean, listing

_MOST_DOUBTS = 10


def normalise_columns(
    columns: dict[str, list[str]], likely_mark: str, is_adni: bool
) -> tuple[dict[str, list[str]], list[str]]:
    """The cleaned columns, and notes on missing-value codes and on numbers that could be read two ways.

    "1,234" is read with the decimal mark that its column proves, else the one that the other columns
    prove, else `likely_mark`.
    """
    proved = {name: _proved_marks(cells) for name, cells in columns.items()}
    table_mark = _only(set().union(*proved.values())) or likely_mark
    cleaned, doubts, coded = {}, [], defaultdict(list)
    for name, cells in columns.items():
        mark = _only(proved[name]) or table_mark
        numbers = _numbers(cells, mark)
        words = {cell for cell, number in zip(cells, numbers, strict=True) if not number}
        spelling = {cell: "" if is_missing(cell) else clean(cell) for cell in words}
        codes = missing_codes(set(numbers) - {""}, is_adni)
        if _mostly_numbers(cells, numbers, spelling):
            texts = [number or spelling[cell] for cell, number in zip(cells, numbers, strict=True)]
            if not _only(proved[name]) and (cell := _doubtful(cells, mark)):
                doubts.append(
                    f'In the column "{name}", "{cell}" was read as {_numbers([cell], mark)[0]}. '
                    "If that is wrong, save the table as .xlsx or without thousands separators."
                )
        else:
            texts = [spelling[cell] if cell in spelling else clean(cell) for cell in cells]
            # Among words, 999 may be a name.
            codes = [code for code in codes if code.startswith("-")]
        if codes:
            texts = ["" if number in codes else text for number, text in zip(numbers, texts, strict=True)]
        cleaned[name] = texts
        for code in codes:
            coded[code].append(f'"{name}"')
    if len(doubts) > _MOST_DOUBTS:
        doubts[_MOST_DOUBTS:] = [f"{len(doubts) - _MOST_DOUBTS} more columns have such numbers."]
    notes = [f"{code} was taken as the code for a missing value in {listing(coded[code])}." for code in coded]
    return cleaned, doubts + notes


def _numbers(cells: list[str], mark: str) -> list[str]:
    """Each cell as a plain number, under this decimal mark if it allows both; or ""."""
    other = "," if mark == "." else "."
    return [
        str(cell)
        if isinstance(cell, StoredNumber)
        else plain_number(cell, mark) or plain_number(cell, other) or ""
        for cell in cells
    ]


def _mostly_numbers(cells: list[str], numbers: list[str], words: dict[str, str]) -> bool:
    return len(numbers) - numbers.count("") >= sum(map(bool, map(words.get, cells)))


def _proved_marks(cells: list[str]) -> set[str]:
    """The decimal marks that some cell proves: "38,5" proves a comma, and "1,234" nothing."""
    proofs = (mark for mark in map(proved_mark, _typed(cells)) if mark)
    if "," in "".join(cells):
        return set(proofs)
    # With no comma anywhere, the first proof spares reading the rest.
    return set(islice(proofs, 1))


def _doubtful(cells: list[str], mark: str) -> str:
    """A cell that is another number under the other decimal mark. A point read as one is no surprise."""
    suspects = (cell for cell in _typed(cells) if "," in cell or mark == ",")
    return next((cell for cell in suspects if plain_number(cell) and plain_number(cell, ",")), "")


def _typed(cells: list[str]) -> list[str]:
    """The cells that a person or a program wrote with a point or a comma."""
    return [cell for cell in cells if ("." in cell or "," in cell) and not isinstance(cell, StoredNumber)]


def _only(marks: set[str]) -> str | None:
    return next(iter(marks)) if len(marks) == 1 else None
