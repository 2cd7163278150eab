"""A cohort's keypoints with its table, as one file."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from brainpatterns.cohort.choice import people_codes
from brainpatterns.errors import InputError
from brainpatterns.io import storage
from brainpatterns.io.storage import Arrays, arrays_of, nest, unnest
from brainpatterns.keypoints.neighbours import Index, Points, geometry_weight
from brainpatterns.keypoints.sift.compact import COMPACT
from brainpatterns.keypoints.space import KeySpace, points_in
from brainpatterns.parallel.cache import digest
from brainpatterns.parallel.spool import Spool
from brainpatterns.text import caseless

_KIND = "KeypointKDE database"
_NONE = np.empty(0, COMPACT)


@dataclass(frozen=True, eq=False)
class Entry:
    """One scan's row of the table, and what `KeySpace.describe` made of it."""

    id: str
    cells: Mapping[str, str]
    measured: Arrays


@dataclass(frozen=True, eq=False)
class Database:
    """Every label column is kept, so one database answers for all of them.

    Attributes
    ----------
    sizes, weak_sizes
        How many keypoints each subject has in `index`, and how many marks in `weak`.
    fingerprints
        A hash of each subject's keypoints.
    weight
        Of geometry against appearance in the distance between keypoints.
    """

    space: KeySpace
    ids: list[str]
    columns: dict[str, list[str]]
    fingerprints: list[str]
    index: Index
    weight: float
    sizes: np.ndarray
    weak: np.ndarray
    weak_sizes: np.ndarray
    thumbnails: np.ndarray

    @classmethod
    def assemble(cls, space: KeySpace, entries: Iterable[Entry]) -> "Database":
        spools: dict[str, Spool] = defaultdict(Spool)
        ids, rows, fingerprints, sizes, weak_sizes = [], [], [], [], []
        for entry in entries:
            points = points_in(entry.measured)
            weak = entry.measured.get("weak", _NONE)
            thumbnail = entry.measured.get("thumbnail", np.empty(0, np.uint8))
            for name, array in (arrays_of(points) | {"weak": weak, "thumbnails": thumbnail}).items():
                spools[name].append(array)
            ids.append(entry.id)
            rows.append(entry.cells)
            fingerprints.append(
                digest(np.sort(points.scale), points.descriptor.sum(axis=0, dtype=np.int64))[:16]
            )
            sizes.append(len(points))
            weak_sizes.append(len(weak))
        if not ids:
            raise InputError("That would leave the database with no subjects. Delete the file instead.")
        arrays = {name: spool.joined() for name, spool in spools.items()}
        weak, thumbnails = arrays.pop("weak"), arrays.pop("thumbnails").reshape(len(ids), len(thumbnail))
        index = Index.build(Points(**arrays), np.repeat(np.arange(len(ids), dtype=np.int32), sizes))
        weight = geometry_weight(index.points)
        counts = np.array(sizes), weak, np.array(weak_sizes)
        return cls(space, ids, _as_columns(rows), fingerprints, index, weight, *counts, thumbnails)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def keypoint_count(self) -> int:
        return len(self.index.points) + len(self.weak)

    @cached_property
    def key(self) -> str:
        """A hash of the keypoints and who they belong to, but not of the labels."""
        return digest(self.space.key, self.fingerprints, self.weak_sizes, self.people)

    @cached_property
    def people(self) -> np.ndarray:
        return people_codes(self.columns, self.fingerprints)

    def points(self, subject: int) -> Points:
        return self.index.points[self._rows_by_subject[subject]]

    def weak_keypoints(self, subject: int) -> np.ndarray:
        end = self._weak_ends[subject]
        return self.weak[end - self.weak_sizes[subject] : end]

    def entries(self, subjects: Iterable[int]) -> Iterator[Entry]:
        for subject in subjects:
            more = {"weak": self.weak_keypoints(subject), "thumbnail": self.thumbnails[subject]}
            cells = {name: column[subject] for name, column in self.columns.items()}
            yield Entry(self.ids[subject], cells, nest("points", arrays_of(self.points(subject))) | more)

    def sample(self, most: int) -> np.ndarray:
        """Evenly chosen subjects."""
        return np.linspace(0, len(self) - 1, min(most, len(self))).round().astype(int)

    @cached_property
    def _rows_by_subject(self) -> list[np.ndarray]:
        # NumPy sorts short integers in linear time.
        narrow = self.index.subject.astype(np.min_scalar_type(len(self)))
        return np.split(np.argsort(narrow, kind="stable"), np.cumsum(self.sizes)[:-1])

    @cached_property
    def _weak_ends(self) -> np.ndarray:
        return np.cumsum(self.weak_sizes)

    def save(self, path: str | Path) -> None:
        manifest = {
            "space": self.space.to_json(),
            "ids": self.ids,
            "columns": self.columns,
            "fingerprints": self.fingerprints,
            "weight": self.weight,
        }
        index = self.index
        large = nest("points", arrays_of(index.points))
        large |= {"subject": index.subject, "weak": self.weak, "thumbnails": self.thumbnails}
        small = {
            "leaves": index.leaves,
            "boxes": index.boxes,
            "sizes": self.sizes,
            "weak_sizes": self.weak_sizes,
        }
        storage.save(path, _KIND, manifest, large | small | nest("reference", self.space.to_arrays()), large)


def open_database(path: str | Path) -> Database:
    """Open a database by mapping it into memory.

    Windows cannot replace a mapped file. The databases that `add_subjects` and `remove_subjects` return
    are copies, so drop this one before saving them over it.
    """
    with storage.opened(path, _KIND) as (manifest, arrays):
        return Database(
            KeySpace.from_stored(manifest["space"], unnest("reference", arrays)),
            manifest["ids"],
            manifest["columns"],
            manifest["fingerprints"],
            Index(points_in(arrays), arrays["subject"], arrays["leaves"], arrays["boxes"]),
            manifest["weight"],
            *(arrays[name] for name in ("sizes", "weak", "weak_sizes", "thumbnails")),
        )


def _as_columns(rows: Sequence[Mapping[str, str]]) -> dict[str, list[str]]:
    """Rows from different tables may lack a column, or spell its heading in another letter case."""
    headings: dict[str, str] = {}
    columns: dict[str, list[str]] = defaultdict(lambda: [""] * len(rows))
    for number, row in enumerate(rows):
        for name, cell in row.items():
            columns[headings.setdefault(caseless(name), name)][number] = cell
    return dict(columns)
