"""The evidence around each place: the terms of a lattice's nodes, summed under a Gaussian."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from brainpatterns.geometry.banded import multiply_axes
from brainpatterns.geometry.volume import Grid
from brainpatterns.keypoints.lattice import Lattice

NEARBY_MM = 12.0  # one keypoint tells next to nothing, and a few dozen do
_SPACING_MM = 6.0


@dataclass(frozen=True, eq=False)
class Nearby:
    lattice: Lattice

    @cached_property
    def grid(self) -> Grid:
        return Grid.covering(self.lattice.positions, _SPACING_MM, _SPACING_MM)

    def sums(self, terms: np.ndarray) -> np.ndarray:
        """From one scan's term for each feature to a value for each voxel of `grid`, as a flat array."""
        bumps, binning = self._products
        return multiply_axes((binning @ terms).reshape([bump.shape[1] for bump in bumps]), bumps).ravel()

    @cached_property
    def _products(self) -> tuple[list[np.ndarray], sparse.csr_array]:
        """The Gaussian along each axis, and the matrix that sums features by node."""
        found = [np.unique(axis, return_inverse=True) for axis in self.lattice.positions.T]
        bumps = [
            np.exp(-0.5 * ((start + _SPACING_MM * np.arange(length)[:, None] - planes) / NEARBY_MM) ** 2)
            for start, length, (planes, _) in zip(
                self.grid.affine[:3, 3], self.grid.shape, found, strict=True
            )
        ]
        shape = [len(planes) for planes, _ in found]
        cells = np.ravel_multi_index([index for _, index in found], shape)[self.lattice.feature_nodes]
        ones = np.ones(len(cells), np.float32)
        binning = sparse.csr_array((ones, (cells, np.arange(len(cells)))), (np.prod(shape), len(cells)))
        return [bump * (bump > 1e-6) for bump in bumps], binning  # Denormal weights would be slow.
