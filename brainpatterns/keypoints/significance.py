"""The bandwidth that minimises Fisher's exact p (algorithm 2.1), and how much that minimum means."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

from brainpatterns.progress import Progress, silent, steps

PERMUTATIONS = 60


@lru_cache(maxsize=16)
def fisher_table(most: int, negatives: int, positives: int) -> np.ndarray:
    """Two-sided p at [k − 1, c], for c positive keypoints among k neighbours (equation 2.20)."""
    k, c = np.arange(1, most + 1)[:, None], np.arange(most + 1)

    def log_choose(n: int, r: np.ndarray) -> np.ndarray:
        ways = special.gammaln(n + 1) - special.gammaln(np.maximum(r, 0) + 1)
        return np.where((r >= 0) & (r <= n), ways - special.gammaln(np.maximum(n - r, 0) + 1), -np.inf)

    ways = log_choose(positives, c) + log_choose(negatives, k - c)
    chances = np.exp(ways - np.maximum(ways.max(axis=1, keepdims=True), 0))
    chances /= np.maximum(chances.sum(axis=1, keepdims=True), 1e-300)
    table = np.ones_like(chances)
    for row, chance in enumerate(chances):
        ordered = np.sort(chance)
        # The margin lets tables that are equally likely but for rounding count as such.
        table[row] = np.cumsum(ordered)[np.searchsorted(ordered, chance * (1 + 1e-7), "right") - 1]
    return np.minimum(table, 1)


@dataclass(frozen=True, eq=False)
class Bandwidths:
    """For each keypoint: the least p, the k that gives it, and how many of those k are positive."""

    p: np.ndarray
    k: np.ndarray
    positives: np.ndarray

    @property
    def margin(self) -> np.ndarray:
        """Algorithm 2.2's count: positive neighbours less the others."""
        return 2 * self.positives - self.k


@dataclass(frozen=True, eq=False)
class NeighbourPool:
    """The subjects whose keypoints may be neighbours: who is positive, and how many keypoints each has."""

    eligible: np.ndarray
    positive: np.ndarray
    sizes: np.ndarray

    @property
    def totals(self) -> tuple[int, int]:
        positives = int(self.sizes[self.eligible & self.positive].sum())
        return int(self.sizes[self.eligible].sum()) - positives, positives

    def bandwidths(self, lists: np.ndarray) -> Bandwidths:
        """`lists` holds the subjects of each keypoint's neighbours, nearest first, then -1."""
        most = lists.shape[1]
        counts = np.cumsum(np.append(self.positive, False)[lists], axis=1, dtype=np.int32)
        p = fisher_table(most, *self.totals).take(counts + np.arange(most, dtype=np.int32) * (most + 1))
        p[lists < 0] = 1
        rows, best = np.arange(len(lists)), p.argmin(axis=1)
        return Bandwidths(p[rows, best], np.where(lists[:, 0] < 0, 0, best + 1), counts[rows, best])

    def chance_minima(
        self, lists: np.ndarray, people: np.ndarray, seed: int = 0, progress: Progress = silent
    ) -> np.ndarray:
        """The least p's of the same lists, sorted, when labels are shuffled among people."""
        random = np.random.default_rng(seed)
        rows = np.flatnonzero(self.eligible)
        # One unit per person and class, so that repeated scans move together.
        _, first, unit = np.unique(
            2 * people[rows] + self.positive[rows], return_index=True, return_inverse=True
        )
        minima = []
        for _ in steps(range(PERMUTATIONS), "Shuffling labels", progress):
            shuffled = np.zeros_like(self.positive)
            shuffled[rows] = random.permutation(self.positive[rows][first])[unit]
            minima.append(NeighbourPool(self.eligible, shuffled, self.sizes).bandwidths(lists).p)
        return np.sort(np.concatenate(minima))


def false_discovery_rates(minima: np.ndarray, chance_minima: np.ndarray) -> np.ndarray:
    """Benjamini–Hochberg q-values. A minimum over k is no p-value until it is ranked among chance minima."""
    p = (1 + np.searchsorted(chance_minima, minima * (1 + 1e-9), "right")) / (1 + len(chance_minima))
    order = np.argsort(p)
    q = np.empty(len(p))
    q[order] = np.minimum.accumulate((p[order] * len(p) / np.arange(1, len(p) + 1))[::-1])[::-1]
    return q
