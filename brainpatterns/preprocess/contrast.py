"""Taking the shading out of a T1 scan, and setting the contrast between its grey and white matter.

An image is an aligned, brain-only array on the reference's grid, and `depth` is the reference's.
"""

import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from brainpatterns.geometry.banded import multiply_axes
from brainpatterns.preprocess.sharpness import INTERIOR

# Where grey matter meets white, and white matter. Lower quantiles, or a whole histogram, measure
# atrophy as much as the scanner, and matching them erases age.
_QUANTILES = (0.45, 0.85)
_GAMMAS = (0.25, 4.0)
_STEP = 3  # voxels between the places at which shading is measured


def without_shading(image: np.ndarray, depth: np.ndarray) -> tuple[np.ndarray, float]:
    """Divide by a cubic fitted to the log of the local white-matter level. Also gives that log's spread."""
    image = np.maximum(image, 0, dtype=np.float32)
    bright = np.pad(image, 2)
    for axis in range(3):
        windows = sliding_window_view(bright, 5, axis)[(slice(None),) * axis + (slice(None, None, _STEP),)]
        bright = np.maximum.reduce([windows[..., offset] for offset in range(5)])
    used = _tissue(*(array[::_STEP, ::_STEP, ::_STEP] for array in (image, depth)))
    field, spread = smooth_field(image.shape, _STEP * np.argwhere(used), bright[used], degree=3)
    return image / field, spread


def smooth_field(
    shape: tuple[int, ...], voxels: np.ndarray, levels: np.ndarray, degree: int
) -> tuple[np.ndarray, float]:
    """The exponential of a polynomial that fits the levels at some voxels, and that polynomial's spread."""
    exponents = np.array(
        [each for each in itertools.product(range(degree + 1), repeat=3) if sum(each) <= degree]
    )
    places = 2 * voxels / np.subtract(shape, 1) - 1
    design = np.prod(
        [
            np.vander(along, degree + 1, True)[:, own]
            for along, own in zip(places.T, exponents.T, strict=True)
        ],
        axis=0,
    )
    logs, weights = np.log(levels), np.ones(len(design))
    for _ in range(4):  # Cauchy weights, so that ventricles and lesions do not pull
        weighted = design.T * weights
        terms = np.linalg.lstsq(weighted @ design, weighted @ logs, rcond=None)[0]
        fitted = design @ terms
        weights = 1 / (1 + ((logs - fitted) / (2.5 * np.median(np.abs(logs - fitted)) + 1e-6)) ** 2)
    cube = np.zeros((degree + 1,) * 3)
    cube[tuple(exponents.T)] = terms
    field = multiply_axes(cube, [np.vander(np.linspace(-1, 1, length), degree + 1, True) for length in shape])
    # A polynomial runs away outside the brain.
    return np.exp(np.clip(field, float(fitted.min()) - 0.2, float(fitted.max()) + 0.2)), float(fitted.std())


def contrast_of(image: np.ndarray, depth: np.ndarray) -> tuple[float, float]:
    """The log ratio of white matter to the grey-white boundary, which a gamma multiplies, and the white."""
    boundary, white = np.quantile(image[_tissue(image, depth)], _QUANTILES)
    return max(float(np.log(white / boundary)), 1e-3), float(white)


def with_contrast(image: np.ndarray, depth: np.ndarray, contrast: float) -> tuple[np.ndarray, float]:
    """Scale white matter to 1 and apply the gamma that gives this contrast. Also gives what it was."""
    own, white = contrast_of(image, depth)
    gamma = np.float32(np.clip(contrast / own, *_GAMMAS))
    return np.power(image / np.float32(white), gamma, out=np.zeros_like(image), where=image > 0), own


def _tissue(image: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """The interior, less whatever is blank."""
    inside = depth > INTERIOR
    return inside & (image > 0.05 * image[inside].mean())
