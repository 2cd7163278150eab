"""Affine registration of a scan to a mean brain: a coarse search, then Gauss-Newton steps.

Transforms take the mean brain's millimetres to the scan's.
"""

import itertools
import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft
from threadpoolctl import threadpool_limits

from brainpatterns.errors import MisfitError
from brainpatterns.geometry.resample import blur, coarsen, cropped, resample, sample
from brainpatterns.geometry.volume import Grid, Volume, apply_affine
from brainpatterns.preprocess.brain import find_brain, grow, has_bright_core, outline_t1, soften, tissue_level
from brainpatterns.preprocess.contrast import smooth_field

SEARCH_SPACING = 8.0
SEARCH_PITCHES = (-40, -20, 0, 20, 40)
SEARCH_SCALES = (0.85, 1.0)
SIDEWAYS_DEGREES = 20
QUICK_SIGMA = 3.0
# Values above this many times the tissue level are fat or a lesion, and are capped.
BRIGHTEST = 1.8
# More signal than this around the brain, as a fraction of the brain's, is a head.
HEAD_LEVEL = 0.08
# Coordinates are divided by this, to keep the normal equations well conditioned.
RADIUS = 60.0


def _similarity_basis() -> np.ndarray:
    """The seven motions that keep shape, as combinations of the twelve affine ones."""
    basis = np.zeros((7, 3, 4))
    for axis in range(3):
        basis[axis, axis, 3] = basis[6, axis, axis] = 1
        basis[3 + axis, :, :3] = np.cross(np.eye(3)[axis], np.eye(3))
    return basis.reshape(7, 12)


class Level:
    """The mean brain at one sharpness, as points with the change that each small motion would cause."""

    def __init__(self, mean: Volume, region: np.ndarray, sigma: float, stride: int) -> None:
        self.sigma = sigma
        smooth = blur(mean, sigma).array
        lattice = (slice(1, -1, stride),) * 3
        voxels = np.argwhere(region[lattice]) * stride + 1
        self.points = mean.grid.to_world(voxels)
        self.centre = self.points.mean(axis=0)
        self.values = smooth[tuple(voxels.T)]
        ahead, behind = (
            np.stack([smooth[tuple((voxels + sign * step).T)] for step in np.eye(3, dtype=int)])
            for sign in (1, -1)
        )
        gradient = np.linalg.inv(mean.affine[:3, :3]).T @ (ahead - behind) / 2
        where = np.vstack([(self.points - self.centre).T / RADIUS, np.ones(len(voxels))])
        motions = (gradient[:, None] * where).reshape(12, -1)
        # What may differ without any motion: gain, shading, offset and smoothness.
        curvature = (ahead + behind).sum(axis=0) - 6 * self.values
        appearance = [self.values, *(self.values * where[:3]), where[3], curvature]
        self._design = np.vstack([motions, appearance]).astype(np.float32)

    def prepare(self, scan: Volume) -> Volume:
        """The scan at this sharpness."""
        return blur(scan, self.sigma, max(self.sigma, 2.0))

    def refine(
        self,
        prepared: Volume,
        start: np.ndarray,
        steps: int,
        precision: float,
        keep_shape: bool = False,
        usable: Volume | None = None,
    ) -> np.ndarray:
        """Improve a transform until a step is under `precision` mm. `usable` weights parts of the scan.

        The steps are inverse compositional, so they need only the mean's gradients. Cauchy weights
        keep lesions and missing parts from pulling.
        """
        basis = _similarity_basis() if keep_shape else np.eye(12)
        count = len(basis)
        design = self._design
        if keep_shape:
            design = np.vstack([basis.astype(np.float32) @ design[:12], design[12:]])
        transform, trust = start, np.float32(1)
        for _ in range(steps):
            points = apply_affine(transform, self.points)
            values, inside = sample(prepared, points)
            if usable is not None:
                inside *= sample(usable, points)[0]
            if inside.mean() < 0.3 or not values.any():
                break
            values /= np.abs(values).mean()
            weighted = design * (inside * trust)
            normal = (weighted @ design.T).astype(float)
            solution = np.linalg.solve(normal + 1e-3 * np.eye(len(normal)), weighted @ values)
            gain = solution[count]
            if gain < 0.02:
                break
            residual = values - solution.astype(np.float32) @ design
            trust = 1 / (1 + (residual / (3 * np.abs(residual).mean() + 1e-6)) ** 2)
            motion = (solution[:count] @ basis).reshape(3, 4) / gain
            size = float(np.linalg.norm(motion))
            motion *= min(1.0, 3 * self.sigma / max(size, 1e-9))
            step = np.eye(4)
            step[:3, :3] += motion[:, :3] / RADIUS
            step[:3, 3] = motion[:, 3] - motion[:, :3] @ self.centre / RADIUS
            transform = transform @ np.linalg.inv(step)
            if size < precision:
                break
        return transform

    def best(self, prepared: Volume, starts: list[np.ndarray]) -> np.ndarray:
        """The best of several starts, each roughly refined."""
        ends = [self.refine(prepared, start, 15, 0.3, keep_shape=True) for start in starts]
        return max(ends, key=lambda end: (plausible(end), self.correlation(prepared, end)))

    def correlation(self, prepared: Volume, transform: np.ndarray) -> float:
        """Correlation with the scan, lowered by the share of the brain that lies outside it."""
        values, inside = sample(prepared, apply_affine(transform, self.points))
        seen = inside > 0
        if seen.mean() < 0.3 or np.ptp(values[seen]) == 0:
            return -1.0
        return float(np.corrcoef(values[seen], self.values[seen])[0, 1] * np.sqrt(seen.mean()))


class Target:
    """A mean brain, about 1 in tissue and on a 2 mm grid, made ready for scans to be registered to it.

    `by_outline` is for tracers such as amyloid's or DaT, whose pattern is faint, or is reversed by disease.
    """

    def __init__(self, mean: Volume, brain: np.ndarray, by_outline: bool = False) -> None:
        self.mean, self.brain, self.by_outline = mean, brain, by_outline

    @cached_property
    def depth(self) -> np.ndarray:
        """0.5 on the brain's surface, 0.84 at 4 mm inside and 0.16 at 4 mm outside."""
        with threadpool_limits(1):  # More threads round otherwise, and a worker process has one.
            return soften(self.brain, self.mean.affine, 4)

    # Levels that stay inside the brain work on a whole head, where the scalp would pass for its surface.

    @cached_property
    def coarse(self) -> Level:
        return Level(self.mean, self.depth > 0.9, 4.0, 4)

    @cached_property
    def quick_inside(self) -> Level:
        return Level(self.mean, self.depth > 0.8, QUICK_SIGMA, 3)

    @cached_property
    def quick(self) -> Level:
        return Level(self.mean, self.depth > 0.3, QUICK_SIGMA, 3)

    @cached_property
    def fine_inside(self) -> Level:
        return Level(self.mean, self.depth > 0.7, 2.0, 2)

    @cached_property
    def fine(self) -> Level:
        return Level(self.mean, self.depth > 0.2, 2.0, 2)

    @cached_property
    def is_t1(self) -> bool:
        return not self.by_outline and has_bright_core(self.mean, self.brain)

    @cached_property
    def _scalp_points(self) -> np.ndarray:
        nearness = soften(self.brain, self.mean.affine, 8)[::3, ::3, ::3]
        return self.mean.grid.to_world(3 * np.argwhere((nearness > 0.005) & (nearness < 0.1)))

    def scalp_level(self, scan: Volume, transform: np.ndarray) -> float:
        """The signal 10 to 20 mm outside the brain, as a fraction of the brain's."""
        scalp, seen = sample(scan, apply_affine(transform, self._scalp_points))
        brain, inside = sample(scan, apply_affine(transform, self.coarse.points))
        level = float(brain @ inside) / max(inside.sum(), 1)
        return float(scalp @ seen / max(seen.sum(), 1) / level) if level > 0 else 0.0

    def shows_head(self, scan: Volume, transform: np.ndarray) -> bool:
        return self.scalp_level(scan, transform) > HEAD_LEVEL

    def offset(self, quick: Volume) -> float:
        """About how many millimetres a scan's `quick_copy` is from being aligned."""
        same = np.eye(4)
        level = self.quick_inside if self.is_t1 and self.shows_head(quick, same) else self.quick
        shift, turn, stretch = displacement(level.refine(quick, same, 5, 0.25), level.points)
        # Aligned brains agree best in position, and least in size, which atrophy changes.
        return max(1.25 * shift, turn, 0.7 * stretch)

    def register(self, scan: Volume) -> Iterator[np.ndarray]:
        """Transforms that may align a scan's `working_copy`, the likeliest first."""
        whole, scan = scan, _capped(scan)
        transform = found = self._search(scan)
        for level in (self.quick_inside, self.fine_inside):
            transform = level.refine(level.prepare(scan), transform, 15, 0.02)
            scan = _capped(self.shaded_alike(whole, transform))
        yield self.polish(scan, transform)
        # Where part of the brain is blank, the cut passes for its surface and squeezes it. Look past that.
        smooth = self.quick.prepare(scan)
        blank = soften(smooth.array < 0.1 * tissue_level(smooth.array), smooth.affine, 6)
        usable = Volume(np.clip(2 - blank / 0.05, 0, 1), smooth.affine)
        transform = self.quick_inside.refine(smooth, found, 20, 0.1, keep_shape=True, usable=usable)
        yield self.quick_inside.refine(smooth, transform, 30, 0.01, usable=usable)
        # Disease can change the inside beyond recognition. Go by the brain's shape instead.
        brain = find_brain(scan)
        if brain.any():
            quick = self.quick.prepare(Volume(scan.array * grow(brain, scan.affine, 3), scan.affine))
            centre = self.quick.centre
            shift = _shift(scan.grid.to_world(np.argwhere(brain).mean(axis=0)) - centre)
            starts = [shift @ pose((pitch, 0, 0), 0.93, centre) for pitch in SEARCH_PITCHES]
            yield self.polish(scan, self.quick.refine(quick, self.quick.best(quick, starts), 20, 0.05))

    def shaded_alike(self, scan: Volume, transform: np.ndarray) -> Volume:
        """A nearly aligned T1 head with the mean's shading, lest a dim cortex be stripped with the skull."""
        if not (self.is_t1 and self.shows_head(scan, transform)):
            return scan
        level = self.quick_inside
        points = apply_affine(transform, level.points)
        values, inside = sample(level.prepare(scan), points)
        used = (inside == 1) & (values > 0.1 * values.mean()) & (level.values > 0.3)
        if used.mean() < 0.5:
            return scan
        ratios = values[used] / level.values[used]
        field = smooth_field(scan.array.shape, scan.grid.to_voxels(points[used]), ratios, degree=2)[0]
        return Volume(scan.array / field, scan.affine, scan.name)

    def polish(self, scan: Volume, transform: np.ndarray) -> np.ndarray:
        """Finish a nearly right transform, using the brain's surface too."""
        if not plausible(transform):
            return transform
        if not (self.is_t1 and self.shows_head(scan, transform)):
            return self.fine.refine(self.fine.prepare(scan), transform, 30, 0.002)
        # The surface tells size better than the inside, which changes with age. Uncover it.
        outline = resample(self.outline(scan, transform), scan.grid, np.linalg.inv(transform))
        stripped = self.fine.prepare(Volume(scan.array * outline.array, scan.affine))
        polished = self.fine.refine(stripped, transform, 30, 0.002)
        # In a very blurred scan the skull cannot be seen, and the surface is false.
        before, after = (self.fine_inside.correlation(stripped, t) for t in (transform, polished))
        return polished if after > before - 0.05 else transform

    def outline(self, scan: Volume, transform: np.ndarray) -> Volume:
        """Weights on the mean's grid that keep the brain of a whole-head scan."""
        if self.is_t1:
            weights = outline_t1(resample(scan, self.mean.grid, transform), self.brain)
            # Where no one in the cohort has tissue, what touches the brain is the skull's base.
            weights *= np.clip(np.maximum(self.mean.array / 0.15, 20 * self.depth - 19), 0, 1)
        else:  # Uptake does not show where the brain ends, and spills a little beyond it.
            weights = np.clip(self.depth / 0.15, 0, 1) ** 2
        return Volume(np.asfortranarray(weights), self.mean.affine)

    def _search(self, scan: Volume) -> np.ndarray:
        """Find the brain wherever it lies in the scan, to within a few millimetres."""
        level = self.coarse
        prepared = level.prepare(scan)
        upright = level.best(prepared, self._best_shifts(prepared))
        turns = SIDEWAYS_DEGREES * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
        return level.best(prepared, [upright @ pose(turn, 1.0, level.centre) for turn in turns])

    def _best_shifts(self, prepared: Volume) -> list[np.ndarray]:
        """For each of a few poses, the shift with the best correlation inside the brain, by FFT."""
        centre = self.coarse.centre
        middle = prepared.grid.corners.mean(axis=0)
        around = Grid.covering(prepared.grid.corners - middle, SEARCH_SPACING, margin=17)
        field = resample(prepared, around, _shift(middle)).array
        field = field / max(np.abs(field).max(), 1e-30)
        shape = [fft.next_fast_len(n + 12, real=True) for n in around.shape]
        spectrum, squares = fft.rfftn(field, shape), fft.rfftn(field**2, shape)

        def correlate(image: np.ndarray, kernel: np.ndarray) -> np.ndarray:
            return fft.irfftn(image * kernel.conj(), shape)

        starts = []
        for pitch, scale in itertools.product(SEARCH_PITCHES, SEARCH_SCALES):
            posed = _shift(-centre) @ pose((pitch, 0, 0), scale, centre)
            cells = np.rint(apply_affine(posed, self.coarse.points) / SEARCH_SPACING).astype(int)
            mask, pattern = np.zeros((2, *shape), np.float32)
            np.add.at(mask, tuple((cells % shape).T), 1)
            np.add.at(pattern, tuple((cells % shape).T), self.coarse.values - self.coarse.values.mean())
            window = fft.rfftn(mask / len(cells))
            variance = correlate(squares, window) - correlate(spectrum, window) ** 2
            # The added variance keeps empty air from winning.
            score = correlate(spectrum, fft.rfftn(pattern)) / np.sqrt(
                np.abs(variance) + 0.05 * variance.max() + 1e-12
            )
            score = score[tuple(slice(n) for n in around.shape)]
            peak = around.to_world(np.unravel_index(score.argmax(), score.shape))
            starts.append(_shift(middle + peak) @ posed)
        return starts


def check_extent(scan: Volume) -> None:
    """Refuse a field of view that cannot be of a head, before any work that grows with it."""
    extent = scan.grid.spacing * scan.array.shape
    if not (extent.min() >= 40 and extent.max() <= 2200 and extent.prod() <= 700**3):
        raise MisfitError(
            f"{scan.name} covers {' × '.join(f'{side:.3g}' for side in extent)} mm, which is not the size of "
            "a brain scan. Check its voxel size, or crop it to the head."
        )


def quick_copy(scan: Volume) -> Volume:
    """The small, smooth copy that is enough to judge a scan's position and fit."""
    return _without_unit(blur(scan, QUICK_SIGMA, QUICK_SIGMA))


def working_copy(scan: Volume) -> Volume:
    """The scan on its own axes, with voxels no finer than about 2 mm."""
    copy = _without_unit(coarsen(scan, 2.0))
    if (copy.grid.spacing * copy.array.shape).max() < 320:
        return copy
    occupied = copy.array > 0.2 * tissue_level(copy.array[::2, ::2, ::2])
    return cropped(copy, occupied, 24.0) if occupied.any() else copy


def _capped(scan: Volume) -> Volume:
    return Volume(np.minimum(scan.array, BRIGHTEST * tissue_level(scan.array[::2, ::2, ::2])), scan.affine)


def _without_unit(volume: Volume) -> Volume:
    """Take away the background's level, and the intensity unit with it."""
    array = volume.array.astype(np.float32, copy=False)
    faces = [np.median(np.moveaxis(array, axis, 0)[end]) for axis in range(3) for end in (0, -1)]
    array = array - min(faces)
    return Volume(array / (np.abs(array).mean() or 1), volume.affine, volume.name)


def plausible(transform: np.ndarray) -> bool:
    """Whether one human brain could differ from another by this much stretching."""
    stretch = np.linalg.svd(transform[:3, :3], compute_uv=False)
    return bool(stretch[2] > 0.62 and stretch[0] < 1.5 and stretch[0] < 1.45 * stretch[2])


def displacement(transform: np.ndarray, points: np.ndarray) -> tuple[float, float, float]:
    """How far a transform moves points, in root mean square mm: by shifting, turning and stretching."""
    centre = points.mean(axis=0)
    linear = transform[:3, :3]
    left, _, right = np.linalg.svd(linear)
    spread = np.cov(points.T)
    turn, stretch = (
        np.trace(part @ spread @ part.T) for part in (left @ right - np.eye(3), linear - left @ right)
    )
    return math.dist(apply_affine(transform, centre), centre), math.sqrt(turn), math.sqrt(stretch)


def _shift(offset: np.ndarray) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, 3] = offset
    return matrix


def pose(degrees: ArrayLike, scale: float, centre: np.ndarray) -> np.ndarray:
    """Turn and scale about a centre. `degrees` is a rotation vector."""
    from scipy.spatial.transform import Rotation  # slow to import, and an aligned scan seldom needs it

    matrix = np.eye(4)
    matrix[:3, :3] = scale * Rotation.from_rotvec(np.radians(degrees)).as_matrix()
    return _shift(centre) @ matrix @ _shift(-centre)
