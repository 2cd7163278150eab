"""Making scanners look alike. What is right for T1 would erase disease in PET, so each has its own way."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np

from brainpatterns.geometry.resample import bounding_box
from brainpatterns.geometry.volume import Volume
from brainpatterns.io.storage import arrays_of, nest
from brainpatterns.preprocess import scanners
from brainpatterns.preprocess.contrast import contrast_of, with_contrast, without_shading
from brainpatterns.preprocess.quality import quality_row
from brainpatterns.preprocess.reference import Reference
from brainpatterns.preprocess.sharpness import (
    INTERIOR,
    blur_to_match,
    blurred,
    fine_detail,
    sharpness_of,
    softened,
    spectrum_of,
)
from brainpatterns.preprocess.warp import Warp

_COMMON_BLUR = 0.35  # a FWHM of 2.8 mm, which hides the finest detail, where scanners differ most
_DETAIL_REACH = 5  # voxels, beyond which nothing changes the fine detail
# Shares of the usual intensity. Dementia alone can halve the uptake.
_T1_CAVITY, _EMISSION_CAVITY = 0.65, 0.35


@dataclass(frozen=True, eq=False)
class Standardised:
    """A scan on the reference's grid with its bright tissue near 1, and its image quality as it came.

    Its features are to be placed by `warp`, if it has one.
    """

    image: Volume
    quality: dict[str, float]
    warp: Warp | None = None

    def to_arrays(self) -> dict[str, np.ndarray]:
        """What a result needs of it besides the features."""
        return {"quality": quality_row(self.quality)} | (
            nest("warp", arrays_of(self.warp)) if self.warp else {}
        )


@dataclass(frozen=True)
class T1Standard:
    """The training cohort's look: its grey-white contrast, and its sharpness along R, A and S."""

    warps: ClassVar = True
    copy = staticmethod(scanners.t1_copy)
    contrast: float
    sharpness: Sequence[float]

    @classmethod
    def fit(cls, images: Sequence[np.ndarray], reference: Reference) -> "T1Standard":
        depth = reference.middle_depth
        flat = [_softened(without_shading(image, reference.target.depth)[0]) for image in images]
        contrast = float(np.median([contrast_of(image, depth)[0] for image in flat]))
        sharpness = np.median([sharpness_of(_spectrum(image, depth, contrast)) for image in flat], axis=0)
        return cls(round(contrast, 4), sharpness.round(3).tolist())

    def apply(self, placed: Volume, reference: Reference) -> Standardised:
        depth, survey = reference.middle_depth, reference.survey
        flat, shading = without_shading(placed.array, reference.target.depth)
        soft = _softened(flat)
        blur = blur_to_match(_spectrum(soft, depth, self.contrast), np.array(self.sharpness))
        # The upper limit keeps ringing out of the background, where a gamma would amplify it.
        matched, contrast = with_contrast(np.clip(blurred(soft, blur), 0, 2 * flat), depth, self.contrast)
        image = Volume(matched * reference.shown, placed.affine, placed.name)
        quality = {
            "shading": shading,
            "contrast": float(np.log(contrast)),
            "sharpness": float(blur.mean()),
            "slice_blur": float(np.ptp(blur)),
            "lesion": survey.lesion(survey.small(image), _T1_CAVITY),
        }
        return Standardised(image, quality, reference.warp_target.warp_of(image))


@dataclass(frozen=True)
class EmissionStandard:
    """Only the intensity's unit is taken away: shading and contrast are what disease changes."""

    warps: ClassVar = False
    copy = staticmethod(scanners.emission_copy)

    def apply(self, placed: Volume, reference: Reference) -> Standardised:
        survey = reference.survey
        small = survey.small(placed)
        quality = {
            "resolution": survey.resolution(small),
            "pons": survey.pons(small),
            "lesion": survey.lesion(small, _EMISSION_CAVITY),
        }
        image = placed.array * reference.shown / np.float32(survey.brightest(small))
        return Standardised(Volume(image, placed.affine, placed.name), quality)


Standard: TypeAlias = T1Standard | EmissionStandard


def standard_to_json(standard: Standard | None) -> dict[str, Any] | None:
    return asdict(standard) | {"t1": isinstance(standard, T1Standard)} if standard else None


def standard_from_json(stored: Mapping[str, Any] | None) -> Standard | None:
    if stored is None:
        return None
    return T1Standard(stored["contrast"], stored["sharpness"]) if stored["t1"] else EmissionStandard()


def _softened(flat: np.ndarray) -> np.ndarray:
    return np.maximum(softened(flat, _COMMON_BLUR), 0)


def _spectrum(flat: np.ndarray, depth: np.ndarray, contrast: float) -> np.ndarray:
    box = bounding_box(depth > INTERIOR, _DETAIL_REACH)
    return spectrum_of(fine_detail(with_contrast(flat[box], depth[box], contrast)[0], depth[box]))
