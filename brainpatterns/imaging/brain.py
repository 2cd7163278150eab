"""Telling the brain from the rest of the head. Volumes here have voxels of about 2 mm."""

import numpy as np
from scipy import ndimage, special

from brainpatterns.imaging.resample import blur
from brainpatterns.imaging.volume import Volume

# A brain stretched to MNI space takes about 2 litres, and a head 3 or more.
LARGEST_BRAIN_LITRES = 2.6


def soften(mask: np.ndarray, affine: np.ndarray, sigma: float) -> np.ndarray:
    return blur(Volume(mask, affine), sigma).array


def grow(mask: np.ndarray, affine: np.ndarray, distance: float) -> np.ndarray:
    """Move a mask's surface outward by `distance` mm, or inward if negative, rounding it off."""
    return soften(mask, affine, abs(distance) / 1.5) > special.ndtr(-1.5 * np.sign(distance))


def litres(mask: np.ndarray, affine: np.ndarray) -> float:
    return float(np.count_nonzero(mask) * abs(np.linalg.det(affine[:3, :3])) / 1e6)


def tissue_level(array: np.ndarray) -> float:
    """The typical value of whatever stands out from the background."""
    values = array[array > 0]
    if not values.size:
        return 1.0
    # Start high, or a faint but large scalp and neck would count as the tissue.
    values = np.minimum(values, np.percentile(values, 99)).astype(float)
    level = values @ values / values.sum()
    for _ in range(4):
        level = np.median(values[values >= level / 2])
    return float(level)


def find_brain(volume: Volume) -> np.ndarray:
    """The brain of a scan or template that may show the whole head, from its shape alone."""
    affine = volume.affine
    smooth = blur(volume, 1.5).array
    smooth = smooth / tissue_level(smooth)
    silhouette = _solid(_largest(smooth > 0.4), affine)
    if litres(silhouette, affine) < LARGEST_BRAIN_LITRES and not _has_skull(smooth, silhouette, affine):
        # In PET and SPECT the face is faint, but may touch the brain.
        return _solid(silhouette & grow(_solid(_largest(smooth > 0.6), affine), affine, 7), affine)
    # Cut ever harder, until the brain comes away from the scalp and neck.
    candidates = []
    for threshold, radius in ((0.5, 4), (0.6, 4), (0.6, 6), (0.7, 6), (0.8, 6), (0.9, 6), (1.0, 6)):
        core = _largest(grow(smooth > threshold, affine, -radius))
        brain = _solid(grow(core, affine, radius + 2) & (smooth > 0.45), affine)
        if 0.7 < litres(brain, affine) < LARGEST_BRAIN_LITRES:
            candidates.append((_roundness(brain), brain))
    if not candidates:
        return np.zeros_like(silhouette)
    best = max(roundness for roundness, _ in candidates)
    return next(brain for roundness, brain in candidates if roundness > best - 0.01)


def has_bright_core(volume: Volume, brain: np.ndarray) -> bool:
    """Whether deep white matter is about the brightest tissue, as in T1 and unlike FDG or perfusion."""
    depth = soften(brain, volume.affine, 10)
    cortex, core = volume.array[(depth > 0.75) & (depth < 0.93)], volume.array[depth > 0.98]
    return bool(cortex.size and core.size and np.median(core) > np.median(cortex))


def outline_t1(volume: Volume, expected: np.ndarray) -> np.ndarray:
    """This person's own brain in a whole-head T1, near the `expected` one. Weights from 0 to 1."""
    affine = volume.affine
    depth = soften(expected, affine, 6)
    inner = depth > 0.9
    # Relative to the brain nearby, because coils shade the image.
    local = soften(volume.array * inner, affine, 30) / np.maximum(soften(inner, affine, 30), 1e-6)
    relative = volume.array / np.maximum(local, 1e-6 * local.max() + 1e-30)
    tissue = (relative > 0.55) & (relative < 1.5) & (depth > 0.12)
    core = _largest((soften(tissue | inner, affine, 2) > 0.8) & (depth > 0.25))
    brain = (tissue & (soften(core, affine, 2) > 0.06)) | inner
    return np.clip((soften(brain, affine, 3) - 0.3) / 0.2 + 0.5, 0, 1)


def _largest(mask: np.ndarray) -> np.ndarray:
    labels, count = ndimage.label(mask)
    return labels == 1 + np.bincount(labels.ravel())[1:].argmax() if count else mask


def _solid(mask: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """Close the sulci and fill the ventricles."""
    return mask | grow(~_largest(~np.pad(grow(mask, affine, 5), 1))[1:-1, 1:-1, 1:-1], affine, -5)


def _has_skull(smooth: np.ndarray, silhouette: np.ndarray, affine: np.ndarray) -> bool:
    """Whether a dark layer lies between a bright surface and a bright inside."""
    depth = soften(silhouette, affine, 10)
    layers = [smooth[(depth > low) & (depth <= high)] for low, high in ((0.5, 0.65), (0.72, 0.88), (0.97, 2))]
    if not all(layer.size for layer in layers):
        return False
    scalp, skull, inside = (layer.mean() for layer in layers)
    return bool(skull < 0.95 * min(scalp, inside))


def _roundness(mask: np.ndarray) -> float:
    """The share of a mask inside the ellipsoid with the same moments. A neck or face lowers it."""
    points = np.argwhere(mask[::2, ::2, ::2]).astype(float)
    points -= points.mean(axis=0)
    return float(np.mean(np.sum(points @ np.linalg.pinv(np.cov(points.T)) * points, axis=1) < 5))
