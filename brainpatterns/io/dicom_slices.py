"""The slices in one DICOM file, each with its own place and scale."""

from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import dcmread
from pydicom.dataset import Dataset

from brainpatterns.errors import InputError
from brainpatterns.io.checks import no_orientation
from brainpatterns.io.dicom_pixels import stored_pixels
from brainpatterns.io.dicom_series import Header
from brainpatterns.io.dicom_tags import EXPORT_AGAIN, number, numbers, parsing, values

_FUNCTIONAL_GROUPS = (
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
)
_OTHER_VECTORS = ("EnergyWindowVector", "RRIntervalVector", "TimeSlotVector", "TimeSliceVector")


@dataclass(frozen=True, eq=False)
class Slice:
    """One plane of pixels as stored, by row and column. Its geometry is in LPS millimetres."""

    path: Path
    identity: tuple[str, int]  # The file's UID, and which of its slices this is.
    pixels: np.ndarray
    slope: float
    intercept: float
    position: np.ndarray
    axes: np.ndarray  # The steps to the next column and to the next row.

    @property
    def normal(self) -> np.ndarray:
        return _normal(self.axes)

    @property
    def content(self) -> Hashable:
        return self.slope, self.intercept, self.pixels.tobytes()


def read_slices(header: Header, name: str) -> list[Slice]:
    """Read a classic, enhanced or NM file of the scan called `name`."""
    with parsing(header.path):
        tags = dcmread(header.path, force=True)
        pixels = stored_pixels(tags, header)
        if "REPROJECTION" in values(tags, "SeriesType"):
            raise InputError(f"{name} holds projections, not slices. Export the reconstructed PET.")
        own = [_groups(item) for item in values(tags, "PerFrameFunctionalGroupsSequence")]
        if own and len(own) != header.count:
            raise ValueError(f"it describes {len(own)} of its {header.count} frames")
        shared = [group for item in values(tags, "SharedFunctionalGroupsSequence") for group in _groups(item)]
        shared += [*values(tags, "DetectorInformationSequence")[:1], tags]
        sources = [groups + shared for groups in own] or [shared] * header.count
        axes = [_axes(each, name) for each in sources]
        if own or header.count == 1:
            positions = [_position(each, name) for each in sources]
        else:
            positions = _stacked_positions(shared, _slice_numbers(tags, header.count, name), axes[0], name)
        return [
            Slice(header.path, (header.instance, n), pixels[n], *_scale(sources[n]), positions[n], axes[n])
            for n in range(header.count)
        ]


def _groups(item: Dataset) -> list[Dataset]:
    return [group for keyword in _FUNCTIONAL_GROUPS for group in values(item, keyword)]


def _scale(sources: list[Dataset]) -> tuple[float, float]:
    return number(sources, "RescaleSlope", 1.0), number(sources, "RescaleIntercept")


def _axes(sources: list[Dataset], name: str) -> np.ndarray:
    orientation = numbers(sources, "ImageOrientationPatient", 6)
    if orientation is None:
        raise no_orientation(name, "its Image Orientation is missing or empty")
    directions = orientation.reshape(2, 3)
    if np.abs(directions @ directions.T - np.eye(2)).max() > 0.05:
        raise no_orientation(name, "its Image Orientation is not two directions at right angles")
    spacing = numbers(sources, "PixelSpacing", 2)
    if spacing is None or spacing.min() <= 0:
        raise InputError(f"{name} states no Pixel Spacing, so its size is unknown. {EXPORT_AGAIN}")
    # The spacing between rows comes first, but so does the direction along a row.
    return directions * spacing[::-1, None]


def _normal(axes: np.ndarray) -> np.ndarray:
    normal = np.cross(*axes)
    return normal / np.linalg.norm(normal)


def _position(sources: list[Dataset], name: str) -> np.ndarray:
    position = numbers(sources, "ImagePositionPatient", 3)
    if position is None:
        raise no_orientation(name, "its slices have no Image Position")
    return position


def _stacked_positions(
    sources: list[Dataset], slice_numbers: np.ndarray, axes: np.ndarray, name: str
) -> list[np.ndarray]:
    """NM places only its first slice. The spacing's sign says which way the rest go (PS3.3 C.8.4.15)."""
    spacing = number(sources, "SpacingBetweenSlices")
    if not spacing:
        raise no_orientation(name, "it has no Spacing Between Slices to say which way they are stacked")
    first = numbers(sources, "ImagePositionPatient", 3)
    # Without a position the scan is only shifted, which alignment undoes.
    return list((0 if first is None else first) + np.outer(slice_numbers - 1, spacing * _normal(axes)))


def _slice_numbers(tags: Dataset, count: int, name: str) -> np.ndarray:
    if stated := values(tags, "SliceVector"):
        if len(stated) != count:
            raise ValueError(f"it numbers {len(stated)} of its {count} frames")
        return np.array(stated, dtype=float)
    slices = int(number([tags], "NumberOfSlices"))
    if not slices and any(len(set(values(tags, vector))) > 1 for vector in _OTHER_VECTORS):
        raise InputError(f"{name} holds several volumes, but no Slice Vector to sort them by. {EXPORT_AGAIN}")
    # Of all that NM frames are sorted by, the slice changes fastest.
    return np.arange(count) % (slices or count) + 1
