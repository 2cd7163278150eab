"""Evidence with a place in the brain, and its spread over a grid."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from brainpatterns.atlas.atlas import Atlas
from brainpatterns.geometry.resample import multiply_axes
from brainpatterns.geometry.volume import Grid
from brainpatterns.keypoints.neighbours import Points
from brainpatterns.preprocess.alignment import Placement
from brainpatterns.tables import Table, coordinates, strongest_first

_SCALE_STEP = 2 ** (1 / 3)


@dataclass(frozen=True, eq=False)
class KeypointEvidence:
    """Terms that add up to a score with `baseline`, each with a position.

    `draw` gives the log-odds, or the part of a number, around each voxel. In the table, each term counts for
    the nearest of `points`, and `neighbours` has more columns.
    """

    scores: np.ndarray
    terms: np.ndarray
    baseline: float
    position: np.ndarray
    points: Points
    draw: Callable[[], np.ndarray]
    atlas: Atlas | None
    neighbours: Callable[[], Table] = dict

    @cached_property
    def field(self) -> np.ndarray:
        return self.draw()

    @property
    def by_region(self) -> np.ndarray:
        if self.atlas is None:
            return np.empty(0)
        names, labels = list(self.atlas.names), self.atlas.label_at(self.position)
        return np.bincount(np.searchsorted(names, labels), self.terms * (labels != 0), len(names))

    def tables(self, placement: Placement) -> dict[str, Table]:
        points, neighbours = self.points, self.neighbours()
        nearest = KDTree(points.position).query(self.position)[1]
        table: Table = {
            "evidence": np.bincount(nearest, self.terms, len(points)).tolist(),
            **{name: column for name, column in neighbours.items() if name != "matches"},
            "region": self.atlas.region_at(points.position) if self.atlas else [""] * len(points),
            **coordinates(replace(placement, warp=None).scan_points(points.position)),
            "scale": points.scale.astype(float).round(1).tolist(),
        }
        return {"keypoints": strongest_first(table | neighbours, "evidence")}


def spread(masses: np.ndarray, position: np.ndarray, scale: np.ndarray, grid: Grid) -> np.ndarray:
    """Equation 2.11 by column of masses, with positions rounded to voxels and scales to third octaves."""
    fields = np.zeros((masses.shape[1], *grid.shape), np.float32)
    voxels = np.round(grid.to_voxels(position)).astype(int)
    used = np.all((voxels >= 0) & (voxels < grid.shape), axis=1) & masses.any(axis=1)
    steps = np.round(np.log(scale / 4) / np.log(_SCALE_STEP))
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
        for image, amounts in zip(fields, masses[chosen].T, strict=True):
            impulses = np.zeros([len(at) for at in planes], np.float32)
            np.add.at(impulses, places, amounts)
            image += multiply_axes(impulses, bumps)
    return fields


def _bump(distance: np.ndarray) -> np.ndarray:
    """Cut off, so that a map is exactly neutral away from all evidence."""
    return np.exp(-0.5 * distance**2) * (np.abs(distance) < 3.5)
