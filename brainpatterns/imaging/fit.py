"""How well a placed scan matches the mean brain, and why it may not."""

from dataclasses import dataclass

import numpy as np

from brainpatterns.imaging.brain import soften
from brainpatterns.imaging.registration import QUICK_SIGMA, Target
from brainpatterns.imaging.resample import blur, sample
from brainpatterns.imaging.volume import Volume, apply_affine

LOWEST_FIT = 0.4
MOST_MISSING = 0.2
# Changes over a longer distance than this, in mm, are shading or disease, not anatomy.
DETAIL_SIGMA = 10.0


@dataclass(frozen=True)
class Fit:
    """`score` is a correlation of anatomical detail; `missing` is the share of the brain with no signal."""

    score: float
    missing: float

    @property
    def acceptable(self) -> bool:
        return self.score >= LOWEST_FIT and self.missing <= MOST_MISSING


class Gauge:
    """Measures fit on a 4 mm lattice inside the brain.

    The brain's outline is left out, since any bright blob of the right size shares it. What counts is
    the pattern of cortex, white matter and ventricles, which differs between modalities.
    """

    def __init__(self, target: Target) -> None:
        mean, lattice = target.mean, (slice(None, None, 2),) * 3
        self._affine = mean.affine @ np.diag([2, 2, 2, 1])
        self._inside = target.depth[lattice] > 0.8
        self._points = apply_affine(self._affine, np.argwhere(self._inside))

        def at_points(array: np.ndarray, sigma: float) -> np.ndarray:
            return soften(array, mean.affine, sigma)[lattice][self._inside]

        # A scan may be smoother than the cohort's.
        self._means = [at_points(mean.array, sigma) for sigma in (QUICK_SIGMA, 5.0)]
        self._outlines = [at_points(target.brain, sigma) for sigma in (4.0, 7.0)]
        self._complete = self._patterns(np.ones(len(self._points), bool))

    def measure(self, quick: Volume, transform: np.ndarray) -> Fit:
        """The fit of a scan's `quick_copy`, where `transform` takes the mean's millimetres to its own."""
        values, inside = sample(quick, apply_affine(transform, self._points))
        level = np.percentile(values * inside, 75)
        if not level > 0:
            return Fit(0.0, 1.0)
        expected = self._means[0] / np.percentile(self._means[0], 75)
        values = np.clip(values / level, 0, 2)
        present = (inside > 0) & (values > 0.15 * expected)
        missing = 1 - float(present.mean())
        if missing > 0.8:
            return Fit(0.0, missing)
        # The rim of a hole is an edge that the mean lacks.
        usable = self._smooth(~present, 4.0) < 0.2 if missing > 0.01 else np.ones_like(present)
        if usable.mean() < 0.1:
            return Fit(0.0, missing)
        outlines, patterns = self._complete if usable.all() else self._patterns(usable)
        detail = _standardise(self._details([values], usable)[0], outlines)
        return Fit(float(np.clip(max(detail @ pattern for pattern in patterns), 0, 1)), missing)

    def _patterns(self, usable: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        outlines = np.column_stack([*self._details(self._outlines, usable), np.ones(usable.sum())])
        basis = np.linalg.qr(outlines)[0]
        return basis, [_standardise(detail, basis) for detail in self._details(self._means, usable)]

    def _details(self, images: list[np.ndarray], usable: np.ndarray) -> list[np.ndarray]:
        weight = self._smooth(usable, DETAIL_SIGMA)[usable]
        return [
            image[usable] - self._smooth(image * usable, DETAIL_SIGMA)[usable] / weight for image in images
        ]

    def _smooth(self, values: np.ndarray, sigma: float) -> np.ndarray:
        array = np.zeros(self._inside.shape, np.float32)
        array[self._inside] = values
        return blur(Volume(array, self._affine), sigma).array[self._inside]


def _standardise(detail: np.ndarray, outlines: np.ndarray) -> np.ndarray:
    """Remove the outline, tame the extremes so that no lesion dominates, and scale to unit length."""
    detail = detail - outlines @ (outlines.T @ detail)
    detail = np.tanh(detail / (3 * np.median(np.abs(detail)) + 1e-4))
    detail -= detail.mean()
    return detail / (np.linalg.norm(detail) + 1e-6)
