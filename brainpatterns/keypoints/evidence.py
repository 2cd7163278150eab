"""Evidence with a place in the brain, and its spread over a grid."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from brainpatterns.atlas.atlas import Atlas
from brainpatterns.atlas.naming import ELSEWHERE, readable
from brainpatterns.geometry.banded import multiply_axes
from brainpatterns.geometry.volume import Grid
from brainpatterns.keypoints.neighbours import Points
from brainpatterns.preprocess.alignment import Placement
from brainpatterns.tables import Table, coordinates, peaks_of, picked, strongest_first

_SCALE_STEP = 2 ** (1 / 3)


@dataclass(frozen=True, eq=False)
class KeypointEvidence:
    """Terms that add up to a score with `baseline`, each with a position.

    `draw` gives the log-odds, or the part of a number, around each voxel. In the table of keypoints, each
    term counts for the nearest of `points`, and `neighbours` has more columns.
    """

    scores: np.ndarray
    terms: np.ndarray
    baseline: float
    position: np.ndarray
    points: Points
    draw: Callable[[], np.ndarray]
    atlas: Atlas
    neighbours: Callable[[], Table] = dict

    @cached_property
    def field(self) -> np.ndarray:
        return self.draw()

    @cached_property
    def by_region(self) -> np.ndarray:
        """In the order of `region_columns`."""
        return np.bincount(self._region_of, self.terms, len(self.atlas.names) + 1)

    @cached_property
    def _region_of(self) -> np.ndarray:
        return self._rows(self.position)

    def _rows(self, position: np.ndarray) -> np.ndarray:
        labels = self.atlas.label_near(position)
        return np.where(labels, np.searchsorted(list(self.atlas.names), labels), len(self.atlas.names))

    def tables(self, placement: Placement) -> dict[str, Table]:
        return {"regions": self._regions(placement), "keypoints": self._keypoints(placement)}

    def _regions(self, placement: Placement) -> Table:
        """Each is placed at its strongest term. With the last row, the evidence adds up to the score."""
        rows = np.flatnonzero(self.by_region)
        peaks = peaks_of(self.terms, self._region_of)[rows]
        table = picked(region_columns(self.atlas), rows.tolist())
        table |= {"evidence": self.by_region[rows].tolist()} | coordinates(
            placement.scan_points(self.position[peaks])
        )
        last = {"region": "baseline", "name": "Baseline, for any scan", "evidence": self.baseline}
        return {
            name: [*cells, last.get(name, np.nan)]
            for name, cells in strongest_first(table, "evidence").items()
        }

    def _keypoints(self, placement: Placement) -> Table:
        points, neighbours = self.points, self.neighbours()
        nearest, rows = KDTree(points.position).query(self.position)[1], self._rows(points.position).tolist()
        table: Table = {
            "evidence": np.bincount(nearest, self.terms, len(points)).tolist(),
            **picked(region_columns(self.atlas), rows),
            **coordinates(replace(placement, warp=None).scan_points(points.position)),
            "scale": points.scale.astype(float).round(1).tolist(),
        }
        return strongest_first(table | neighbours, "evidence")


def region_columns(atlas: Atlas) -> Table:
    """The atlas's regions, then whatever lies far from them all."""
    names = [*atlas.names.values(), ELSEWHERE]
    return {"region": names, "name": [*map(readable, names)]}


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
