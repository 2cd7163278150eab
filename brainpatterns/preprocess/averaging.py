"""Making a mean brain from a few scans, whether or not they share a space."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from brainpatterns import options
from brainpatterns.errors import InputError
from brainpatterns.geometry.resample import cropped, resample
from brainpatterns.geometry.volume import Grid, Volume, apply_affine
from brainpatterns.preprocess.brain import find_brain, litres, soften, tissue_level
from brainpatterns.preprocess.fit import LOWEST_FIT, MOST_MISSING, FitMeasure
from brainpatterns.preprocess.registration import HEAD_LEVEL, Target, displacement, plausible, quick_copy
from brainpatterns.preprocess.sharpness import are_mri, shows_sulci
from brainpatterns.progress import Progress, steps

SPACING = 2.0
# Scans further than this from their mean, in root mean square mm, do not share its space.
LARGEST_TOLERANCE = 4.0
# Room around the brain for a larger one, and for telling whether a scan has a scalp.
MARGIN = 16.0
_FEWEST_OF_A_KIND = 2  # so many scans that lie in place but have another pattern are a class, not strays
_TRIED = 3  # scans, to tell which template a cohort is like


@dataclass(frozen=True, eq=False)
class Average:
    """A mean brain, with how closely its scans lay to it and whether they showed the head."""

    target: Target
    whole_head: bool
    scatter: float = 0.0
    strays: int = 0

    @property
    def tolerance(self) -> float:
        """The offset that still counts as aligned. PET and SPECT show their position less exactly."""
        return float(np.clip(2.5 * self.scatter, 2.4 if self.target.is_t1 else 3.5, LARGEST_TOLERANCE))


def of_template(template: Volume) -> Average:
    """One image taken as the mean."""
    mean = _normalised(template, _grid_within(template.grid))
    brain = find_brain(mean)
    if not _is_brain(brain, mean):
        raise InputError(
            f"No brain was found in {template.name}, so scans cannot be aligned to it. "
            "Use a template or mean image of the brain, with its voxel size in millimetres."
        )
    target = Target(mean, brain)
    return Average(_trimmed(target), _keeps_head(target))


def in_shared_space(scans: list[Volume], taken_on_trust: bool = False) -> Average | None:
    """The mean of scans that already share a space, without any strays; None if most do not."""
    middles = np.array([scan.grid.corners.mean(axis=0) for scan in scans])
    typical = scans[np.linalg.norm(middles - np.median(middles, axis=0), axis=1).argmin()]
    grid = _grid_within(typical.grid)
    arrays = [_normalised(scan, grid).array for scan in scans]
    if taken_on_trust:
        return _plain_mean(arrays, grid)
    quick = [quick_copy(scan) for scan in scans]
    strict = _mean_of_close(arrays, quick, grid, by_outline=False)
    strays = strict.strays if strict else len(scans)
    if strays < _FEWEST_OF_A_KIND or (strict and strict.target.is_t1):
        return strict
    lenient = _mean_of_close(arrays, quick, grid, by_outline=True)
    return lenient if lenient and lenient.strays <= strays - _FEWEST_OF_A_KIND else strict


def _mean_of_close(
    arrays: list[np.ndarray], quick: list[Volume], grid: Grid, by_outline: bool
) -> Average | None:
    members = _alike(arrays)
    for _ in range(3):
        mean = Volume(np.mean([arrays[index] for index in members], axis=0), grid.affine)
        brain = find_brain(mean)
        if not _is_brain(brain, mean):
            return None
        offsets = {}
        # A scan always resembles a mean that holds it, so each half is judged by the other's mean.
        for half in (members[::2], members[1::2] or members):
            of_half = Volume(np.mean([arrays[index] for index in half], axis=0), grid.affine)
            judge = Target(of_half, brain, by_outline)
            fit_measure = FitMeasure(judge)
            for index, copy in enumerate(quick):
                due = (index not in half or len(members) == 1) and index not in offsets
                if due and fit_measure.measure(copy, np.eye(4)).acceptable:
                    offsets[index] = judge.offset(copy)
        close = [index for index, offset in offsets.items() if offset < LARGEST_TOLERANCE]
        if 2 * len(close) <= len(arrays):
            return None
        if set(members) <= set(close):
            break
        members = close
    whole = _of_its_kind(Target(mean, brain, by_outline), [arrays[index] for index in members])
    # T1 scans share an outline with any other brain, and must not let PET in among them.
    if by_outline and any(shows_sulci(arrays[index], whole.depth) for index in close):
        return None
    scatter = float(np.median(list(offsets.values())))
    return Average(_trimmed(whole), _keeps_head(whole), scatter, len(arrays) - len(close))


def _plain_mean(arrays: list[np.ndarray], grid: Grid) -> Average:
    mean = Volume(np.mean(arrays, axis=0), grid.affine)
    brain = find_brain(mean)
    if not _is_brain(brain, mean):
        raise InputError(
            "The scans' mean is no brain, so they are not aligned with each other. "
            f"Leave out {options.ALREADY_ALIGNED}."
        )
    whole = Target(mean, brain, by_outline=not are_mri(arrays, Target(mean, brain).depth))
    return Average(_trimmed(whole), _keeps_head(whole))


def _of_its_kind(target: Target, arrays: list[np.ndarray]) -> Target:
    """Amyloid and DaT scans have a bright core as T1 has, but none of its fine detail."""
    if target.is_t1 and not are_mri(arrays, target.depth):
        return Target(target.mean, target.brain, by_outline=True)
    return target


def lies_on(cohort: Target, template: Target) -> bool:
    """Whether a cohort's mean is in a template's space. Templates of one space differ a little in size."""
    ours, theirs = cohort, template
    if cohort.by_outline or cohort.is_t1 != template.is_t1:
        ours, theirs = _silhouette(cohort), _silhouette(template)
    quick = quick_copy(ours.mean)
    transform = theirs.quick.refine(quick, np.eye(4), 20, 0.1)
    shift, turn, stretch = displacement(transform, theirs.quick.points)
    return theirs.quick.correlation(quick, np.eye(4)) > 0.4 and max(shift, turn) < 4.5 and stretch < 7


def on_template(scans: list[Volume], template: Target, name: str, progress: Progress) -> Average:
    """The mean of scans registered to a template."""
    placed = _register_all(scans, template, progress)
    if 2 * len(placed) >= len(scans):
        return _average(placed, template)
    # The contrasts differ too much. Make the scans' own mean, and match the outlines.
    if average := by_outline_on(in_own_space(scans, progress), template):
        return average
    raise InputError(f"The scans cannot be aligned to {name}. Use a brain template of the same modality.")


def fitting_template(scans: list[Volume], templates: Iterable[Target]) -> Target | None:
    """The first that most of a few scans fit."""
    tried = scans[:: -(-len(scans) // _TRIED)]
    for template in templates:
        fits = [FitMeasure(template).best_transform(scan, quick_copy(scan))[1].score for scan in tried]
        if np.median(fits) >= LOWEST_FIT:
            return template
    return None


def by_outline_on(own: Average, template: Target) -> Average | None:
    """A mean brain moved onto a template of any modality, if their outlines can be matched."""
    fixed, moving = _silhouette(template), _silhouette(own.target)
    transform = np.eye(4)
    transform[:3, 3] = moving.quick.centre - fixed.quick.centre
    quick = quick_copy(moving.mean)
    for keep_shape in (True, False):
        transform = fixed.quick.refine(quick, transform, 50, 0.02, keep_shape)
    if not plausible(transform) or fixed.quick.correlation(quick, transform) < 0.6:
        return None
    return Average(_moved(own.target, template.mean.grid, transform), own.whole_head)


def in_own_space(scans: list[Volume], progress: Progress) -> Average:
    """The mean of unaligned scans, in their average pose and size."""
    seeds = []
    for scan in scans[:5]:
        try:
            seeds.append(of_template(scan).target)
        except InputError:
            continue
    # A brain that kept some neck is too large, and a cut one too small: try the typical ones first.
    sizes = np.array([litres(seed.brain, seed.mean.affine) for seed in seeds])
    for index in np.argsort(np.abs(sizes - np.median(sizes)) if seeds else sizes, kind="stable")[:3]:
        placed = _register_all(scans, seeds[index], progress)
        if 2 * len(placed) > len(scans):
            break
    else:
        raise InputError(
            f"The scans, such as {scans[0].name}, do not look like brains of one modality, so they cannot be "
            "aligned to each other. Check them, or give a template as the reference."
        )
    seed = seeds[index]
    typical = np.mean([transform for _, transform in placed], axis=0)
    if not plausible(typical):
        typical = np.eye(4)
    typical[:3, 3] = -typical[:3, :3] @ seed.quick.centre  # origins are arbitrary, so centre the brain
    to_seed = np.linalg.inv(typical)
    grid = Grid.covering(apply_affine(typical, seed.quick.points), SPACING, MARGIN)
    first = _average([(scan, transform @ to_seed) for scan, transform in placed], _moved(seed, grid, to_seed))
    again = [(scan, first.target.polish(scan, transform @ to_seed)) for scan, transform in placed]
    return _average(again, first.target)


def _register_all(scans: list[Volume], target: Target, progress: Progress) -> list[tuple[Volume, np.ndarray]]:
    """The scans that fit once registered, with their transforms."""
    fit_measure, placed = FitMeasure(target), []
    for scan in steps(scans, "Aligning scans for the reference", progress):
        transform, fit = fit_measure.best_transform(scan, quick_copy(scan))
        # More lenient than for a finished reference: the target may be one person, or another tracer.
        if fit.score > 0.25 and fit.missing <= MOST_MISSING:
            placed.append((scan, transform))
    return placed


def _average(placed: list[tuple[Volume, np.ndarray]], target: Target) -> Average:
    grid = target.mean.grid
    total, count = np.zeros((2, *grid.shape), np.float32)
    for scan, transform in placed:
        array = resample(scan, grid, transform).array
        if target.is_t1 and target.shows_head(scan, transform):
            # The cohort then counts as brain-only, and `place` strips its scans likewise.
            array = array * target.outline(scan, transform).array
        total += array / tissue_level(array * target.brain)
        count += resample(Volume(np.ones_like(scan.array), scan.affine), grid, transform).array
    mean = Volume(total / np.maximum(count, 0.5), grid.affine)
    brain = find_brain(mean) & (target.depth > 0.02)
    whole = Target(mean, brain)
    return Average(_trimmed(whole), _keeps_head(whole))


def _alike(arrays: list[np.ndarray]) -> list[int]:
    """The arrays that are not far less like the others than is usual."""
    rows = np.stack([array[::3, ::3, ::3].ravel() for array in arrays])
    distances = np.abs(rows - np.median(rows, axis=0)).mean(axis=1)
    return np.flatnonzero(distances <= 2 * np.median(distances) + 1e-6).tolist()


def _is_brain(brain: np.ndarray, mean: Volume) -> bool:
    return litres(brain, mean.affine) > 0.25 and brain.mean() < 0.9


def _normalised(scan: Volume, grid: Grid) -> Volume:
    array = np.maximum(resample(scan, grid).array, 0)
    return Volume(np.minimum(array / tissue_level(array[::2, ::2, ::2]), 4), grid.affine)


def _grid_within(grid: Grid) -> Grid:
    """An RAS grid that stays inside the field of view, on the same voxel centres where it can."""
    low, high = grid.corners.min(axis=0), grid.corners.max(axis=0)
    affine = np.diag([SPACING, SPACING, SPACING, 1.0])
    affine[:3, 3] = np.round(low, 1)
    return Grid(tuple(int(n) + 1 for n in (high - low + 0.1) // SPACING), affine)


def _trimmed(target: Target) -> Target:
    """Remove all but the brain and the falling edge around it, and crop."""
    mean, brain = target.mean, target.brain
    if target.is_t1 and _keeps_head(target):
        array = mean.array * target.outline(mean, np.eye(4)).array
    else:
        array = mean.array * (target.depth > 0.03)
    array = array / tissue_level(array * brain)
    parts = (array.astype(np.float32), brain & (array > 0))
    small, inside = (cropped(Volume(part, mean.affine), brain, MARGIN) for part in parts)
    return Target(small, inside.array, target.by_outline)


def _keeps_head(target: Target) -> bool:
    """Half the usual level, so that no ordinary member of a faint-headed cohort is treated differently."""
    return target.scalp_level(target.mean, np.eye(4)) > HEAD_LEVEL / 2


def _moved(target: Target, grid: Grid, transform: np.ndarray) -> Target:
    brain = resample(Volume(target.brain, target.mean.affine), grid, transform).array > 0.5
    return _trimmed(Target(resample(target.mean, grid, transform), brain, target.by_outline))


def _silhouette(target: Target) -> Target:
    return Target(Volume(soften(target.brain, target.mean.affine, 2), target.mean.affine), target.brain)
