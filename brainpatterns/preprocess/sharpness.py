"""Measuring how sharp an image is along each axis, and blurring or sharpening it to match another."""

from functools import cache

import numpy as np
from scipy import fft

from brainpatterns.geometry.banded import Banded, multiply_axes
from brainpatterns.geometry.resample import bounding_box

# About 4 mm inside the brain's surface, where it no longer matters how the skull was stripped.
INTERIOR = 0.85
# In voxels squared. Beyond these, sharpening only raises noise and blurring only loses anatomy.
_BLURS = (-1.2, 2.0)
_DETAIL = 0.49  # voxels squared; coarser detail would measure the width of the sulci, which is age
_HIGHEST_SQUARE = 4.0
_LEAST_T1_SHARPNESS = 0.42  # T1 has 0.6 to 1.1, and PET at a FWHM of 7 mm has 0.3
_MOST_SKEW = -0.25


def softened(image: np.ndarray, variance: float) -> np.ndarray:
    """The discrete Gaussian, which unlike `blurred` has no ripple however narrow it is."""
    return multiply_axes(image, [_softening(length, variance) for length in image.shape])


def blurred(image: np.ndarray, variances: np.ndarray | float) -> np.ndarray:
    """Nearly a Gaussian, with a variance in voxels squared for each axis. A negative one sharpens."""
    each = zip(image.shape, np.broadcast_to(variances, 3), strict=True)
    return multiply_axes(
        image, [_filter(variance * _squared_frequencies(length) / 2) for length, variance in each]
    )


def fine_detail(image: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """What is finer than a voxel or two, fading out towards the brain's surface and any blank part."""
    box = bounding_box(depth > INTERIOR)
    window = np.clip((depth[box] - INTERIOR) / 0.13, 0, 1) * (softened(image > 0, 0.25)[box] > 0.98)
    return ((image - softened(image, _DETAIL))[box] * window).astype(np.float32)


def spectrum_of(detail: np.ndarray) -> np.ndarray:
    return multiply_axes(detail, [_cosines(length) for length in detail.shape]) ** 2


def sharpness_of(spectrum: np.ndarray) -> np.ndarray:
    """Along each axis, the mean square of the differences between neighbours, over that of the values."""
    return _moments(spectrum, np.zeros(3))[0]


def blur_to_match(spectrum: np.ndarray, sharpness: np.ndarray) -> np.ndarray:
    """The variances for `blurred` that give an image this sharpness, by Newton's method."""
    blur = np.zeros(3)
    for _ in range(8):
        mean, fall = _moments(spectrum, blur)
        blur = np.clip(blur + np.clip((mean - sharpness) / fall, -0.4, 0.4), *_BLURS)
    return blur


def shows_sulci(image: np.ndarray, depth: np.ndarray, sharpness: float = _LEAST_T1_SHARPNESS) -> bool:
    """Whether it has T1's fine, dark lines. PET is smoother, and its noise is as often bright as dark."""
    detail = fine_detail(image, softened(depth, 30.0))  # a centimetre down, clear of any scalp that is left
    values = detail[detail != 0] / (np.abs(detail).max() or 1)
    limit = 4 * np.sqrt(np.mean(values**2)) if values.size else 0  # A few bright vessels must not decide.
    values = np.clip(values, -limit, limit)
    is_dark = bool(values.size) and np.mean(values**3) < _MOST_SKEW * np.mean(values**2) ** 1.5
    return bool(is_dark and sharpness_of(spectrum_of(detail)).max() > sharpness)


def are_mri(images: list[np.ndarray], depth: np.ndarray) -> bool:
    """By the first three."""
    return 2 * sum(shows_sulci(image, depth) for image in images[:3]) >= len(images[:3])


@cache
def _softening(length: int, variance: float) -> Banded:
    return _filter(variance * (1 - np.cos(_frequencies(length))))


def _filter(loss: np.ndarray) -> Banded:
    """`loss` is the log of how much each frequency is weakened."""
    matrix = _cosines(len(loss)).T * np.exp(-loss) @ _cosines(len(loss))
    return Banded.of(matrix * (np.abs(matrix) > 1e-6))  # denormals are slow


@cache
def _cosines(length: int) -> np.ndarray:
    return fft.dct(np.eye(length), norm="ortho", axis=0)


def _frequencies(length: int) -> np.ndarray:
    return np.pi * np.arange(length) / length


def _squared_frequencies(length: int) -> np.ndarray:
    """Levelled off for the finest detail, so that sharpening raises little noise."""
    return np.minimum(_frequencies(length) ** 2, _HIGHEST_SQUARE)


def _moments(spectrum: np.ndarray, blur: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sharpness along each axis once the image is blurred, and how fast more blur would lower it."""
    rows = []
    for variance, length in zip(blur, spectrum.shape, strict=True):
        sharp, loss = 2 - 2 * np.cos(_frequencies(length)), _squared_frequencies(length)
        rows.append(np.exp(-variance * loss) * [np.ones(length), sharp, loss, sharp * loss])
    sums = multiply_axes(spectrum, rows).astype(float) + 1e-30
    sharp, loss, both = (sums[tuple(row * np.eye(3, dtype=int))] / sums[0, 0, 0] for row in (1, 2, 3))
    return sharp, np.maximum(both - sharp * loss, 1e-6)
