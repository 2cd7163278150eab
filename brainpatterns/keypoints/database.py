"""A cohort's keypoints with its table, as one file."""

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
from brainpatterns.io.output_file import Saved, check_target
from brainpatterns.io.revision import Revisions
from brainpatterns.io.storage import Arrays, arrays_of, nest, unnest
from brainpatterns.keypoints.lattice import Lattice
from brainpatterns.keypoints.neighbours import Index, Points, geometry_weight
from brainpatterns.keypoints.sift.compact import COMPACT, FAINT
from brainpatterns.keypoints.space import KeySpace, points_in
from brainpatterns.parallel.cache import cache_folder, digest, trim
from brainpatterns.parallel.spool import Spool
from brainpatterns.preprocess.quality import quality_row
from brainpatterns.preprocess.recipe import Recipe
from brainpatterns.preprocess.recognition import SIGNATURE_LENGTH, Brains, ThumbnailSignatures
from brainpatterns.preprocess.unseen import Unseen
from brainpatterns.text import caseless, listing

KIND = "KeypointKDE database"
_TABLE = ("ids", "persons", "columns", "keeps_all_columns")
_BY_SUBJECT = (
    "sizes",
    "weak",
    "weak_sizes",
    "thumbnails",
    "acquisitions",
    "cuts",
    "qualities",
    "copies",
    "copy_sizes",
)
_NONE = np.empty(0, COMPACT)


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
    sizes, weak_sizes, copy_sizes
        How many keypoints each subject has in `index`, in `weak`, and in `copies`: the weak keypoints of
        their scan's copy by a simulated scanner, if one was made.
    acquisitions
        Each scan's voxel sizes, and whether it shows the head. NaN where unknown.
    cuts
        Each scan's `Unseen.cuts`.
    qualities
        Each scan's `quality_row`.
    fingerprints
        A hash of each subject's keypoints.
    weight
        Of geometry against appearance in the distance between keypoints.
    known_brains
        `same_brain`, if it has been worked out before.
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
    fingerprints: list[str]
    index: Index
    weight: float
    sizes: np.ndarray
    weak: np.ndarray
    weak_sizes: np.ndarray
    thumbnails: np.ndarray
    acquisitions: np.ndarray
    cuts: np.ndarray
    qualities: np.ndarray
    copies: np.ndarray
    copy_sizes: np.ndarray
    known_brains: np.ndarray | None = None
    file: str | None = None
    revisions: Revisions = field(default_factory=Revisions)
    removed: Mapping[str, bool] = field(default_factory=dict)
    outside_reference: Sequence[str] = ()

    @classmethod
    def assemble(cls, space: KeySpace, entries: Iterable[Entry], keeps_all_columns: bool) -> "Database":
        spools: dict[str, Spool] = defaultdict(Spool)
        ids, persons, rows, fingerprints = [], [], [], []
        for entry in entries:
            points, weak = points_in(entry.measured), entry.measured.get("weak", _NONE)
            copy = entry.measured.get("copy/weak", _NONE)
            parts = {
                "copies": copy,
                "copy_sizes": np.array([len(copy)]),
                "qualities": entry.measured.get("quality", quality_row({}))[None],
                "sizes": np.array([len(points)]),
                "weak": weak,
                "weak_sizes": np.array([len(weak)]),
                "thumbnails": entry.measured.get("thumbnail", np.empty(0, np.uint8)),
                "acquisitions": entry.measured["acquisition"][None],
                "cuts": entry.measured["cuts"][None],
            }
            for name, array in (nest("points", arrays_of(points)) | parts).items():
                spools[name].append(array)
            ids.append(entry.id)
            persons.append(entry.person)
            rows.append(entry.cells)
            fingerprints.append(fingerprint_of(points))
        if not ids:
            raise InputError("That would leave the database with no subjects. Delete the file instead.")
        arrays = {name: spool.joined() for name, spool in spools.items()}
        arrays["thumbnails"] = arrays["thumbnails"].reshape(len(ids), len(parts["thumbnails"]))
        index = Index.build(
            points_in(arrays), np.repeat(np.arange(len(ids), dtype=np.int32), arrays["sizes"])
        )
        by_subject: dict[str, Any] = {name: arrays[name] for name in _BY_SUBJECT}
        table = ids, persons, _as_columns(rows), keeps_all_columns
        return cls(space, *table, fingerprints, index, geometry_weight(index.points), **by_subject)

    def following(self, earlier: "Database") -> "Database":
        """As a changed copy of another, with what that knew of its file and its reference."""
        outside = sorted(set(earlier.outside_reference) & set(self.ids))
        return replace(self, revisions=earlier.revisions, removed=earlier.removed, outside_reference=outside)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def keypoint_count(self) -> int:
        return len(self.index.points) + int(np.count_nonzero(self.weak["channel"] // 2 <= FAINT))

    @cached_property
    def key(self) -> str:
        """A hash of the keypoints and who they belong to, but not of the labels."""
        return digest(self.space.key, self.fingerprints, self.weak_sizes, self.copy_sizes, self.people)

    @cached_property
    def people(self) -> np.ndarray:
        """A code per subject, shared by scans of one person, whether a name or the brain itself says so."""
        names = named_people(self.persons).tolist()
        return people_codes(names, self.fingerprints, self.same_brain.tolist())

    @cached_property
    def same_brain(self) -> np.ndarray:
        if self.known_brains is not None:
            return self.known_brains
        return self.brains(by_thumbnail=self.space.from_scans).codes()

    def scans_of_brain(self, measured: Arrays, brains: Callable[[bool], Brains]) -> np.ndarray:
        """Which subjects are scans of the same brain as a measured scan or `.key` file.

        `brains` stands for the method of that name, which is slow enough for the caller to keep.
        """
        by_thumbnail = "thumbnail" in measured
        signature = (
            self._thumbnail_signatures.of(measured["thumbnail"])
            if by_thumbnail
            else self._signature(measured)
        )
        same_keypoints = np.array(self.fingerprints) == fingerprint_of(points_in(measured))
        return brains(by_thumbnail).matches(signature) | same_keypoints

    def brains(self, by_thumbnail: bool) -> Brains:
        """Every subject's signature: from their thumbnail, or else from their keypoints."""
        if by_thumbnail:
            return self._thumbnail_signatures.brains()
        return Brains.of(np.array([self._signature(self.measured(n)) for n in range(len(self))], np.float32))

    @cached_property
    def _thumbnail_signatures(self) -> ThumbnailSignatures:
        assert self.space.thumbnails is not None
        return ThumbnailSignatures(self.space.thumbnails.mask, self.thumbnails)

    def _signature(self, measured: Arrays) -> np.ndarray:
        # Most features are zero, so wrapping them onto a shorter row loses little.
        features = self.plain_lattice.features(self.space.compact(measured, with_weak=False))
        padded = np.pad(features, (0, -len(features) % SIGNATURE_LENGTH))
        return padded.reshape(-1, SIGNATURE_LENGTH).sum(axis=0)

    @cached_property
    def plain_lattice(self) -> Lattice:
        return self.lattice(with_weak=False)

    def lattice(self, with_weak: bool) -> Lattice:
        def compact_of(subject: int) -> np.ndarray:
            return self.space.compact(self.measured(subject), with_weak)

        return Lattice.over(self.space.grid, compact_of, len(self))

    def points(self, subject: int) -> Points:
        return self.index.points[self._rows_by_subject[subject]]

    def measured(self, subject: int) -> dict[str, np.ndarray]:
        """What is kept of `KeySpace.measure`'s arrays."""
        arrays = nest("points", arrays_of(self.points(subject)))
        arrays |= {"acquisition": self.acquisitions[subject], "cuts": self.cuts[subject]}
        if not self.space.from_scans:
            return arrays
        weak_end, copy_end = self._ends[subject]
        arrays |= {"thumbnail": self.thumbnails[subject], "quality": self.qualities[subject]}
        if self.copy_sizes[subject]:
            arrays["copy/weak"] = self.copies[copy_end - self.copy_sizes[subject] : copy_end]
        return arrays | {"weak": self.weak[weak_end - self.weak_sizes[subject] : weak_end]}

    def entries(self, subjects: Iterable[int]) -> Iterator[Entry]:
        for subject in subjects:
            cells = {name: column[subject] for name, column in self.columns.items()}
            yield Entry(self.ids[subject], self.persons[subject], cells, self.measured(subject))

    @cached_property
    def _rows_by_subject(self) -> list[np.ndarray]:
        # NumPy sorts short integers in linear time.
        narrow = self.index.subject.astype(np.min_scalar_type(len(self)))
        return np.split(np.argsort(narrow, kind="stable"), np.cumsum(self.sizes)[:-1])

    @cached_property
    def _ends(self) -> np.ndarray:
        return np.cumsum(np.c_[self.weak_sizes, self.copy_sizes], axis=0)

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
        """Refuses if another run has changed the file since it was opened. See also `removal_notes`."""
        manifest = {
            name: getattr(self, name) for name in (*_TABLE, "fingerprints", "weight", "outside_reference")
        }
        index, by_subject = self.index, {name: getattr(self, name) for name in _BY_SUBJECT}
        large = nest("points", arrays_of(index.points)) | {"subject": index.subject} | by_subject
        small = {"leaves": index.leaves, "boxes": index.boxes, "same_brain": self.same_brain}
        arrays = large | small | nest("reference", self.space.to_arrays())
        check_target(path, Saved.DATABASE)
        with self.revisions.saving(path):
            # A cache entry does not say whose it is, and some mix many people, so all must go.
            still_cached = trim(0) if self.removed else 0
            storage.save(path, KIND, manifest | {"space": self.space.to_json()}, arrays, large)
        if still_cached:
            raise InputError(
                f"{path} is saved, but the cache could not be emptied, and may still describe those who were "
                f"removed. Delete {cache_folder()}."
            )


def open_database(path: str | Path) -> Database:
    """Open a database by mapping it into memory.

    Windows cannot replace a mapped file. The databases that `add_subjects` and `remove_subjects` return
    are copies, so drop this one before saving them over it.

    Examples
    --------
    >>> database.save("demo.bpkeys")
    >>> api.open_database("demo.bpkeys").ids[:2]
    ['sim001', 'sim002']
    """
    revisions = Revisions()
    revisions.note(path)
    with storage.opened(path, KIND) as (manifest, arrays):
        if manifest["format"] == 1:
            manifest, arrays = _from_format_1(manifest, dict(arrays))
        fields: dict[str, Any] = {name: arrays[name] for name in _BY_SUBJECT}
        fields |= {name: manifest[name] for name in (*_TABLE, "fingerprints", "weight")}
        fields["outside_reference"] = manifest.get("outside_reference", ())
        space = KeySpace.from_stored(manifest["space"], unnest("reference", arrays))
        index = Index(points_in(arrays), arrays["subject"], arrays["leaves"], arrays["boxes"])
        return Database(
            space,
            index=index,
            known_brains=arrays.get("same_brain"),
            file=Path(path).name,
            revisions=revisions,
            **fields,
        )


def _from_format_1(manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> tuple[dict[str, Any], Arrays]:
    ids = manifest["ids"]
    manifest["space"]["recipe"] = Recipe(None, outdated=not manifest["space"]["key_kind"]).to_json()
    manifest |= {
        "persons": Cohort(ids, [Path()] * len(ids), manifest["columns"]).persons,
        "keeps_all_columns": True,
    }
    renamed = {"weak": arrays.pop("extras"), "weak_sizes": arrays.pop("extra_sizes")}
    unknown = {"acquisitions": np.full((len(ids), 4), np.nan), "cuts": np.array([Unseen().cuts] * len(ids))}
    unknown |= {"qualities": np.array([quality_row({})] * len(ids)), "copy_sizes": np.zeros(len(ids), int)}
    return manifest, arrays | renamed | unknown | {"copies": _NONE}


def fingerprint_of(points: Points) -> str:
    return digest(np.sort(points.scale), points.descriptor.sum(axis=0, dtype=np.int64))[:16]


def _as_columns(rows: Sequence[Mapping[str, str]]) -> dict[str, list[str]]:
    """Rows from different tables may lack a column, or spell its heading in another letter case."""
    headings: dict[str, str] = {}
    columns: dict[str, list[str]] = defaultdict(lambda: [""] * len(rows))
    for number, row in enumerate(rows):
        for name, cell in row.items():
            columns[headings.setdefault(caseless(name), name)][number] = cell
    return dict(columns)
