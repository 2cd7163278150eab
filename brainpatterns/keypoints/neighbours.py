"""Exact nearest neighbours in joint appearance and geometry.

The distance is equation 2.17 in the units of its appearance term:

    d² = ‖aᵢ − aⱼ‖² + weight · ‖xᵢ − xⱼ‖² / (σᵢ σⱼ)

A local search considers only keypoints of the same polarity within `LOCAL_MM`.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from brainpatterns.keypoints.sift.points import DESCRIPTOR_LENGTH

NEIGHBOURS = 100
LOCAL_MM = 20.0
_LEAF = 4096  # smaller leaves rule out more, but then Python's overhead and its lock dominate
_WIDTH = DESCRIPTOR_LENGTH + 5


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
        waiting = [rows for flag in (True, False) if len(rows := np.flatnonzero(points.is_maximum == flag))]
        columns = np.ascontiguousarray(points.position.T)
        leaves, boxes = [], []
        while waiting:
            rows = waiting.pop()
            position = columns.take(rows, axis=1)
            box = position.min(axis=1), position.max(axis=1)
            if len(rows) <= _LEAF:
                leaves.append(np.sort(rows))
                boxes.append(box)
            else:
                order = np.argpartition(position[(box[1] - box[0]).argmax()], len(rows) // 2)
                waiting += [rows[order[len(rows) // 2 :]], rows[order[: len(rows) // 2]]]
        order = np.concatenate(leaves)
        return cls(points[order], subject[order], np.cumsum([0, *map(len, leaves)]), np.array(boxes))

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

        def search_part(part: np.ndarray) -> None:
            found[part] = _Search(self, queries[part], weight, count, local, eligible).run()

        # Each part is of one polarity, so in a local search no two threads read the same leaf.
        parts = [part for flag in (False, True) if len(part := np.flatnonzero(queries.is_maximum == flag))]
        with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
            list(pool.map(search_part, parts))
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
    """A search for queries of one polarity. Distances come from one matrix product per leaf."""

    def __init__(
        self,
        index: Index,
        queries: Points,
        weight: float,
        count: int,
        local: bool,
        eligible: np.ndarray | None,
    ) -> None:
        self._index, self._queries, self._count, self._local, self._eligible = (
            index,
            queries,
            count,
            local,
            eligible,
        )
        # Measuring from the middle keeps the expanded square accurate in float32.
        self._origin = index.boxes.mean(axis=(0, 1))
        x, pull = queries.position - self._origin, (weight / queries.scale)[:, None]
        squares = (x**2).sum(axis=1, keepdims=True)
        # Every descriptor has the same length, so only the products matter. Centred ranks keep them small.
        ranks = queries.descriptor - np.float32(31.5)
        self._left = np.hstack([-2 * ranks, -2 * pull * x, pull * squares, pull]).astype(np.float32)
        self._buffer = np.empty((np.diff(index.leaves).max(), _WIDTH), np.float32)
        self._bound = np.full(len(queries), np.inf, np.float32)
        self._found = [(np.empty(0, int), np.empty(0, int), np.empty(0, np.float32))]

    def run(self) -> np.ndarray:
        index = self._index
        alike = index.points.is_maximum[index.leaves[:-1]] == self._queries.is_maximum[0]
        leaves = np.flatnonzero(alike | (not self._local))
        if len(leaves):
            gaps = self._gaps(leaves)
            # A query's own leaf goes first, to give a bound that rules out nearly all of the others' rows.
            home = np.where(alike[leaves, None], gaps, np.inf).argmin(axis=0)
            near = gaps <= (LOCAL_MM**2 if self._local else np.inf)
            for number in np.unique(home).tolist():
                self._visit(leaves[number], np.flatnonzero(home == number), first=True)
            near[home, np.arange(len(home))] = False
            waiting = 0
            for number in np.flatnonzero(near.any(axis=1)):
                waiting += self._visit(leaves[number], np.flatnonzero(near[number]), first=False)
                if waiting > 2 * self._count * len(self._queries):
                    waiting = 0
                    self._keep_best()
        query, row, rank = self._keep_best()
        result = np.full((len(self._queries), self._count), -1)
        result[query, rank] = row
        return result

    def _gaps(self, leaves: np.ndarray) -> np.ndarray:
        """The squared distance from each leaf's box to each query."""
        gaps = np.zeros((len(leaves), len(self._queries)), np.float32)
        for x, (low, high) in zip(self._queries.position.T, self._index.boxes[leaves].T, strict=True):
            gaps += (np.clip(x, low[:, None], high[:, None]) - x) ** 2
        return gaps

    def _visit(self, leaf: int, queries: np.ndarray, first: bool) -> int:
        """Collect the leaf's rows that are within the queries' bounds, and return how many."""
        start, stop = self._index.leaves[leaf : leaf + 2]
        rows = np.arange(start, stop)
        points = self._index.points[start:stop]
        if self._eligible is not None:
            eligible = self._eligible[self._index.subject[start:stop]]
            rows, points = rows[eligible], points[eligible]
        right = self._buffer[: len(rows)]
        right[:, :DESCRIPTOR_LENGTH] = points.descriptor
        columns = np.ascontiguousarray(points.position.T)
        x = columns - self._origin[:, None]
        geometry = np.vstack([x, np.ones(len(rows), np.float32), (x * x).sum(axis=0)]) / points.scale
        right[:, DESCRIPTOR_LENGTH:] = geometry.T
        distances = self._left[queries] @ right.T
        position = self._queries.position[queries]
        if first and len(rows) >= self._count:
            inside = distances
            if self._local:
                apart = sum((position[:, axis, None] - columns[axis]) ** 2 for axis in range(3))
                inside = np.where(apart <= LOCAL_MM**2, distances, np.inf)
            self._bound[queries] = np.partition(inside, self._count - 1, axis=1)[:, self._count - 1]
        hits = np.flatnonzero(distances <= self._bound[queries, None])
        query, column = np.divmod(hits, max(len(rows), 1))
        if self._local:
            offsets = position.take(query, axis=0) - points.position.take(column, axis=0)
            close = sum(offsets[:, axis] ** 2 for axis in range(3)) <= LOCAL_MM**2
            hits, query, column = hits[close], query[close], column[close]
        self._found.append((queries[query], rows[column], distances.take(hits)))
        return len(hits)

    def _keep_best(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Keep each query's nearest so far and tighten its bound. Returns their query, row and rank."""
        query, row, distance = map(np.concatenate, zip(*self._found, strict=True))
        order = np.argsort(query * 2.0**26 + distance)
        counts = np.bincount(query, minlength=len(self._queries))
        rank = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
        order, rank = order[rank < self._count], rank[rank < self._count]
        query, row, distance = query[order], row[order], distance[order]
        last = rank == self._count - 1
        self._bound[query[last]] = distance[last]
        self._found = [(query, row, distance)]
        return query, row, rank
