"""The default features: Gabor responses pooled at mirrored nodes that tile the chosen regions.

A scan is matched, with sign, against the cohort's mean at every node. That keeps what the paper's
distance and final maximum throw away: which way, and in which channel, a scan differs.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage, special

from brainpatterns.geometry.banded import Banded, multiply_axes
from brainpatterns.hmax.gabor import BANDS, Gabor
from brainpatterns.hmax.layers import Layers
from brainpatterns.learning.examples import Layout

_STEP = 3  # voxels between nodes
_LEAST_COVER = 0.25
_GABORS = (BANDS[1].filters[1], BANDS[2].filters[1])
_CENTRE, _SURROUND = Gabor(7, 1.0, np.inf), Gabor(19, 3.0, np.inf)
_MAX_GRID = 5
# Channels by kind: peak intensity and peak contrast, then each filter along the three axes.
_CHANNELS = (2, 3, 3)
_SHIFTS = 3  # more for a warped scan: how far each place was moved, outward, forward and up
_CLEAR_CHANGE = 0.1  # of the usual uptake
_CLEAR_ASYMMETRY = 0.25  # of such a change


def local_peaks(image: np.ndarray) -> np.ndarray:
    """A local maximum reads the cortex's own level, however thick it is and wherever it folds."""
    return Layers(image).local_maximum(image, _MAX_GRID)


@dataclass(frozen=True, eq=False)
class Lattice:
    """A lattice over `mask`, symmetric about the plane at first index `midline`.

    If `brain` is given, features are relative to the local maxima in it. Unlike the mean intensity, they do
    not depend on how much of a brain is cortex. If scans are `warped`, the warp has the shape that it took
    out of them, so it is a feature too. For PET and SPECT, `usual` is the local maxima of the mean brain.
    """

    mask: np.ndarray
    midline: int
    brain: np.ndarray | None = None
    warped: bool = False
    usual: np.ndarray | None = None

    @property
    def _channels(self) -> tuple[int, ...]:
        return (*_CHANNELS, *[_SHIFTS] * self.warped, *[1] * (self.usual is not None))

    @cached_property
    def _tents(self) -> list[np.ndarray]:
        """For each axis, every node's weights on the voxels. Each voxel's weights add up to 1."""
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
        """The lattice indices of the nodes in use, each of shape (2 hemispheres, pairs)."""
        cover = np.maximum(self._cover, self._cover[::-1])[: len(self._cover) // 2]
        i, j, k = np.nonzero(cover >= min(_LEAST_COVER * _STEP**3, cover.max() / 2))
        return np.stack([i, len(self._cover) - 1 - i]), np.stack([j, j]), np.stack([k, k])

    @property
    def layout(self) -> Layout:
        return Layout(tuple(channels * self._pairs[0].shape[1] for channels in self._channels), mirrored=True)

    @property
    def voxels(self) -> np.ndarray:
        """Where the nodes are, as (2, pairs, 3)."""
        centres = [
            (tent @ np.arange(tent.shape[1])) / np.maximum(tent.sum(axis=1), 1e-9) for tent in self._tents
        ]
        return np.stack([centre[index] for centre, index in zip(centres, self._pairs, strict=True)], axis=-1)

    @property
    def feature_voxels(self) -> np.ndarray:
        return np.repeat(self.voxels, sum(self._channels), axis=0).reshape(-1, 3)

    def features(self, image: np.ndarray, shifts: np.ndarray | None = None) -> np.ndarray:
        """One normalised scan's features, as `layout` says. `shifts` is its warp on the same grid."""
        pooled = [self._responses(image)]
        if shifts is not None:
            pooled += [self.pool(shifts[0]) * [[-1], [1]], *map(self.pool, shifts[1:])]
        if self.usual is not None:
            pooled.append(self._worse_side(pooled[0][:, : len(self._usual_peaks[0])]))
        return np.concatenate(pooled, axis=1).astype(np.float16).ravel()

    def _responses(self, image: np.ndarray) -> np.ndarray:
        layers = Layers(image)
        # Doubled, so that it varies about as much as the intensity that it is grouped with.
        contrast = 2 * (layers.blurred(_CENTRE) - layers.blurred(_SURROUND))
        peaks = layers.local_maximum(image, _MAX_GRID)
        level = self._level(peaks)
        pooled = [self.pool(peaks), self.pool(layers.local_maximum(contrast, _MAX_GRID))]
        for gabor in _GABORS:
            # Half-wave rectified, for the dark sheets that sulci and ventricles make.
            pooled += [
                self.pool(np.minimum(response, 0, out=response)) for response in layers.along_axes(gabor)
            ]
        return np.concatenate(pooled, axis=1) / level

    def _level(self, peaks: np.ndarray) -> float:
        if self.brain is None:
            return 1.0
        if self.usual is None:
            return float(peaks[self.brain].mean())
        return float(np.median(peaks[self._surveyed] / self.usual[self._surveyed]))

    @cached_property
    def _surveyed(self) -> tuple[np.ndarray, ...]:
        """Some voxels of the brighter half of the brain."""
        assert self.usual is not None and self.brain is not None
        bright = self.brain & (self.usual >= np.median(self.usual[self.brain]))
        return tuple(_STEP * index for index in np.nonzero(bright[::_STEP, ::_STEP, ::_STEP]))

    @cached_property
    def _usual_peaks(self) -> np.ndarray:
        assert self.usual is not None
        return self.pool(self.usual)

    @cached_property
    def bright_nodes(self) -> np.ndarray:
        """The half of the nodes with the highest usual uptake, which is grey matter's."""
        return self._usual_peaks >= np.median(self._usual_peaks)

    def _worse_side(self, peaks: np.ndarray) -> np.ndarray:
        """Disease is often one-sided, so each pair of nodes has the lower side's uptake as its mean.

        It saturates, or the few worst scans would decide the weights. The sides differ as they did.
        """
        usual = self._usual_peaks
        change = np.tanh((peaks - usual) / (_CLEAR_CHANGE * usual + 1e-3))
        return change - np.abs(change[0] - change[1]) / 2

    def by_node(self, values: np.ndarray) -> np.ndarray:
        """Per-feature values as (2, channels, pairs)."""
        return values.reshape(2, sum(self._channels), -1)

    def means(self, image: np.ndarray) -> np.ndarray:
        """An image's mean within the mask around every node."""
        return self.pool(image).ravel() / self.filled

    @cached_property
    def filled(self) -> np.ndarray:
        """How much of each node's surroundings the mask fills."""
        return np.maximum(self._cover[self._pairs].ravel() / _STEP**3, 1e-6)

    def texture(self, image: np.ndarray) -> np.ndarray:
        """The strength of the Gabor channels at every node."""
        gabors = self._responses(image).reshape(2, sum(_CHANNELS), -1)[:, _CHANNELS[0] :]
        return -gabors.mean(axis=1).ravel() / self.filled

    def by_block(self, terms: np.ndarray, features: np.ndarray) -> np.ndarray:
        """The features' terms summed over each kind of channel, as (kinds, 2, pairs).

        What the worse side of a pair speaks for lies on that side.
        """
        starts = np.cumsum((0, *self._channels[:-1]))
        blocks = np.add.reduceat(self.by_node(terms), starts, axis=1).swapaxes(0, 1)
        if self.usual is not None:
            sides = np.nan_to_num(self.by_node(features)[:, -1].astype(float))
            shares = special.softmax(-sides / _CLEAR_ASYMMETRY, axis=0) * (self._usual_peaks > 0)
            blocks[-1] = blocks[-1].sum(axis=0) * shares / np.maximum(shares.sum(axis=0), 1e-30)
        return blocks

    def spread(self, amounts: np.ndarray) -> np.ndarray:
        """Share `by_block` amounts among the voxels that they were computed from, losing none.

        A filter responds most around the rim of a change, and its envelope takes that back to the middle.
        """
        image = np.zeros(self.mask.shape, np.float32)
        for amount, (fields, cover) in zip(amounts, self._receptive_fields, strict=True):
            lattice = np.zeros_like(self._cover)
            lattice[self._pairs] = np.divide(amount, cover, out=np.zeros_like(cover), where=cover > 0)
            image += multiply_axes(lattice, [field.T for field in fields])
        return image * self.mask

    @cached_property
    def _receptive_fields(self) -> list[tuple[list[np.ndarray], np.ndarray]]:
        """By kind of channel: the tents widened by its envelope, and how much of the mask each covers."""
        found = []
        for gabor in (BANDS[0].filters[1], *_GABORS, BANDS[0].filters[1])[: len(self._channels)]:
            envelope = gabor.factor(0).real
            fields = [ndimage.convolve1d(tent, envelope, mode="constant") for tent in self._tents]
            found.append((fields, multiply_axes(self.mask, fields)[self._pairs]))
        return found

    def interpolate(self, levels: np.ndarray) -> np.ndarray:
        """Blend a level for each node into an image of the same units."""
        return self._unpool(levels.reshape(2, -1)) / self._reach

    @cached_property
    def _reach(self) -> np.ndarray:
        return np.maximum(self._unpool(np.ones(self._pairs[0].shape)), 1e-6)

    def pool(self, channel: np.ndarray) -> np.ndarray:
        """An image's weighted mean around each node, as (2, pairs), taking it as zero outside the mask."""
        return multiply_axes(channel * self._weights, self._pooling)[self._pairs] / _STEP**3

    @cached_property
    def _weights(self) -> np.ndarray:
        """The mask as numbers in the images' memory order, which multiplies several times faster."""
        return np.ascontiguousarray(self.mask, np.float32)

    @cached_property
    def _pooling(self) -> list[Banded]:
        return [Banded.of(tent) for tent in self._tents]

    def _unpool(self, values: np.ndarray) -> np.ndarray:
        lattice = np.zeros_like(self._cover)
        lattice[self._pairs] = values
        return multiply_axes(lattice, [tent.T for tent in self._tents]) * self.mask
