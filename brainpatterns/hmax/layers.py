"""The S1 (filtering) and C1 (local maximum) layers."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from brainpatterns.geometry.banded import Banded
from brainpatterns.hmax.buffers import Buffers
from brainpatterns.hmax.gabor import ORIENTATIONS, Band, Gabor
from brainpatterns.hmax.s1 import s1_slabs

T = TypeVar("T")


class Layers:
    """Computes the layers of one image. What the methods give is valid only until they are used again."""

    def __init__(self, image: np.ndarray) -> None:
        self._image = np.ascontiguousarray(image, np.float32)
        self._buffers, self._by_filter = Buffers(), (Buffers(), Buffers())

    def s1(self, gabor: Gabor) -> np.ndarray:
        """The response in each of the ORIENTATIONS, with zeros beyond the image."""
        responses = self._buffers.get("responses", len(ORIENTATIONS), *self._image.shape)
        for planes, slab in s1_slabs(self._image, gabor, self._by_filter[0]):
            responses[:, planes] = slab
        return responses

    def c1(self, band: Band) -> Iterator[np.ndarray]:
        """Yield the maximum over the band's two filters and its grid, in each of the ORIENTATIONS."""
        responses = self._buffers.get("responses", len(ORIENTATIONS), *self._image.shape)
        slabs = (s1_slabs(self._image, *each) for each in zip(band.filters, self._by_filter, strict=True))
        for (planes, small), (_, large) in zip(*slabs, strict=True):
            np.maximum(small, large, out=responses[:, planes])
        for response in responses:
            yield self.local_maximum(response, band.max_grid)

    def along_axes(self, gabor: Gabor) -> Iterator[np.ndarray]:
        """Yield the responses to waves along R, A and S, less the response to a flat image."""
        envelope, wave = gabor.factor(0).real, gabor.factor(1).real
        wave = wave - envelope * wave.sum() / envelope.sum()
        # The slowest pass is along S, and the waves along R and A share theirs.
        smooth = self._filtered(self._image, envelope, 2, "smooth")
        yield self._across_planes(smooth, envelope, wave)
        yield self._across_planes(smooth, wave, envelope)
        yield self._across_planes(self._filtered(self._image, wave, 2, "smooth"), envelope, envelope)

    def blurred(self, gabor: Gabor) -> np.ndarray:
        """The response to a filter's envelope alone, as a new array."""
        envelope = gabor.factor(0).real
        return self._across_planes(
            self._filtered(self._image, envelope, 2, "smooth"), envelope, envelope
        ).copy()

    def _across_planes(self, source: np.ndarray, along_a: np.ndarray, along_r: np.ndarray) -> np.ndarray:
        return self._filtered(self._filtered(source, along_a, 1, "between"), along_r, 0, "response")

    def _filtered(self, source: np.ndarray, taps: np.ndarray, axis: int, buffer: str) -> np.ndarray:
        out = self._buffers.get(buffer, 1, *source.shape)
        _convolution(tuple(taps), source.shape[axis]).multiply(source[None], axis, out)
        return out[0]

    def local_maximum(self, volume: np.ndarray, width: int) -> np.ndarray:
        """The maximum over a cube. An even one has `width / 2` voxels before its centre, one fewer after."""
        half, planes = width // 2, len(volume)
        plane = (volume.shape[1] + half, volume.shape[2] + half)
        strides = (plane[0] * plane[1], plane[1], 1)
        # Flat arrays let every step run as one vector loop. Each row's padding also ends the row before.
        size = planes * strides[0]
        length = size + (width - 1) * sum(strides)
        source, target = self._buffers.get("maximum", 2, length)
        start = half * strides[0]
        padded = source[start : start + size].reshape(planes, *plane)
        source[:start] = source[start + size :] = padded[:, :half] = padded[:, :, :half] = -np.inf
        padded[:, half:, half:] = volume
        for stride in strides:
            for step in _doubling_steps(width):
                length -= step * stride
                np.maximum(source[:length], source[step * stride :][:length], out=target[:length])
                source, target = target, source
        return source[:size].reshape(planes, *plane)[:, : volume.shape[1], : volume.shape[2]]


def for_each_band(
    work: Callable[[Layers, Band], T],
    image: np.ndarray,
    bands: Sequence[Band],
    threads: int = 1,
) -> list[T]:
    """Return `work(layers, band)` for each band, sharing the bands among threads."""
    own = threading.local()

    def begin() -> None:
        own.layers = Layers(image)

    with threadpool_limits(1), ThreadPoolExecutor(threads, initializer=begin) as pool:
        # The last bands take longest. With those done first, the threads finish together.
        return list(pool.map(lambda band: work(own.layers, band), bands[::-1]))[::-1]


def _doubling_steps(width: int) -> list[int]:
    """Shifts whose sums reach every offset below `width`. The longest go first, to leave less to do."""
    powers = [2**n for n in range((width - 1).bit_length())]
    return sorted((min(power, width - power) for power in powers), reverse=True)


@lru_cache(maxsize=256)
def _convolution(taps: tuple[float, ...], length: int) -> Banded:
    return Banded.convolving([np.array(taps)], length)
