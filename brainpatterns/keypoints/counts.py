"""The published method: neighbours counted within each keypoint's best bandwidth (algorithm 2.2)."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from brainpatterns.cohort.labels import Label
from brainpatterns.keypoints.database import Database
from brainpatterns.keypoints.neighbours import NEIGHBOURS, Points
from brainpatterns.keypoints.significance import Bandwidths, NeighbourPool, false_discovery_rates
from brainpatterns.learning.folds import deal_folds
from brainpatterns.parallel import cache
from brainpatterns.parallel.jobs import Run
from brainpatterns.progress import steps
from brainpatterns.tables import Table

_CALIBRATING_SUBJECTS = 120
_LONG_LIST = 200  # so that enough neighbours remain when some subjects may not vote


def neighbour_lists(
    database: Database,
    points: Points,
    eligible: np.ndarray,
    threads: int,
    count: int = NEIGHBOURS,
    local: bool = False,
) -> np.ndarray:
    """The subjects of each keypoint's nearest neighbours among the eligible ones, then -1."""
    allowed = None if eligible.all() else eligible
    rows = database.index.search(
        points, database.weight, count, local=local, eligible=allowed, threads=threads
    )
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

    kept: int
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


def pool_for(database: Database, label: Label, eligible: np.ndarray, focus: int = 1) -> NeighbourPool:
    """Fisher's test needs two groups: one class against the rest, or a number above its median."""
    values = label.values
    positive = values == focus if label.classes else values > np.median(values[eligible])
    return NeighbourPool(eligible, positive, database.sizes)


def neighbour_table(database: Database, label: Label, pool: NeighbourPool, lists: np.ndarray) -> Table:
    """Whose keypoints are most like each one, and what algorithm 2.1 makes of them."""
    found = pool.bandwidths(lists)
    owners = [list(dict.fromkeys(row[:k])) for row, k in zip(lists.tolist(), found.k.tolist(), strict=True)]
    return {
        "similar_in": [_described(label, label.values[own]) for own in owners],
        "p": found.p.tolist(),
        "q": false_discovery_rates(found.p, pool.chance_minima(lists, database.people)).tolist(),
        "k": found.k.tolist(),
        "positives": found.positives.tolist(),
        "matches": ["; ".join(database.ids[subject] for subject in own) for own in owners],
    }


def _described(label: Label, values: np.ndarray) -> str:
    if not label.classes:
        return f"{len(values)} with a median {label.name} of {np.median(values):.3g}" if len(values) else ""
    return "; ".join(
        f"{count} {label.classes[int(value)]}" for value, count in Counter(values.tolist()).most_common()
    )
