"""The signature by which a database recognises a measured scan or `.key` file."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from brainpatterns.io.storage import Arrays
from brainpatterns.keypoints.lattice import Lattice
from brainpatterns.keypoints.space import KeySpace
from brainpatterns.preprocess.recognition import (
    LEAST_FOR_THUMBNAILS,
    SIGNATURE_LENGTH,
    Brains,
    ThumbnailSignatures,
)


@dataclass(frozen=True, eq=False)
class Signer:
    """`typical` has the cohort's mean "thumbnail", to sign by thumbnails, or else its lattice's arrays."""

    space: KeySpace
    typical: Arrays

    def of(self, measured: Arrays) -> np.ndarray:
        if self._thumbnails:
            return self._thumbnails.of(measured["thumbnail"])
        # Most features are zero, so wrapping them onto a shorter row loses little.
        features = self._lattice.features(self.space.compact(measured, with_weak=False))
        padded = np.pad(features, (0, -len(features) % SIGNATURE_LENGTH))
        return padded.reshape(-1, SIGNATURE_LENGTH).sum(axis=0)

    def brains(self, cohort: Iterable[Arrays]) -> Brains:
        signatures = np.array([self.of(measured) for measured in cohort], np.float32)
        if self._thumbnails:
            return Brains.of(signatures, self._thumbnails.ignored, LEAST_FOR_THUMBNAILS)
        return Brains.of(signatures)

    @cached_property
    def _thumbnails(self) -> ThumbnailSignatures | None:
        if "thumbnail" not in self.typical:
            return None
        assert self.space.thumbnails is not None
        return ThumbnailSignatures(self.space.thumbnails.mask, self.typical["thumbnail"][None])

    @cached_property
    def _lattice(self) -> Lattice:
        return Lattice.from_arrays(self.space.grid, self.typical)
