import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.interpolate import RegularGridInterpolator
from scipy.spatial.transform import Rotation

from brainpatterns.geometry.banded import multiply_axes
from brainpatterns.geometry.resample import at_voxels, blur, coarsen, cropped, resample, sample
from brainpatterns.geometry.volume import Grid, Volume, apply_affine


def affine(spacing, origin=(0, 0, 0), degrees=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(degrees, degrees=True).as_matrix() * spacing
    matrix[:3, 3] = origin
    return matrix


def centres(grid):
    return grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))


def interpolated(volume, points):
    axes = [np.arange(-1, n + 1) for n in volume.array.shape]
    oracle = RegularGridInterpolator(axes, np.pad(volume.array, 1), bounds_error=False, fill_value=0)
    return oracle(volume.grid.to_voxels(points))


@pytest.fixture
def volume():
    return Volume(
        np.random.default_rng(0).random((11, 13, 17), np.float32), affine((2, -2, 2), (-9, 12, -15))
    )


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("degrees", [(0, 0, 0), (0, 0, 90), (10, -20, 30)])
def test_linear_resampling_agrees_with_scipy(volume, degrees, order):
    volume = Volume(np.asarray(volume.array, order=order), volume.affine)
    grid = Grid((20, 21, 37), affine((1.3, 1.1, 0.9), (-12.2, -13.1, -17.3)))
    motion = affine(1, (0.3, -0.2, 0.1), degrees)
    expected = interpolated(volume, apply_affine(motion, centres(grid)))
    np.testing.assert_allclose(resample(volume, grid, motion).array, expected, atol=1e-5)


def test_a_grid_that_differs_by_rounding_copies_the_values(volume):
    grid = Grid(volume.array.shape, affine(1, (0.004, 0, -0.004)) @ volume.affine)
    np.testing.assert_array_equal(resample(volume, grid).array, volume.array)


@pytest.mark.parametrize("degrees", [(0, 0, 0), (10, -20, 30)])
def test_nearest_takes_the_closest_label(volume, degrees):
    labels = Volume((9000 * volume.array).astype(np.int32), volume.affine)
    grid = Grid((9, 9, 9), affine(3.0, (-12.3, -13.3, -11.3), degrees))
    index = np.clip(np.rint(labels.grid.to_voxels(centres(grid))).astype(int) + 1, 0, (12, 14, 18))
    result = resample(labels, grid, nearest=True).array
    assert result.dtype == np.int32
    np.testing.assert_array_equal(result, np.pad(labels.array, 1)[tuple(np.moveaxis(index, -1, 0))])


@pytest.mark.parametrize("degrees", [(0, 0, 0), (10, -20, 30)])
def test_a_coarser_grid_averages_instead_of_aliasing(degrees):
    checks = Volume((np.indices((60, 60, 60)).sum(axis=0) % 2).astype(np.float32), affine(0.5, (-15,) * 3))
    result = resample(checks, Grid((4, 4, 4), affine(2.0, (-4, -4, -4), degrees)))
    np.testing.assert_allclose(result.array, 0.5, atol=0.01)


@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))))
def test_storage_order_does_not_matter(volume, axes):
    flip = affine((-1, 1, 1), (volume.array.shape[0] - 1, 0, 0))
    stored = Volume(volume.array[::-1].transpose(axes), (volume.affine @ flip)[:, [*axes, 3]])
    grid = Grid((6, 6, 6), affine(3.5, (-8, -8, -8), (5, 10, 15)))
    np.testing.assert_allclose(resample(stored, grid).array, resample(volume, grid).array, atol=1e-5)


@pytest.mark.parametrize("sharp", [False, True])
def test_a_grid_far_away_is_empty(volume, sharp):
    grid = Grid((4, 4, 4), affine(2, (900, -900, 0), (5, 5, 5)))
    assert not resample(volume, grid, sharp=sharp).array.any()


def test_sharp_resampling_keeps_the_contrast_of_a_wave():
    source = Grid((40, 40, 40), affine(1.0, (-20,) * 3))
    wave = Volume(2 + np.sin(centres(source)[..., 0]).astype(np.float32), source.affine)
    grid = Grid((16, 16, 16), affine(1.0, (-8,) * 3, (10, 20, 15)))
    truth = 2 + np.sin(centres(grid)[..., 0])
    plain, sharp = (np.std(resample(wave, grid, sharp=flag).array - truth) for flag in (False, True))
    assert sharp < 0.6 * plain


def test_blur_agrees_with_scipy_and_adds_no_edge(volume):
    inside = ndimage.gaussian_filter(np.ones_like(volume.array), 1.5, mode="constant", truncate=6)
    expected = ndimage.gaussian_filter(volume.array, 1.5, mode="constant", truncate=6) / inside
    np.testing.assert_allclose(blur(volume, 3).array, expected, atol=1e-4)


@pytest.mark.parametrize("shrink", [lambda volume: coarsen(volume, 2), lambda volume: blur(volume, 1.5, 2)])
def test_shrinking_keeps_things_in_place(shrink):
    grid = Grid((50, 51, 20), affine((0.7, -0.7, 2.5), (3, 4, 5), (10, 0, 5)))
    small = shrink(Volume(centres(grid).sum(axis=-1).astype(np.float32), grid.affine))
    np.testing.assert_allclose(small.grid.spacing, (2, 2, 2.5))
    middle = (slice(5, -5),) * 3
    np.testing.assert_allclose(small.array[middle], centres(small.grid).sum(axis=-1)[middle], atol=0.06)


def test_sampling_says_which_points_are_outside(volume):
    points = np.array([[0.3, 0.4, 0.5], [100, 0, 0]])
    values, inside = sample(volume, points)
    assert values[0] == pytest.approx(interpolated(volume, points)[0], abs=1e-6)
    assert inside.tolist() == [1, 0]


def test_cropping_keeps_the_margin_and_the_place(volume):
    keep = np.zeros(volume.array.shape, bool)
    keep[0, 5, 8:10] = True
    small = cropped(volume, keep, 4)
    assert small.array.shape == (3, 5, 6)
    np.testing.assert_array_equal(small.array, resample(volume, small.grid).array)


@given(st.integers(0, 10_000), st.sampled_from(["C", "F"]))
def test_banded_products_are_the_plain_ones(seed, order):
    random = np.random.default_rng(seed)
    array = np.array(random.random(random.permutation([random.integers(1, 9), 50, 70])), order=order)
    matrices = []
    for length in array.shape:
        middles = np.linspace(*random.uniform(-20, length + 20, 2), random.integers(1, 60))
        near = np.abs(middles[:, None] - np.arange(length)) < random.uniform(0.5, 9)
        matrices.append(np.eye(length) if random.random() < 0.2 else near * random.normal(size=near.shape))
    expected = np.einsum("ai,bj,ck,ijk->abc", *matrices, array, optimize=True)
    np.testing.assert_allclose(multiply_axes(array, matrices), expected, atol=1e-3)


@given(st.integers(0, 10_000), st.sampled_from([np.float32, np.int16, bool]))
def test_interpolating_at_voxels_is_scipys_in_any_memory_order(seed, dtype):
    random = np.random.default_rng(seed)
    array = (9 * random.random(random.integers(1, 7, 3)) - 1).astype(dtype).transpose(random.permutation(3))
    array = array[:: random.choice([1, -1])]
    voxels = np.hstack([random.uniform(-2, 8, (3, 40)), random.integers(7, size=(3, 20))]).astype(np.float32)
    expected = ndimage.map_coordinates(array.astype(float), voxels, order=1, mode="nearest")
    np.testing.assert_allclose(at_voxels(array, voxels), expected, atol=1e-4)
