"""The mean brain that a model carries, which defines its space and the kind of scan it takes."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from brainpatterns.errors import InputError
from brainpatterns.geometry.resample import resample, sample
from brainpatterns.geometry.volume import Grid, Volume
from brainpatterns.io.checks import working_on
from brainpatterns.io.reading import read_volume
from brainpatterns.options import FDG_TEMPLATE, T1_TEMPLATE
from brainpatterns.preprocess import averaging
from brainpatterns.preprocess.brain import litres
from brainpatterns.preprocess.contrast import without_shading
from brainpatterns.preprocess.fit import FitMeasure
from brainpatterns.preprocess.quality import Survey
from brainpatterns.preprocess.registration import Target, check_extent, working_copy
from brainpatterns.preprocess.unseen import CutFinder
from brainpatterns.preprocess.warp import WarpTarget
from brainpatterns.progress import Progress, silent, steps


@dataclass(frozen=True, eq=False)
class Reference:
    """A cohort's mean brain, with no scalp or face.

    Attributes
    ----------
    template
        The mean at 2 mm, about 1 in tissue and zero outside the brain.
    edge
        The mean's fall to zero in the few millimetres outside the brain, on the same grid.
    tolerance
        How far a scan may lie from its best position, in root mean square mm, and count as aligned.
    whole_head
        Whether the cohort's scans keep the tissue around the brain.
    in_given_space
        False when the cohort shared no space, had no template and could not be brought to MNI space.
    by_outline
        Whether a scan may fit by the brain's shape alone, as `Target` explains.
    """

    template: Volume
    edge: np.ndarray
    tolerance: float
    whole_head: bool
    in_given_space: bool
    by_outline: bool
    _brain_voxels: dict[tuple, np.ndarray] = field(default_factory=dict)

    @cached_property
    def target(self) -> Target:
        mean = Volume(self.template.array + self.edge, self.template.affine)
        return Target(mean, self.template.array > 0, self.by_outline)

    @cached_property
    def fit_measure(self) -> FitMeasure:
        return FitMeasure(self.target)

    @cached_property
    def cut_finder(self) -> CutFinder:
        return CutFinder(self.target)

    @cached_property
    def survey(self) -> Survey:
        return Survey(self.target)

    @cached_property
    def warp_target(self) -> WarpTarget:
        mean, depth = self.target.mean, self.target.depth
        return WarpTarget(Volume(without_shading(mean.array, depth)[0], mean.affine), depth)

    @cached_property
    def middle_depth(self) -> np.ndarray:
        """The target's depth, but 0 at the brain's bottom and top, which fields of view often cut off."""
        share = np.cumsum(self.target.brain.sum(axis=(0, 1))) / self.target.brain.sum()
        return self.target.depth * ((share > 0.2) & (share < 0.95))

    @cached_property
    def shown(self) -> np.ndarray:
        """The brain and its edge. Nothing outside reaches a filter, so templates hold no face."""
        return self.target.mean.array > 0

    def __reduce__(self) -> tuple:
        """Go to worker processes without the caches, which are larger than they are slow to make."""
        return Reference.from_arrays, (self.to_arrays(),)

    def brain_mask(self, grid: Grid) -> np.ndarray:
        return resample(Volume(self.target.brain, self.template.affine), grid).array >= 0.499

    def brain_voxels(self, grid: Grid) -> np.ndarray:
        """Their indices, with a row for each axis."""
        key = grid.shape, grid.affine.tobytes()
        if key not in self._brain_voxels:
            self._brain_voxels[key] = np.array(np.nonzero(self.brain_mask(grid)), np.float32)
        return self._brain_voxels[key]

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {
            "template": self.template.array.astype(np.float16),
            "edge": self.edge.astype(np.float16),
            "affine": self.template.affine,
            "tolerance": np.array(self.tolerance),
            "whole_head": np.array(self.whole_head),
            "in_given_space": np.array(self.in_given_space),
            "by_outline": np.array(self.by_outline),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Reference":
        """The reverse of `to_arrays`. Raises KeyError or ValueError for arrays that it did not make."""
        template, edge = (np.ascontiguousarray(arrays[key], np.float32) for key in ("template", "edge"))
        affine = np.asarray(arrays["affine"], float)
        shaped = template.ndim == 3 and edge.shape == template.shape and affine.shape == (4, 4)
        if not (shaped and template.any() and all(np.isfinite(a).all() for a in (template, edge, affine))):
            raise ValueError("its reference brain is damaged")
        return cls(
            Volume(template, affine, "the reference"),
            edge,
            float(arrays["tolerance"]),
            bool(arrays["whole_head"]),
            bool(arrays["in_given_space"]),
            bool(arrays.get("by_outline")),  # format 1 has none
        )


def build_reference(
    scans: Sequence[Volume],
    template: Volume | None = None,
    progress: Progress = silent,
    already_aligned: bool = False,
) -> Reference:
    """The reference for a cohort, from about a dozen of its scans, a template, or both.

    It lies in the template's space, or else in the space that the scans share, or else in MNI space.
    Scans that cannot be read or do not fit the rest are left out: `place` reports them later.
    """
    copies = _read_copies(scans, progress)
    shared = averaging.in_shared_space(copies, already_aligned) if copies else None
    if template is None:
        if not copies:
            raise InputError("A reference needs scans or a template. Give a reference image.")
        average, in_given_space = (shared, True) if shared else _in_mni_space(copies, progress)
    else:
        check_extent(template)
        average, in_given_space = averaging.of_template(working_copy(template)), True
        if shared and (already_aligned or averaging.lies_on(shared.target, average.target)):
            average = shared
        elif copies:
            average = averaging.on_template(copies, average.target, template.name, progress)
    mean, brain = average.target.mean, average.target.brain
    reference = Reference(
        Volume(mean.array * brain, mean.affine),
        mean.array * ~brain,
        average.tolerance,
        average.whole_head,
        in_given_space,
        average.target.by_outline,
    )
    # Rounded as it is stored, so that a saved model answers exactly as a fresh one.
    return Reference.from_arrays(reference.to_arrays())


def _in_mni_space(copies: list[Volume], progress: Progress) -> tuple[averaging.Average, bool]:
    """On the ready-made mean brain that they are like, or else by outline. False if even that fails."""
    templates = [averaging.of_template(read_volume(name)).target for name in (T1_TEMPLATE, FDG_TEMPLATE)]
    if template := averaging.fitting_template(copies, templates):
        return averaging.on_template(copies, template, "MNI space", progress), True
    own = averaging.in_own_space(copies, progress)
    moved = averaging.by_outline_on(own, templates[0])
    return moved or own, moved is not None


def _read_copies(scans: Sequence[Volume], progress: Progress) -> list[Volume]:
    copies, errors = [], []
    for index in steps(range(len(scans)), "Reading scans for the reference", progress):
        try:
            scan = scans[index]
            check_extent(scan)
            with working_on(scan.name):
                copies.append(working_copy(scan))
        except InputError as error:
            errors.append(InputError(str(error)))  # without the traceback, whose frames hold whole scans
    if errors and not copies:
        raise errors[0]
    return copies


def check_atlas_fits(reference: Reference, labels: Volume) -> None:
    """Raise InputError unless a labelmap lies on the reference's brain."""
    if not reference.in_given_space:
        raise InputError(
            f"The scans are not aligned to each other, so {labels.name} cannot fit them. "
            "Give a template in the atlas's space as the reference."
        )
    target = reference.target
    labelled = Volume(labels.array != 0, labels.affine)
    if sample(labelled, target.coarse.points)[0].mean() > 0.99:
        return  # labels that fill the background too have no shape to compare
    indices = np.flatnonzero(labelled.array)
    indices = indices[:: 1 + len(indices) // 10_000]
    points = labels.grid.to_world(np.column_stack(np.unravel_index(indices, labels.array.shape)))
    depth = Volume(target.depth, target.mean.affine)
    remedy = "Use an atlas in the scans' space, or give a template in the atlas's space as the reference."
    near, seen = sample(depth, points)
    inside = float(np.sum((near > 0.1) & (seen > 0)) / max(len(points), 1))
    whole_brain = litres(labelled.array, labels.affine) > 0.3 * litres(target.brain, depth.affine)
    if inside < (0.75 if whole_brain else 0.5):
        raise InputError(f"{labels.name} misses the brain: {1 - inside:.0%} of it lies outside. {remedy}")
    # A shifted atlas still lies mostly on the brain, so ask whether it would lie better elsewhere.
    if whole_brain:
        shifts = 7.0 * np.array(list(itertools.product((0, -1, 1), repeat=3)))
        # Beyond a field of view that cuts the brain, the border's value stands in.
        outside = np.array([np.mean(sample(depth, points + shift)[0] < 0.4) for shift in shifts])
        if outside[0] - outside.min() > 0.025:
            raise InputError(
                f"{labels.name} is not in the scans' space: it is shifted off the brain. {remedy}"
            )
