"""What keypoints alone tell about a scan: whether it lies where a database's do, and whose it is."""

from dataclasses import dataclass

import numpy as np

from brainpatterns.errors import MisfitError
from brainpatterns.io.storage import arrays_of
from brainpatterns.keypoints.database import Database
from brainpatterns.keypoints.neighbours import Index, Points

_PANEL_SUBJECTS = 16
_PROBES = 250
_CLOSE_MM = 7.0
LOWEST_FIT = 0.2
_LARGEST_SHIFT_MM = 4.0  # aligned brains come out at about 1
_LEAST_OF_A_HALF = 0.25  # of the share of keypoints that the panel has there


@dataclass(frozen=True, eq=False)
class Panel:
    """A few of a database's subjects, to check the position of others against."""

    index: Index

    @classmethod
    def of(cls, database: Database) -> "Panel":
        subjects = database.sample(_PANEL_SUBJECTS)
        parts = [arrays_of(database.points(subject)) for subject in subjects]
        points = Points(**{name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
        return cls(Index.build(points, np.repeat(subjects, database.sizes[subjects])))

    def check(self, points: Points, name: str, subject: int = -1) -> float:
        """The share of keypoints whose closest look-alike nearby is in the same place, if it is enough.

        In a scan that is out of place, the look-alikes are scattered or displaced. `subject` is left out.
        """
        probes = _probes(points)
        members = self.index.subject
        pool = np.arange(members.max() + 1) != subject if subject in members else None
        best = self.index.search(probes, 0.0, 1, pool=pool)[:, 0]
        offsets = (self.index.points.position[best] - probes.position)[best >= 0]
        fit = float(np.sum(np.linalg.norm(offsets, axis=1) < _CLOSE_MM) / len(probes))
        above = (points.position > np.median(self.index.points.position[::16], axis=0)).mean(axis=0)
        remedy = "Use a whole brain of the same modality, aligned as the others are, or give the scan itself."
        if fit < LOWEST_FIT:
            raise MisfitError(
                f"{name} does not fit the database: {fit:.0%} of its keypoints match in place, and "
                f"{LOWEST_FIT:.0%} are needed. {remedy}"
            )
        if (shift := np.linalg.norm(np.median(offsets, axis=0))) > _LARGEST_SHIFT_MM:
            raise MisfitError(
                f"{name} does not fit the database: it lies {shift:.0f} mm or more off. {remedy}"
            )
        if np.minimum(above, 1 - above).min() < _LEAST_OF_A_HALF / 2:
            raise MisfitError(f"{name} does not fit the database: half the brain has few keypoints. {remedy}")
        return fit


def same_scans(database: Database, points: Points, threads: int = 1) -> np.ndarray:
    """The subjects that are this very scan, even if it came as a `.key` file then and an image now."""
    probes = _probes(points, 40)
    rows = database.index.search(probes, database.weight, 5, threads=threads)
    probe, _ = np.nonzero(rows >= 0)
    twins = database.index.points[rows[rows >= 0]]
    in_place = np.linalg.norm(twins.position - probes.position[probe], axis=1) < 0.5
    alike = np.linalg.norm(twins.descriptor.astype(np.float32) - probes.descriptor[probe], axis=1) < 20
    matches = np.bincount(database.index.subject[rows[rows >= 0]][in_place & alike], minlength=len(database))
    return np.flatnonzero(matches >= len(probes) / 2)


def _probes(points: Points, most: int = _PROBES) -> Points:
    # By scale, which is as good as at random and does not depend on the order of the rows.
    return points[np.argsort(points.scale)[:: -(-len(points) // most)]]
