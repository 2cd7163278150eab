"""Splitting a text table into rows, whichever separator it was saved with."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from brainpatterns.errors import InputError
from brainpatterns.text import trim

MAX_TABLE_BYTES = 500_000_000
_SEPARATORS = ",;\t|"
_LINES_SNIFFED = 200
_CHARACTERS_SNIFFED = 2_000_000

Rows = dict[int, list[str]]


@contextmanager
def reading_table(path: Path) -> Iterator[None]:
    """Refuse a table that is too large, and say why one cannot be read."""
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(f"{path.name} is over 500 MB. Save only the columns that you need.")
        yield
    except OSError as error:
        raise InputError(
            f"Cannot read the table {path}: {error.strerror or error}. Check the name and the folder."
        ) from error
    except UnicodeDecodeError as error:
        raise InputError(f'{path.name} is not UTF-8 text. Save it as "CSV UTF-8".') from error
    except csv.Error as error:
        raise InputError(f"{path.name} is not a valid table ({error}). Save it again as CSV.") from error


def split_table(text: str, file: str, fit: Callable[[Rows], tuple[int, ...]]) -> tuple[Rows, str]:
    """The rows that are not blank, by line number, and the separator under which they `fit` best."""
    text = re.sub(r"\Asep=.(?=\n)", "", text)
    top = "".join(islice(io.StringIO(text[:_CHARACTERS_SNIFFED]), _LINES_SNIFFED))

    def fit_under(separator: str) -> tuple[int, ...]:
        try:
            return fit(split_rows(top, separator))
        except csv.Error:  # Under the wrong separator, a wide row is one overlong cell.
            return ()

    separator = max(_SEPARATORS, key=fit_under)
    # The last line stays a row of its own unless a quotation is left open.
    rows = split_rows(text + "\nend", separator)
    line, last = rows.popitem()
    if last != ["end"]:
        raise InputError(f'{file}, line {line}: a quotation mark (") is never closed. Close or remove it.')
    return rows, separator


def split_rows(text: str, separator: str) -> Rows:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows, line = {}, 1
    for row in reader:
        # Plain ASCII needs only a strip, which is ten times quicker.
        whole = "".join(row)
        cells = list(map(str.strip if whole.isascii() and "\0" not in whole else trim, row))
        if any(cells):
            rows[line] = cells
        line = reader.line_num + 1
    return rows
