"""Finding scans on disk: all those in a folder, or those that a table names."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from brainpatterns import options
from brainpatterns.cohort import bids
from brainpatterns.cohort.cells import is_missing
from brainpatterns.errors import InputError
from brainpatterns.io.reading import is_scan, scan_id
from brainpatterns.text import caseless, listing

_DEEPEST = 6  # as in ADNI/subject/description/date/image/scan.nii


def list_scans(folder: Path, suffix: str | None = None) -> tuple[list[Path], list[str]]:
    """The scans in a folder or, if it has none, in its subfolders; and notes on any passed over."""
    try:
        scans = _scans_under(folder, _DEEPEST)
    except OSError as error:
        raise InputError(
            f"Cannot list {error.filename}: {error.strerror}. Check the folder's name."
        ) from error
    spare = _spare_keys(scans)
    notes = [
        f"Images were used instead of the .key files of the same name: {listing([s.name for s in spare])}."
    ] * bool(spare)
    scans = sorted(set(scans) - set(spare), key=lambda scan: scan.parts)
    wanted = scan_id(suffix).strip("_* ") if suffix and suffix.strip() else ""
    if wanted and scans:
        scans = _with_suffix(scans, wanted, folder)
    if scans and all(map(bids.in_layout, scans)):
        scans, kinds = bids.choose_scans(scans, wanted, folder)
        notes += kinds
    return scans, notes


def _scans_under(folder: Path, depth: int) -> list[Path]:
    entries = _visible(folder)
    scans = _scans_among(entries)
    if depth == 1 or (scans and not bids.is_data_set(folder)):
        return scans
    subjects = [entry for entry in entries if entry.name.startswith("sub-") and entry.is_dir()]
    below = [scan for subject in subjects for scan in _scans_under(subject, depth - 1)]
    # Only the subjects' folders hold a BIDS data set's own scans, not derivatives or sourcedata.
    if found := [scan for scan in below if bids.in_layout(scan)] or scans:
        return found
    others = (entry for entry in set(entries) - set(subjects) if entry.is_dir())
    return below + [scan for other in others for scan in _scans_under(other, depth - 1)]


def _visible(folder: Path) -> list[Path]:
    return [entry for entry in folder.iterdir() if not entry.name.startswith(".")]


def _scans_among(entries: Sequence[Path]) -> list[Path]:
    names = {entry.name.lower() for entry in entries}
    return [entry for entry in entries if is_scan(entry) and not _has_header(entry.name.lower(), names)]


def _has_header(name: str, names: set[str]) -> bool:
    """A pair is listed once, by its header."""
    stem = re.sub(r"\.img(\.gz)?$", "", name)
    return stem != name and bool({f"{stem}.hdr", f"{stem}.hdr.gz"} & names)


def _spare_keys(scans: Sequence[Path]) -> list[Path]:
    """The .key files that lie beside their images."""
    keys = {scan for scan in scans if scan.suffix.lower() == ".key"}
    images = {(scan.parent, scan_id(scan)) for scan in scans if keys and scan not in keys}
    return sorted(key for key in keys if (key.parent, scan_id(key)) in images)


def _with_suffix(scans: Sequence[Path], suffix: str, folder: Path) -> list[Path]:
    """The scans whose names have all of the suffix's words. Those that end as it does come first."""
    wanted = _words(suffix)
    words = {scan: _words(scan_id(scan)) for scan in scans}
    having = [scan for scan in scans if set(wanted) <= set(words[scan])]
    if not having:
        endings = {name.kind if (name := bids.bids_name(s)) else scan_id(s).split("_")[-1] for s in scans}
        raise InputError(
            f'No scan in {folder.name} has "{suffix}" in its name. Set {options.SUFFIX} to one of: '
            f"{listing(sorted(endings), 20)}."
        )
    return [scan for scan in having if words[scan][-1] == wanted[-1]] or having


def _words(name: str) -> list[str]:
    return re.split(r"[_. ]+", caseless(name))


def locate(cells: Sequence[str], folders: Sequence[Path], table: str) -> list[Path | None]:
    """The file that each cell names, in the first of these folders that has it.

    A name may lack its ending. A file that does not exist is kept, and reported with the batch.
    """
    folders = list(dict.fromkeys(folders))
    names_in = cache(_entries_by_name)

    def find(cell: str) -> Path:
        relative = cell.strip('"').replace("\\", "/")
        files = [folder / relative for folder in folders]
        # Unlike Path's, these say False for a name that the file system rejects.
        exact = next(filter(os.path.exists, files), None)
        if exact and (not os.path.isdir(exact) or is_scan(exact)):  # noqa: PTH112
            return exact
        for file in files:
            scans = _scans_among(names_in(file.parent).get(caseless(file.name), ()))
            scans = sorted(set(scans) - set(_spare_keys(scans)))
            if len(scans) > 1:
                raise InputError(
                    f'In {table}, "{cell}" could be {" or ".join(scan.name for scan in scans)}. '
                    "Write the name with its ending."
                )
            if scans:
                return scans[0]
        return exact or files[0]

    return [None if is_missing(cell) else find(cell) for cell in cells]


def _entries_by_name(folder: Path) -> dict[str, list[Path]]:
    """Each entry of a folder under its name with and without its ending, in any letter case."""
    entries = defaultdict(list)
    with suppress(OSError, ValueError):
        for entry in _visible(folder):
            name = caseless(entry.name)
            for key in {name, name.removesuffix(".gz"), caseless(scan_id(entry))}:
                entries[key].append(entry)
    return entries
