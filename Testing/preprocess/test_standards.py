"""Taking a scanner out of a simulated T1 scan."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, special

from brainpatterns import api
from brainpatterns.preprocess.contrast import without_shading
from brainpatterns.preprocess.recipe import Reading
from brainpatterns.preprocess.sharpness import (
    blur_to_match,
    blurred,
    sharpness_of,
    shows_sulci,
    softened,
    spectrum_of,
)

SCAN = api.simulate_scan(501)
WHERE = SCAN.grid.to_world(np.moveaxis(np.indices(SCAN.array.shape), 0, -1))
NOISE = np.random.default_rng(0).standard_normal((24, 28, 20))
variances = st.lists(st.floats(0, 1.5), min_size=3, max_size=3)


def standardised(model, array):
    placement = model.recipe.prepare(
        replace(SCAN, array=array.astype(np.float32)), Reading(transform=np.eye(4))
    )
    return model.recipe.standardised(placement, Reading())[0]


@given(st.floats(0, 3))
def test_softening_is_the_discrete_gaussian(variance):
    expected = NOISE
    for axis in range(3):
        expected = ndimage.convolve1d(
            expected, special.ive(np.arange(-11, 12), variance), axis, mode="reflect"
        )
    np.testing.assert_allclose(softened(NOISE, variance), expected, atol=1e-4)


@given(st.lists(st.floats(0.6, 1.5), min_size=3, max_size=3))
def test_blurring_is_a_gaussian_and_a_negative_variance_undoes_it(each):
    image = ndimage.gaussian_filter(NOISE, 1)
    np.testing.assert_allclose(blurred(image, each), ndimage.gaussian_filter(image, np.sqrt(each)), atol=0.01)
    np.testing.assert_allclose(
        blurred(blurred(NOISE, np.divide(each, 3)), np.divide(each, -3)), NOISE, atol=1e-3
    )


@given(variances)
def test_the_blur_along_each_axis_is_found_from_the_sharpness(each):
    wanted = sharpness_of(spectrum_of(blurred(NOISE, each)))
    np.testing.assert_allclose(blur_to_match(spectrum_of(NOISE), wanted), each, atol=0.01)


@settings(max_examples=8)
@given(st.lists(st.floats(-0.4, 0.4), min_size=4, max_size=4))
def test_shading_is_divided_out(model, terms):
    reference = model.reference
    image, where = reference.target.mean.array, np.indices(reference.template.array.shape).T / 40 - 1
    field = np.exp(where @ terms[:3] + terms[3] * np.sum(where**2, axis=-1)).T
    plain, shaded = (without_shading(each, reference.target.depth)[0] for each in (image, image * field))
    assert np.abs(plain - shaded)[reference.target.depth > 0.9].mean() < 0.015


@pytest.mark.parametrize(
    ("measure", "sign", "change"),
    [
        ("shading", 1, lambda array: array * np.exp(WHERE[..., 1] / 200)),
        ("contrast", 1, lambda array: array**1.6),
        ("contrast", -1, lambda array: array**0.6),
        ("sharpness", -1, lambda array: ndimage.gaussian_filter(array, 0.6)),
        ("slice_blur", 1, lambda array: ndimage.gaussian_filter1d(array, 0.8, axis=2)),
    ],
)
def test_what_a_scanner_adds_is_measured_and_mostly_taken_away(model, measure, sign, change):
    plain, other = standardised(model, SCAN.array), standardised(model, change(SCAN.array))
    assert sign * (other.quality[measure] - plain.quality[measure]) > 0.1
    brain = SCAN.array > 0.6 * SCAN.array.max()
    inside = model.reference.target.depth > 0.95
    ratio = change(SCAN.array)[brain] / SCAN.array[brain]
    before = ratio.std() / ratio.mean()
    assert np.median(np.abs(other.image.array - plain.image.array)[inside]) < 0.5 * before


def test_a_warp_follows_a_smooth_displacement_and_can_be_undone(model):
    shift = 2.5 * np.sin(WHERE[..., 1] / 40)  # in mm to the right, by how far forward
    voxels = np.indices(SCAN.array.shape).astype(float)
    voxels[0] -= shift / 2
    plain, moved = (
        standardised(model, array) for array in (SCAN.array, ndimage.map_coordinates(SCAN.array, voxels))
    )
    points = model.reference.target.coarse.points
    found = moved.warp.at(points) - plain.warp.at(points)
    expected = 2.5 * np.sin(points[:, 1] / 40)
    assert (
        np.corrcoef(found[:, 0], expected)[0, 1] > 0.95
        and 0.5 < np.polyfit(expected, found[:, 0], 1)[0] < 0.9
    )
    assert np.abs(found[:, 1:]).mean() < 0.25
    smooth = replace(plain.image, array=ndimage.gaussian_filter(plain.image.array, 3))
    there = moved.warp.applied(smooth, np.ones(smooth.array.shape, bool))
    errors = [np.abs(each.array - smooth.array).mean() for each in (there, moved.warp.undone(there))]
    assert errors[1] < 0.3 * errors[0]


def test_only_fine_dark_lines_pass_for_t1(model):
    image, depth = standardised(model, SCAN.array).image.array, model.reference.target.depth
    noise = np.random.default_rng(0).normal(1, 0.2, image.shape)
    assert shows_sulci(
        model.recipe.prepare(SCAN, Reading()).on_grid(model.reference.template.grid).array, depth
    )
    smooth = ndimage.gaussian_filter(image, 1.5)
    assert not any(shows_sulci(each, depth) for each in (smooth, smooth * noise, 0 * image))
