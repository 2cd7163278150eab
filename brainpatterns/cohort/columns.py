"""Bringing a sheet's label columns to one spelling of numbers and of missing values."""

from brainpatterns.cohort.cells import decimal_marks, is_missing, plain_number
from brainpatterns.cohort.sheets import StoredNumber
from brainpatterns.text import clean


def normalise_columns(
    columns: dict[str, list[str]], likely_mark: str
) -> tuple[dict[str, list[str]], list[str]]:
    """The cleaned columns, and a note for each one whose numbers could be read two ways.

    "1,234" is read with the decimal mark that its column proves, else the one that the other columns
    prove, else `likely_mark`.
    """
    numeric = {name: cells for name, cells in columns.items() if _mostly_numbers(cells)}
    proved = {name: decimal_marks(_typed(cells)) for name, cells in numeric.items()}
    table_mark = _only(set().union(*proved.values())) or likely_mark
    cleaned, notes = {}, []
    for name, cells in columns.items():
        cleaned[name] = ["" if is_missing(cell) else clean(cell) for cell in cells]
        if name not in numeric:
            continue
        mark = _only(proved[name]) or table_mark
        cleaned[name] = [_number(cell, mark) or text for cell, text in zip(cells, cleaned[name], strict=True)]
        doubtful = [cell for cell in _typed(cells) if _two_readings(cell) and "," in cell + mark]
        if doubtful and not _only(proved[name]):
            notes.append(
                f'In the column "{name}", "{doubtful[0]}" was read as {_number(doubtful[0], mark)}. '
                "If that is wrong, save the table as .xlsx or without thousands separators."
            )
    return cleaned, notes


def _typed(cells: list[str]) -> list[str]:
    return [cell for cell in cells if not isinstance(cell, StoredNumber)]


def _only(marks: set[str]) -> str | None:
    return next(iter(marks)) if len(marks) == 1 else None


def _number(cell: str, mark: str) -> str | None:
    if isinstance(cell, StoredNumber):
        return str(cell)
    return plain_number(cell, mark) or plain_number(cell, "," if mark == "." else ".")


def _two_readings(cell: str) -> bool:
    return len({plain_number(cell, "."), plain_number(cell, ",")} - {None}) == 2


def _mostly_numbers(cells: list[str]) -> bool:
    filled = [cell for cell in cells if not is_missing(cell)]
    return 2 * sum(_number(cell, ".") is not None for cell in filled) >= len(filled)
