"""Telling the brain from the rest of the head. Volumes here have voxels of about 2 mm."""

import numpy as np
from scipy import ndimage, special

from brainpatterns.geometry.resample import blur
from brainpatterns.geometry.volume import Volume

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
    for threshold in (0.4, 0.55, 0.7):
        silhouette = _solid(_largest(smooth > threshold), affine)
        if _has_skull(smooth, silhouette, affine):
            break
        if litres(silhouette, affine) < LARGEST_BRAIN_LITRES:
            # In PET and SPECT the face is faint, but may touch the brain.
            return _solid(silhouette & grow(_solid(_largest(smooth > 0.7), affine), affine, 7), affine)
        if has_bright_core(volume, silhouette):
            break
    return _brain_of_t1_head(smooth, affine)


def _brain_of_t1_head(smooth: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """Cut ever harder: the volume falls while scalp and neck come away, and holds once they are gone."""
    masks = []
    for threshold in (0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.2):
        core = _largest(grow(smooth > threshold, affine, -6))
        grown = grow(core, affine, 8 + 20 * max(threshold - 0.8, 0))
        masks.append(_solid(grown & (smooth > min(0.65, threshold - 0.15)), affine))
    sizes = np.array([litres(mask, affine) for mask in masks])
    possible = (sizes[:-1] > 0.7) & (sizes[:-1] < LARGEST_BRAIN_LITRES)
    if not possible.any():
        return np.zeros(smooth.shape, bool)
    falls = 1 - sizes[1:] / np.maximum(sizes[:-1], 0.7)
    # Of two steady stretches the smaller is the brain, and the larger still has the neck.
    best = masks[np.where(possible, np.abs(falls) + 0.1 * sizes[:-1], np.inf).argmin()]
    return best | (outline_t1(Volume(smooth, affine), best) == 1)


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
