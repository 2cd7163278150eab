"""Recognising one brain in two scans, by how each departs from the cohort's mean.

Folds are as personal as a fingerprint, and survive another session, alignment and skull strip.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from brainpatterns.geometry.resample import blur
from brainpatterns.geometry.volume import Volume

SIGNATURE_LENGTH = 6000
# In Fisher's z, above what each of the two scans shares with many others, such as a scanner or a disease.
MARGIN = 0.35
_MOST_SCANS_OF_ONE = 12  # a likeness that more scans share is taken for a group's
_FEWEST_SCANS = 4
_SURVEYED = 200
_AT_ONCE = 1000


@dataclass(frozen=True, eq=False)
class Brains:
    """A cohort's signatures: rows of numbers that are alike in two scans of one person.

    Attributes
    ----------
    ignored : (length, k)
        Orthonormal directions in which signatures differ for impersonal reasons.
    residuals : (scans, length)
        Each member's departure from the mean, of unit length.
    """

    ignored: np.ndarray
    scale: np.ndarray
    centre: np.ndarray
    residuals: np.ndarray

    @classmethod
    def of(cls, signatures: np.ndarray, ignored: np.ndarray | None = None) -> "Brains":
        surveyed = signatures[:: -(-len(signatures) // _SURVEYED)]
        directions = surveyed.mean(axis=0)[:, None] if ignored is None else ignored
        basis = np.linalg.qr(directions)[0].astype(np.float32)
        spread = np.sqrt(np.mean((surveyed - surveyed @ basis @ basis.T) ** 2, axis=0))
        scale = 1 / (spread + 0.3 * spread.mean() + 1e-12)
        centre = _tamed(surveyed, basis, scale).mean(axis=0)
        parts = [_unit(_tamed(signatures[rows], basis, scale) - centre) for rows in _runs(len(signatures))]
        return cls(basis, scale, centre, np.concatenate(parts))

    def codes(self) -> np.ndarray:
        """A number for each member, shared by the scans of one brain."""
        count = len(self.residuals)
        usual, pairs = np.empty(count), [np.empty((2, 0), int)]
        excess = [np.empty(0)]
        for rows in _runs(count) if count >= _FEWEST_SCANS else ():
            likeness = self._likeness(self.residuals[rows])
            np.fill_diagonal(likeness[:, rows], -np.inf)
            usual[rows] = self._usual(likeness)
            first, second = np.nonzero(likeness > usual[rows, None] + MARGIN)
            pairs.append(np.array([first + rows.start, second]))
            excess.append(likeness[first, second])
        first, second = np.hstack(pairs)
        mutual = np.concatenate(excess) > usual[second] + MARGIN
        graph = coo_array((np.ones(mutual.sum()), (first[mutual], second[mutual])), shape=(count, count))
        return connected_components(graph, directed=False)[1]

    def matches(self, signature: np.ndarray) -> np.ndarray:
        """Which members are scans of this signature's brain."""
        if len(self.residuals) < _FEWEST_SCANS:
            return np.zeros(len(self.residuals), bool)
        likeness = self._likeness(_unit(_tamed(signature[None], self.ignored, self.scale) - self.centre))
        return likeness[0] > self._usual(likeness)[0] + MARGIN

    def _likeness(self, residuals: np.ndarray) -> np.ndarray:
        return np.arctanh(np.clip(residuals @ self.residuals.T, -0.999, 0.999))

    def _usual(self, likeness: np.ndarray) -> np.ndarray:
        """Each row's likeness to the closest scan that cannot be the same person's. Never below none."""
        rank = int(np.clip(len(self.residuals) // 3, 2, _MOST_SCANS_OF_ONE)) + 1
        return np.maximum(np.partition(likeness, -rank, axis=1)[:, -rank], 0)


def _tamed(signatures: np.ndarray, ignored: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """With the extremes flattened, so that two people's like lesions do not make them alike."""
    left = (signatures - signatures @ ignored @ ignored.T) * scale
    return np.tanh(left / (left.std(axis=1, keepdims=True) + 1e-12))


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12)


def _runs(count: int) -> Iterator[slice]:
    return (slice(start, min(start + _AT_ONCE, count)) for start in range(0, count, _AT_ONCE))


class ThumbnailSignatures:
    """Signatures from thumbnails: the finest detail that they show, away from the brain's edge."""

    def __init__(self, mask: np.ndarray) -> None:
        self._mask, self._core = mask, ndimage.binary_erosion(mask, iterations=2)
        self._used = np.s_[:: 1 + self._core.sum() // SIGNATURE_LENGTH]
        self._cover = np.maximum(self._blurred(mask), 1e-6)

    def of(self, thumbnail: np.ndarray) -> np.ndarray:
        return self._sampled(self._detail(thumbnail))

    def brains(self, thumbnails: np.ndarray) -> Brains:
        """Ignores what a small affine misalignment, shading or blur would do to the mean."""
        mean = self._detail(thumbnails[:: -(-len(thumbnails) // _SURVEYED)].mean(axis=0)) * self._core
        images = [mean, *np.gradient(mean)]
        places = np.argwhere(self._core)[self._used]
        ramps = [1, *(places - places.mean(axis=0)).T]
        ignored = [self._sampled(image) * ramp for image in images for ramp in ramps]
        ignored.append(self._sampled(ndimage.laplace(mean)))
        return Brains.of(np.array([self.of(thumbnail) for thumbnail in thumbnails]), np.transpose(ignored))

    def _sampled(self, image: np.ndarray) -> np.ndarray:
        return image[self._core][self._used]

    def _detail(self, thumbnail: np.ndarray) -> np.ndarray:
        image = np.zeros(self._mask.shape, np.float32)
        image[self._mask] = thumbnail
        around = self._blurred(image) / self._cover
        return (image - around) / (around + 0.1 * np.float32(thumbnail.mean()) + 1e-6)

    @staticmethod
    def _blurred(image: np.ndarray) -> np.ndarray:
        return blur(Volume(image, np.eye(4)), 1.0).array
