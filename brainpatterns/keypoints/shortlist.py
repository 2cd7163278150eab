"""The nearest keypoints that a search has met so far."""

from typing import NamedTuple

import numpy as np


class Hits(NamedTuple):
    """Pairs of a query and a row of the index."""

    query: np.ndarray
    row: np.ndarray
    distance: np.ndarray


class Shortlist:
    """Each query's `count` nearest hits.

    Attributes
    ----------
    bounds : for each query, a distance beyond which no keypoint can be among its nearest
    """

    def __init__(self, queries: int, count: int) -> None:
        self.bounds = np.full(queries, np.inf, np.float32)
        self._count = count
        self._hits = [Hits(np.empty(0, int), np.empty(0, int), np.empty(0, np.float32))]
        self._waiting = 0

    def start(self, hits: Hits) -> None:
        """Take hits that the bounds were made from, and so would not tighten."""
        self._hits.append(hits)

    def add(self, *hits: Hits) -> None:
        """Take more hits, and tighten the bounds once there are enough to repay a sort."""
        self._hits += hits
        self._waiting += sum(len(part.row) for part in hits)
        if self._waiting > 2 * self._count * len(self.bounds):
            self._keep_best()

    def rows(self) -> np.ndarray:
        """Each query's rows, nearest first, then -1 if there are too few."""
        best, rank = self._keep_best()
        result = np.full((len(self.bounds), self._count), -1)
        result[best.query, rank] = best.row
        return result

    def _keep_best(self) -> tuple[Hits, np.ndarray]:
        """Returns the hits that are kept, and their ranks."""
        query, row, distance = map(np.concatenate, zip(*self._hits, strict=True))
        order = np.argsort(query * 2.0**26 + distance)
        counts = np.bincount(query, minlength=len(self.bounds))
        rank = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
        order, rank = order[rank < self._count], rank[rank < self._count]
        best, last = Hits(query[order], row[order], distance[order]), rank == self._count - 1
        self.bounds[best.query[last]] = best.distance[last]
        self._hits, self._waiting = [best], 0
        return best, rank
