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
LEAST_FOR_THUMBNAILS = 0.48  # strangers' smooth scans can come near the margin by chance
_MOST_SCANS_OF_ONE = 12  # a likeness that more scans share is taken for a group's
_FEWEST_SCANS = 4
_SURVEYED = 200
_ALIGNING_STEPS = 2
_DAMPING = 0.7  # central differences understate the slopes of such fine detail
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
    least
        The likeness that a match needs in any case.
    """

    ignored: np.ndarray
    scale: np.ndarray
    centre: np.ndarray
    residuals: np.ndarray
    least: float

    @classmethod
    def of(cls, signatures: np.ndarray, ignored: np.ndarray | None = None, least: float = 0.0) -> "Brains":
        surveyed = signatures[:: -(-len(signatures) // _SURVEYED)]
        directions = surveyed.mean(axis=0)[:, None] if ignored is None else ignored
        basis = np.linalg.qr(directions)[0].astype(np.float32)
        spread = np.sqrt(np.mean((surveyed - surveyed @ basis @ basis.T) ** 2, axis=0))
        scale = 1 / (spread + 0.3 * spread.mean() + 1e-12)
        centre = _tamed(surveyed, basis, scale).mean(axis=0)
        parts = [_unit(_tamed(signatures[rows], basis, scale) - centre) for rows in _runs(len(signatures))]
        return cls(basis, scale, centre, np.concatenate(parts), least)

    def codes(self) -> np.ndarray:
        """A number for each member, shared by the scans of one brain."""
        count = len(self.residuals)
        needed, pairs, found = np.empty(count), [np.empty((2, 0), int)], [np.empty(0)]
        for rows in _runs(count) if count >= _FEWEST_SCANS else ():
            likeness = self._likeness(self.residuals[rows])
            np.fill_diagonal(likeness[:, rows], -np.inf)
            needed[rows] = self._needed(likeness)
            first, second = np.nonzero(likeness > needed[rows, None])
            pairs.append(np.array([first + rows.start, second]))
            found.append(likeness[first, second])
        first, second = np.hstack(pairs)
        mutual = np.concatenate(found) > needed[second]
        graph = coo_array((np.ones(mutual.sum()), (first[mutual], second[mutual])), shape=(count, count))
        return connected_components(graph, directed=False)[1]

    def matches(self, signature: np.ndarray) -> np.ndarray:
        """Which members are scans of this signature's brain."""
        if len(self.residuals) < _FEWEST_SCANS:
            return np.zeros(len(self.residuals), bool)
        likeness = self._likeness(_unit(_tamed(signature[None], self.ignored, self.scale) - self.centre))
        return likeness[0] > self._needed(likeness)[0]

    def _likeness(self, residuals: np.ndarray) -> np.ndarray:
        return np.arctanh(np.clip(residuals @ self.residuals.T, -0.999, 0.999))

    def _needed(self, likeness: np.ndarray) -> np.ndarray:
        """For each row: well above its likeness to the closest scan that cannot be the same person's."""
        rank = int(np.clip(len(self.residuals) // 4, 3, _MOST_SCANS_OF_ONE))
        usual = np.maximum(np.partition(likeness, -rank, axis=1)[:, -rank], 0)
        return np.maximum(usual + MARGIN, self.least)


def _tamed(signatures: np.ndarray, ignored: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """With the extremes flattened, so that two people's like lesions do not make them alike."""
    left = (signatures - signatures @ ignored @ ignored.T) * scale
    return np.tanh(left / (left.std(axis=1, keepdims=True) + 1e-12))


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12)


def _runs(count: int) -> Iterator[slice]:
    return (slice(start, min(start + _AT_ONCE, count)) for start in range(0, count, _AT_ONCE))


class ThumbnailSignatures:
    """Signatures from a cohort's thumbnails: the finest detail that they show, away from the brain's edge."""

    def __init__(self, mask: np.ndarray, thumbnails: np.ndarray) -> None:
        self._mask, self._thumbnails = mask, thumbnails
        self._cover = np.maximum(self._blurred(mask), 1e-6)
        places = np.argwhere(ndimage.binary_erosion(mask, iterations=2))
        self._places = places[:: 1 + len(places) // SIGNATURE_LENGTH].T
        self._ramps = np.vstack(
            [np.ones(self._places.shape[1]), self._places - self._places.mean(axis=1, keepdims=True)]
        )
        mean, at = (
            self._detail(thumbnails[:: -(-len(thumbnails) // _SURVEYED)].mean(axis=0)),
            tuple(self._places),
        )
        # What a small affine motion would do to the mean, then what shading or blur would.
        motions = [slope[at] * ramp for slope in np.gradient(mean) for ramp in self._ramps]
        self.ignored = np.column_stack([*motions, *(mean[at] * self._ramps), ndimage.laplace(mean)[at]])
        self._solver = np.linalg.pinv(self.ignored)[: len(motions)]

    def of(self, thumbnail: np.ndarray) -> np.ndarray:
        """Aligned once more, since two programs may have placed one brain a few millimetres apart."""
        detail, places = self._detail(thumbnail), self._places.astype(float)
        values = detail[tuple(self._places)]
        for _ in range(_ALIGNING_STEPS):
            step = (self._solver @ values).reshape(3, 4) @ self._ramps
            places -= np.clip(_DAMPING * step, -1, 1)
            values = ndimage.map_coordinates(detail, places, order=1)
        return values

    def brains(self) -> Brains:
        return Brains.of(
            np.array([self.of(thumbnail) for thumbnail in self._thumbnails]),
            self.ignored,
            LEAST_FOR_THUMBNAILS,
        )

    def _detail(self, thumbnail: np.ndarray) -> np.ndarray:
        image = np.zeros(self._mask.shape, np.float32)
        image[self._mask] = thumbnail
        around = self._blurred(image) / self._cover
        return self._mask * (image - around) / (around + 0.1 * np.float32(thumbnail.mean()) + 1e-6)

    @staticmethod
    def _blurred(image: np.ndarray) -> np.ndarray:
        return blur(Volume(image, np.eye(4)), 1.0).array
