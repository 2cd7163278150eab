"""Matching a table's IDs, and its visits, to the scans in a folder."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from brainpatterns import options
from brainpatterns.cohort.bids import are_repeats
from brainpatterns.cohort.names import Numbers, Words, standard, stretches, subject_numbers, words
from brainpatterns.cohort.visits import shape, visit_key, visits_in
from brainpatterns.io.reading import scan_id
from brainpatterns.text import caseless, listing

_TOO_LARGE_TO_STRAY = 3  # digits


@dataclass(frozen=True, eq=False)
class NamedScan:
    """A scan with the names of its subfolders and, last, its own: as `written`, and `standard`."""

    file: Path
    written: list[str]
    standard: list[str]
    numbers: Numbers

    @classmethod
    def of(cls, file: Path, folder: Path) -> "NamedScan":
        written = [*map(caseless, file.parts[len(folder.parts) : -1]), caseless(scan_id(file))]
        names = list(map(standard, written))
        return cls(file, written, names, Numbers.of(names))


@dataclass
class Matches:
    """The scans of each row, and the IDs or visits that are `absent` or `ambiguous`."""

    files: list[list[Path]]
    absent: list[str] = field(default_factory=list)
    ambiguous: dict[str, list[Path]] = field(default_factory=dict)
    unlisted: list[Path] = field(default_factory=list)
    unclear: list[Path] = field(default_factory=list)
    visits: Sequence[str] = ()

    @property
    def count(self) -> int:
        return len({file for files in self.files for file in files})

    @property
    def worth(self) -> tuple[int, int]:
        """More scans are better, and then fewer rows that share one."""
        return self.count, -sum(map(len, self.files))

    def notes(self, folder: Path) -> list[str]:
        notes = []
        if self.absent:
            notes.append(
                f"Left out, with no scan in {folder.name} ({len(self.absent)} IDs): {listing(self.absent)}."
            )
        if self.ambiguous:
            cases = [f"{id_} ({listing([s.name for s in own], 3)})" for id_, own in self.ambiguous.items()]
            notes.append(
                f"Left out as ambiguous, with several scans or a shared one ({len(cases)} IDs): "
                f"{listing(cases)}. A file column settles it, or a word of their names ({options.SUFFIX})."
            )
        if self.unlisted:
            names = [scan.name for scan in self.unlisted]
            notes.append(f"Left out, with no row in the table ({len(names)} scans): {listing(names)}.")
        if self.unclear:
            named = listing([scan.name for scan in self.unclear], 3)
            notes.append(f"It is unclear which number is the subject's in {named}. A file column settles it.")
        return notes


def match_rows(
    ids: Sequence[str], visit_columns: Iterable[Sequence[str]], scans: Sequence[NamedScan]
) -> Matches:
    """Each row's scans, by its ID and by the column of visits that finds most."""
    columns = list(visit_columns)
    repeated = {id_ for id_, count in Counter(ids).items() if count > 1} if columns else set()
    bare = {words(id_)[0] for id_ in ids if id_.isdecimal()}
    numbers = dict(zip(scans, subject_numbers([scan.numbers for scan in scans], bare), strict=True))
    claims = _claims(list(dict.fromkeys(filter(None, ids))), repeated, numbers)
    by_visit = (_by_visit(ids, visits, claims) for visits in columns)
    matches = max(filter(None, by_visit), key=lambda found: found.worth, default=None)
    matches = matches or _settled(ids, [claims.get(id_, []) for id_ in ids], ids)
    claimed = {file for files in (*matches.files, *matches.ambiguous.values()) for file in files}
    unlisted = [scan for scan in scans if scan.file not in claimed]
    matches.unlisted = [scan.file for scan in unlisted]
    matches.unclear = [
        scan.file for scan in unlisted if not numbers[scan] and bare.intersection(scan.numbers.each)
    ]
    return matches


def _claims(
    ids: Sequence[str], repeated: Collection[str], numbers: dict[NamedScan, str]
) -> dict[str, list[NamedScan]]:
    """Which of the scans, given with their subject `numbers`, each ID may have.

    The rules run from strict to loose, and a scan claimed under one is not offered to the next. An ID
    stops at the first that finds anything, unless it is `repeated` for several visits.
    """
    bare = {id_: words(id_)[0] for id_ in ids if id_.isdecimal()}

    def is_own(id_: str, scan: NamedScan) -> bool:
        return id_ not in bare or bare[id_] == numbers[scan]

    def is_own_part(id_: str, scan: NamedScan) -> bool:
        return is_own(id_, scan) and _shares_a_number(id_, scan)

    def parts(scan: NamedScan) -> set[Hashable]:
        return {(numbers[scan],), *(key for name in scan.standard for key in stretches(name))}

    rules: list[tuple[Callable, Callable, Callable]] = [
        (lambda id_: [caseless(id_)], lambda scan: scan.written, is_own),
        (_whole, lambda scan: map(words, scan.standard), is_own),
        (_whole, parts, is_own_part),
        (_shortened, _own_name, is_own),
    ]
    claims: dict[str, list[NamedScan]] = {id_: [] for id_ in ids}
    free = list(numbers)
    for id_keys, scan_keys, allows in rules:
        index = defaultdict(list)
        for id_ in ids if free else ():
            if not claims[id_] or id_ in repeated:
                for key in id_keys(id_):
                    index[key].append(id_)
        unclaimed = []
        for scan in free if index else ():
            owners = {id_ for key in scan_keys(scan) for id_ in index.get(key, ()) if allows(id_, scan)}
            for id_ in owners:
                claims[id_].append(scan)
            unclaimed += [] if owners else [scan]
        free = unclaimed if index else free
    return claims


def _whole(id_: str) -> list[Words]:
    return [key] if (key := words(standard(scan_id(id_) if "." in id_ else id_))) else []


def _shares_a_number(id_: str, scan: NamedScan) -> bool:
    """The ID T1 is a word of C5_T1, but that scan's number is 5."""
    own = [word for word in words(standard(id_)) if word.isdecimal()]
    return not (own and scan.numbers.each) or any(
        len(number) >= _TOO_LARGE_TO_STRAY or number in scan.numbers.each for number in own
    )


def _shortened(id_: str) -> list[Words]:
    """The parts of an ID that still say whose it is."""
    name = standard(id_)
    needed = set(Numbers.of([name]).each) or set(words(name)[:1])
    return [key for key in {*stretches(name), *[tuple(needed)] * (len(needed) == 1)} if needed <= set(key)]


def _own_name(scan: NamedScan) -> list[Words]:
    """A folder stands for the scan only if the names below it count nothing, as in s1/mri/T1."""
    counting = [n for n, name in enumerate(scan.standard) if re.search(r"\d", re.sub("t[12]", "", name))]
    return [words(name) for name in scan.standard[max(counting, default=0) :]]


def _by_visit(
    ids: Sequence[str], visits: Sequence[str], claims: dict[str, list[NamedScan]]
) -> Matches | None:
    """None if the scans' names do not count visits as this column does."""
    keys = {cell: visit_key(cell) for cell in set(visits)}
    known = set(keys.values()) - {()}
    shapes = set(map(shape, known))
    seen = {
        (id_, scan): {key for key in visits_in(scan.standard, id_, known) if shape(key) in shapes}
        for id_, scans in claims.items()
        for scan in scans
    }
    if not any(seen.values()):
        return None
    rows, found = Counter(ids), []
    for id_, cell in zip(ids, visits, strict=True):
        scans = claims.get(id_, [])
        # A subject with one visit often has no visit in the table, or none in the name.
        if (rows[id_] == 1 and not keys[cell]) or not any(seen[id_, scan] for scan in scans):
            found.append(scans)
        else:
            found.append([scan for scan in scans if keys[cell] in seen[id_, scan]])
    titles = [f"{id_} {cell}".strip() if id_ else "" for id_, cell in zip(ids, visits, strict=True)]
    matches = _settled(ids, found, titles)
    matches.visits = visits
    return matches


def _settled(ids: Sequence[str], found: Sequence[list[NamedScan]], titles: Sequence[str]) -> Matches:
    """A row keeps its scans if no other ID has them, and there is one or they are BIDS sessions or runs."""
    owners = defaultdict(set)
    for id_, scans in zip(ids, found, strict=True):
        for scan in scans:
            owners[scan].add(id_)
    matches = Matches([])
    for title, scans in zip(titles, found, strict=True):
        files = [scan.file for scan in scans]
        if any(len(owners[scan]) > 1 for scan in scans) or (len(files) > 1 and not are_repeats(files)):
            matches.ambiguous[title], files = files, []
        matches.files.append(files)
    matches.absent = list(dict.fromkeys(t for t, scans in zip(titles, found, strict=True) if t and not scans))
    return matches
