"""The paper's templates, and the feature sets that match a scan against them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import ndimage

from brainpatterns.hmax.gabor import BANDS, ORIENTATIONS, Band
from brainpatterns.hmax.layers import Layers, for_each_band
from brainpatterns.hmax.matching import PATCH_SIZES, BestMatch
from brainpatterns.hmax.patches import Patches, middles
from brainpatterns.progress import Progress, silent, steps

_WIDTH = PATCH_SIZES[-1]


def draw_centres(
    labels: np.ndarray, regions: Sequence[int], count: int, random: np.random.Generator
) -> np.ndarray:
    """Random voxels, shared evenly among the regions. Any first part of them is as even."""
    order = np.resize(random.permutation(regions), count)
    voxels = {label: np.argwhere(labels == label) for label in np.unique(order)}
    return np.array([random.choice(voxels[label]) for label in order])


@dataclass(frozen=True, eq=False)
class Templates:
    """Patches cut from controls.

    Attributes
    ----------
    centres : (templates, 3) voxel indices
    filtered : (bands, orientations, templates, 17³) from the C1 layer, as 16-bit multiples of `units`
    units : (bands, orientations, templates, 1)
    plain : (templates, 17³) from the unfiltered scans
    """

    centres: np.ndarray
    filtered: np.ndarray
    units: np.ndarray
    plain: np.ndarray

    @classmethod
    def cut(
        cls,
        controls: Sequence[np.ndarray],
        centres: np.ndarray,
        threads: int = 1,
        progress: Progress = silent,
    ) -> "Templates":
        """Take the templates from the controls in turn."""
        plain = np.empty((len(centres), _WIDTH**3), np.float32)
        filtered = np.empty((len(BANDS), len(ORIENTATIONS), *plain.shape), np.int16)
        units = np.empty((*filtered.shape[:3], 1), np.float32)
        for number in steps(range(len(controls)), "Cutting templates", progress):
            own = slice(number, None, len(controls))

            def cut_band(layers: Layers, band: Band, number: int = number, own: slice = own) -> None:
                around = Patches(centres, controls[number].shape, _WIDTH)
                for orientation, pooled in enumerate(layers.c1(band)):
                    patches, place = around.of(pooled).cut(_WIDTH, own), (BANDS.index(band), orientation, own)
                    units[place] = np.abs(patches).max(axis=1, keepdims=True, initial=1e-30) / 32767
                    filtered[place] = np.round(patches / units[place])

            for_each_band(cut_band, controls[number], BANDS, threads)
            plain[own] = _patches(controls[number], centres)[own]
        return cls(centres, filtered, units, plain)

    def c2(self, image: np.ndarray, threads: int = 1) -> np.ndarray:
        """Each template's best S2 score over the bands, orientations and sizes: the FTM feature set."""
        best = BestMatch(len(self.centres))
        stored = [*self._smallest, *_by_size(self.filtered)[len(self._smallest) :]]

        def match_band(layers: Layers, band: Band) -> None:
            around = Patches(self.centres, image.shape, _WIDTH)
            for orientation, pooled in enumerate(layers.c1(band)):
                channel = BANDS.index(band), orientation
                best.consider(around.of(pooled), [cubes[channel] for cubes in stored], self.units[channel])

        for_each_band(match_band, image, BANDS, threads)
        return best.scores

    @cached_property
    def _smallest(self) -> list[np.ndarray]:
        """Most matches end at the second size, and compact copies are far quicker to read."""
        return [cubes.copy() for cubes in _by_size(self.filtered)[:2]]

    def unfiltered_match(self, image: np.ndarray, threads: int = 1) -> np.ndarray:
        """S2 and C2 without S1 and C1: the TM feature set."""
        best, around = BestMatch(len(self.centres)), Patches(self.centres, image.shape, _WIDTH)
        best.consider(around.of(image), _by_size(self.plain), np.ones_like(self.plain[:, :1]))
        return best.scores

    def average_patch(self, image: np.ndarray, threads: int = 1) -> np.ndarray:
        """The highest mean around each centre, over the filter sizes: the AP feature set."""
        sizes = np.array([gabor.size for band in BANDS for gabor in band.filters])
        reach = sizes.max() // 2
        ring = np.abs(np.indices((2 * reach + 1,) * 3) - reach).max(axis=0).ravel()
        means = ((ring[:, None] <= sizes // 2) / sizes**3).astype(np.float32)
        return (_patches(image, self.centres, 2 * reach + 1) @ means).max(axis=1).astype(float)


def _by_size(rows: np.ndarray) -> list[np.ndarray]:
    """Views of the stored patches, as cubes of each size."""
    return [middles(rows.reshape(*rows.shape[:-1], *[_WIDTH] * 3), size) for size in PATCH_SIZES]


def spread_around(centres: np.ndarray, amounts: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Share each template's amount among the voxels of its patch that lie in its own region."""
    half = _WIDTH // 2
    image, padded = np.zeros(np.add(labels.shape, 2 * half), np.float32), np.pad(labels, half)
    for centre, amount in zip(centres.tolist(), amounts, strict=True):
        cube = tuple(slice(start, start + _WIDTH) for start in centre)
        share = _bump() * (padded[cube] == labels[tuple(centre)])
        image[cube] += share * np.float32(amount / share.sum())
    return image[half:-half, half:-half, half:-half]


@cache
def _bump() -> np.ndarray:
    half = _WIDTH // 2
    return ndimage.gaussian_filter(np.pad([[[1.0]]], half), half / 2.5, mode="constant").astype(np.float32)


def _patches(volume: np.ndarray, centres: np.ndarray, width: int = _WIDTH) -> np.ndarray:
    return Patches(centres, volume.shape, width).of(volume).cut(width)
