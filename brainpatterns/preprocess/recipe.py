"""How a cohort's scans were prepared. A model or database keeps it, and prepares new scans the same way."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from brainpatterns.errors import InputError
from brainpatterns.geometry.volume import Volume
from brainpatterns.io.reading import VolumeSource, read_volume
from brainpatterns.io.storage import Arrays
from brainpatterns.preprocess.alignment import Placement, place
from brainpatterns.preprocess.intensity import is_z_scored, without_offset
from brainpatterns.preprocess.reference import Reference


@dataclass(frozen=True, eq=False)
class Reading:
    """What the user asks for particular scans, besides the recipe.

    `transform` takes a scan's RAS millimetres to the reference's, in place of automatic alignment.
    """

    average_frames: bool = False
    transform: np.ndarray | None = None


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
    """

    reference: Reference | None
    average_frames: bool = False

    def read(self, source: VolumeSource, reading: Reading) -> Volume:
        return read_volume(source, average_frames=self.average_frames or reading.average_frames)

    def prepare(self, source: VolumeSource, reading: Reading) -> Placement:
        scan, transform = self.read(source, reading), reading.transform
        if self.reference and is_z_scored(scan) and not self.reference.target.is_t1:
            raise InputError(
                f"{scan.name} is negative in much of the brain, as a z-scored scan is, so its uptake "
                "cannot be compared. Use the scan as it was before."
            )
        scan = without_offset(scan)
        if self.reference:
            return place(scan, self.reference, transform)
        # With no image to align to, the scan is taken where it lies, and its keypoints decide the fit.
        return Placement(scan, np.eye(4) if transform is None else np.linalg.inv(transform), 1.0, False)

    @property
    def modality(self) -> str:
        """As far as the mean brain's contrast tells."""
        if self.reference is None:
            return "unknown"
        return "T1 MRI" if self.reference.target.is_t1 else "PET or SPECT"

    def to_json(self) -> dict[str, Any]:
        return {"average_frames": self.average_frames}

    def to_arrays(self) -> dict[str, np.ndarray]:
        return self.reference.to_arrays() if self.reference else {}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any], arrays: Arrays) -> "Recipe":
        return cls(Reference.from_arrays(arrays) if arrays else None, bool(stored["average_frames"]))
