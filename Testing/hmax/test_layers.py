from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, signal

from brainpatterns.hmax.gabor import BANDS, ORIENTATIONS
from brainpatterns.hmax.layers import Layers, for_each_band

IMAGE = np.random.default_rng(0).random((27, 31, 26)).astype(np.float32)


def equation_1(gabor, theta, phi):
    theta, phi = np.radians([theta, phi])
    x, y, z = np.indices((gabor.size,) * 3) - gabor.size // 2
    envelope = np.exp(-0.5 * (x**2 + y**2 + z**2) / gabor.sigma**2) / ((2 * np.pi) ** 1.5 * gabor.sigma**3)
    along = x * np.cos(theta) * np.sin(phi) + y * np.sin(theta) * np.sin(phi) + z * np.cos(phi)
    return envelope * np.cos(2 * np.pi / gabor.wavelength * along)


def convolved(gabor, orientation, image=IMAGE):
    return signal.convolve(image.astype(float), equation_1(gabor, *ORIENTATIONS[orientation]), mode="same")


def assert_close(actual, expected):
    assert np.abs(actual - expected).max() < 1e-5 * np.ptp(expected)


@pytest.mark.parametrize("band", BANDS, ids=lambda band: f"grid{band.max_grid}")
def test_s1_and_c1_match_equation_1_and_a_plain_maximum_filter(band):
    expected = [[convolved(gabor, o) for o in range(13)] for gabor in band.filters]
    for gabor, responses in zip(band.filters, expected, strict=True):
        for actual, response in zip(Layers(IMAGE).s1(gabor), responses, strict=True):
            assert_close(actual, response)
    for pooled, both in zip(Layers(IMAGE).c1(band), np.maximum(*expected), strict=True):
        assert_close(pooled, ndimage.maximum_filter(both, band.max_grid))


@given(st.tuples(*[st.integers(1, 27)] * 3), st.sampled_from(BANDS), st.integers(0, 12), st.integers(0, 99))
def test_c1_matches_for_any_shape_and_whatever_its_buffers_held(shape, band, orientation, seed):
    image = np.random.default_rng(seed).standard_normal(shape).astype(np.float32)
    both = np.maximum(*(convolved(gabor, orientation, image) for gabor in band.filters))
    layers = Layers(image)
    layers.s1(BANDS[seed % 8].filters[0])[:] = np.nan
    layers.local_maximum(image * np.nan, 18)
    actual = [pooled.copy() for pooled in layers.c1(band)][orientation]
    peak = equation_1(band.filters[0], 0, 0).max()
    np.testing.assert_allclose(actual, ndimage.maximum_filter(both, band.max_grid), atol=1e-3 * peak)


def test_the_thirteen_orientations_cover_the_papers_sixteen():
    gabor = BANDS[1].filters[0]
    ours = [equation_1(gabor, *angles) for angles in ORIENTATIONS]
    for theta in (0, 45, 90, 135):
        for phi in (0, 45, 90, 135):
            assert sum(np.allclose(equation_1(gabor, theta, phi), kernel) for kernel in ours) == 1


def test_axis_filters_are_equation_1_less_its_flat_response():
    gabor = BANDS[1].filters[1]
    envelope = equation_1(replace(gabor, wavelength=np.inf), 0, 0)
    for response, angles in zip(Layers(IMAGE).along_axes(gabor), [(0, 90), (90, 90), (0, 0)], strict=True):
        kernel = equation_1(gabor, *angles)
        kernel -= envelope * kernel.sum() / envelope.sum()
        assert_close(response, signal.convolve(IMAGE.astype(float), kernel, mode="same"))


@given(st.tuples(*[st.integers(1, 12)] * 3), st.integers(2, 18), st.integers(0, 99))
def test_local_maximum_matches_scipy_for_any_shape(shape, width, seed):
    volume = np.random.default_rng(seed).standard_normal(shape).astype(np.float32)
    expected = ndimage.maximum_filter(volume, width, mode="nearest")
    np.testing.assert_array_equal(Layers(volume).local_maximum(volume, width), expected)


def test_threads_keep_the_bands_in_order():
    assert for_each_band(lambda _, band: band, IMAGE, BANDS, threads=3) == list(BANDS)


def test_c1_does_not_depend_on_the_number_of_threads():
    def copies(layers, band):
        return [pooled.copy() for pooled in layers.c1(band)]

    np.testing.assert_array_equal(*(for_each_band(copies, IMAGE, BANDS, threads) for threads in (1, 3)))
