"""Equation 1 in all 13 orientations, as 13 separable filters and their sums and differences.

The cosine of a sum of angles expands into products of 1-D sines and cosines, here called terms. Orientations
that mirror each other have the same terms with other signs.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from brainpatterns.geometry.banded import Banded, Block
from brainpatterns.hmax.buffers import Buffers
from brainpatterns.hmax.gabor import ORIENTATIONS, Gabor, wave_direction

# Outputs per matrix product along R, A and S. The first is also the planes in a slab.
_ROWS = (6, 12, 24)


class _Passes(NamedTuple):
    """Each filter along S begins a group of terms. `along_r` has every slab's block for each group."""

    along_s: Banded
    along_r: list[tuple[Block, ...]]
    along_a: Banded


def s1_slabs(image: np.ndarray, gabor: Gabor, buffers: Buffers) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield some planes and their responses, as (orientations, planes, j, k), with zeros beyond the image.

    A slab is thin enough to stay in the processor's cache from one step to the next.
    """
    passes, plane = _passes(gabor, image.shape), image.shape[1:]
    first = buffers.get("first pass", len(passes.along_r[0]), *image.shape)
    passes.along_s.multiply(image[None], 2, first)
    for blocks in passes.along_r:
        planes = blocks[0].outputs
        second, terms = buffers.get("slab", 2, len(ORIENTATIONS), len(image[planes]), *plane)
        rows = second.reshape(-1, image[0].size)
        for source, (_, inputs, matrices) in zip(first, blocks, strict=True):
            # One product for the whole group reads its source only once.
            stacked = matrices.reshape(-1, matrices.shape[2])
            np.matmul(stacked, source[inputs].reshape(-1, image[0].size), out=rows[: len(stacked)])
            rows = rows[len(stacked) :]
        passes.along_a.multiply(second, 1, terms)
        by_angle = terms[1:].reshape(3, 4, -1)  # φ of 45, 90 and 135, by θ of 0, 45, 90 and 135
        _sum_and_difference(by_angle[:, 1], by_angle[:, 3])
        _sum_and_difference(by_angle[0], by_angle[2])
        yield planes, terms


def _sum_and_difference(a: np.ndarray, b: np.ndarray) -> None:
    """Turn a and b into a + b and a − b, with no third array to take room in the cache."""
    a += b
    b *= -2
    b += a


@lru_cache(maxsize=64)
def _passes(gabor: Gabor, shape: tuple[int, int, int]) -> _Passes:
    """The terms, in the places of the ORIENTATIONS that they are added to or subtracted from."""
    envelope, rising = gabor.factor(0).real, gabor.factor(wave_direction(0, 45)[2])
    # The real part of (R A) S is Re(R A) Re(S) − Im(R A) Im(S), and Im(R A) is Re(−i R A).
    groups = [
        (gabor.factor(1).real, [(envelope, envelope)]),
        (rising.real, _axial_terms(gabor, 45, 1)),
        (envelope, _axial_terms(gabor, 90, 1)),
        (-rising.imag, _axial_terms(gabor, 135, -1j)),
    ]
    along_r = [Banded.convolving([r for r, _ in terms], shape[0], _ROWS[0]).blocks for _, terms in groups]
    return _Passes(
        Banded.convolving([s for s, _ in groups], shape[2], _ROWS[2]),
        list(zip(*along_r, strict=True)),
        Banded.convolving([a for _, terms in groups for _, a in terms], shape[1], _ROWS[1]),
    )


def _axial_terms(gabor: Gabor, phi: int, phase: complex) -> list[tuple[np.ndarray, np.ndarray]]:
    """The real part of `phase` times the factors along R and A, as a term for each θ.

    The second and the last add up to θ = 45, and differ by θ = 135.
    """
    envelope = gabor.factor(0).real
    straight, diagonal = (gabor.factor(wave_direction(theta, phi)[0]) for theta in (0, 45))
    return [
        ((phase * straight).real, envelope),
        (diagonal.real, (phase * diagonal).real),
        (envelope, (phase * straight).real),
        (diagonal.imag, -(phase * diagonal).imag),
    ]
