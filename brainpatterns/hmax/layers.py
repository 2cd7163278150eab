"""The S1 (filtering) and C1 (local maximum) layers."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from brainpatterns.hmax.gabor import ORIENTATIONS, Band, Gabor, wave_direction

T = TypeVar("T")

_DIRECTIONS = np.array([wave_direction(*angles) for angles in ORIENTATIONS])
# Mirror images of one direction are sums and differences of the same separable terms.
_FAMILIES = {
    family: [o for o, direction in enumerate(_DIRECTIONS) if tuple(abs(direction)) == family]
    for family in sorted({tuple(abs(direction)) for direction in _DIRECTIONS})
}
_BLOCK = 16  # outputs per matrix product: small enough to skip most of a banded matrix's zeros


class Layers:
    """Computes the layers of one image in buffers that it reuses, since fresh memory is slow.

    What the methods give is valid only until they are used again.
    """

    def __init__(self, image: np.ndarray) -> None:
        self._image = np.ascontiguousarray(image, np.float32)
        self._spare: dict[object, np.ndarray] = {}

    def s1(self, gabor: Gabor, slot: int = 0) -> Iterator[tuple[int, np.ndarray]]:
        """Yield (orientation, response), with zeros beyond the image."""
        first_passes: dict[tuple[float, bool], np.ndarray] = {}

        def convolve(passes: Sequence[tuple[float, bool]], out: np.ndarray) -> None:
            x, y, z = passes
            if z not in first_passes:
                first_passes[z] = self._buffer((slot, z), 1)[0]
                _convolve_axis(self._image, _taps(gabor, *z), 2, first_passes[z])
            second = self._buffer("second pass", 1)[0]
            _convolve_axis(first_passes[z], _taps(gabor, *y), 1, second)
            _convolve_axis(second, _taps(gabor, *x), 0, out)

        for family, members in _FAMILIES.items():
            recipes, signs = _expansion(family)
            terms = self._buffer((slot, "terms"), len(recipes))
            for passes, term in zip(recipes, terms, strict=True):
                convolve(passes, term)
            if len(members) > 1:
                responses = self._buffer((slot, "responses"), len(members))
                np.matmul(signs, terms.reshape(len(terms), -1), out=responses.reshape(len(members), -1))
                terms = responses
            yield from zip(members, terms, strict=True)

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
        source = self._image
        for axis, out in enumerate(self._buffer("separable", 3)):
            _convolve_axis(source, tuple(factors[axis]), axis, out)
            source = out
        return source

    def c1(self, band: Band) -> Iterator[tuple[int, np.ndarray]]:
        """Yield (orientation, the maximum over the band's two filters and its grid)."""
        small, large = (self.s1(gabor, slot) for slot, gabor in enumerate(band.filters))
        for (orientation, first), (_, second) in zip(small, large, strict=True):
            yield orientation, self.local_maximum(np.maximum(first, second, out=first), band.max_grid)

    def local_maximum(self, volume: np.ndarray, width: int) -> np.ndarray:
        """The maximum over a cube. An even one has `width / 2` voxels before its centre, one fewer after."""
        half = width // 2
        shape = tuple(n + half for n in volume.shape)
        strides = (shape[1] * shape[2], shape[2], 1)
        # Flat arrays let every step run as one vector loop. Each row's padding also ends the row before.
        size = shape[0] * strides[0]
        length = size + width * sum(strides)
        source, target = (self._flat(("maximum", n), length) for n in range(2))
        padded = source[:size].reshape(shape)
        source[size:] = padded[:half] = padded[:, :half] = padded[:, :, :half] = -np.inf
        padded[half:, half:, half:] = volume
        for stride in strides:
            covered = 1
            while covered < width:
                step = min(covered, width - covered)
                length -= step * stride
                np.maximum(source[:length], source[step * stride :][:length], out=target[:length])
                source, target, covered = target, source, covered + step
        return source[:size].reshape(shape)[:-half, :-half, :-half]

    def _buffer(self, name: object, count: int) -> np.ndarray:
        return self._flat(name, count * self._image.size).reshape(count, *self._image.shape)

    def _flat(self, name: object, length: int) -> np.ndarray:
        if len(self._spare.get(name, ())) < length:
            self._spare[name] = np.empty(length, np.float32)
        return self._spare[name][:length]


def for_each_band(
    work: Callable[[Layers, Band], T],
    image: np.ndarray,
    bands: Sequence[Band],
    threads: int = 1,
) -> list[T]:
    """Return `work(layers, band)` for each band, sharing the bands among threads."""
    threads = min(threads, len(bands))

    def share(start: int) -> list[T]:
        layers = Layers(image)
        return [work(layers, band) for band in bands[start::threads]]

    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        shares = list(pool.map(share, range(threads)))
    return [shares[n % threads][n // threads] for n in range(len(bands))]


def _taps(gabor: Gabor, component: float, sine: bool) -> tuple[float, ...]:
    factor = gabor.factor(component)
    return tuple(factor.imag if sine else factor.real)


@cache
def _expansion(family: tuple[float, ...]) -> tuple[list[list[tuple[float, bool]]], np.ndarray]:
    """Expand cos(a + b + c) into products of 1-D sines and cosines.

    Returns each product's three passes, as (component, whether it is the sine), and each member's
    sign for each product.
    """
    choices = itertools.product(*([False, True] if component else [False] for component in family))
    sines = [choice for choice in choices if sum(choice) % 2 == 0]
    signs = [
        [-np.prod(direction[list(sine)]) if any(sine) else 1 for sine in sines]
        for direction in np.sign(_DIRECTIONS[_FAMILIES[family]])
    ]
    return [list(zip(family, sine, strict=True)) for sine in sines], np.array(signs, np.float32)


@cache
def _banded_blocks(taps: tuple[float, ...], length: int) -> list[tuple[slice, slice, np.ndarray]]:
    """Convolution along an axis as (outputs, inputs, matrix) blocks."""
    reach = len(taps) // 2
    matrix = sum(tap * np.eye(length, k=reach - n, dtype=np.float32) for n, tap in enumerate(taps))
    blocks = []
    for start in range(0, length, _BLOCK):
        outputs, inputs = slice(start, start + _BLOCK), slice(max(start - reach, 0), start + _BLOCK + reach)
        blocks.append((outputs, inputs, np.array(np.asarray(matrix)[outputs, inputs], np.float32)))
    return blocks


def _convolve_axis(volume: np.ndarray, taps: tuple[float, ...], axis: int, out: np.ndarray) -> None:
    length = volume.shape[axis]
    for outputs, inputs, matrix in _banded_blocks(taps, length):
        if axis == 0:
            np.matmul(matrix, volume.reshape(length, -1)[inputs], out=out.reshape(length, -1)[outputs])
        elif axis == 1:
            np.matmul(matrix, volume[:, inputs], out=out[:, outputs])
        else:
            np.matmul(
                volume.reshape(-1, length)[:, inputs], matrix.T, out=out.reshape(-1, length)[:, outputs]
            )
