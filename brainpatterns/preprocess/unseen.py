"""Brain that a scan does not show, whether it lies beyond the field of view or was filled with zeros.

A field of view ends in a plane, at any angle. A lesion or a tight skull strip does not, and stays evidence.
"""

from dataclasses import dataclass, field

import numpy as np

from brainpatterns.geometry.resample import resample, sample
from brainpatterns.geometry.volume import Grid, Volume, apply_affine
from brainpatterns.preprocess.registration import Target

_MOST_CUTS = 3
_LEAST_SHARE = 0.015  # of the deep tissue; a small brain leaves less than this blank at its poles
_BLANK, _WHOLE = 0.05, 0.85  # of the expected intensity
_STEP_MM = 4.0
_WIDEST_FADE_MM = 16.0
_FEATURE_REACH_MM = 12.0  # a lattice node's own, and that of the filters behind it


@dataclass(frozen=True, eq=False)
class Unseen:
    """Each row of `cuts` is a plane in the reference's space, or zeros.

    It holds the outward normal, the plane's distance from the origin along it, and the share of the brain
    that it cuts off.
    """

    cuts: np.ndarray = field(default_factory=lambda: np.zeros((_MOST_CUTS, 5)))

    @property
    def share(self) -> float:
        return float(self.cuts[:, 4].sum())

    @property
    def notes(self) -> list[str]:
        text = f"{self.share:.0%} of the brain is cut off or blank. That part gives no evidence."
        return [text] if self.share else []

    def holds(self, points: np.ndarray, reach: float = 0.0) -> np.ndarray:
        """Which points lie beyond a cut, or within `reach` mm of one."""
        cuts = self.cuts[self.cuts[:, 4] > 0]
        return (points @ cuts[:, :3].T > cuts[:, 3] - reach).any(axis=-1)

    def on(self, grid: Grid) -> np.ndarray:
        if not self.share:
            return np.zeros(grid.shape, bool)
        return self.holds(grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1)))

    def blanked(self, features: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """NaN for the features that a cut reaches, which a learner takes as no evidence."""
        return np.where(self.holds(positions, _FEATURE_REACH_MM), features.dtype.type(np.nan), features)


def filled(placed: Volume, hidden: np.ndarray, target: Target) -> Volume:
    """A scan in the reference's space with the mean brain where it is hidden, so that no edge is made."""
    if not hidden.any():
        return placed
    mean = resample(target.mean, placed.grid).array
    seen = ~hidden & (mean > 0.5)
    level = np.float32(placed.array[seen].mean() / mean[seen].mean())
    return Volume(np.where(hidden, level * mean, placed.array), placed.affine, placed.name)


class CutFinder:
    """Looks on a 4 mm lattice, in the tissue that everyone in the cohort has."""

    def __init__(self, target: Target) -> None:
        mean, lattice = target.mean, (slice(None, None, 2),) * 3
        deep = ((target.depth > 0.9) & (mean.array > 0.4))[lattice]
        self._points, self._expected = (
            mean.grid.to_world(2 * np.argwhere(deep)),
            mean.array[lattice][deep],
        )
        self._brain = mean.grid.to_world(2 * np.argwhere(target.brain[lattice]))

    def find(self, scan: Volume, to_scan: np.ndarray) -> Unseen:
        values, inside = sample(scan, apply_affine(to_scan, self._points))
        ratio = values * (inside > 0.5) / self._expected
        ratio /= max(np.median(ratio), 1e-30)
        unseen, blank = Unseen(), ratio < _BLANK
        if not _LEAST_SHARE <= blank.mean() < 0.5:
            return unseen
        from scipy.spatial import ConvexHull  # slow to import, and a whole brain never needs it

        facets = ConvexHull(self._points[~blank]).equations
        for cut in unseen.cuts:
            left = ~unseen.holds(self._points)
            counts = (self._points[blank & left] @ facets[:, :3].T + facets[:, 3] > 0.5).sum(axis=0)
            if counts.max() < _LEAST_SHARE * len(blank):
                break
            normal, edge = facets[counts.argmax(), :3], -facets[counts.argmax(), 3]
            edge = _where_whole(self._points[left] @ normal, ratio[left], edge)
            cut[:] = *normal, edge, np.mean((self._brain @ normal > edge) & ~unseen.holds(self._brain))
        return unseen


def _where_whole(heights: np.ndarray, ratio: np.ndarray, edge: float) -> float:
    """Smoothing fades a cut, so move it inward until the intensity is back."""
    for inner in edge + 0.5 - np.arange(0, _WIDEST_FADE_MM + 1, _STEP_MM):
        slab = ratio[(heights <= inner) & (heights > inner - _STEP_MM)]
        if slab.size and np.median(slab) > _WHOLE:
            break
    return float(inner)
