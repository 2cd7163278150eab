"""A cohort: one row per scan, read from a table or gathered from files."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from brainpatterns import options
from brainpatterns.cohort.cells import is_missing
from brainpatterns.cohort.columns import normalise_columns
from brainpatterns.cohort.headings import file_headings, id_heading, is_adni
from brainpatterns.cohort.labels import find_column
from brainpatterns.cohort.matching import list_scans, match_ids
from brainpatterns.cohort.people import may_name_people, person_in, person_in_path, subject_heading
from brainpatterns.cohort.sheets import TABLE_EXTENSIONS, Sheet, read_sheet
from brainpatterns.errors import InputError
from brainpatterns.io.export import make_unique
from brainpatterns.io.reading import is_scan, scan_id
from brainpatterns.text import caseless, clean, listing


@dataclass(frozen=True)
class Cohort:
    """Scans with unique `ids`, their other `columns` as text, and `notes` on what was left out or assumed.

    `subjects` says whose each scan is, or is "" where the table does not. It is filled in from a column
    with a usual heading, such as subject or patient_id.

    Examples
    --------
    >>> api.Cohort(["sub-01_ses-1", "sub-01_ses-2"], [demo.control, demo.patient]).persons
    ['sub-01', 'sub-01']
    """

    ids: list[str]
    files: list[Path]
    columns: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    subjects: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not any(self.subjects):
            heading = subject_heading(self.columns)
            object.__setattr__(self, "subjects", [*self.columns[heading]] if heading else [""] * len(self))

    @property
    def persons(self) -> list[str]:
        """Whose each scan is: by the table, else by a name such as sub-01 in its ID or path, else ""."""
        rows = zip(self.subjects, self.ids, self.files, strict=True)
        return [subject or person_in(id_) or person_in_path(Path(file)) for subject, id_, file in rows]

    def __len__(self) -> int:
        return len(self.ids)

    def subset(self, indices: Iterable[int]) -> "Cohort":
        """The rows at these positions, in this order."""
        rows = list(indices)
        columns = {name: [cells[row] for row in rows] for name, cells in self.columns.items()}
        ids, subjects = ([cells[row] for row in rows] for cells in (self.ids, self.subjects))
        return Cohort(ids, [self.files[row] for row in rows], columns, [*self.notes], subjects)


def read_cohort(
    table: str | Path,
    folder: str | Path | None = None,
    *,
    id_column: str | None = None,
    subject_column: str | None = None,
) -> Cohort:
    """Read a CSV, TSV or Excel table with a row per scan.

    Parameters
    ----------
    table
        Its `file` column is relative to the table. Without one, IDs are matched to the scans in `folder`.
    folder
        Where the scans are. By default, the table's own folder.
    id_column
        The column of IDs, if its heading does not make it obvious.
    subject_column
        Likewise, the column that says whose scan it is.

    Examples
    --------
    >>> cohort = api.read_cohort(demo.table)
    >>> len(cohort), list(cohort.columns)
    (32, ['group', 'loss'])
    """
    table = Path(table).absolute()
    place = table.parent if folder is None else Path(folder).absolute()
    if is_scan(table) or table.is_dir():
        raise InputError(f"{table.name} is not a table. Give a CSV, TSV or Excel file with a row per scan.")
    sheet = read_sheet(table)
    notes = [*sheet.notes]
    file_column = _file_column(sheet)
    if file_column and _names_scan(file_column):
        raise InputError(
            f"{table.name} has no header row. Add one that names the columns, like id,file,group."
        )
    id_column = _id_column(sheet, id_column, file_column, notes)
    ids = [_as_id(cell) for cell in sheet.columns[id_column]] if id_column else [""] * len(sheet.lines)
    if file_column:
        files = [_locate(cell, place, table.parent) for cell in sheet.columns[file_column]]
        ids = [id_ or (scan_id(file) if file else "") for id_, file in zip(ids, files, strict=True)]
    else:
        spelling = {caseless(id_): id_ for id_ in reversed(ids)}
        matched, matching_notes = match_ids([spelling[caseless(id_)] for id_ in ids if id_], place)
        files = [matched.get(spelling[caseless(id_)]) for id_ in ids]
        notes += matching_notes
    if blank := [
        f"line {line}" + (f" ({id_})" if id_ else "")
        for line, id_, file in zip(sheet.lines, ids, files, strict=True)
        if not (file if file_column else id_)
    ]:
        notes.append(f"Left out, with no {'file' if file_column else 'ID'}: {listing(blank)}.")
    rows = [row for row, file in enumerate(files) if file]
    if not rows:
        raise InputError(
            " ".join([f"No row of {table.name} leads to a scan in {place}.", *notes])
            + f" Add a file column, or name the scans' folder ({options.FOLDER}) and the ID column "
            f"({options.ID_COLUMN})."
        )
    subjects = _subjects(sheet, subject_column)
    labels = {name: cells for name, cells in sheet.columns.items() if name not in (id_column, file_column)}
    columns, number_notes = normalise_columns(labels, sheet.likely_decimal_mark, is_adni(sheet.columns))
    listed = Cohort(ids, [file or place for file in files], columns, notes + number_notes, subjects).subset(
        rows
    )
    return _name_repeats(_merge_duplicates(listed), same_person=id_column is not None)


def as_cohort(table: str | Path | Cohort) -> Cohort:
    return table if isinstance(table, Cohort) else read_cohort(table)


def gather_inputs(
    inputs: Sequence[str | Path],
    folder: str | Path | None = None,
    *,
    id_column: str | None = None,
    subject_column: str | None = None,
) -> Cohort:
    """One cohort from any mix of scans, `.key` files, folders of them and tables (matched in `folder`).

    Examples
    --------
    >>> len(api.gather_inputs([demo.table, demo.patient]))
    33
    """
    parts = [
        _read_input(Path(item), folder, id_column=id_column, subject_column=subject_column) for item in inputs
    ]
    if not parts:
        raise InputError("There is nothing to read. Give a scan, a .key file, a folder or a table.")
    return _name_repeats(_merge_duplicates(joined(parts)), same_person=False)


def joined(parts: Sequence[Cohort]) -> Cohort:
    """All the parts' rows as they are, so IDs may repeat."""
    names = {caseless(name): name for part in reversed(parts) for name in part.columns}
    columns: dict[str, list[str]] = {name: [] for name in names.values()}
    for part in parts:
        own = {caseless(name): cells for name, cells in part.columns.items()}
        for key, name in names.items():
            columns[name] += own.get(key, [""] * len(part))
    ids = [id_ for part in parts for id_ in part.ids]
    files = [file for part in parts for file in part.files]
    notes = [note for part in parts for note in part.notes]
    return Cohort(ids, files, columns, notes, [subject for part in parts for subject in part.subjects])


def _read_input(path: Path, folder: str | Path | None, **headings: str | None) -> Cohort:
    if path.is_dir() and not is_scan(path):
        scans, notes = list_scans(path.absolute())
        if not scans:
            raise InputError(f"{path} holds no scans or .key files. Check the folder's name.")
        return Cohort([scan_id(scan) for scan in scans], scans, {}, notes)
    if path.suffix.lower() in TABLE_EXTENSIONS:
        return read_cohort(path, folder, **headings)
    return Cohort([scan_id(path)], [path.absolute()])


def _file_column(sheet: Sheet) -> str | None:
    """The column headed `file` or the like, else one that holds the names of scans."""
    for name in file_headings(list(sheet.columns)):
        if any(sheet.columns[name]):
            return name
    for name, cells in sheet.columns.items():
        sample = [cell for cell in cells if not is_missing(cell)][:5]
        if sample and all(map(_names_scan, sample)):
            return name
    return None


def _names_scan(cell: str) -> bool:
    return "." in cell and scan_id(cell) != Path(cell).name


def _id_column(sheet: Sheet, asked: str | None, file_column: str | None, notes: list[str]) -> str | None:
    if asked is not None:
        return find_column(sheet.columns, asked)
    # An unnamed first column is a data frame's row numbers.
    header = [name for name in sheet.columns if name != "column 1"] or list(sheet.columns)
    naming = [name for name in header if may_name_people(sheet.columns[name]) or "id" in caseless(name)]
    name = id_heading(naming if file_column else header) or (None if file_column else header[0])
    if name and caseless(name) != "id":
        notes.append(f'The column "{name}" was taken as the IDs.')
    return None if name == file_column else name


def _subjects(sheet: Sheet, asked: str | None) -> list[str]:
    name = subject_heading(sheet.columns) if asked is None else find_column(sheet.columns, asked)
    return [_as_id(cell) for cell in sheet.columns[name]] if name else []


def _as_id(cell: str) -> str:
    """Leading zeros stay, but a data frame's "12.0" is 12."""
    return "" if is_missing(cell) else re.sub(r"^(\d+)[.,]0+$", r"\1", clean(cell))


def _locate(cell: str, *folders: Path) -> Path | None:
    if is_missing(cell):
        return None
    relative = cell.strip('"').replace("\\", "/")
    candidates = [folder / relative for folder in folders]
    with suppress(OSError):  # A name that the file system rejects is reported with the batch.
        return next((file for file in candidates if file.exists()), candidates[0])
    return candidates[0]


def _merge_duplicates(cohort: Cohort) -> Cohort:
    """One row for each ID and file. A cell on which the copies disagree becomes missing."""
    copies = defaultdict(list)
    for row, (id_, file) in enumerate(zip(cohort.ids, cohort.files, strict=True)):
        copies[caseless(id_), file].append(row)
    merged = cohort.subset(rows[0] for rows in copies.values())
    agreeing, conflicts = [], []
    for row, rows in enumerate(copies.values()):
        if len(rows) == 1:
            continue
        disputed = []
        for name, cells in cohort.columns.items():
            values = list({caseless(cells[n]): cells[n] for n in reversed(rows) if cells[n]}.values())
            merged.columns[name][row] = values[0] if len(values) == 1 else ""
            if len(values) > 1:
                disputed.append(f"{name}: {' or '.join(sorted(values))}")
        if disputed:
            conflicts.append(f"{merged.ids[row]} ({'; '.join(disputed)})")
        else:
            agreeing.append(merged.ids[row])
    if agreeing:
        merged.notes.append(f"Duplicate rows that agree were merged: {listing(agreeing)}.")
    if conflicts:
        merged.notes.append(
            f"Duplicate rows conflict, so these values count as missing: {listing(conflicts, 50)}. "
            "Keep one row for each to use them."
        )
    return merged


def _name_repeats(cohort: Cohort, same_person: bool) -> Cohort:
    """Number the IDs that several files share. One person's scans get the same subject."""
    ids, subjects, notes = make_unique(cohort.ids), cohort.subjects, [*cohort.notes]
    renamed = [
        f"{new} ({file.name})"
        for old, new, file in zip(cohort.ids, ids, cohort.files, strict=True)
        if new != old
    ]
    if renamed:
        reason = "IDs with several files were taken as one person's scans" if same_person else "Names repeat"
        notes.append(f"{reason}, so the later ones were numbered: {listing(renamed)}.")
    if renamed and same_person:
        person = {caseless(old): old for old, new in zip(cohort.ids, ids, strict=True) if new != old}
        person |= {caseless(id_): cell for id_, cell in zip(cohort.ids, subjects, strict=True) if cell}
        subjects = [
            cell or person.get(caseless(id_), "") for id_, cell in zip(cohort.ids, subjects, strict=True)
        ]
    if shared := [file.name for file, count in Counter(cohort.files).items() if count > 1]:
        note = f"The same file is listed under several IDs, and counts once for each: {listing(shared)}."
        notes += [] if note in notes else [note]
    return Cohort(ids, cohort.files, cohort.columns, notes, subjects)
