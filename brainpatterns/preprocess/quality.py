"""The measures of a scan's image quality, by which a model tells an unfamiliar scan."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from brainpatterns.geometry.resample import blur, resample
from brainpatterns.geometry.volume import Volume
from brainpatterns.preprocess.brain import soften
from brainpatterns.preprocess.registration import Target

# FDG and perfusion leave the pons at 0.4 to 0.8 of the brightest tissue. Tracers that bind to glia or to
# white matter bring it to 1 or more.
BRIGHT_PONS = 0.9
_THINNEST_LESION_MM = 5.0  # a Gaussian, which wide sulci do not survive


class Measure(NamedTuple):
    """
    Attributes
    ----------
    least
        A smaller difference from the training scans is no matter, however alike they are.
    most
        A scan this far beyond their range differs by more than standardising and simulation make up for.
    lower, higher
        They complete "Against the training scans, it has ...". A side with no words is no matter.
    """

    least: float
    most: float
    lower: str
    higher: str


MEASURES = {
    "shading": Measure(0.04, np.inf, "less shading", "more shading"),
    "contrast": Measure(0.25, 1.5, "less grey-white contrast", "more grey-white contrast"),
    "sharpness": Measure(0.1, 0.6, "more blur", "sharper or noisier detail"),
    "slice_blur": Measure(0.15, 1.5, "thinner slices", "more blur along one axis (thick slices)"),
    "resolution": Measure(0.2, 1.2, "more blur", "sharper or noisier detail"),
    "pons": Measure(0.2, np.inf, "less uptake in the pons", "more uptake in the pons"),
    "fit": Measure(0.15, np.inf, "a poorer fit to the mean brain", ""),
    "lesion": Measure(5.0, 0.0, "", "a large part unlike any class (a resection or a mass)"),
    "keypoints": Measure(0.15, 0.0, "fewer keypoints", "more keypoints"),
    "fine_keypoints": Measure(0.05, 0.0, "fewer fine keypoints (blur)", "more fine keypoints"),
    "bright_keypoints": Measure(0.13, 0.0, "fewer bright keypoints", "more bright keypoints"),
}


def quality_row(measured: Mapping[str, float]) -> np.ndarray:
    """A value for each of `MEASURES`, with NaN for those that this kind of scan lacks."""
    return np.array([measured.get(name, np.nan) for name in MEASURES], np.float32)


class Survey:
    """The measures that a smooth 4 mm copy of an aligned scan is enough for."""

    def __init__(self, target: Target) -> None:
        self._mean = self.small(target.mean)
        grid, affine = self._mean.grid, target.mean.affine
        depth = resample(Volume(target.depth, affine), grid).array
        self._inside = depth > 0.9
        # Ventricles may be of any size, but a resection reaches the surface.
        shallow = resample(Volume(soften(target.brain, affine, 10), affine), grid).array < 0.97
        self._shell = (depth > 0.8) & shallow & (self._mean.array > 0.4)
        low, high = np.quantile(grid.to_world(np.argwhere(depth > 0.5)), [0.01, 0.99], axis=0)
        length = high[1] - low[1]
        # Measured from the top, because fields of view often cut the bottom of the brain.
        centre = [(low[0] + high[0]) / 2, low[1] + 0.445 * length, high[2] - 0.64 * length]
        offsets = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1)) - centre
        self._pons = np.linalg.norm(offsets / [9, 9, 14], axis=-1) < 1

    @staticmethod
    def small(image: Volume) -> Volume:
        return blur(image, 3.0, 4.0)

    def lesion(self, small: Volume, darkest: float) -> float:
        """The millilitres near the surface with under `darkest` of the usual level, or over its inverse."""
        ratio = small.array / np.maximum(self._mean.array, 0.1)
        usual = np.median(ratio[self._shell])
        odd = self._shell & ((ratio < darkest * usual) | (ratio > usual / darkest))
        solid = soften(odd, small.affine, _THINNEST_LESION_MM) > 0.5
        return float(solid.sum() * small.grid.spacing.prod() / 1000)

    def brightest(self, small: Volume) -> float:
        """The level of the brightest tissue, which disease spares."""
        return max(float(np.quantile(small.array[self._inside], 0.9)), 1e-30)

    def pons(self, small: Volume) -> float:
        """Its uptake against the brightest tissue. NaN if it is not shown."""
        brightest = self.brightest(small)
        shown = small.array[self._pons & (small.array > 0.1 * brightest)]
        return float(shown.mean() / brightest) if shown.size else np.nan

    def resolution(self, small: Volume) -> float:
        """The log of the mean squared frequency. Finer detail than this copy's is noise in PET and SPECT."""
        slopes = bends = 1e-30
        for axis in range(3):
            ahead, behind = (np.roll(small.array, by, axis)[self._inside] for by in (1, -1))
            slopes += float(np.sum((ahead - behind) ** 2)) / 4
            bends += float(np.sum((ahead + behind - 2 * small.array[self._inside]) ** 2))
        return float(np.log(bends / slopes))
