"""The default features: Gabor responses pooled at mirrored sites that tile the chosen regions.

A scan is matched, with sign, against the cohort's mean at every site. That keeps what the paper's
distance and final maximum throw away: which way, and in which channel, a scan differs.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from brainpatterns.hmax.gabor import BANDS, Gabor
from brainpatterns.hmax.layers import Layers
from brainpatterns.imaging.resample import multiply_axes

_STEP = 3  # voxels between sites
_LEAST_COVER = 0.25
_GABORS = (BANDS[1].filters[1], BANDS[2].filters[1])
_CENTRE, _SURROUND = Gabor(7, 1.0, np.inf), Gabor(19, 3.0, np.inf)
_MAX_GRID = 5
# Channels by kind: peak intensity and peak contrast, then each filter along the three axes.
_CHANNELS = (2, 3, 3)


@dataclass(frozen=True, eq=False)
class Sites:
    """A lattice over `mask`, symmetric about the plane at first index `midline`."""

    mask: np.ndarray
    midline: int

    @cached_property
    def _tents(self) -> list[np.ndarray]:
        """For each axis, every site's weights on the voxels. Each voxel's weights add up to 1."""
        reach = max(self.midline, self.mask.shape[0] - self.midline) // _STEP + 2
        centres = [self.midline + _STEP * (np.arange(-reach, reach) + 0.5)]
        centres += [np.arange(0, length + _STEP - 1, _STEP) for length in self.mask.shape[1:]]
        return [
            np.maximum(0, 1 - np.abs(np.arange(length) - centre[:, None]) / _STEP)
            for centre, length in zip(centres, self.mask.shape, strict=True)
        ]

    @cached_property
    def _cover(self) -> np.ndarray:
        return multiply_axes(self.mask, self._tents)

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The lattice indices of the sites in use, each of shape (2 hemispheres, pairs)."""
        cover = np.maximum(self._cover, self._cover[::-1])[: len(self._cover) // 2]
        i, j, k = np.nonzero(cover >= min(_LEAST_COVER * _STEP**3, cover.max() / 2))
        return np.stack([i, len(self._cover) - 1 - i]), np.stack([j, j]), np.stack([k, k])

    @property
    def blocks(self) -> list[int]:
        return [channels * self._pairs[0].shape[1] for channels in _CHANNELS]

    @property
    def voxels(self) -> np.ndarray:
        """Where the sites are, as (2, pairs, 3)."""
        centres = [
            (tent @ np.arange(tent.shape[1])) / np.maximum(tent.sum(axis=1), 1e-9) for tent in self._tents
        ]
        return np.stack([centre[index] for centre, index in zip(centres, self._pairs, strict=True)], axis=-1)

    def features(self, image: np.ndarray, threads: int = 1) -> np.ndarray:
        """One normalised scan's features, as (2, features). They take too little time to share out."""
        layers = Layers(image)
        # Doubled, so that it varies about as much as the intensity that it is grouped with.
        contrast = 2 * (layers.blurred(_CENTRE) - layers.blurred(_SURROUND))
        # A local maximum reads the cortex's own level, however thick it is and wherever it folds.
        pooled = [self.pool(layers.local_maximum(channel, _MAX_GRID)) for channel in (image, contrast)]
        for gabor in _GABORS:
            # Half-wave rectified, for the dark sheets that sulci and ventricles make.
            pooled += [self.pool(np.minimum(response, 0)) for response in layers.along_axes(gabor)]
        return np.concatenate(pooled, axis=1).astype(np.float16)

    def by_site(self, values: np.ndarray) -> np.ndarray:
        """Per-feature values as (2, channels, pairs)."""
        return values.reshape(2, sum(_CHANNELS), -1)

    def texture(self, features: np.ndarray) -> np.ndarray:
        """The mean strength of the Gabor channels at each site."""
        return -self.by_site(features)[:, _CHANNELS[0] :].mean(axis=1, dtype=np.float32)

    def spread(self, amounts: np.ndarray) -> np.ndarray:
        """Share each site's amount (2, pairs) among the voxels that it was pooled from, losing none."""
        cover = self._cover[self._pairs]
        return self._unpool(np.divide(amounts, cover, out=np.zeros_like(cover), where=cover > 0))

    def interpolate(self, levels: np.ndarray) -> np.ndarray:
        """Blend the sites' levels (2, pairs) into an image of the same units."""
        return self._unpool(levels) / np.maximum(self._unpool(np.ones_like(levels)), 1e-6)

    def pool(self, channel: np.ndarray) -> np.ndarray:
        """An image's weighted mean around each site, as (2, pairs), taking it as zero outside the mask."""
        return multiply_axes(channel * self.mask, self._tents)[self._pairs] / _STEP**3

    def _unpool(self, values: np.ndarray) -> np.ndarray:
        lattice = np.zeros_like(self._cover)
        lattice[self._pairs] = values
        return multiply_axes(lattice, [tent.T for tent in self._tents]) * self.mask
