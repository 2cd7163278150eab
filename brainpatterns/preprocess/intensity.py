"""Putting a scan's zero back where it was, since both methods take intensities as ratios."""

from dataclasses import replace

import numpy as np

from brainpatterns.geometry.volume import Volume

_SURVEYED = 32  # voxels along each axis
_NEGLIGIBLE = 0.01  # of the range of intensities
_MASKED = 0.2  # the share of voxels that are exactly the background


def without_offset(scan: Volume) -> Volume:
    """A scan with its background at zero, after a rescale intercept, signed storage or z-scoring.

    A background that is noisy and above zero is left alone: it may be scatter, or an MR image's noise floor.
    """
    values = _surveyed(scan)
    if is_z_scored(scan):
        # The true zero is lost, but in a T1 scan the darkest voxels are near it.
        darkest = np.quantile(values[values != 0], 0.001)
        return replace(scan, array=np.where(scan.array == 0, 0, np.maximum(scan.array - darkest, 0)))
    background = min(np.median(values.take(end, axis)) for axis in range(3) for end in (0, -1))
    low, high = np.quantile(values, [0.01, 0.99])
    is_darkest = background - low <= 0.1 * (high - low)
    is_shifted = background < 0 or np.mean(values == background) > _MASKED
    if is_darkest and is_shifted and abs(background) > _NEGLIGIBLE * (high - low) > 0:
        return replace(scan, array=scan.array - background)
    return scan


def is_z_scored(scan: Volume) -> bool:
    """Whether it is zero outside a mask, and about as much below zero as above it inside."""
    values = _surveyed(scan)
    below, above = -values[values < 0].sum(), values[values > 0].sum()
    return bool(np.mean(values == 0) > _MASKED and below > 0.3 * above > 0)


def _surveyed(scan: Volume) -> np.ndarray:
    """Evenly spaced voxels, the six faces included."""
    steps = (np.linspace(0, length - 1, min(length, _SURVEYED)).astype(int) for length in scan.array.shape)
    return scan.array[np.ix_(*steps)].astype(np.float32)
