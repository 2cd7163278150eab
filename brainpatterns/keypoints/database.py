"""A cohort's keypoints with its table, as one file."""

import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from brainpatterns.cohort.people import named_people, people_codes, scans_of_people
from brainpatterns.cohort.table import Cohort
from brainpatterns.errors import InputError
from brainpatterns.io import storage
from brainpatterns.io.atomic import real
from brainpatterns.io.growing import can_grow
from brainpatterns.io.output_file import Saved, check_target
from brainpatterns.io.revision import Revisions
from brainpatterns.io.storage import Arrays, Contents, nest, unnest
from brainpatterns.keypoints.forest import Forest, as_one
from brainpatterns.keypoints.lattice import Lattice
from brainpatterns.keypoints.neighbours import Index, Points, geometry_weight
from brainpatterns.keypoints.parts import NO_KEYPOINTS, Part, fingerprint_of
from brainpatterns.keypoints.signatures import Signer
from brainpatterns.keypoints.space import KeySpace, points_in
from brainpatterns.parallel.cache import cache_folder, digest, trim
from brainpatterns.preprocess.quality import quality_row
from brainpatterns.preprocess.recipe import Recipe
from brainpatterns.preprocess.recognition import Brains, brain_codes, surveyed
from brainpatterns.preprocess.unseen import Unseen
from brainpatterns.text import caseless, listing

KIND = "KeypointKDE database"
_WEIGHED_KEYPOINTS = 200_000


@dataclass(frozen=True, eq=False)
class Entry:
    """One scan's row of the table, whose it is if that is known, and what `KeySpace.measure` made of it."""

    id: str
    person: str
    cells: Mapping[str, str]
    measured: Arrays


@dataclass(frozen=True, eq=False)
class Database:
    """A cohort's keypoints and label columns. One database answers for every column.

    Attributes
    ----------
    persons
        Whose each scan is by name, or "".
    keeps_all_columns
        Whether the tables that are added later bring their other columns too.
    parts
        The keypoints of those who were built together, then of each addition.
    file
        The name of the file that it was read from, if it was.
    revisions
        How that file stood then. Changed copies share it.
    removed
        The IDs that `remove_subjects` has taken out since, and whether each may be part of the reference.
    outside_reference
        The IDs of the scans that are known to be no part of it.

    Examples
    --------
    >>> len(database), list(database.columns)
    (32, ['group', 'loss'])
    """

    space: KeySpace
    ids: list[str]
    persons: list[str]
    columns: dict[str, list[str]]
    keeps_all_columns: bool
    parts: tuple[Part, ...]
    file: str | None = None
    revisions: Revisions = field(default_factory=Revisions)
    removed: Mapping[str, bool] = field(default_factory=dict)
    outside_reference: Sequence[str] = ()

    @classmethod
    def assemble(cls, space: KeySpace, entries: Iterable[Entry], keeps_all_columns: bool) -> "Database":
        database = cls(space, [], [], {}, keeps_all_columns, ()).extended(entries)
        if not database.ids:
            raise InputError("That would leave the database with no subjects. Delete the file instead.")
        return database

    def extended(self, entries: Iterable[Entry]) -> "Database":
        """A copy with these as a part of their own. No other part is read."""
        ids, persons, rows = [*self.ids], [*self.persons], []

        def measured() -> Iterator[Arrays]:
            for entry in entries:
                ids.append(entry.id)
                persons.append(entry.person)
                rows.append((1, {name: [cell] for name, cell in entry.cells.items()}))
                yield entry.measured

        if (part := Part.of(measured(), len(self))) is None:
            return self
        columns = _stacked([(len(self), self.columns), *rows])
        return replace(self, ids=ids, persons=persons, columns=columns, parts=(*self.parts, part), file=None)

    def following(self, earlier: "Database") -> "Database":
        """As a changed copy of another, with what that knew of its file and its reference."""
        outside = sorted(set(earlier.outside_reference) & set(self.ids))
        return replace(self, revisions=earlier.revisions, removed=earlier.removed, outside_reference=outside)

    def __len__(self) -> int:
        return len(self.ids)

    def joined(self, name: str) -> np.ndarray:
        """One of the parts' arrays, for all subjects."""
        arrays = [part.arrays[name] for part in self.parts]
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many keypoints each subject has in `index`."""
        return self.joined("sizes")

    @cached_property
    def copy_sizes(self) -> np.ndarray:
        """How many weak keypoints each scan's copy by a simulated scanner has, if one was made."""
        return self.joined("copy_sizes")

    @cached_property
    def acquisitions(self) -> np.ndarray:
        """Each scan's voxel sizes, and whether it shows the head. NaN where unknown."""
        return self.joined("acquisitions")

    @property
    def thumbnails(self) -> np.ndarray:
        return self.joined("thumbnails")

    @cached_property
    def fingerprints(self) -> list[str]:
        return [fingerprint for part in self.parts for fingerprint in part.fingerprints]

    @property
    def keypoint_count(self) -> int:
        return sum(part.keypoint_count for part in self.parts)

    @cached_property
    def index(self) -> Index | Forest:
        return as_one([part.index for part in self.parts])

    @cached_property
    def weight(self) -> float:
        """Of geometry against appearance in the distance between keypoints."""
        if len(self.parts) == 1:
            return self.parts[0].weight
        points = self.index.points
        rows = np.linspace(0, len(points) - 1, min(len(points), _WEIGHED_KEYPOINTS), dtype=np.int64)
        return geometry_weight(points[rows])

    def check(self) -> None:
        """Raise InputError now if any of its file is damaged, not only when that array is needed."""
        for part in self.parts:
            dict(part.arrays)

    @cached_property
    def key(self) -> str:
        """A hash of the keypoints and who they belong to, but not of the labels."""
        sizes = self.joined("weak_sizes"), self.copy_sizes
        return digest(self.space.key, self.fingerprints, *sizes, self.people)

    @cached_property
    def people(self) -> np.ndarray:
        """A code per subject, shared by scans of one person, whether a name or the brain itself says so."""
        names = named_people(self.persons).tolist()
        return people_codes(names, self.fingerprints, self.same_brain.tolist())

    @cached_property
    def same_brain(self) -> np.ndarray:
        built = self.parts[0].arrays
        if len(self.parts) == 1 and "same_brain" in built:
            return built["same_brain"]
        if "closest" in self.parts[-1].arrays:
            return brain_codes(self.joined("closest"), len(self), float(built["survey/least"]))
        return self.brains(by_thumbnail=self.space.from_scans).codes()

    def scans_of_brain(self, measured: Arrays, brains: Callable[[bool], Brains]) -> np.ndarray:
        """Which subjects are scans of the same brain as a measured scan or `.key` file.

        `brains` stands for the method of that name, which is slow enough for the caller to keep.
        """
        by_thumbnail = "thumbnail" in measured
        signature = self.signer(by_thumbnail).of(measured)
        same_keypoints = np.array(self.fingerprints) == fingerprint_of(points_in(measured))
        return brains(by_thumbnail).matches(signature) | same_keypoints

    def brains(self, by_thumbnail: bool) -> Brains:
        """Every subject's signature: from their thumbnail, or else from their keypoints."""
        return self.signer(by_thumbnail).brains(map(self.measured, range(len(self))))

    def signer(self, by_thumbnail: bool) -> Signer:
        return self._thumbnail_signer if by_thumbnail else Signer(self.space, self.plain_lattice.to_arrays())

    @cached_property
    def _thumbnail_signer(self) -> Signer:
        places = map(self._place, range(len(self))[surveyed(len(self))])
        mean = np.mean([part.arrays["thumbnails"][row] for part, row in places], axis=0)
        return Signer(self.space, {"thumbnail": mean})

    @cached_property
    def plain_lattice(self) -> Lattice:
        return self.lattice(with_weak=False)

    def lattice(self, with_weak: bool) -> Lattice:
        def compact_of(subject: int) -> np.ndarray:
            return self.space.compact(self.measured(subject), with_weak)

        return Lattice.over(self.space.grid, compact_of, len(self))

    def points(self, subject: int) -> Points:
        part, row = self._place(subject)
        return part.points(row)

    def measured(self, subject: int) -> dict[str, np.ndarray]:
        """What is kept of `KeySpace.measure`'s arrays."""
        part, row = self._place(subject)
        return part.measured(row, self.space.from_scans)

    def _place(self, subject: int) -> tuple[Part, int]:
        part = self.parts[bisect.bisect(self.parts, subject, key=lambda part: part.first) - 1]
        return part, subject - part.first

    def entries(self, subjects: Iterable[int]) -> Iterator[Entry]:
        for subject in subjects:
            cells = {name: column[subject] for name, column in self.columns.items()}
            yield Entry(self.ids[subject], self.persons[subject], cells, self.measured(subject))

    @property
    def summary(self) -> str:
        source = "" if self.space.from_scans else "the .key files of "
        size = scans_of_people(len(self), len(np.unique(self.people)))
        return f"{len(self)} subjects with {self.keypoint_count:,} keypoints, from {source}{size}."

    @property
    def disclosure(self) -> str:
        """What someone who is given the file can learn from it."""
        columns = f"the columns {listing(list(self.columns))}" if self.columns else "no other column"
        brains = " and brain at 4 mm" * self.space.from_scans
        return (
            f"The file reveals every ID, {columns}, and each person's keypoints{brains}, which can identify "
            "them. To share it safely, train a model from it and share that."
        )

    @property
    def removal_notes(self) -> list[str]:
        """What goes of the people who were `removed`, once it is saved, and what stays."""
        if not self.removed:
            return []
        notes = [
            f"Removed {listing(list(self.removed), len(self.removed))}: all their scans and cells. "
            "Saving also empties this computer's cache."
        ]
        if self.space.from_scans and any(self.removed.values()):
            notes.append(
                "Their share of the reference, if any, stays. That is the mean of up to 12 scans, and cannot "
                "be made anew from the database. To be rid of it, build the database again without them."
            )
        elif self.space.from_scans:
            notes.append("They had no share in the reference.")
        elif self.space.reference:
            notes.append("The reference image stays. If it shows them, build again with another.")
        return [*notes, "Earlier models, results and copies stay too, as do other computers' caches."]

    def save(self, path: str | Path) -> None:
        """Refuses if another run has changed the file since it was opened. See also `removal_notes`.

        If subjects have only been added since then, only they are written.
        """
        check_target(path, Saved.DATABASE)
        with self.revisions.saving(path):
            # A cache entry does not say whose it is, and some mix many people, so all must go.
            still_cached = trim(0) if self.removed else 0
            count, held = self.revisions.contents.get(real(path), (0, ""))
            saved = count if can_grow(path) and held == self._digest_of_first(count) else 0
            pieces = [self._contents(part) for part in self.parts[saved:]]
            storage.save_pieces(path, KIND, pieces, append=saved > 0)
            self._note_saved(path)
        if still_cached:
            raise InputError(
                f"{path} is saved, but the cache could not be emptied, and may still describe those who were "
                f"removed. Delete {cache_folder()}."
            )

    def _note_saved(self, path: str | Path) -> None:
        self.revisions.contents[real(path)] = len(self.parts), self._digest_of_first(len(self.parts))

    def _digest_of_first(self, parts: int) -> str:
        """Of all that the first parts put in a file, less the blanks in columns that later ones brought."""
        table = self._table(slice(sum(map(len, self.parts[:parts]))))
        table["columns"] = {name: cells for name, cells in table["columns"].items() if any(cells)}
        return digest([part.token for part in self.parts[:parts]], table, self.keeps_all_columns)

    def _table(self, rows: slice) -> dict[str, Any]:
        return {
            "ids": self.ids[rows],
            "persons": self.persons[rows],
            "columns": {name: cells[rows] for name, cells in self.columns.items()},
            "outside_reference": sorted(self._outside_reference.intersection(self.ids[rows])),
        }

    @cached_property
    def _outside_reference(self) -> set[str]:
        return set(self.outside_reference)

    def _contents(self, part: Part) -> Contents:
        manifest = self._table(slice(part.first, part.first + len(part)))
        manifest |= {name: getattr(part, name) for name in ("fingerprints", "weight", "keypoint_count")}
        if part.first:
            return Contents(manifest, part.arrays, part.arrays)
        manifest |= {"keeps_all_columns": self.keeps_all_columns, "space": self.space.to_json()}
        reference = nest("reference", self.space.to_arrays())
        return Contents(manifest, {**part.arrays, **reference}, part.arrays.keys() - reference)


def open_database(path: str | Path) -> Database:
    """Open a database. Each array is checked and mapped into memory when it is first needed.

    Windows cannot replace a mapped file. `remove_subjects` returns a copy, and so may `add_subjects`, so
    drop this one before saving them over it.

    Examples
    --------
    >>> database.save("demo.bpkeys")
    >>> api.open_database("demo.bpkeys").ids[:2]
    ['sim001', 'sim002']
    """
    revisions = Revisions()
    revisions.note(path)
    with storage.opened_pieces(path, KIND) as pieces:
        manifests, parts, ids = [piece.manifest for piece in pieces], [], list[str]()
        for own, piece in zip(manifests, pieces, strict=True):
            arrays = _from_format_1(own, dict(piece)) if own["format"] == 1 else piece
            parts.append(
                Part(len(ids), own["fingerprints"], own["weight"], arrays, own.get("keypoint_count"))
            )
            ids += own["ids"]
        database = Database(
            KeySpace.from_stored(manifests[0]["space"], unnest("reference", pieces[0])),
            ids,
            [person for own in manifests for person in own["persons"]],
            _stacked([(len(own["ids"]), own["columns"]) for own in manifests]),
            manifests[0]["keeps_all_columns"],
            tuple(parts),
            Path(path).name,
            revisions,
            outside_reference=sorted(id_ for own in manifests for id_ in own.get("outside_reference", ())),
        )
    database._note_saved(path)
    return database


def _from_format_1(manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> Arrays:
    """The manifest is brought up to date in place."""
    ids = manifest["ids"]
    manifest["space"]["recipe"] = Recipe(None, outdated=not manifest["space"]["key_kind"]).to_json()
    manifest |= {
        "persons": Cohort(ids, [Path()] * len(ids), manifest["columns"]).persons,
        "keeps_all_columns": True,
    }
    renamed = {"weak": arrays.pop("extras"), "weak_sizes": arrays.pop("extra_sizes")}
    unknown = {"acquisitions": np.full((len(ids), 4), np.nan), "cuts": np.array([Unseen().cuts] * len(ids))}
    unknown |= {"qualities": np.array([quality_row({})] * len(ids)), "copy_sizes": np.zeros(len(ids), int)}
    return arrays | renamed | unknown | {"copies": NO_KEYPOINTS}


def _stacked(tables: Sequence[tuple[int, Mapping[str, list[str]]]]) -> dict[str, list[str]]:
    """Tables, each with its length, may lack a column or spell its heading in another letter case."""
    headings: dict[str, str] = {}
    start, total = 0, sum(length for length, _ in tables)
    columns: dict[str, list[str]] = defaultdict(lambda: [""] * total)
    for length, table in tables:
        for name, cells in table.items():
            columns[headings.setdefault(caseless(name), name)][start : start + length] = cells
        start += length
    return dict(columns)
