"""An array with its place in the world."""

import itertools
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


def apply_affine(affine: np.ndarray, points: ArrayLike) -> np.ndarray:
    """Transform points whose last axis holds the three coordinates."""
    return np.asarray(points) @ affine[:3, :3].T + affine[:3, 3]


@dataclass(frozen=True, eq=False)
class Grid:
    """A lattice of voxels. `affine` takes a voxel index (i, j, k) to RAS millimetres."""

    shape: tuple[int, ...]
    affine: np.ndarray

    @classmethod
    def covering(cls, points: np.ndarray, spacing: float, margin: float = 0.0) -> "Grid":
        """The RAS-ordered grid around some points, with voxel centres on multiples of `spacing`."""
        low = np.floor((points.min(axis=0) - margin) / spacing + 1e-3)
        high = np.ceil((points.max(axis=0) + margin) / spacing - 1e-3)
        affine = np.diag([spacing, spacing, spacing, 1.0])
        affine[:3, 3] = low * spacing
        return cls(tuple(int(n) for n in high - low + 1), affine)

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def corners(self) -> np.ndarray:
        """The centres of the eight corner voxels, in millimetres."""
        return self.to_world(list(itertools.product(*((0, n - 1) for n in self.shape))))

    def to_world(self, voxels: ArrayLike) -> np.ndarray:
        return apply_affine(self.affine, voxels)

    def to_voxels(self, points: ArrayLike) -> np.ndarray:
        return apply_affine(np.linalg.inv(self.affine), points)

    def matches(self, other: "Grid") -> bool:
        """Whether two grids hold the same voxels in the same order, but for rounding."""
        return self.shape == other.shape and np.allclose(self.corners, other.corners, rtol=0, atol=0.02)


@dataclass(frozen=True, eq=False)
class Volume:
    """Voxel values indexed [i, j, k], in any memory order. `name` is what messages call it.

    Examples
    --------
    >>> api.Volume(np.ones((4, 5, 6)), np.diag([2, 2, 2, 1])).grid.spacing.tolist()
    [2.0, 2.0, 2.0]
    """

    array: np.ndarray
    affine: np.ndarray
    name: str = "the volume"

    @property
    def grid(self) -> Grid:
        return Grid(self.array.shape, self.affine)
