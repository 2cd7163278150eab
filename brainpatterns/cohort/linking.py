"""From a sheet's rows to scans: by its file column, or else by its IDs."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from brainpatterns.cohort import headings
from brainpatterns.cohort.bids import bids_name
from brainpatterns.cohort.cells import is_missing
from brainpatterns.cohort.folders import list_scans, locate
from brainpatterns.cohort.labels import find_column
from brainpatterns.cohort.matching import Matches, NamedScan, match_rows
from brainpatterns.cohort.people import may_name_people
from brainpatterns.cohort.sheets import Sheet
from brainpatterns.errors import InputError
from brainpatterns.io.reading import scan_id
from brainpatterns.text import caseless, clean, listing


@dataclass(frozen=True)
class Link:
    """A scan, and its row of the sheet. `person` is the row's ID where the scan's has a visit added."""

    row: int
    id: str
    file: Path
    person: str = ""


@dataclass(frozen=True)
class Links:
    each: list[Link]
    id_column: str | None
    file_column: str | None
    notes: list[str]


def link_rows(sheet: Sheet, table: Path, folder: Path, id_column: str | None, suffix: str | None) -> Links:
    asked = None if id_column is None else find_column(sheet.columns, id_column)
    file_column = _file_column(sheet)
    if file_column and _names_scan(file_column):
        raise InputError(
            f"{table.name} has no header row. Add one that names the columns, like id,file,group."
        )
    if file_column:
        links = _by_file(sheet, table, folder, asked, file_column)
    else:
        links = _by_id(sheet, folder, asked, suffix)
    if links.id_column and not asked and caseless(links.id_column) != "id":
        links.notes.insert(0, f'The column "{links.id_column}" was taken as the IDs.')
    return links


def as_id(cell: str) -> str:
    """Leading zeros stay, but a data frame's "12.0" is 12."""
    return "" if is_missing(cell) else re.sub(r"^(\d+)[.,]0+$", r"\1", clean(cell))


def _file_column(sheet: Sheet) -> str | None:
    """The column headed `file` or the like, else one that holds the names of scans."""
    for name in headings.file_headings(list(sheet.columns)):
        if any(sheet.columns[name]):
            return name
    for name, cells in sheet.columns.items():
        sample = list(islice((cell for cell in cells if not is_missing(cell)), 5))
        if sample and all(map(_names_scan, sample)):
            return name
    return None


def _names_scan(cell: str) -> bool:
    return bool(re.search(r"\.\D", cell)) and scan_id(cell) != Path(cell).name


def _named_columns(sheet: Sheet) -> list[str]:
    # An unnamed first column is a data frame's row numbers.
    return [name for name in sheet.columns if name not in ("column 1", "Unnamed: 0")] or list(sheet.columns)


def _left_out(lacking: str, lines: list[str]) -> list[str]:
    return [f"Left out, with no {lacking}: {listing(lines)}."] if lines else []


def _by_file(sheet: Sheet, table: Path, folder: Path, id_column: str | None, file_column: str) -> Links:
    if id_column is None:
        found = headings.id_headings(_named_columns(sheet))
        naming = (name for name in found if may_name_people(sheet.columns[name]) or "id" in caseless(name))
        id_column = next((name for name in naming if name != file_column), None)
    ids = list(map(as_id, sheet.columns[id_column])) if id_column else [""] * len(sheet.lines)
    files = locate(sheet.columns[file_column], [folder, table.parent], table.name)
    links = [Link(row, ids[row] or scan_id(file), file) for row, file in enumerate(files) if file]
    blank = [
        f"line {line}" + (f" ({id_})" if id_ else "")
        for line, id_, file in zip(sheet.lines, ids, files, strict=True)
        if not file
    ]
    return Links(links, id_column, file_column, _left_out("file", blank))


def _by_id(sheet: Sheet, folder: Path, asked: str | None, suffix: str | None) -> Links:
    files, notes = list_scans(folder, suffix)
    scans = [NamedScan.of(file, folder) for file in files]
    name, ids, matches = _best_match(sheet, [asked] if asked else _id_columns(sheet), scans)
    links = _links(ids, matches)
    if loose := next(
        (link for link in links if caseless(ids[link.row]) != caseless(scan_id(link.file))), None
    ):
        notes.append(
            f"IDs were matched to file names by resemblance, as {ids[loose.row]} to {loose.file.name}."
        )
    blank = [f"line {line}" for line, id_ in zip(sheet.lines, ids, strict=True) if not id_]
    return Links(links, name, None, notes + matches.notes(folder) + _left_out("ID", blank))


def _id_columns(sheet: Sheet) -> list[str]:
    """The columns that may hold the IDs, best first."""
    header = _named_columns(sheet)
    if names := headings.id_headings(header):
        return names[:1] + [name for name in names[1:] if may_name_people(sheet.columns[name])]
    # Some archives name each scan by a session ID of its own.
    cells = sheet.columns[header[0]]
    is_session = headings.visit_headings(header[:1], with_dates=False) and len(set(cells)) == len(cells)
    return [header[0] if is_session and not _are_bare(cells) else headings.first_own(header)]


def _best_match(sheet: Sheet, names: list[str], scans: list[NamedScan]) -> tuple[str, list[str], Matches]:
    """Of these columns, the one that finds most scans: a table may name both the person and the image."""
    stems = {scan.written[-1].lstrip("0") for scan in scans}
    ids_in = {name: _ids(name, sheet.columns[name]) for name in names}
    # A serial number would pass for some other subject's number, so it is a last resort.
    bare = [name for name in names if _are_bare(ids_in[name])]
    of_scans = [
        n for n in bare if headings.is_scan_id(n) and stems.isdisjoint(i.lstrip("0") for i in ids_in[n])
    ]
    serials = of_scans + [name for name in bare if not headings.is_scan_id(name)]
    tried: list[tuple[str, list[str], Matches]] = []
    for name in sorted(names, key=of_scans.__contains__):
        if name in serials and any(found.count or found.ambiguous for *_, found in tried):
            continue
        ids = ids_in[name]
        visits = headings.visit_headings(list(sheet.columns), with_dates=len(set(ids)) < len(ids))
        columns = (list(map(as_id, sheet.columns[visit])) for visit in visits if visit != name)
        tried.append((name, ids, found := match_rows(ids, columns, scans)))
        if found.worth == (len(scans), -len(scans)) or (found.count and caseless(name) == "id"):
            break
    return max(tried, key=lambda each: each[2].worth)


def _are_bare(ids: list[str]) -> bool:
    return "".join(ids).isdecimal()


def _ids(heading: str, cells: list[str]) -> list[str]:
    """Each ID in its first spelling. LONI's image 45108 is I45108 in file names."""
    ids = list(map(as_id, cells))
    if headings.is_loni_image(heading):
        ids = [f"I{id_}" if id_.isdecimal() else id_ for id_ in ids]
    spelling = {caseless(id_): id_ for id_ in reversed(ids)}
    return [spelling[caseless(id_)] for id_ in ids]


def _links(ids: list[str], matches: Matches) -> list[Link]:
    """If anyone has several scans, every ID gets its scan's session or visit."""
    found = [(row, file) for row, files in enumerate(matches.files) for file in files]
    scans_of = Counter(id_ for id_, _ in {(ids[row], file) for row, file in found})
    if max(scans_of.values(), default=0) <= 1:
        return [Link(row, ids[row], file) for row, file in found]
    rows_of = Counter(file for _, file in found)
    links = []
    for row, file in found:
        visit = [matches.visits[row]] if matches.visits and rows_of[file] == 1 else []
        occasion = name.occasion if (name := bids_name(file)) else visit
        added = [word for word in occasion if word and word not in ids[row].split("_")]
        links.append(Link(row, "_".join([ids[row], *added]), file, ids[row]))
    return links
