"""Finding the scans in a folder, and matching a table's IDs to them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path

from brainpatterns.errors import InputError
from brainpatterns.io.reading import is_scan, scan_id
from brainpatterns.text import caseless, listing

_DEEPEST = 4
_SPM_PREFIX = re.compile(r"([swrm]|[cp][1-6])+")
# Digits that come before the subject's number: SPM's tissue class, T1, the 1 of OAS1_0001, an ADNI site.
_NOT_THE_SUBJECT = re.compile(
    r"^[swrm]*[cp][1-6](?=[a-z]{2})|(?<![a-z])t[12](?!\d)|mni152|[a-z]\d(?=[_-]\d{3})|\d{3}_s_"
)

Keys = Callable[[str], set[Hashable]]


def list_scans(folder: Path) -> tuple[list[Path], list[str]]:
    """The scans in a folder or, if it has none, in its subfolders; and notes on any passed over."""
    try:
        scans = _scans_under(folder, _DEEPEST)
    except OSError as error:
        raise InputError(
            f"Cannot list {error.filename}: {error.strerror}. Check the folder's name."
        ) from error
    images = {(scan.parent, scan_id(scan)) for scan in scans if scan.suffix.lower() != ".key"}
    spare = [s for s in scans if s.suffix.lower() == ".key" and (s.parent, scan_id(s)) in images]
    notes = [
        f"Images were used instead of the .key files of the same name: {listing([s.name for s in spare])}."
    ]
    return sorted(set(scans) - set(spare)), notes if spare else []


def _scans_under(folder: Path, depth: int) -> list[Path]:
    entries = [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
    names = {entry.name.lower() for entry in entries}
    scans = [entry for entry in entries if is_scan(entry) and not _has_header(entry.name.lower(), names)]
    if scans or depth == 1:
        return scans
    return [scan for entry in entries if entry.is_dir() for scan in _scans_under(entry, depth - 1)]


def _has_header(name: str, names: set[str]) -> bool:
    """A pair is listed once, by its header."""
    stem = re.sub(r"\.img(\.gz)?$", "", name)
    return stem != name and bool({f"{stem}.hdr", f"{stem}.hdr.gz"} & names)


def match_ids(ids: Sequence[str], folder: Path) -> tuple[dict[str, Path], list[str]]:
    """The one scan that each ID belongs to, and notes on the unmatched and the ambiguous.

    The rules run from strict to loose, and a scan claimed under one is not offered to the next.
    """
    scans, notes = list_scans(folder)
    # In a folder per subject, the folder's name may be the ID.
    free = {scan: {scan_id(scan), *scan.relative_to(folder).parts[:-1]} for scan in scans}
    waiting = list(dict.fromkeys(ids))
    matched: dict[str, Path] = {}
    ambiguous: dict[str, list[Path]] = {}
    rules: list[tuple[Keys, Keys]] = [(_text, _text), (_whole, _whole), (_whole, _parts), (_parts, _whole)]
    for id_keys, scan_keys in rules:
        index = defaultdict(set)
        for scan, names in free.items():
            for key in set().union(*map(scan_keys, names)):
                index[key].add(scan)
        claims = {id_: sorted(set().union(*(index.get(key, ()) for key in id_keys(id_)))) for id_ in waiting}
        claimants = Counter(scan for found in claims.values() for scan in found)
        for id_, found in claims.items():
            if len(found) == 1 and claimants[found[0]] == 1:
                matched[id_] = found[0]
            elif found:
                ambiguous[id_] = found
        waiting = [id_ for id_ in waiting if not claims[id_]]
        free = {scan: names for scan, names in free.items() if scan not in claimants}
    if loose := [id_ for id_, scan in matched.items() if caseless(id_) != caseless(scan_id(scan))]:
        notes.append(
            f"IDs were matched to file names by resemblance, as {loose[0]} to {matched[loose[0]].name}."
        )
    if waiting:
        notes.append(f"Left out, with no scan in {folder.name} ({len(waiting)} IDs): {listing(waiting)}.")
    if ambiguous:
        cases = [f"{id_} ({listing([scan.name for scan in found], 3)})" for id_, found in ambiguous.items()]
        notes.append(
            f"Left out as ambiguous, with several scans or a shared one ({len(cases)} IDs): "
            f"{listing(cases)}. A file column settles it."
        )
    if free:
        notes.append(
            f"Left out, with no row in the table ({len(free)} scans): {listing([s.name for s in free])}."
        )
    return matched, notes


def _text(name: str) -> set[Hashable]:
    return {caseless(name)}


def _runs(text: str) -> tuple[str, ...]:
    """Runs of letters and of digits, without leading zeros."""
    return tuple(run.lstrip("0") or "0" for run in re.findall(r"\d+|[^\W\d_]+", text))


def _whole(name: str) -> set[Hashable]:
    runs = _runs(caseless(scan_id(name)))
    return {runs} if runs else set()


def _parts(name: str) -> set[Hashable]:
    """Every stretch of whole words in a name. Of bare numbers, only the subject's counts."""
    name = caseless(name)
    prefix = _SPM_PREFIX.match(name)
    parts: set[Hashable] = set()
    for skip in range(min(prefix.end(), 6) + 1 if prefix else 1):
        words = re.findall(r"[^\W_]+", name[skip:])[:16]
        for start in range(len(words)):
            stretches = (" ".join(words[start:end]) for end in range(start + 1, len(words) + 1))
            parts.update(_runs(stretch) for stretch in stretches if not stretch.isdecimal())
    if number := re.search(r"\d+", _NOT_THE_SUBJECT.sub(" ", name)):
        parts.add(_runs(number[0]))
    return parts
