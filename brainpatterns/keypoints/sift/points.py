"""The keypoints of one scan."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from brainpatterns.geometry.volume import Grid

DESCRIPTOR_LENGTH = 64


@dataclass(frozen=True, eq=False)
class Keypoints:
    """Upright 3D SIFT-Rank keypoints, one a row.

    Attributes
    ----------
    position : (n, 3) float32
        RAS millimetres.
    scale : (n,) float32
        Twice the σ at which the keypoint was found, in millimetres.
    is_maximum : (n,) bool
        Whether it is a bright blob rather than a dark one.
    descriptor : (n, 64) uint8
        A permutation of 0 to 63. It depends on the axis order of the voxels that it came from.
    eigenvalues : (n, 3) float32
        Of the second-moment matrix of the gradients around it, largest first.
    orientation : (n, 3, 3) float32
        The matching eigenvectors as columns, along the voxel axes like the descriptor. Their signs
        are arbitrary.
    """

    position: np.ndarray
    scale: np.ndarray
    is_maximum: np.ndarray
    descriptor: np.ndarray
    eigenvalues: np.ndarray
    orientation: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence["Keypoints"]) -> "Keypoints":
        """The rows of all the parts, of which there may be none."""
        parts = [_NO_KEYPOINTS, *parts]
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.scale)

    @property
    def is_blob(self) -> np.ndarray:
        """featExtract's test, (Σe)³ < 140·Πe. The ratio is 27 for a ball and far more along an edge."""
        eigenvalues = self.eigenvalues.astype(float)
        return eigenvalues.sum(axis=1) ** 3 < 140 * eigenvalues.prod(axis=1)

    def __getitem__(self, rows: np.ndarray | list[int] | slice) -> "Keypoints":
        """The keypoints picked by a mask, indices or a slice."""
        return Keypoints(*(getattr(self, field.name)[rows] for field in fields(self)))


_NO_KEYPOINTS = Keypoints(
    position=np.empty((0, 3), np.float32),
    scale=np.empty(0, np.float32),
    is_maximum=np.empty(0, bool),
    descriptor=np.empty((0, DESCRIPTOR_LENGTH), np.uint8),
    eigenvalues=np.empty((0, 3), np.float32),
    orientation=np.empty((0, 3, 3), np.float32),
)


def voxel_size(grid: Grid) -> float:
    """The millimetres in one voxel of scale: the edge of a cube as large as the grid's voxel."""
    return float(np.cbrt(grid.spacing.prod()))
