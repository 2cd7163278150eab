"""The header and rows of a CSV, TSV or Excel file, as text."""

import datetime
import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from brainpatterns.cohort.cells import plain_number
from brainpatterns.cohort.delimited import Rows, reading_table, split_table
from brainpatterns.cohort.headings import header_index, names_subjects
from brainpatterns.errors import InputError
from brainpatterns.text import caseless, clean, listing, trim

WORKBOOK_EXTENSIONS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLE_EXTENSIONS = (".csv", ".tsv", ".txt", ".tab", *WORKBOOK_EXTENSIONS)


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
    with reading_table(path):
        if path.suffix.lower() in WORKBOOK_EXTENSIONS:
            return _read_workbook(path)
        rows, separator = split_table(path.read_text(encoding="utf-8-sig"), path.name, _fit)
    sheet = _under_header(rows, path.name)
    sheet.likely_decimal_mark = "," if separator == ";" else "."
    return sheet


def _fit(rows: Rows) -> tuple[bool, bool, int, int]:
    """How much like a table some rows look, for choosing between separators or between sheets."""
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
    body = [line for line in lines[start + 1 :] if not _repeats(rows[line], header)]
    for line in body:
        if any(rows[line][len(header) :]):
            raise InputError(
                f"{file}, line {line}: there are {len(rows[line])} cells under {len(header)} headings. "
                "Name every column, and put quotation marks around cells that contain the separator."
            )
    sheet = Sheet({}, body)
    if start:
        sheet.notes.append(f"Line {lines[start]} of {file} was taken as the header, skipping those above it.")
    padded = (rows[line][: len(header)] + [""] * (len(header) - len(rows[line])) for line in body)
    taken, twice = set(), []
    for n, (heading, *cells) in enumerate(zip(header, *padded, strict=True)):
        name = heading or f"column {n + 1}"
        if caseless(name) in taken:
            name = f"{name} (column {n + 1})"
            twice.append(f'"{name}"')
        if heading or any(cells):
            sheet.columns[name] = cells
            taken.add(caseless(name))
    if twice:
        sheet.notes.append(f"Headings repeat in {file}, so the later columns are now {listing(twice)}.")
    return sheet


def _repeats(row: list[str], header: list[str]) -> bool:
    return len(row) == len(header) and all(map(str.__eq__, map(clean, row), header))
