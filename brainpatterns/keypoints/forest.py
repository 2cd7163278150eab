"""Several k-d trees searched as one, so that more keypoints need no sorting in among the others."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np

from brainpatterns.keypoints.neighbours import NEIGHBOURS, Index, Points

_SMALL_TREE = 250_000  # keypoints, which take about as long to sort as one tree takes to search


def pooled(parts: Sequence[Points]) -> Points:
    return Points(*map(np.concatenate, _by_field(parts)))


def as_one(trees: Sequence[Index]) -> "Index | Forest":
    """The small trees are sorted into one, in memory, since each search has its overhead."""
    small = [tree for tree in trees if len(tree.points) < _SMALL_TREE]
    if len(small) > 1:
        points, subject = pooled([tree.points for tree in small]), [tree.subject for tree in small]
        large = [tree for tree in trees if len(tree.points) >= _SMALL_TREE]
        trees = [*large, Index.build(points, np.concatenate(subject))]
    return trees[0] if len(trees) == 1 else Forest(trees)


class Forest:
    """It stands in for an `Index`. Its rows run through the trees in turn."""

    def __init__(self, trees: Sequence[Index]) -> None:
        self._trees = trees
        self.subject = _Chained([tree.subject for tree in trees])
        self.points = _ChainedPoints([tree.points for tree in trees])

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
        """As `Index.search`: the nearest of each tree's nearest."""
        rows, distances = [], []
        for tree, start in zip(self._trees, self.subject.starts, strict=False):
            found = tree.search(queries, weight, count, local=local, eligible=eligible, threads=threads)
            rows.append(np.where(found < 0, -1, start + found))
            distances.append(np.where(found < 0, np.inf, _distances(queries, tree.points[found], weight)))
        nearest = np.argsort(np.hstack(distances), axis=1, kind="stable")[:, :count]
        return np.take_along_axis(np.hstack(rows), nearest, axis=1)


def _distances(queries: Points, found: Points, weight: float) -> np.ndarray:
    """Equation 2.17, from each query to its own row of keypoints. A search does not give them."""
    unlike = np.subtract(found.descriptor, queries.descriptor[:, None], dtype=np.float32)
    apart = found.position - queries.position[:, None]
    return np.vecdot(unlike, unlike) + weight * np.vecdot(apart, apart) / (
        found.scale * queries.scale[:, None]
    )


class _Chained:
    """Arrays that are indexed as if they were concatenated. They may be too large to copy."""

    def __init__(self, arrays: Sequence[np.ndarray]) -> None:
        self._arrays, self.starts = arrays, np.cumsum([0, *map(len, arrays)])

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        rows, like = rows % len(self), self._arrays[0]
        taken = np.empty(rows.shape + like.shape[1:], like.dtype)
        for array, start in zip(self._arrays, self.starts, strict=False):
            own = (start <= rows) & (rows < start + len(array))
            taken[own] = array[rows[own] - start]
        return taken


class _ChainedPoints:
    def __init__(self, parts: Sequence[Points]) -> None:
        self._fields = [_Chained(arrays) for arrays in _by_field(parts)]

    def __len__(self) -> int:
        return len(self._fields[0])

    def __getitem__(self, rows: np.ndarray) -> Points:
        return Points(*(field[rows] for field in self._fields))


def _by_field(parts: Sequence[Points]) -> list[list[np.ndarray]]:
    return [[getattr(part, field.name) for part in parts] for field in fields(Points)]
