"""Exact nearest neighbours in joint appearance and geometry.

The distance is equation 2.17 in the units of its appearance term:

    d² = ‖aᵢ − aⱼ‖² + weight · ‖xᵢ − xⱼ‖² / (σᵢ σⱼ)

A local search considers only keypoints of the same polarity within `LOCAL_MM`, in the leaves
around each query. A search with no limit reads what a `Sieve` lets through.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from brainpatterns.keypoints.boxes import k_d_leaves, squared_gaps
from brainpatterns.keypoints.distance import centred, keypoint_geometry, query_geometry, terms_of
from brainpatterns.keypoints.shortlist import Hits, Shortlist
from brainpatterns.keypoints.sieve import Cell, Sieve
from brainpatterns.keypoints.threads import Mapper, mapping_on

NEIGHBOURS = 100
LOCAL_MM = 20.0
_LEAF = 4096  # smaller leaves rule out more, but then Python's overhead and its lock dominate
_TASK_CELLS = 4
_ROUND_CELLS = 128  # the most between one tightening of the bounds and the next


@dataclass(frozen=True, eq=False)
class Points:
    """Keypoints as a database keeps them. The fields are those of `Keypoints`."""

    position: np.ndarray
    scale: np.ndarray
    is_maximum: np.ndarray
    descriptor: np.ndarray

    def __len__(self) -> int:
        return len(self.scale)

    def __getitem__(self, rows: np.ndarray | slice) -> "Points":
        return Points(self.position[rows], self.scale[rows], self.is_maximum[rows], self.descriptor[rows])


@dataclass(frozen=True, eq=False)
class Index:
    """Keypoints in the order of a k-d tree, so that each leaf is a compact run of rows of one polarity.

    Attributes
    ----------
    subject : whose each keypoint is
    leaves : the row at which each leaf starts, and the end
    boxes : (leaves, 2, 3) each leaf's least and greatest position
    """

    points: Points
    subject: np.ndarray
    leaves: np.ndarray
    boxes: np.ndarray

    @classmethod
    def build(cls, points: Points, subject: np.ndarray) -> "Index":
        polarities = [np.flatnonzero(points.is_maximum == flag) for flag in (True, False)]
        leaves, boxes = k_d_leaves(np.ascontiguousarray(points.position.T), polarities, _LEAF)
        order = np.concatenate(leaves)
        return cls(points[order], subject[order], np.cumsum([0, *map(len, leaves)]), boxes)

    @cached_property
    def origin(self) -> np.ndarray:
        """Measuring from the middle keeps the expanded square accurate in float32."""
        return self.boxes.mean(axis=(0, 1))

    @cached_property
    def sieve(self) -> Sieve:
        """Made for the first search that is not local, at about 180 bytes a keypoint."""
        points = self.points
        return Sieve.build(points.descriptor, keypoint_geometry(points.position, points.scale, self.origin))

    def search(
        self,
        queries: Points,
        weight: float,
        count: int = NEIGHBOURS,
        *,
        local: bool = True,
        eligible: np.ndarray | None = None,
        threads: int = 1,
    ) -> np.ndarray:
        """Each query's nearest rows, nearest first, then -1 if there are too few.

        `eligible` says for each subject whether their keypoints count.
        """
        found = np.full((len(queries), count), -1)
        # Each part is of one polarity, so no two threads read the same leaf.
        parts = [part for flag in (False, True) if len(part := np.flatnonzero(queries.is_maximum == flag))]
        if not parts:
            return found
        searches = [_Search(self, queries[part], weight, count, eligible) for part in parts]
        order = np.concatenate(parts)
        with mapping_on(threads) as mapper:
            if local:
                found[order] = np.concatenate(list(mapper(_Search.nearby, searches)))
            else:
                bounds = np.concatenate(list(mapper(_Search.home_bounds, searches)))
                search = _Search(self, queries[order], weight, count, eligible)
                found[order] = search.everywhere(bounds, mapper)
        return found


def geometry_weight(points: Points) -> float:
    """Equation 2.16: the variance of appearance distances over that of geometry distances."""
    first, second = (
        points[rows] for rows in np.random.default_rng(0).integers(len(points), size=(2, 50_000))
    )
    appearance = np.linalg.norm(first.descriptor.astype(np.float32) - second.descriptor, axis=1)
    geometry = np.linalg.norm(first.position - second.position, axis=1) / np.sqrt(first.scale * second.scale)
    return float(appearance.var() / (geometry.var() or 1))


class _Search:
    """Distances come from one matrix product a leaf or cell, with the queries that it may matter to."""

    def __init__(
        self, index: Index, queries: Points, weight: float, count: int, eligible: np.ndarray | None
    ) -> None:
        self._index, self._queries, self._count, self._eligible = index, queries, count, eligible
        self._geometry = query_geometry(queries.position, queries.scale, index.origin, weight)
        self._terms = terms_of(-2 * centred(queries.descriptor), self._geometry)
        self._shortlist = Shortlist(len(queries), count)

    def nearby(self) -> np.ndarray:
        """The local search, for queries of one polarity."""
        leaves, gaps = self._alike_leaves()
        near = gaps <= LOCAL_MM**2
        # A query's own leaf goes first, to give a bound that rules out nearly all of the others' rows.
        for number, queries in _homes(gaps):
            self._shortlist.start(self._local_hits(leaves[number], queries, first=True))
            near[number, queries] = False
        for number in np.flatnonzero(near.any(axis=1)).tolist():
            self._shortlist.add(self._local_hits(leaves[number], np.flatnonzero(near[number]), first=False))
        return self._shortlist.rows()

    def home_bounds(self) -> np.ndarray:
        """For queries of one polarity, the bound that their own leaves give to a search with no limit."""
        leaves, gaps = self._alike_leaves()
        for number, queries in _homes(gaps):
            self._bound_by(queries, self._leaf_distances(leaves[number], queries)[2])
        return self._shortlist.bounds

    def everywhere(self, bounds: np.ndarray, mapper: Mapper) -> np.ndarray:
        """The search with no limit. Bounds change only between rounds, so threads change nothing."""
        sieve, shortlist = self._index.sieve, self._shortlist
        outlines = sieve.query_terms(self._queries.descriptor, self._geometry)
        # The sieve's products, and a second product of the same pair, round differently.
        rounding = sieve.rounding(self._geometry)
        shortlist.bounds[:] = bounds + rounding

        def visit(cells: slice) -> list[Hits]:
            loose = shortlist.bounds + rounding
            pairs = zip(sieve.cells[cells], sieve.box_distances(cells, outlines), strict=True)
            return [self._cell_hits(cell, outlines, loose, box_distances) for cell, box_distances in pairs]

        for tasks in _rounds(len(sieve.cells)):
            shortlist.add(*chain.from_iterable(mapper(visit, tasks)))
        return shortlist.rows()

    def _cell_hits(
        self, cell: Cell, outlines: np.ndarray, loose: np.ndarray, box_distances: np.ndarray
    ) -> Hits:
        if self._eligible is not None:
            cell = cell.only(self._eligible[self._index.subject[cell.rows]])
        queries = cell.sift(outlines, loose, box_distances)
        distances = self._distances(queries, cell.descriptor, cell.geometry)
        # Few of them have any hit, and a minimum finds those faster than a comparison.
        some = distances.min(axis=1, initial=np.inf) <= self._shortlist.bounds[queries]
        query, column, distance = self._within_bounds(queries[some], distances[some])
        return Hits(query, cell.rows[column], distance)

    def _alike_leaves(self) -> tuple[np.ndarray, np.ndarray]:
        """The leaves of the queries' polarity, and the squared distance from each to each query."""
        index = self._index
        leaves = np.flatnonzero(index.points.is_maximum[index.leaves[:-1]] == self._queries.is_maximum[0])
        return leaves, squared_gaps(index.boxes[leaves], self._queries.position)

    def _local_hits(self, leaf: int, queries: np.ndarray, first: bool) -> Hits:
        rows, points, distances = self._leaf_distances(leaf, queries)
        position = self._queries.position
        if first:
            columns = np.ascontiguousarray(points.position.T)
            apart = sum((position[queries, axis, None] - columns[axis]) ** 2 for axis in range(3))
            self._bound_by(queries, np.where(apart <= LOCAL_MM**2, distances, np.inf))
        query, column, distance = self._within_bounds(queries, distances)
        offsets = position.take(query, axis=0) - points.position.take(column, axis=0)
        close = np.flatnonzero(sum(offsets[:, axis] ** 2 for axis in range(3)) <= LOCAL_MM**2)
        return Hits(query[close], rows[column[close]], distance[close])

    def _leaf_distances(self, leaf: int, queries: np.ndarray) -> tuple[np.ndarray, Points, np.ndarray]:
        """The leaf's eligible rows, their keypoints, and their distances from the queries."""
        span = slice(*self._index.leaves[leaf : leaf + 2])
        keep = slice(None) if self._eligible is None else self._eligible[self._index.subject[span]]
        points = self._index.points[span][keep]
        geometry = keypoint_geometry(points.position, points.scale, self._index.origin)
        rows = np.arange(span.start, span.stop)[keep]
        return rows, points, self._distances(queries, points.descriptor, geometry)

    def _distances(self, queries: np.ndarray, descriptor: np.ndarray, geometry: np.ndarray) -> np.ndarray:
        return self._terms.take(queries, axis=0) @ terms_of(descriptor, geometry).T

    def _bound_by(self, queries: np.ndarray, distances: np.ndarray) -> None:
        if distances.shape[1] >= self._count:
            last = self._count - 1
            self._shortlist.bounds[queries] = np.partition(distances, last, axis=1)[:, last]

    def _within_bounds(self, queries: np.ndarray, distances: np.ndarray) -> Hits:
        """Their `row` is the column of `distances`."""
        hits = np.flatnonzero(distances <= self._shortlist.bounds[queries, None])
        width = max(distances.shape[1], 1)
        query = hits // width  # several times faster than divmod
        return Hits(queries[query], hits - query * width, distances.take(hits))


def _homes(gaps: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each leaf that is some queries' nearest, with those queries. `gaps` is (leaves, queries)."""
    if len(gaps):
        home = gaps.argmin(axis=0)
        for number in np.unique(home).tolist():
            yield number, np.flatnonzero(home == number)


def _rounds(cells: int) -> Iterator[list[slice]]:
    """Each round's tasks. The first are short, since all is a hit for a query that has no bound yet."""
    start = 0
    while start < cells:
        stop = min(start + min(start + 1, _ROUND_CELLS), cells)
        yield [slice(first, min(first + _TASK_CELLS, stop)) for first in range(start, stop, _TASK_CELLS)]
        start = stop
