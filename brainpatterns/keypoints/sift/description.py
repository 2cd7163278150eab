"""The SIFT-Rank descriptor and the second moments of the gradients around a keypoint."""

import numpy as np

from brainpatterns.keypoints.sift.blur import weigh_windows
from brainpatterns.keypoints.sift.points import DESCRIPTOR_LENGTH

_SAMPLES = 11
_OFFSETS = np.indices((_SAMPLES - 2,) * 3).reshape(3, -1) - (_SAMPLES // 2 - 1)
_IN_BALL = ((_OFFSETS**2).sum(axis=0) < (_SAMPLES // 2) ** 2).astype(np.float32)

# Along each axis a gradient lies in the low cell, in the high one, or on the plane that they share.
# That makes 27 zones, each with a fixed share in the 8 cells.
_ZONE = np.ravel_multi_index(tuple(np.sign(_OFFSETS[::-1]) + 1), (3, 3, 3))
_SHARES = np.array([[1, 0.5, 0], [0, 0.5, 1]])
_CELL_SHARES = np.kron(np.kron(_SHARES, _SHARES), _SHARES)


def sample_patches(image: np.ndarray, position: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Trilinear samples on an 11³ grid that spans ±2·scale around each position."""
    steps = np.linspace(-2, 2, _SAMPLES) * scale[:, None]
    widest = int(4 * scale.max(initial=0)) + 3
    corners, weights = [], []
    for centre, length in zip(position.T - 0.5, image.shape, strict=True):
        window = min(widest, length)
        samples = centre[:, None] + steps
        corner = np.clip(samples[:, 0].astype(int), 0, length - window)
        distance = (samples - corner[:, None]).astype(np.float32)[..., None] - np.arange(
            window, dtype=np.float32
        )
        corners.append(corner)
        weights.append(np.maximum(1 - np.abs(distance), 0))
    return weigh_windows(image, np.column_stack(corners), weights)


def descriptors_of(patches: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The descriptor, eigenvalues and orientation of each patch, as `Keypoints` defines them."""
    gradients = _gradients(patches)
    values, vectors = np.linalg.eigh((gradients * _IN_BALL) @ gradients.swapaxes(1, 2))
    return _rank_descriptors(gradients), values[:, ::-1], vectors[:, :, ::-1]


def _gradients(patches: np.ndarray) -> np.ndarray:
    """Unhalved central differences of patches scaled to zero mean and unit length, as (n, 3, 9³)."""
    patches = patches - patches.mean(axis=(1, 2, 3), keepdims=True)
    # In float64, since squares leave float32's range long before the intensities do.
    lengths = np.sqrt(np.einsum("nijk,nijk->n", patches, patches, dtype=float))
    patches /= lengths.astype(np.float32)[:, None, None, None]
    gradients = np.stack(
        [
            patches[:, 2:, 1:-1, 1:-1] - patches[:, :-2, 1:-1, 1:-1],
            patches[:, 1:-1, 2:, 1:-1] - patches[:, 1:-1, :-2, 1:-1],
            patches[:, 1:-1, 1:-1, 2:] - patches[:, 1:-1, 1:-1, :-2],
        ],
        axis=1,
    )
    return gradients.reshape(len(patches), *_OFFSETS.shape)


def _rank_descriptors(gradients: np.ndarray) -> np.ndarray:
    """The ranks of the gradient magnitude summed in 8 sign bins in each of 2×2×2 cells."""
    count, zones = len(gradients), _CELL_SHARES.shape[1]
    negative = (gradients < 0).view(np.uint8)
    bins = 4 * negative[:, 0] + 2 * negative[:, 1] + negative[:, 2]
    slots = 8 * zones * np.arange(count)[:, None] + 8 * _ZONE + bins
    magnitude = np.sqrt(np.einsum("nag,nag->ng", gradients, gradients))
    sums = np.bincount(slots.ravel(), magnitude.ravel(), minlength=count * zones * 8)
    histograms = (_CELL_SHARES @ sums.reshape(count, zones, 8)).reshape(count, DESCRIPTOR_LENGTH)
    return histograms.argsort(axis=1, kind="stable").argsort(axis=1).astype(np.uint8)
