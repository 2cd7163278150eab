"""Evidence with a place in the brain, and its spread over a grid."""

from dataclasses import dataclass

import numpy as np

from brainpatterns.geometry.resample import multiply_axes
from brainpatterns.geometry.volume import Grid

_SCALE_STEP = 2 ** (1 / 3)


@dataclass(frozen=True, eq=False)
class Evidence:
    """Terms that add up to a score, less its baseline. The first ones are the scan's keypoints, in order.

    `masses` (terms, channels) is what each one lays on the map, around its position and at its scale.
    """

    scores: np.ndarray
    baseline: float
    terms: np.ndarray
    position: np.ndarray
    scale: np.ndarray
    masses: np.ndarray

    def spread(self, grid: Grid) -> np.ndarray:
        """Equation 2.11 per channel, with positions rounded to voxels and scales to thirds of an octave."""
        fields = np.zeros((self.masses.shape[1], *grid.shape), np.float32)
        voxels = np.round(grid.to_voxels(self.position)).astype(int)
        used = np.all((voxels >= 0) & (voxels < grid.shape), axis=1) & self.masses.any(axis=1)
        steps = np.round(np.log(self.scale / 4) / np.log(_SCALE_STEP))
        for step in np.unique(steps[used]):
            chosen = used & (steps == step)
            # Only the planes that hold a keypoint enter the products.
            planes, places = zip(
                *(np.unique(axis, return_inverse=True) for axis in voxels[chosen].T), strict=True
            )
            widths = 4 * _SCALE_STEP**step / grid.spacing
            bumps = [
                _bump((np.arange(n)[:, None] - at) / w)
                for n, at, w in zip(grid.shape, planes, widths, strict=True)
            ]
            for field, masses in zip(fields, self.masses[chosen].T, strict=True):
                impulses = np.zeros([len(at) for at in planes], np.float32)
                np.add.at(impulses, places, masses)
                field += multiply_axes(impulses, bumps)
        return fields


def _bump(distance: np.ndarray) -> np.ndarray:
    """Cut off, so that a map is exactly neutral away from all evidence."""
    return np.exp(-0.5 * distance**2) * (np.abs(distance) < 3.5)
