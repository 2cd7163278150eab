"""The header and rows of a CSV, TSV or Excel file, as text."""

import csv
import datetime
import io
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from brainpatterns.cohort.cells import plain_number
from brainpatterns.cohort.headings import header_index, names_subjects
from brainpatterns.errors import InputError
from brainpatterns.text import caseless, clean, trim

WORKBOOK_EXTENSIONS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLE_EXTENSIONS = (".csv", ".tsv", ".txt", ".tab", *WORKBOOK_EXTENSIONS)
MAX_TABLE_BYTES = 500_000_000

Rows = dict[int, list[str]]


class StoredNumber(str):
    """The text of a workbook's numeric cell, whose decimal mark is never in doubt."""


@dataclass
class Sheet:
    """Named columns of equal length. `lines` holds each row's number in the file."""

    columns: dict[str, list[str]]
    lines: list[int]
    likely_decimal_mark: str = "."
    notes: list[str] = field(default_factory=list)


def read_sheet(path: Path) -> Sheet:
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(f"{path.name} is over 500 MB. Save only the columns that you need.")
        return _read_workbook(path) if path.suffix.lower() in WORKBOOK_EXTENSIONS else _read_text(path)
    except OSError as error:
        raise InputError(
            f"Cannot read the table {path}: {error.strerror or error}. Check the name and the folder."
        ) from error


def _read_text(path: Path) -> Sheet:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f'{path.name} is not UTF-8 text. Save it as "CSV UTF-8" or as .xlsx.') from error
    text = re.sub(r"\Asep=.(?=\n)", "", text)
    try:
        delimiter = max(",;\t|", key=lambda delimiter: _fit(_split(text[:200_000], delimiter)))
        # The last line stays a row of its own unless a quotation is left open.
        rows = _split(text + "\nend", delimiter)
    except csv.Error as error:
        raise InputError(f"{path.name} is not a valid table ({error}). Save it again as CSV.") from error
    line, last = rows.popitem()
    if last != ["end"]:
        raise InputError(
            f'{path.name}, line {line}: a quotation mark (") is never closed. Close or remove it.'
        )
    sheet = _under_header(rows, path.name)
    sheet.likely_decimal_mark = "," if delimiter == ";" else "."
    return sheet


def _split(text: str, delimiter: str) -> Rows:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows, line = {}, 1
    for row in reader:
        cells = [trim(cell) for cell in row]
        if any(cells):
            rows[line] = cells
        line = reader.line_num + 1
    return rows


def _fit(rows: Rows) -> tuple[bool, bool, int, int]:
    """How much like a table some rows look, for choosing between delimiters or between sheets."""
    cells = list(rows.values())
    if not cells:
        return False, False, 0, 0
    header, *body = cells[header_index(cells) :]
    fitting = sum(len(row) > 1 and not any(row[len(header) :]) for row in body)
    return len(header) > 1 and fitting > 0, names_subjects(header), fitting, len(header)


def _read_workbook(path: Path) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    merges = path.suffix.lower() != ".ods"  # calamine cannot list them there
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes())) as book:
            sheets = {
                about.name: _worksheet_rows(book.get_sheet_by_name(about.name, load_merged_cells=merges))
                for about in book.sheets_metadata
                if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
            }
    except CalamineError as error:
        raise InputError(
            f"{path.name} is damaged, protected or not a workbook ({error}). Save it again as .xlsx or CSV."
        ) from error
    filled = [name for name, rows in sheets.items() if rows]
    chosen = max(filled, key=lambda name: _fit(sheets[name])[1::-1], default="")
    sheet = _under_header(sheets.get(chosen, {}), path.name)
    if len(filled) > 1:
        sheet.notes.insert(0, f'Of the {len(filled)} sheets in {path.name}, "{chosen}" was read.')
    return sheet


def _worksheet_rows(worksheet: Any) -> Rows:
    grid = [[_as_text(value) for value in row] for row in worksheet.to_python(skip_empty_area=False)]
    # A label merged down several rows is stored only in the first.
    for (top, left), (bottom, _) in worksheet.merged_cell_ranges or []:
        for row in grid[top + 1 : bottom + 1]:
            row[left : left + 1] = grid[top][left : left + 1]
    return {line: row for line, row in enumerate(grid, start=1) if any(row)}


def _as_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return StoredNumber(plain_number(f"{value:.15g}") or "")
    return value.isoformat() if isinstance(value, datetime.date) else trim(str(value))


def _under_header(rows: Rows, file: str) -> Sheet:
    lines = list(rows)
    start = header_index(list(rows.values())) if rows else 0
    if len(lines) < start + 2:
        raise InputError(f"{file} has no rows of data. It needs a header row, then one row per scan.")
    header = [clean(cell) for cell in rows[lines[start]]]
    # Tables pasted together repeat their header.
    body = [line for line in lines[start + 1 :] if [clean(cell) for cell in rows[line]] != header]
    for line in body:
        if any(rows[line][len(header) :]):
            raise InputError(
                f"{file}, line {line}: there are {len(rows[line])} cells under {len(header)} headings. "
                "Name every column, and put quotation marks around cells that contain the separator."
            )
    sheet = Sheet({}, body)
    if start:
        sheet.notes.append(f"Line {lines[start]} of {file} was taken as the header, skipping those above it.")
    for n, heading in enumerate(header):
        cells = [rows[line][n] if n < len(rows[line]) else "" for line in body]
        name = heading or f"column {n + 1}"
        if caseless(name) in map(caseless, sheet.columns):
            name = f"{name} (column {n + 1})"
            sheet.notes.append(f'{file} has two columns called "{heading}". The later one is now "{name}".')
        if heading or any(cells):
            sheet.columns[name] = cells
    return sheet
