"""How a cohort's scans were prepared. A model or database keeps it, and prepares new scans the same way."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from brainpatterns import options
from brainpatterns.errors import InputError, MisfitError
from brainpatterns.geometry.volume import Volume
from brainpatterns.io.reading import VolumeSource, read_volume
from brainpatterns.io.storage import Arrays
from brainpatterns.parallel.jobs import Run
from brainpatterns.preprocess.alignment import Placement, place
from brainpatterns.preprocess.brain import has_bright_core
from brainpatterns.preprocess.intensity import is_z_scored, without_offset
from brainpatterns.preprocess.reference import Reference, build_reference
from brainpatterns.preprocess.sharpness import are_mri, shows_sulci
from brainpatterns.preprocess.standards import (
    EmissionStandard,
    Standard,
    Standardised,
    T1Standard,
    standard_from_json,
    standard_to_json,
)
from brainpatterns.progress import steps

_STANDARD_SCANS = 6
_SURELY_MRI = 0.6  # a sharpness well above that of any cohort that is fitted by outline
_OWN_SPACE = (
    "The scans could not be brought to MNI space, so no atlas will fit them. To use one, give a template in "
    f"its space ({options.REFERENCE})."
)
_OUTDATED = (
    "This file is of format 1, so it can be confidently wrong on scans from another scanner. Training or "
    "building it again brings protection against that."
)


@dataclass(frozen=True, eq=False)
class Reading:
    """What is asked for particular scans, besides the recipe.

    `transform` takes a scan's RAS millimetres to the reference's, in place of automatic alignment.
    `scanner` numbers a simulated scanner, by which a copy of the scan is to be made and measured too.
    """

    average_frames: bool = False
    transform: np.ndarray | None = None
    scanner: int | None = None

    @classmethod
    def of(cls, run: Run, transform: np.ndarray | None = None) -> "Reading":
        return cls(run.average_frames, np.eye(4) if transform is None and run.already_aligned else transform)


@dataclass(frozen=True, eq=False)
class Recipe:
    """
    Attributes
    ----------
    reference
        The mean brain that scans are aligned to, stripped like and checked against. Only `.key` files
        imported without an image have none.
    average_frames
        Whether a 4D scan's frames are averaged.
    standard
        How scanners are made to look alike. Imported `.key` files and files of format 1 have none.
    outdated
        Whether it is from a file of format 1 that would have a standard today.
    """

    reference: Reference | None
    average_frames: bool = False
    standard: Standard | None = None
    outdated: bool = False

    @classmethod
    def fit(cls, scans: Sequence[Volume], template: Volume | None, run: Run) -> "Recipe":
        """From about a dozen of a cohort's scans, without their labels."""
        with threadpool_limits(1):  # The products are small, and BLAS threads spin on a busy machine.
            return cls._fit(scans, template, run)

    @classmethod
    def _fit(cls, scans: Sequence[Volume], template: Volume | None, run: Run) -> "Recipe":
        reference = build_reference(scans, template, run.progress, run.already_aligned)
        mean, brain, depth = reference.target.mean, reference.target.brain, reference.target.depth
        images = _some_brains(scans, reference, run) if has_bright_core(mean, brain) else []
        if images:  # Only placed scans show for certain whether a bright core is T1's, or a tracer's.
            reference = replace(reference, by_outline=not are_mri(images, depth))
        if not reference.target.is_t1:
            return cls(reference, run.average_frames, EmissionStandard())
        return cls(reference, run.average_frames, T1Standard.fit(images or [mean.array], reference))

    def read(self, source: VolumeSource, reading: Reading) -> Volume:
        return read_volume(source, average_frames=self.average_frames or reading.average_frames)

    def prepare(self, source: VolumeSource, reading: Reading) -> Placement:
        scan, transform = self.read(source, reading), reading.transform
        if self.reference and not self.reference.target.is_t1 and is_z_scored(scan):
            raise InputError(
                f"{scan.name} is negative in much of the brain, as a z-scored scan is, so its uptake "
                "cannot be compared. Use the scan as it was before."
            )
        scan = without_offset(scan)
        if not self.reference:
            # With no image to align to, the scan is taken where it lies, and its keypoints decide the fit.
            return Placement(scan, np.eye(4) if transform is None else np.linalg.inv(transform), 1.0, False)
        placement, depth = place(scan, self.reference, transform), self.reference.target.depth
        if self.reference.by_outline and shows_sulci(
            _brain_of(placement, self.reference).array, depth, _SURELY_MRI
        ):
            raise MisfitError(
                f"{scan.name} does not fit the model's reference: it looks like an MRI scan. "
                "Use a scan of the modality that the model was trained on."
            )
        return placement

    def standardised(
        self, placement: Placement, reading: Reading
    ) -> tuple[Standardised, Standardised | None]:
        """The scan as the default methods see it, and its copy by a simulated scanner if one is asked for."""
        assert self.reference and self.standard
        reference, standard, placed = self.reference, self.standard, _brain_of(placement, self.reference)
        own = standard.apply(placed, reference)
        own.quality["fit"] = placement.fit
        if reading.scanner is None:
            return own, None
        return own, standard.apply(standard.copy(placed, reference.target, reading.scanner), reference)

    @property
    def modality(self) -> str:
        """As far as the scans' contrast and detail tell."""
        if self.reference is None:
            return "unknown"
        return "T1 MRI" if self.reference.target.is_t1 else "PET or SPECT"

    @property
    def cautions(self) -> list[str]:
        return [_OUTDATED] * self.outdated

    @property
    def notes(self) -> list[str]:
        """For whoever has just fitted it."""
        return [_OWN_SPACE] * bool(self.reference and not self.reference.in_given_space)

    def to_json(self) -> dict[str, Any]:
        return {
            "average_frames": self.average_frames,
            "standard": standard_to_json(self.standard),
            "outdated": self.outdated,
        }

    def to_arrays(self) -> dict[str, np.ndarray]:
        return self.reference.to_arrays() if self.reference else {}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any], arrays: Arrays) -> "Recipe":
        reference = Reference.from_arrays(arrays) if arrays else None
        return cls(
            reference,
            bool(stored["average_frames"]),
            standard_from_json(stored["standard"]),
            bool(stored["outdated"]),
        )


def _brain_of(placement: Placement, reference: Reference) -> Volume:
    placement = replace(placement, stripped=placement.outline is not None)  # even if the cohort's are not
    return placement.whole_on(reference.template.grid, reference)[0]


def _some_brains(scans: Sequence[Volume], reference: Reference, run: Run) -> list[np.ndarray]:
    images = list[np.ndarray]()
    for index in steps(
        [*range(0, len(scans), 2), *range(1, len(scans), 2)], "Measuring the scanner", run.progress
    ):
        with suppress(InputError, MemoryError):  # It is reported when the cohort is measured.
            if len(images) < _STANDARD_SCANS:
                images.append(
                    _brain_of(place(scans[index], reference, Reading.of(run).transform), reference).array
                )
    return images
