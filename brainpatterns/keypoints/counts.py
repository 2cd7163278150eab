"""The published method: neighbours counted within each keypoint's best bandwidth (algorithm 2.2)."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from brainpatterns.keypoints.database import Database
from brainpatterns.keypoints.evidence import Evidence
from brainpatterns.keypoints.neighbours import NEIGHBOURS, Points
from brainpatterns.keypoints.significance import Bandwidths, NeighbourPool, false_discovery_rates
from brainpatterns.learning.calibration import Calibration, two_sided
from brainpatterns.learning.folds import deal_folds
from brainpatterns.parallel import cache
from brainpatterns.parallel.jobs import Run
from brainpatterns.progress import steps

KEPT = 216
_CALIBRATING_SUBJECTS = 120
_LONG_LIST = 200  # so that enough neighbours remain when some subjects may not vote
_PRIOR_NEIGHBOURS = 5.0  # of each class at every voxel, which pulls weak evidence back to 0.5


def neighbour_lists(
    database: Database,
    points: Points,
    eligible: np.ndarray,
    threads: int,
    count: int = NEIGHBOURS,
    local: bool = False,
) -> np.ndarray:
    """The subjects of each keypoint's nearest neighbours among the eligible ones, then -1."""
    pool = None if eligible.all() else eligible
    rows = database.index.search(points, database.weight, count, local=local, pool=pool, threads=threads)
    return np.where(rows < 0, -1, database.index.subject[rows]).astype(np.int32)


@dataclass(frozen=True, eq=False)
class MemberLists:
    """The lists of a database's own subjects. Each is searched for once, whatever the label or fold."""

    database: Database
    run: Run
    _long: dict[int, np.ndarray] = field(default_factory=dict)

    def of(self, subject: int, eligible: np.ndarray) -> np.ndarray:
        """`eligible` must leave out the subject's own person."""
        long = self._long_lists(subject)
        allowed = np.append(eligible, True)[long]
        rank = np.cumsum(allowed, axis=1, dtype=np.int16)
        enough = rank[:, -1] >= NEIGHBOURS
        lists = np.empty((len(long), NEIGHBOURS), np.int32)
        lists[enough] = long[allowed & (rank <= NEIGHBOURS) & enough[:, None]].reshape(-1, NEIGHBOURS)
        if not enough.all():
            points = self.database.points(subject)[~enough]
            lists[~enough] = neighbour_lists(self.database, points, eligible, self.run.cores)
        return lists

    def _long_lists(self, subject: int) -> np.ndarray:
        def search() -> dict[str, np.ndarray]:
            others = self.database.people != self.database.people[subject]
            points = self.database.points(subject)
            return {"lists": neighbour_lists(self.database, points, others, self.run.cores, _LONG_LIST)}

        if subject not in self._long:
            if len(self._long) > 3 * _CALIBRATING_SUBJECTS:
                self._long.clear()
            key = cache.digest("neighbours", self.database.key, int(subject))
            self._long[subject] = (cache.cached(key, search) if self.run.cache else search())["lists"]
        return self._long[subject]


@dataclass(frozen=True, eq=False)
class Selection:
    """Which keypoints count: the `kept` with the least p, or those that pass a false discovery rate."""

    kept: int = KEPT
    fdr: float | None = None
    chance_minima: np.ndarray | None = None

    def mask(self, bandwidths: Bandwidths) -> np.ndarray:
        if self.fdr is not None and self.chance_minima is not None:
            return false_discovery_rates(bandwidths.p, self.chance_minima) <= self.fdr
        # Ties go by the counts themselves, so that the order of a file's rows does not matter.
        return np.argsort(np.lexsort((bandwidths.positives, bandwidths.k, bandwidths.p))) < self.kept

    def score(self, bandwidths: Bandwidths) -> float:
        """Γ."""
        return float(bandwidths.margin[self.mask(bandwidths)].sum())


def training_bandwidths(lists: MemberLists, pool: NeighbourPool) -> tuple[np.ndarray, list[Bandwidths]]:
    """Some of the pool, and their keypoints' bandwidths when their own person is left out.

    Someone of the other class is left out too. Otherwise everyone's own class would be one short, and
    the counts would lean away from it by as much as a weak signal leans towards it.
    """
    people, rows = lists.database.people, np.flatnonzero(pool.eligible)
    parts = deal_folds(pool.positive[rows], people[rows], -(-len(rows) // _CALIBRATING_SUBJECTS))
    subjects = rows[parts == 0]
    found: list[Bandwidths] = []
    for subject in steps(subjects.tolist(), "Finding neighbours", lists.run.progress):
        opposite = rows[pool.positive[rows] != pool.positive[subject]]
        pair = people[[subject, opposite[len(found) % len(opposite)]]]
        others = replace(pool, eligible=pool.eligible & ~np.isin(people, pair))
        found.append(others.bandwidths(lists.of(subject, others.eligible)))
    return subjects, found


def choose_selection(lists: MemberLists, pool: NeighbourPool, kept: int, fdr: float | None) -> Selection:
    if fdr is None:
        return Selection(kept)
    people, rows = lists.database.people, np.flatnonzero(pool.eligible)
    sample = [lists.of(row, pool.eligible & (people != people[row])) for row in rows[:: -(-len(rows) // 8)]]
    return Selection(kept, fdr, pool.chance_minima(np.vstack(sample), people))


@dataclass(frozen=True, eq=False)
class CountModel:
    pool: NeighbourPool
    selection: Selection
    calibration: Calibration

    @classmethod
    def fit(
        cls, pool: NeighbourPool, selection: Selection, subjects: np.ndarray, found: Sequence[Bandwidths]
    ) -> "CountModel":
        """Learn Γ's threshold and probability from `training_bandwidths`."""
        scores = two_sided(np.array([selection.score(bandwidths) for bandwidths in found]))
        return cls(
            pool, selection, Calibration.fit(scores, pool.positive[subjects].astype(float), len(subjects))
        )

    def evidence(self, points: Points, bandwidths: Bandwidths) -> Evidence:
        chosen = self.selection.mask(bandwidths)
        scores = two_sided(self.selection.score(bandwidths))
        contrast, constant = self.calibration.contrast(scores, 1)
        # Sharing the threshold among the keypoints takes the lean towards the larger class out of each.
        terms = chosen * (contrast[1] * bandwidths.margin + constant / max(chosen.sum(), 1))
        totals = np.array(self.pool.totals)
        counts = np.column_stack([bandwidths.k - bandwidths.positives, bandwidths.positives])
        masses = chosen[:, None] * counts * (totals.mean() / totals)
        return Evidence(
            scores, 0.0 if chosen.any() else constant, terms, points.position, points.scale, masses
        )

    def posterior(self, fields: np.ndarray) -> np.ndarray:
        """p(C | F, x): the positive share of the counted neighbours around each voxel."""
        return (fields[1] + _PRIOR_NEIGHBOURS) / (fields.sum(axis=0) + 2 * _PRIOR_NEIGHBOURS)
