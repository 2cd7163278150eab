"""Lower bounds on equation 2.17, which spare a search of the whole brain most of its distances.

Place alone rules out little, since the geometry term of most of the brain is less than the distance to
a 100th neighbour. Appearance rules out far more, and a few principal components hold most of it.
"""

from dataclasses import dataclass

import numpy as np

from brainpatterns.keypoints.boxes import k_d_leaves, squared_gaps
from brainpatterns.keypoints.distance import GEOMETRY_TERMS, SQUARED_LENGTH, centred, terms_of

_CELL = 1024  # smaller cells rule out more, but then Python's overhead and its lock dominate
_COMPONENTS = 20  # more would cost as much in bounds as they save in distances
_BOX_COMPONENTS = 3  # these stand out from the rest, and splitting along others loosens the boxes
# Outlines seldom rule out a cell whose box is this far within a query's bound, so they are not tried.
_AMPLE_ROOM = SQUARED_LENGTH / 2
_SAMPLE = 4096
_RUN = 4096
# Added to the remainder's square, whose root would magnify rounding near zero. It only lowers the bounds.
_PADDING = 10.0


@dataclass(frozen=True, eq=False)
class Cell:
    """Keypoints that look alike.

    Attributes
    ----------
    rows : where they are in the index
    terms : those of their outlines, which are short stand-ins for the descriptors, and of their geometry
    """

    rows: np.ndarray
    descriptor: np.ndarray
    terms: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, descriptor: np.ndarray, geometry: np.ndarray, axes: np.ndarray) -> "Cell":
        own = descriptor.take(rows, axis=0)
        terms = terms_of(_outlines(own, axes), geometry[rows])
        # Stored by column, so that each search converts the descriptors in one run.
        return cls(rows, np.asfortranarray(own), np.asfortranarray(terms))

    def only(self, keep: np.ndarray) -> "Cell":
        return Cell(
            *(array.T.compress(keep, axis=-1).T for array in (self.rows, self.descriptor, self.terms))
        )

    @property
    def geometry(self) -> np.ndarray:
        return self.terms[:, -GEOMETRY_TERMS:]

    def sift(self, queries: np.ndarray, bounds: np.ndarray, box_distances: np.ndarray) -> np.ndarray:
        """Which rows of `Sieve.query_terms` may have one of these keypoints within their bound."""
        room = bounds - box_distances
        passed = room >= 0
        doubtful = np.flatnonzero(passed & (room < _AMPLE_ROOM))
        products = queries.take(doubtful, axis=0) @ self.terms.T
        passed[doubtful] = products.min(axis=1, initial=np.inf) <= bounds[doubtful]
        return np.flatnonzero(passed)


@dataclass(frozen=True, eq=False)
class Sieve:
    """Keypoints in the cells of a k-d tree of their descriptors' leading components.

    Attributes
    ----------
    axes : (64, components) the principal axes
    boxes : (cells, 2, box components) each cell's least and greatest components
    largest : the greatest magnitude of each geometry term
    """

    axes: np.ndarray
    cells: list[Cell]
    boxes: np.ndarray
    largest: np.ndarray

    @classmethod
    def build(cls, descriptor: np.ndarray, geometry: np.ndarray) -> "Sieve":
        count = len(descriptor)
        sample = centred(descriptor[:: -(-count // _SAMPLE)]).astype(float)
        axes = np.linalg.eigh(sample.T @ sample)[1][:, ::-1][:, :_COMPONENTS].astype(np.float32)
        leading = np.empty((_BOX_COMPONENTS, count), np.float32)
        for run in (slice(start, start + _RUN) for start in range(0, count, _RUN)):
            leading[:, run] = (centred(descriptor[run]) @ axes[:, :_BOX_COMPONENTS]).T
        leaves, boxes = k_d_leaves(leading, [np.arange(count)], _CELL)
        # Shuffled, so that the first cells of a search give every query a fair bound.
        order = np.random.default_rng(0).permutation(len(leaves))
        cells = [Cell.of(leaves[number], descriptor, geometry, axes) for number in order]
        return cls(axes, cells, boxes[order], np.abs(geometry).max(axis=0))

    def query_terms(self, descriptor: np.ndarray, geometry: np.ndarray) -> np.ndarray:
        return terms_of(-2 * _outlines(descriptor, self.axes), geometry)

    def box_distances(self, cells: slice, queries: np.ndarray) -> np.ndarray:
        """The least product that each cell's box allows with each row of `query_terms`."""
        return squared_gaps(self.boxes[cells], queries[:, :_BOX_COMPONENTS] / -2) - 2 * SQUARED_LENGTH

    def rounding(self, geometry: np.ndarray) -> np.ndarray:
        """More than float32 can err by in any product with each query."""
        return 2e-5 * (2 * SQUARED_LENGTH + np.abs(geometry) @ self.largest)


def _outlines(descriptor: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """The leading components, and the length of the remainder.

    By Cauchy–Schwarz, the product of two outlines is at least that of the centred descriptors.
    """
    components = centred(descriptor) @ axes
    remainder = np.sqrt(SQUARED_LENGTH + _PADDING - np.einsum("nc,nc->n", components, components))
    return np.column_stack([components, remainder])
