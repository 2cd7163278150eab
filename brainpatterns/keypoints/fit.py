"""Whether a scan lies where a cohort's do, as far as keypoints alone can tell."""

from dataclasses import dataclass

import numpy as np

from brainpatterns.errors import MisfitError
from brainpatterns.keypoints.database import Database
from brainpatterns.keypoints.forest import pooled
from brainpatterns.keypoints.neighbours import Index, Points
from brainpatterns.preprocess.measuring import evenly

_SAMPLED_SUBJECTS = 16
_MOST_AVERAGES = 8000
_AVERAGED_PEOPLE = 4
_PROBES = 250
_CLOSE_MM = 7.0
LOWEST_FIT = 0.2
_LARGEST_SHIFT_MM = 4.0  # aligned brains come out at about 1
_LEAST_OF_A_HALF = 0.25  # of the share of keypoints that the sample has there


@dataclass(frozen=True, eq=False)
class KeypointSample:
    """Keypoints typical of a cohort, to check the position of others against."""

    index: Index

    @classmethod
    def of_members(cls, database: Database) -> "KeypointSample":
        subjects = np.array(evenly(len(database), _SAMPLED_SUBJECTS))
        points = pooled([database.points(subject) for subject in subjects])
        return cls(Index.build(points, np.repeat(subjects, database.sizes[subjects])))

    @classmethod
    def averaged(cls, database: Database, threads: int = 1) -> "KeypointSample":
        """Each keypoint is the mean of look-alikes in several people, so that a model may hold it."""
        seeds = cls.of_members(database).index.points
        seeds = seeds[:: -(-len(seeds) // _MOST_AVERAGES)]
        rows = database.index.search(seeds, database.weight, 8 * _AVERAGED_PEOPLE, threads=threads)
        whose = np.where(rows < 0, -1, database.people[database.index.subject[rows]])
        first_of_person = ~np.tril(whose[:, :, None] == whose[:, None, :], -1).any(axis=2) & (rows >= 0)
        turn = np.cumsum(first_of_person, axis=1) * first_of_person
        taken = (turn > 0) & (turn <= _AVERAGED_PEOPLE)
        enough = taken.sum(axis=1) == _AVERAGED_PEOPLE
        alike = database.index.points[rows[enough][taken[enough]].reshape(-1, _AVERAGED_PEOPLE)]
        ranks = alike.descriptor.mean(axis=1).argsort(axis=1).argsort(axis=1).astype(np.uint8)
        return cls.of(
            Points(alike.position.mean(axis=1), alike.scale.mean(axis=1), alike.is_maximum[:, 0], ranks)
        )

    @classmethod
    def of(cls, points: Points) -> "KeypointSample":
        return cls(Index.build(points, np.zeros(len(points), int)))

    def check(self, points: Points, name: str, subject: int = -1) -> float:
        """The share of keypoints whose closest look-alike nearby is in the same place, if it is enough.

        In a scan that is out of place, the look-alikes are scattered or displaced. `subject` is left out.
        """
        probes = _probes(points)
        members = self.index.subject
        others = np.arange(members.max() + 1) != subject if subject in members else None
        best = self.index.search(probes, 0.0, 1, eligible=others)[:, 0]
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


def _probes(points: Points) -> Points:
    # By scale, which is as good as at random and does not depend on the order of the rows.
    return points[np.argsort(points.scale)[:: -(-len(points) // _PROBES)]]
