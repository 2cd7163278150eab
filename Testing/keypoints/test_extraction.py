"""The extractor against featExtract's own output, and against a slow, literal version of the method."""

import itertools
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial import KDTree

from brainpatterns.errors import InputError
from brainpatterns.geometry.volume import Volume
from brainpatterns.keypoints.keyfile import read_key_file
from brainpatterns.keypoints.sift import extraction
from brainpatterns.keypoints.sift.blur import blur, kernel_radius
from brainpatterns.keypoints.sift.extraction import extract_all, extract_keypoints
from brainpatterns.keypoints.sift.footprint import Footprint
from brainpatterns.keypoints.sift.points import Keypoints

SIGMAS = 1.6 * 2 ** (np.arange(6) / 3)


def blobs(shape=(58, 67, 61), seed=0):
    """Bright and dark blobs of many sizes, right up to the border."""
    random = np.random.default_rng(seed)
    array = np.zeros(shape)
    for width in 2.2 + 7 * random.random(120) ** 3:
        x, y, z = (np.exp(-0.5 * ((np.arange(n) - n * random.random()) / width) ** 2) for n in shape)
        array += (200 * random.random() - 100) * np.einsum("i,j,k", x, y, z)
    return array.astype(np.float32)


def islands():
    """Separate patches with sharp edges, in empty space."""
    array = np.zeros((70, 64, 101), np.float32)
    array[4:30, 20:50, 12:30] = 100 + blobs((26, 30, 18), seed=1)
    array[40:55, 30:48, 75:90] = 100 + blobs((15, 18, 15), seed=2)
    array[28:43, 25:39, 44:60] = 100 + blobs((15, 14, 16), seed=3) / 10
    return array


def extract(array, **options):
    return extract_keypoints(Volume(array, np.eye(4)), **options)


def extract_with_edges(array):
    return extract_all(Volume(array, np.eye(4)))[0]


def plain_blur(image, sigma):
    gaussian = np.exp(-0.5 * (np.arange(-50, 51) / sigma) ** 2)
    kernel = next(k for r in range(50) if (k := gaussian[50 - r : 51 + r]).sum() > 0.99 * gaussian.sum())
    for axis in range(3):
        image = ndimage.convolve1d(image, kernel / kernel.sum(), axis, mode="constant")
    return image


def plain_vertex(at, values):
    a, b, _ = np.polyfit(at, values, 2)
    return -b / (2 * a)


def plain_description(image, centre, scale):
    offsets = (np.indices((11, 11, 11)) - 5) * 2 * scale / 5
    patch = ndimage.map_coordinates(image, offsets + (centre - 0.5)[:, None, None, None], order=1)
    patch -= patch.mean()
    gradients = 2 * np.stack(np.gradient(patch / np.linalg.norm(patch)), axis=-1)
    moments, histogram = np.zeros((3, 3)), np.zeros(64)
    for index in itertools.product(range(1, 10), repeat=3):
        gradient = gradients[index]
        if sum((i - 5) ** 2 for i in index) < 25:
            moments += np.outer(gradient, gradient)
        sign_bin = 4 * (gradient[0] < 0) + 2 * (gradient[1] < 0) + (gradient[2] < 0)
        cells = list(itertools.product(*([0] if i < 5 else [1] if i > 5 else [0, 1] for i in index)))
        for x, y, z in cells:
            histogram[8 * (4 * z + 2 * y + x) + sign_bin] += np.linalg.norm(gradient) / len(cells)
    ranks = np.empty(64, int)
    ranks[sorted(range(64), key=lambda element: (histogram[element], element))] = range(64)
    values, vectors = np.linalg.eigh(moments)
    return ranks, values[::-1], vectors[:, ::-1]


def plain_keypoints(array):
    """Every extremum, edges included, in float64 and one at a time."""
    rows, step = [], 1
    image = plain_blur(array.astype(float), np.sqrt(1.6**2 - 0.5**2))
    neighbours = np.ones((3, 3, 3, 3), bool)
    neighbours[1, 1, 1, 1] = False
    while min(image.shape) > 8:
        levels = [image]
        for finer, coarser in itertools.pairwise(SIGMAS):
            levels.append(plain_blur(levels[-1], np.sqrt(coarser**2 - finer**2)))
        differences = -np.diff(levels, axis=0)
        maxima = differences > ndimage.maximum_filter(differences, footprint=neighbours)
        minima = differences < ndimage.minimum_filter(differences, footprint=neighbours)
        for j, *voxel in np.argwhere(maxima | minima):
            around = [
                [differences[j, *(voxel + s * unit)] for s in (-1, 0, 1)] for unit in np.eye(3, dtype=int)
            ]
            centre = np.add(voxel, [0.5 + plain_vertex([-1, 0, 1], values) for values in around])
            scale = 2 * plain_vertex(SIGMAS[j - 1 : j + 2], differences[j - 1 : j + 2, *voxel])
            if min(*centre, *(image.shape - centre)) >= np.floor(2 * scale + 2):
                description = plain_description(levels[j], centre, scale)
                rows.append((centre * step - 0.5, scale * step, maxima[j, *voxel], *description))
        x, y, z = (length // 2 for length in image.shape)
        image = levels[3][: 2 * x, : 2 * y, : 2 * z].reshape(x, 2, y, 2, z, 2).mean(axis=(1, 3, 5))
        step *= 2
    return Keypoints(*map(np.array, zip(*rows, strict=True)))


def assert_agree(ours, expected):
    assert len(ours) == len(expected) >= 10
    ours = ours[KDTree(ours.position).query(expected.position)[1]]
    np.testing.assert_allclose(ours.position, expected.position, atol=0.01)
    np.testing.assert_allclose(ours.scale, expected.scale, atol=0.01)
    np.testing.assert_array_equal(ours.is_maximum, expected.is_maximum)
    np.testing.assert_allclose(ours.eigenvalues, expected.eigenvalues, atol=1e-4)
    np.testing.assert_allclose(np.abs((ours.orientation * expected.orientation).sum(axis=1)), 1, atol=1e-3)
    # Rounding may move a gradient that is nearly level along one axis into the next bin.
    assert (ours.descriptor == expected.descriptor).all(axis=1).mean() >= 0.9


def assert_identical(first, second):
    for field in fields(Keypoints):
        np.testing.assert_array_equal(getattr(first, field.name), getattr(second, field.name))


def test_finds_the_upright_keypoints_of_featextract():
    """blobs.key is featExtract 1.1's output for `blobs()`, saved as a 1 mm NIfTI image."""
    volume = Volume(blobs(), np.eye(4))
    theirs = read_key_file(Path(__file__).with_name("blobs.key")).keypoints_on(volume.grid)
    assert_agree(extract_keypoints(volume), theirs)


@pytest.mark.parametrize("make", [blobs, islands])
def test_agrees_with_the_literal_method(make):
    expected = plain_keypoints(make())
    assert expected.scale.max() > 2 * SIGMAS[4], "the second octave should take part"
    assert_agree(extract_with_edges(make()), expected)


@given(
    st.integers(0, 999),
    st.tuples(st.integers(1, 20), st.integers(1, 90), st.integers(1, 90)),
    st.lists(st.sampled_from([1.2, 1.9, 3.1, 6.0]), min_size=1, max_size=2),
    st.integers(1, 9),
)
def test_blurs_agree_with_convolution_wherever_the_voxels_are(seed, shape, sigmas, thickness):
    random, source = np.random.default_rng(seed), np.zeros(shape, np.float32)
    box = tuple(slice(random.integers(n // 3 + 1), n - random.integers(n // 3 + 1)) for n in shape)
    source[box] = random.random(source[box].shape)
    result, expected = np.zeros_like(source), source.astype(float)
    slabs = Footprint(source, map).slabs(kernel_radius(tuple(sigmas)), thickness)
    blur(source, tuple(sigmas), slabs, result, map)
    for sigma in sigmas:
        expected = plain_blur(expected, sigma)
    np.testing.assert_allclose(result, expected, atol=1e-6)


def test_the_size_of_tasks_changes_nothing_but_rounding(monkeypatch):
    volume = Volume(blobs(), np.eye(4))
    expected, expected_faint = extract_all(volume)
    monkeypatch.setattr(extraction, "_TASK_PLANES", 5)
    monkeypatch.setattr(extraction, "_BATCH", 2)
    found, faint = extract_all(volume)
    assert_agree(found, expected)
    np.testing.assert_array_equal(faint, expected_faint)


def test_the_edge_ratio_drops_elongated_keypoints():
    every = extract_with_edges(islands())
    keep = every.eigenvalues.sum(axis=1) ** 3 < 140 * every.eigenvalues.prod(axis=1)
    assert 0 < keep.sum() < len(every)
    assert_identical(extract(islands()), every[keep])


def test_threads_change_nothing():
    assert_identical(extract(blobs(), threads=3), extract(blobs()))


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_memory_order_changes_nothing_but_rounding(order):
    stored = np.ascontiguousarray(blobs().transpose(order)).transpose(np.argsort(order))
    assert_agree(extract(stored), extract(blobs()))


def test_takes_reversed_and_read_only_arrays():
    array = blobs()[::-1].copy()[::-1]
    array.flags.writeable = False
    assert_identical(extract(array), extract(blobs()))


@pytest.mark.parametrize("dtype", [np.int16, ">i4", np.float64])
def test_takes_any_number_type(dtype):
    whole = np.round(blobs())
    assert_identical(extract(whole.astype(dtype)), extract(whole))


@pytest.mark.parametrize("unit", [1e-25, 1e25])
def test_the_intensity_unit_does_not_matter(unit):
    assert_agree(extract(blobs() * unit), extract(blobs()))


def test_a_bright_blob_is_found_at_its_place_in_the_world():
    affine = np.array([[0, 0, 2, 10], [-2, 0, 0, 5], [0, 2, 0, -30], [0, 0, 0, 1.0]])
    centre = np.array([20.3, 23.8, 18.6])
    array = np.exp(-((np.moveaxis(np.indices((41, 45, 39)), 0, -1) - centre) ** 2).sum(axis=-1) / 18)
    volume = Volume(array, affine)
    found = extract_keypoints(volume)
    np.testing.assert_allclose(found.position[found.is_maximum], [volume.grid.to_world(centre)], atol=0.05)
    np.testing.assert_allclose(found.scale, 2 * extract(array).scale)


@pytest.mark.parametrize(
    "array",
    [np.zeros((40, 40, 40)), np.full((99, 103, 110), 1000.3), blobs((50, 50, 1)), blobs((60, 17, 60))],
    ids=["empty", "flat", "one slice", "thin"],
)
def test_a_volume_without_keypoints_gives_empty_columns(array):
    found, usual = extract_with_edges(array), extract(blobs())
    assert_identical(found, usual[:0])
    assert [getattr(usual, field.name).dtype for field in fields(usual)] == [
        "f4",
        "f4",
        "?",
        "u1",
        "f4",
        "f4",
    ]


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_refuses_voxels_that_are_not_finite(value):
    array = blobs()
    array[3, 4, 5] = value
    with pytest.raises(InputError, match="scan 7 has NaN or infinite voxels"):
        extract_keypoints(Volume(array, np.eye(4), "scan 7"))
