"""A cohort: one row per scan, read from a table or gathered from files."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from brainpatterns import options
from brainpatterns.cohort import bids
from brainpatterns.cohort.columns import normalise_columns
from brainpatterns.cohort.folders import list_scans
from brainpatterns.cohort.headings import is_adni
from brainpatterns.cohort.labels import find_column
from brainpatterns.cohort.linking import Links, as_id, link_rows
from brainpatterns.cohort.people import person_in, person_in_path, subject_heading
from brainpatterns.cohort.sessions import with_sessions
from brainpatterns.cohort.sheets import TABLE_EXTENSIONS, Sheet, read_sheet
from brainpatterns.errors import InputError
from brainpatterns.io.export import make_unique
from brainpatterns.io.reading import is_scan, scan_id
from brainpatterns.text import caseless, listing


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
    suffix: str | None = None,
) -> Cohort:
    """Read a CSV, TSV or Excel table with a row per scan or visit, or a BIDS folder.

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
    suffix
        Which of a folder's scans to use, such as "T1w" or "trc-FDG_pet", if that is unclear.

    Examples
    --------
    >>> cohort = api.read_cohort(demo.table)
    >>> len(cohort), list(cohort.columns)
    (32, ['group', 'loss'])
    """
    table = Path(table).absolute()
    if table.is_dir() and (table / bids.PARTICIPANTS).is_file():
        table /= bids.PARTICIPANTS
    place = None if folder is None else Path(folder).absolute()
    if table.is_dir() and not is_scan(table):
        unlabelled = _read_folder(place or table, suffix)
        if unlabelled.files and all(map(bids.in_layout, unlabelled.files)):
            return _name_repeats(_with_own_sessions(unlabelled, table), same_person=False)
    if is_scan(table) or table.is_dir():
        raise InputError(
            f"{table.name} is not a table or a BIDS folder. "
            "Give a CSV, TSV or Excel file with a row per scan."
        )
    place = place or table.parent
    sheet = read_sheet(table)
    links = link_rows(sheet, table, place, id_column, suffix)
    if not links.each:
        raise InputError(
            " ".join([f"No row of {table.name} leads to a scan in {place}.", *sheet.notes, *links.notes])
            + f" Add a file column, or name the scans' folder ({options.FOLDER}) and the ID column "
            f"({options.ID_COLUMN})."
        )
    return _name_repeats(
        _linked(table, sheet, links, subject_column), same_person=links.id_column is not None
    )


def _linked(table: Path, sheet: Sheet, links: Links, subject_column: str | None) -> Cohort:
    rows, files = [link.row for link in links.each], [link.file for link in links.each]
    named = _subjects(sheet, subject_column)
    subjects = [named[link.row] or link.person for link in links.each]
    labels = {n: cells for n, cells in sheet.columns.items() if n not in (links.id_column, links.file_column)}
    # All rows bear on how a column is read, also those that have no scan.
    columns, number_notes = normalise_columns(labels, sheet.likely_decimal_mark, is_adni(sheet.columns))
    columns = {name: [cells[row] for row in rows] for name, cells in columns.items()}
    cohort = Cohort(
        [link.id for link in links.each],
        files,
        columns,
        [*sheet.notes, *links.notes, *number_notes],
        subjects,
    )
    if table.stem == Path(bids.PARTICIPANTS).stem:
        cohort = _with_own_sessions(cohort, table.parent)
    return _merge_duplicates(cohort)


def _with_own_sessions(cohort: Cohort, root: Path) -> Cohort:
    columns, notes = with_sessions(cohort.columns, cohort.files, root)
    return replace(cohort, columns=columns, notes=cohort.notes + notes)


def as_cohort(table: str | Path | Cohort) -> Cohort:
    return table if isinstance(table, Cohort) else read_cohort(table)


def gather_inputs(
    inputs: Sequence[str | Path],
    folder: str | Path | None = None,
    *,
    id_column: str | None = None,
    subject_column: str | None = None,
    suffix: str | None = None,
) -> Cohort:
    """One cohort from any mix of scans, `.key` files, folders of them, BIDS folders and tables.

    The other arguments are as for `read_cohort`.

    Examples
    --------
    >>> len(api.gather_inputs([demo.table, demo.patient]))
    33
    """
    parts = [_read_input(Path(item), folder, id_column, subject_column, suffix) for item in inputs]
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


def _read_input(
    path: Path,
    folder: str | Path | None,
    id_column: str | None,
    subject_column: str | None,
    suffix: str | None,
) -> Cohort:
    if path.is_dir() and not is_scan(path):
        scans, table = _read_folder(path.absolute(), suffix), path.absolute() / bids.PARTICIPANTS
        if not scans:
            raise InputError(f"{path} holds no scans or .key files. Check the folder's name.")
        if not table.is_file():
            return _with_own_sessions(scans, path)
        sheet = read_sheet(table)
        # Nothing is left out, so there is nothing to say of the matching.
        links = replace(link_rows(sheet, table, table.parent, id_column, suffix), notes=[])
        return _described(scans, _linked(table, sheet, links, subject_column))
    if path.suffix.lower() in TABLE_EXTENSIONS:
        return read_cohort(path, folder, id_column=id_column, subject_column=subject_column, suffix=suffix)
    return Cohort([scan_id(path)], [path.absolute()])


def _read_folder(folder: Path, suffix: str | None) -> Cohort:
    scans, notes = list_scans(folder, suffix)
    return Cohort([scan_id(scan) for scan in scans], scans, {}, notes)


def _described(scans: Cohort, table: Cohort) -> Cohort:
    """Every scan of a folder under its own name, with the table's columns where that has a row for it."""
    rows = {file: row for row, file in enumerate(table.files)}

    def by_scan(cells: list[str]) -> list[str]:
        return [cells[rows[file]] if file in rows else "" for file in scans.files]

    columns, subjects = (
        {name: by_scan(cells) for name, cells in table.columns.items()},
        by_scan(table.subjects),
    )
    return Cohort(scans.ids, scans.files, columns, scans.notes + table.notes, subjects)


def _subjects(sheet: Sheet, asked: str | None) -> list[str]:
    name = subject_heading(sheet.columns) if asked is None else find_column(sheet.columns, asked)
    return list(map(as_id, sheet.columns[name])) if name else [""] * len(sheet.lines)


def _merge_duplicates(cohort: Cohort) -> Cohort:
    """One row for each ID and file. A cell on which the copies disagree becomes missing."""
    copies = defaultdict(list)
    for row, (id_, file) in enumerate(zip(cohort.ids, cohort.files, strict=True)):
        copies[caseless(id_), file].append(row)
    if len(copies) == len(cohort):
        return cohort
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
