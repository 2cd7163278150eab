"""The keypoints of subjects who entered a database together. Once made, a part never changes."""

import uuid
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from brainpatterns.io.storage import Arrays, Piece, arrays_of, nest
from brainpatterns.keypoints.neighbours import Index, Points, geometry_weight
from brainpatterns.keypoints.sift.compact import COMPACT, FAINT
from brainpatterns.keypoints.space import points_in
from brainpatterns.parallel.cache import digest
from brainpatterns.parallel.spool import Spool
from brainpatterns.preprocess.quality import quality_row

NO_KEYPOINTS = np.empty(0, COMPACT)


@dataclass(frozen=True, eq=False)
class Part:
    """
    Attributes
    ----------
    first
        The number of its first subject in the database.
    fingerprints
        A hash of each subject's keypoints.
    weight
        Of geometry against appearance in the distance between its keypoints.
    arrays
        As docs/formats.md lists them. Asking for one may read it all, to check it.
    known_count
        `keypoint_count`, if it has been worked out before.
    token
        Tells it from every other part in this process.
    """

    first: int
    fingerprints: list[str]
    weight: float
    arrays: Arrays
    known_count: int | None = None
    token: uuid.UUID = field(default_factory=uuid.uuid4)

    @classmethod
    def of(cls, cohort: Iterable[Arrays], first: int) -> "Part | None":
        """From what `KeySpace.measure` made of each subject, if there are any."""
        spools: dict[str, Spool] = defaultdict(Spool)
        fingerprints = []
        for measured in cohort:
            for name, array in _kept(measured).items():
                spools[name].append(array)
            fingerprints.append(fingerprint_of(points_in(measured)))
        if not fingerprints:
            return None
        arrays, count = {name: spool.joined() for name, spool in spools.items()}, len(fingerprints)
        arrays["thumbnails"] = arrays["thumbnails"].reshape(count, arrays["thumbnails"].size // count)
        subjects = np.arange(first, first + count, dtype=np.int32)
        index = Index.build(points_in(arrays), np.repeat(subjects, arrays["sizes"]))
        return cls(first, fingerprints, geometry_weight(index.points), arrays | index_arrays(index))

    def __len__(self) -> int:
        return len(self.fingerprints)

    @cached_property
    def index(self) -> Index:
        return index_in(self.arrays)

    @cached_property
    def keypoint_count(self) -> int:
        if self.known_count is not None:
            return self.known_count
        return len(self.index.points) + int(np.count_nonzero(self.arrays["weak"]["channel"] // 2 <= FAINT))

    def points(self, row: int) -> Points:
        return self.index.points[self._by_subject[self._run("sizes", row)]]

    def measured(self, row: int, from_scans: bool) -> dict[str, np.ndarray]:
        """What is kept of `KeySpace.measure`'s arrays for one of its subjects, counted from its first."""
        own, measured = self.arrays, nest("points", arrays_of(self.points(row)))
        measured |= {"acquisition": own["acquisitions"][row], "cuts": own["cuts"][row]}
        if not from_scans:
            return measured
        measured |= {"thumbnail": own["thumbnails"][row], "quality": own["qualities"][row]}
        if own["copy_sizes"][row]:
            measured["copy/weak"] = self._rows("copies", self._run("copy_sizes", row))
        return measured | {"weak": self._rows("weak", self._run("weak_sizes", row))}

    def _rows(self, name: str, run: slice) -> np.ndarray:
        return self.arrays.rows(name, run) if isinstance(self.arrays, Piece) else self.arrays[name][run]

    def _run(self, sizes: str, row: int) -> slice:
        start = int(self.arrays[sizes][:row].sum())
        return slice(start, start + self.arrays[sizes][row])

    @cached_property
    def _by_subject(self) -> np.ndarray:
        # NumPy sorts short integers in linear time.
        narrow = self.index.subject.astype(np.min_scalar_type(self.first + len(self)))
        return np.argsort(narrow, kind="stable")


def _kept(measured: Arrays) -> dict[str, np.ndarray]:
    points = points_in(measured)
    weak, copy = measured.get("weak", NO_KEYPOINTS), measured.get("copy/weak", NO_KEYPOINTS)
    return nest("points", arrays_of(points)) | {
        "sizes": np.array([len(points)]),
        "weak": weak,
        "weak_sizes": np.array([len(weak)]),
        "copies": copy,
        "copy_sizes": np.array([len(copy)]),
        "thumbnails": measured.get("thumbnail", np.empty(0, np.uint8)),
        "acquisitions": measured["acquisition"][None],
        "cuts": measured["cuts"][None],
        "qualities": measured.get("quality", quality_row({}))[None],
    }


def index_arrays(index: Index) -> dict[str, np.ndarray]:
    tree = {"subject": index.subject, "leaves": index.leaves, "boxes": index.boxes}
    return nest("points", arrays_of(index.points)) | tree


def index_in(arrays: Arrays) -> Index:
    return Index(points_in(arrays), arrays["subject"], arrays["leaves"], arrays["boxes"])


def fingerprint_of(points: Points) -> str:
    return digest(np.sort(points.scale), points.descriptor.sum(axis=0, dtype=np.int64))[:16]
