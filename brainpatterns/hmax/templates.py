"""The paper's templates, and the S2 and C2 layers that match a scan against them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from brainpatterns.hmax.gabor import BANDS, ORIENTATIONS, Band
from brainpatterns.hmax.layers import Layers, for_each_band
from brainpatterns.progress import Progress, silent, steps

PATCH_SIZES = np.array([5, 9, 13, 17])
_WIDTH = int(PATCH_SIZES[-1])
# The smaller patches are the centres of the largest. A column per size: its voxels, each over 2σ²γ.
_RING = np.abs(np.indices((_WIDTH,) * 3) - _WIDTH // 2).max(axis=0).ravel()
_SCALED_PATCHES = ((_RING[:, None] <= PATCH_SIZES // 2) / (2 * (PATCH_SIZES / 5) ** 3)).astype(np.float32)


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

            def cut_band(layers: Layers, band: Band, own: slice = own) -> None:
                for orientation, pooled in enumerate(layers.c1(band)):
                    patches, place = _patches(pooled, centres[own]), (BANDS.index(band), orientation, own)
                    units[place] = np.abs(patches).max(axis=1, keepdims=True, initial=1e-30) / 32767
                    filtered[place] = np.round(patches / units[place])

            for_each_band(cut_band, controls[number], BANDS, threads)
            plain[own] = _patches(controls[number], centres[own])
        return cls(centres, filtered, units, plain)

    def s2(self, image: np.ndarray, threads: int = 1) -> np.ndarray:
        """The logarithm of equation 2, as (bands, orientations, templates, patch sizes)."""

        def match_band(layers: Layers, band: Band) -> np.ndarray:
            stored, units = self.filtered[BANDS.index(band)], self.units[BANDS.index(band)]
            scores = {
                o: _log_match(_patches(pooled, self.centres), stored[o] * units[o])
                for o, pooled in enumerate(layers.c1(band))
            }
            return np.array([scores[o] for o in range(len(ORIENTATIONS))])

        return np.array(for_each_band(match_band, image, BANDS, threads))

    def c2(self, image: np.ndarray, threads: int = 1) -> np.ndarray:
        """Each template's best S2 score: the FTM feature set."""
        return np.exp(self.s2(image, threads).max(axis=(0, 1, 3)))

    def unfiltered_match(self, image: np.ndarray, threads: int = 1) -> np.ndarray:
        """S2 and C2 without S1 and C1: the TM feature set."""
        return np.exp(_log_match(_patches(image, self.centres), self.plain).max(axis=1))

    def average_patch(self, image: np.ndarray, threads: int = 1) -> np.ndarray:
        """The highest mean around each centre, over the filter sizes: the AP feature set."""
        sizes = np.array([gabor.size for band in BANDS for gabor in band.filters])
        reach = sizes.max() // 2
        ring = np.abs(np.indices((2 * reach + 1,) * 3) - reach).max(axis=0).ravel()
        means = ((ring[:, None] <= sizes // 2) / sizes**3).astype(np.float32)
        return (_patches(image, self.centres, 2 * reach + 1) @ means).max(axis=1).astype(float)


def spread_around(centres: np.ndarray, amounts: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Share each template's amount among the voxels of its patch that lie in its own region."""
    half = _WIDTH // 2
    bump = ndimage.gaussian_filter(np.pad([[[1.0]]], half), half / 2.5, mode="constant").ravel()
    shares = bump * (_patches(labels, centres) == labels[tuple(centres.T)][:, None])
    shares *= (amounts / shares.sum(axis=1))[:, None]
    image = np.zeros(np.add(labels.shape, 2 * half), np.float32)
    for (i, j, k), share in zip(centres, shares, strict=True):
        image[i : i + _WIDTH, j : j + _WIDTH, k : k + _WIDTH] += share.reshape((_WIDTH,) * 3)
    return image[half:-half, half:-half, half:-half]


def _patches(volume: np.ndarray, centres: np.ndarray, width: int = _WIDTH) -> np.ndarray:
    """The cube around each centre as a row, with zeros beyond the volume."""
    windows = sliding_window_view(np.pad(volume, width // 2), (width,) * 3)
    return windows[tuple(centres.T)].reshape(len(centres), width**3)


def _log_match(patches: np.ndarray, stored: np.ndarray) -> np.ndarray:
    # In the log domain: on normalised scans every score is too near 1 for float32.
    patches -= stored
    return -(np.square(patches, out=patches) @ _SCALED_PATCHES).astype(float)
