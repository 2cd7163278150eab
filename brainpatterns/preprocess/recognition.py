"""Recognising one brain in two scans, by how each departs from the cohort's mean.

Folds are as personal as a fingerprint, and survive another session, alignment and skull strip.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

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

PAIR = np.dtype([("scan", "<i4"), ("other", "<i4"), ("likeness", "<f4")])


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
        some = signatures[surveyed(len(signatures))]
        directions = some.mean(axis=0)[:, None] if ignored is None else ignored
        basis = np.linalg.qr(directions)[0].astype(np.float32)
        spread = np.sqrt(np.mean((some - some @ basis @ basis.T) ** 2, axis=0))
        scale = 1 / (spread + 0.3 * spread.mean() + 1e-12)
        centre = _tamed(some, basis, scale).mean(axis=0)
        empty = cls(basis, scale, centre, np.empty(0), least)
        parts = [empty.residuals_of(signatures[rows]) for rows in _runs(len(signatures))]
        return replace(empty, residuals=np.concatenate(parts))

    def residuals_of(self, signatures: np.ndarray) -> np.ndarray:
        return _unit(_tamed(signatures, self.ignored, self.scale) - self.centre)

    def codes(self) -> np.ndarray:
        """A number for each member, shared by the scans of one brain."""
        return brain_codes(self.closest(), len(self.residuals), self.least)

    def closest(self) -> np.ndarray:
        """The pairs of each member with those who are most like them."""
        count, pairs = len(self.residuals), [np.empty(0, PAIR)]
        for rows in _runs(count) if count >= _FEWEST_SCANS else ():
            likeness = _fisher_z(self.residuals[rows] @ self.residuals.T)
            np.fill_diagonal(likeness[:, rows], -np.inf)
            pairs.append(_closest(likeness, rows.start))
        return np.concatenate(pairs)

    def matches(self, signature: np.ndarray) -> np.ndarray:
        """Which members are scans of this signature's brain."""
        if len(self.residuals) < _FEWEST_SCANS:
            return np.zeros(len(self.residuals), bool)
        likeness = _fisher_z(self.residuals_of(signature[None]) @ self.residuals.T)
        return likeness[0] > _needed(_closest(likeness, 0)["likeness"].min(), self.least)


def brain_codes(pairs: np.ndarray, count: int, least: float) -> np.ndarray:
    """A number for each of `count` scans, shared by those of one brain. `pairs` has each one's closest."""
    needed = _needed(_usual(pairs, count), least)
    same = pairs[pairs["likeness"] > np.maximum(needed[pairs["scan"]], needed[pairs["other"]])]
    graph = coo_array((np.ones(len(same)), (same["scan"], same["other"])), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def sketches_of(residuals: np.ndarray) -> np.ndarray:
    """Their signs alone, 64 to a word. How many differ tells two scans' correlation to about 0.02."""
    return np.packbits(np.pad(residuals > 0, ((0, 0), (0, -residuals.shape[1] % 64))), axis=1).view("<u8")


def pairs_of_newcomers(sketches: np.ndarray, length: int, pairs: np.ndarray, first: int) -> np.ndarray:
    """What the scans from `first` on add to the others' `pairs`, by sketches of `length` signs.

    A newcomer also enters the closest of others, and so shows when a likeness is only a new scanner's.
    """
    usual, found = _usual(pairs, first), []
    for scan in range(first, len(sketches)):
        differing = np.bitwise_count(sketches ^ sketches[scan]).sum(axis=1)
        likeness = _fisher_z(np.cos(np.pi * differing / length))
        likeness[scan] = -np.inf
        nearer = np.flatnonzero(likeness[:first] > usual)
        found += [_closest(likeness[None], scan), _pairs(nearer, scan, likeness[nearer])]
    return np.concatenate(found)


def _fisher_z(correlation: np.ndarray) -> np.ndarray:
    return np.arctanh(np.clip(correlation, -0.999, 0.999))


def _rank(count: int) -> int:
    """Of the closest scan that cannot be the same person's."""
    return int(np.clip(count // 4, 3, _MOST_SCANS_OF_ONE))


def _closest(likeness: np.ndarray, first: int) -> np.ndarray:
    """`likeness` has a row for each scan from `first` on, and a column for every member."""
    rank = _rank(likeness.shape[1])
    rows, others = np.arange(len(likeness))[:, None], np.argpartition(likeness, -rank, axis=1)[:, -rank:]
    return _pairs(first + rows, others, likeness[rows, others])


def _pairs(scan: np.ndarray, other: np.ndarray | int, likeness: np.ndarray) -> np.ndarray:
    pairs = np.empty(likeness.shape, PAIR)
    pairs["scan"], pairs["other"], pairs["likeness"] = scan, other, likeness
    return pairs.ravel()


def _usual(pairs: np.ndarray, count: int) -> np.ndarray:
    """Each scan's likeness to the one at `_rank` among its closest."""
    if not len(pairs):
        return np.zeros(count)
    # By scan, then by falling likeness, which stays within ±4.
    order = np.argsort(8.0 * pairs["scan"] - pairs["likeness"], kind="stable")
    starts = np.searchsorted(pairs["scan"][order], np.arange(count))
    return pairs["likeness"][order[starts + _rank(count) - 1]]


def _needed(usual: np.ndarray, least: float) -> np.ndarray:
    return np.maximum(np.maximum(usual, 0) + MARGIN, least)


def surveyed(count: int) -> slice:
    """The members who stand for the cohort."""
    return slice(0, count, -(-count // _SURVEYED))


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
        mean, at = self._detail(thumbnails[surveyed(len(thumbnails))].mean(axis=0)), tuple(self._places)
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
