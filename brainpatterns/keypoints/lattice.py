"""The default features: a kernel density of keypoints and their shapes, binned on a lattice.

Each keypoint is shared among the nearest nodes of a lattice that is mirrored about the midline. A node
sums the shapes that reach it, so it also records the keypoints that a scan lacks.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from brainpatterns.geometry.volume import Grid
from brainpatterns.io.storage import Arrays
from brainpatterns.keypoints.sift.compact import (
    DESCRIBED,
    FAINT,
    FULL_WEIGHT,
    LEVEL,
    SHAPE_LENGTHS,
    SHIFT,
    mirrored_shapes,
    voxels_of,
)
from brainpatterns.learning.examples import Layout
from brainpatterns.preprocess.measuring import evenly
from brainpatterns.preprocess.unseen import Unseen

# Nodes lie closer when only featExtract's few keypoints are there to tell where things are.
_NODE_MM = {(DESCRIBED,): 6.0, (DESCRIBED, FAINT): 8.0, (FAINT, LEVEL): 9.0, (FAINT, LEVEL, SHIFT): 9.0}
_ABSENT = 0.3  # a node's weight of "no keypoint here", which also tempers the nodes that few reach
_SURVEYED_SCANS = 60
_CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))


@dataclass(frozen=True, eq=False)
class Lattice:
    """`nodes` numbers the lattice points of one hemisphere that are in use, and is -1 at the others.

    `origin` is the first point: on the midline, and below and behind the brain.
    """

    grid: Grid
    origin: np.ndarray
    nodes: np.ndarray
    kinds: tuple[int, ...]

    @classmethod
    def over(cls, grid: Grid, compact_of: Callable[[int], np.ndarray], count: int) -> "Lattice":
        """The lattice points that the keypoints of `count` scans reach. No labels are involved."""
        compact = np.concatenate([compact_of(scan) for scan in evenly(count, _SURVEYED_SCANS)])
        kinds = tuple(np.unique(compact["channel"] // 2).tolist())
        step, position = _NODE_MM[kinds], grid.to_world(voxels_of(compact))
        # Templates put the midline at zero, and that is more exact than the keypoints' middle.
        middle = float(np.mean(np.percentile(position[:, 0], [10, 90])))
        origin = np.r_[middle if abs(middle) > 4 else 0, np.floor(position[:, 1:].min(axis=0) / step) * step]
        cells = np.floor(_one_sided(position, origin, step)).astype(int)
        occupied = np.zeros(cells.max(axis=0) + 2, bool)
        occupied[tuple(cells.T)] = True
        reached = np.any([np.roll(occupied, corner, (0, 1, 2)) for corner in _CORNERS], axis=0)
        nodes = np.where(reached, np.cumsum(reached).reshape(reached.shape) - 1, -1)
        return cls(grid, origin, nodes, kinds)

    @property
    def _step(self) -> float:
        return _NODE_MM[self.kinds]

    @cached_property
    def _count(self) -> int:
        return int(self.nodes.max()) + 1

    @property
    def with_weak(self) -> bool:
        return FAINT in self.kinds

    @property
    def layout(self) -> Layout:
        """A block for each kind and polarity."""
        blocks = (self._count * SHAPE_LENGTHS[kind] for kind in self.kinds for _ in range(2))
        return Layout(tuple(blocks), mirrored=True)

    @cached_property
    def positions(self) -> np.ndarray:
        """Of the left hemisphere's nodes, then the right's."""
        offsets = np.argwhere(self.nodes >= 0) * self._step
        return np.vstack([self.origin + offsets * [-1, 1, 1], self.origin + offsets])

    @property
    def feature_nodes(self) -> np.ndarray:
        """Which of `positions` each feature lies at."""
        blocks = [np.repeat(np.arange(self._count), length // self._count) for length in self.layout.blocks]
        return np.hstack([*blocks, *(block + self._count for block in blocks)])

    def features(self, compact: np.ndarray, unseen: Unseen | None = None) -> np.ndarray:
        """One scan's features, as `layout` says."""
        shares, shapes = self._shares(compact)
        sums = (shares.T @ shapes) / np.sqrt(shares.sum(axis=0) + _ABSENT)[:, None]
        if unseen and unseen.share:
            sums = unseen.blanked(sums.reshape(2, -1, self._count, 8), self.positions.reshape(2, 1, -1, 1, 3))
        by_kind = sums.reshape(2, len(self.kinds), -1, 8)
        return np.hstack(
            [by_kind[:, n, :, : SHAPE_LENGTHS[kind]].reshape(2, -1) for n, kind in enumerate(self.kinds)]
        ).ravel()

    def attribute(
        self, compact: np.ndarray, weights: np.ndarray, centre: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Split Σ weights · (features − centre) among the keypoints, then the nodes for what is absent.

        Returns the terms and their positions.
        """
        shares, shapes = self._shares(compact)
        totals = shares.sum(axis=0) + _ABSENT
        by_node = self._by_node(weights)
        expected = (by_node * self._by_node(centre)).sum(axis=1) / totals
        own = ((shares @ (by_node / np.sqrt(totals)[:, None])) * shapes).sum(axis=1) - shares @ expected
        absent = -_ABSENT * expected.reshape(2, -1, self._count).sum(axis=1).ravel()
        return (
            np.r_[own, absent].astype(float),
            np.vstack([self.grid.to_world(voxels_of(compact)), self.positions]),
        )

    def _by_node(self, values: np.ndarray) -> np.ndarray:
        """Per-feature values with a row for each column of `_shares`."""
        table = np.zeros((2, len(self.kinds), 2 * self._count, 8), np.float32)
        blocks = np.split(values.reshape(2, -1), np.cumsum(self.layout.blocks)[1:-1:2], axis=1)
        for n, kind in enumerate(self.kinds):
            table[:, n, :, : SHAPE_LENGTHS[kind]] = blocks[n].reshape(2, -1, SHAPE_LENGTHS[kind])
        return table.reshape(-1, 8)

    def _shares(self, compact: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
        """Each keypoint's share in each (hemisphere, channel, node), and its shape as seen from the left."""
        position = self.grid.to_world(voxels_of(compact))
        right = position[:, 0] > self.origin[0]
        # A rim of unused points catches whatever falls outside the lattice.
        rimmed = np.pad(self.nodes, 2, constant_values=-1)
        place = np.clip(
            _one_sided(position, self.origin, self._step) + 2, 0, np.array(rimmed.shape) - 1.001
        ).astype(np.float32)
        cells = place.astype(int)
        strides = np.array(rimmed.strides) // rimmed.itemsize
        nodes = rimmed.take((cells @ strides)[:, None] + _CORNERS @ strides)
        x, y, z = (np.column_stack([1 - part, part]) for part in (place - np.floor(place)).T)
        shares = (x[:, :, None, None] * y[:, None, :, None] * z[:, None, None, :]).reshape(-1, 8) * (
            nodes >= 0
        )
        shares *= compact["weight"][:, None] / np.float32(FULL_WEIGHT)
        channels = 2 * len(self.kinds)
        channel = 2 * np.searchsorted(self.kinds, compact["channel"] // 2) + compact["channel"] % 2
        columns = ((right * channels + channel) * self._count)[:, None] + np.maximum(nodes, 0)
        matrix = sparse.csr_array(
            (shares.ravel(), columns.ravel(), np.arange(0, shares.size + 1, 8)),
            shape=(len(compact), 2 * channels * self._count),
        )
        shapes = compact["shape"].astype(np.float32)
        shapes[right] = mirrored_shapes(compact[right], int(np.abs(self.grid.affine[0, :3]).argmax()))
        return matrix, shapes / 127

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"origin": self.origin, "nodes": self.nodes, "kinds": np.array(self.kinds)}

    @classmethod
    def from_arrays(cls, grid: Grid, arrays: Arrays) -> "Lattice":
        return cls(grid, arrays["origin"], arrays["nodes"], tuple(arrays["kinds"].tolist()))


def _one_sided(position: np.ndarray, origin: np.ndarray, step: float) -> np.ndarray:
    """Lattice coordinates, with both hemispheres on one side."""
    place = (position - origin) / step
    place[:, 0] = np.abs(place[:, 0])
    return place
