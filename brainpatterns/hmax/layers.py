"""The S1 (filtering) and C1 (local maximum) layers."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from brainpatterns.hmax.banded import Block, banded_blocks, convolve_axis
from brainpatterns.hmax.buffers import Buffers
from brainpatterns.hmax.gabor import ORIENTATIONS, Band, Gabor
from brainpatterns.hmax.s1 import s1_slabs

T = TypeVar("T")

_ROWS = 16  # outputs per matrix product of a single filter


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
        for along in range(3):
            yield self._separable([wave if axis == along else envelope for axis in range(3)])

    def blurred(self, gabor: Gabor) -> np.ndarray:
        """The response to a filter's envelope alone, as a new array."""
        return self._separable([gabor.factor(0).real] * 3).copy()

    def _separable(self, factors: Sequence[np.ndarray]) -> np.ndarray:
        source = self._image[None]
        for axis, out in enumerate(self._buffers.get("separable", 3, *source.shape)):
            convolve_axis(source, _blocks(tuple(factors[axis]), self._image.shape[axis]), axis, out)
            source = out
        return source[0]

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
def _blocks(taps: tuple[float, ...], length: int) -> list[Block]:
    return banded_blocks([np.array(taps)], length, _ROWS)
