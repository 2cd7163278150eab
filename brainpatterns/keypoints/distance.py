"""Equation 2.17 as a product of a query's terms and a keypoint's, so that BLAS does the arithmetic.

Every descriptor has the same length, so the product leaves out twice its square.
"""

import numpy as np

from brainpatterns.keypoints.sift.points import DESCRIPTOR_LENGTH

GEOMETRY_TERMS = 5
SQUARED_LENGTH = DESCRIPTOR_LENGTH * (DESCRIPTOR_LENGTH**2 - 1) / 12  # of a centred descriptor
_MEAN_RANK = np.float32((DESCRIPTOR_LENGTH - 1) / 2)


def centred(descriptor: np.ndarray) -> np.ndarray:
    """Centred ranks keep the products small. It is enough to centre one side of a product."""
    return descriptor - _MEAN_RANK


def query_geometry(position: np.ndarray, scale: np.ndarray, origin: np.ndarray, weight: float) -> np.ndarray:
    """Its product with `keypoint_geometry` is weight · ‖xᵢ − xⱼ‖² / (σᵢ σⱼ), with the square expanded."""
    x, pull = position - origin, (weight / scale)[:, None]
    return np.hstack([-2 * pull * x, pull * (x**2).sum(axis=1, keepdims=True), pull])


def keypoint_geometry(position: np.ndarray, scale: np.ndarray, origin: np.ndarray) -> np.ndarray:
    x = np.ascontiguousarray(position.T) - origin[:, None]
    return (np.vstack([x, np.ones(len(scale), np.float32), (x * x).sum(axis=0)]) / scale).T


def terms_of(appearance: np.ndarray, geometry: np.ndarray) -> np.ndarray:
    """Side by side, in float32. A query's appearance comes multiplied by −2."""
    # Keeping the appearance's memory order makes its conversion several times faster.
    terms = np.empty_like(appearance, np.float32, shape=(len(geometry), appearance.shape[1] + GEOMETRY_TERMS))
    return np.concatenate([appearance, geometry], axis=1, out=terms)
