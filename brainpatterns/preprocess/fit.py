"""How well a placed scan matches the mean brain, and why it may not."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from brainpatterns.geometry.resample import blur, sample
from brainpatterns.geometry.volume import Volume, apply_affine
from brainpatterns.preprocess.brain import soften
from brainpatterns.preprocess.registration import QUICK_SIGMA, Target, plausible, pose

LOWEST_FIT = 0.45
CONVINCING_FIT = 0.7
MOST_MISSING = 0.2
# Changes over a longer distance than this, in mm, are shading or disease, not anatomy.
DETAIL_SIGMA = 10.0
_OUTLINE_POWER = 3  # puts the correlation of outlines on the scale of that of patterns


@dataclass(frozen=True)
class Fit:
    """`pattern` is a correlation of anatomical detail; `missing` is the share of the brain with no signal.

    `outline` is the like for the brain's surface, where the target goes by that.
    """

    pattern: float
    missing: float
    outline: float = 0.0

    @property
    def score(self) -> float:
        return max(self.pattern, self.outline)

    @property
    def acceptable(self) -> bool:
        return self.score >= LOWEST_FIT and self.missing <= MOST_MISSING


class FitMeasure:
    """Measures fit on a 4 mm lattice inside the brain.

    The brain's outline is left out, since any bright blob of the right size shares it. What counts is
    the pattern of cortex, white matter and ventricles, which differs between modalities.
    """

    def __init__(self, target: Target) -> None:
        mean, lattice = target.mean, (slice(None, None, 2),) * 3
        self._target = target
        self._affine = mean.affine @ np.diag([2, 2, 2, 1])
        self._inside = target.depth[lattice] > 0.8
        self._points = apply_affine(self._affine, np.argwhere(self._inside))

        def at_points(array: np.ndarray, sigma: float) -> np.ndarray:
            return soften(array, mean.affine, sigma)[lattice][self._inside]

        # A scan may be smoother than the cohort's.
        self._means = [at_points(mean.array, sigma) for sigma in (QUICK_SIGMA, 5.0)]
        self._outlines = [at_points(target.brain, sigma) for sigma in (4.0, 7.0, 12.0)]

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
        # Leave out what disease changes most, such as wide ventricles or a lesion, and each hole's rim.
        ratio = values / np.maximum(expected, 0.1)
        holes = ~present | (ratio < min(0.7, np.percentile(ratio[present], 10))) | (values > 1.45)
        usable = present & (self._smooth(holes, 4.0) < 0.3)
        outline = self._outline_score(quick, transform) if self._target.by_outline else 0.0
        if usable.mean() < 0.1:
            return Fit(0.0, missing, outline)
        outlines, patterns = self._patterns(usable)
        detail = _standardise(self._details([values], usable)[0], outlines)
        return Fit(float(np.clip(max(detail @ pattern for pattern in patterns), 0, 1)), missing, outline)

    def best_transform(self, working: Volume, quick: Volume) -> tuple[np.ndarray, Fit]:
        """Register a scan's `working_copy` in two ways, and in more until one fits convincingly."""
        attempts = (
            (transform, self.measure(quick, transform) if plausible(transform) else Fit(0.0, 0.0))
            for transform in self._target.register(working)
        )
        best = next(attempts)
        for attempt in attempts:
            # The first way is the most exact. It yields only if it is doubtful or has hidden a blank part.
            in_doubt = best[1].score < CONVINCING_FIT or attempt[1].missing > best[1].missing + 0.02
            if in_doubt and attempt[1].score > best[1].score + 0.02:
                best = attempt
            if best[1].score >= CONVINCING_FIT:
                break
        return best

    def fits_better_turned(self, quick: Volume, transform: np.ndarray, fit: Fit) -> bool:
        """Whether a middling fit is that of a brain lying the wrong way round, which still is egg-shaped."""
        if fit.score >= CONVINCING_FIT:
            return False
        level = self._target.quick_inside
        for degrees in np.vstack([angle * np.eye(3) for angle in (180, 90, -90)]):
            turned = level.refine(quick, transform @ pose(degrees, 1.0, level.centre), 25, 0.2)
            if plausible(turned) and self.measure(quick, turned).score > max(fit.score, LOWEST_FIT) + 0.1:
                return True
        return False

    def _outline_score(self, quick: Volume, transform: np.ndarray) -> float:
        """With every tissue capped alike, all that is left of a brain is its shape."""
        points, inner, expected = self._silhouette
        values, seen = sample(quick, apply_affine(transform, points))
        capped = _capped(values, inner)[seen > 0]
        if not (capped.size and np.ptp(capped) > 0):
            return 0.0
        return max(float(np.corrcoef(capped, expected[seen > 0])[0, 1]), 0) ** _OUTLINE_POWER

    @cached_property
    def _silhouette(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        mean, depth = self._target.mean, self._target.depth[::2, ::2, ::2]
        values = blur(mean, QUICK_SIGMA).array[::2, ::2, ::2][depth > 0.05]
        inner = depth[depth > 0.05] > 0.8
        return apply_affine(self._affine, np.argwhere(depth > 0.05)), inner, _capped(values, inner)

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


def _capped(values: np.ndarray, inner: np.ndarray) -> np.ndarray:
    return np.minimum(values, 0.6 * np.median(values[inner]))


def _standardise(detail: np.ndarray, outlines: np.ndarray) -> np.ndarray:
    """Remove the outline, tame the extremes so that no lesion dominates, and scale to unit length."""
    detail = detail - outlines @ (outlines.T @ detail)
    detail = np.tanh(detail / (3 * np.median(np.abs(detail)) + 1e-4))
    detail -= detail.mean()
    return detail / (np.linalg.norm(detail) + 1e-6)
