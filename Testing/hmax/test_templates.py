import itertools
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from brainpatterns.hmax.classifiers import fit_classifier
from brainpatterns.hmax.gabor import BANDS
from brainpatterns.hmax.layers import Layers
from brainpatterns.hmax.matching import PATCH_SIZES, BestMatch
from brainpatterns.hmax.patches import Patches, middles
from brainpatterns.hmax.templates import Templates, draw_centres, spread_around
from brainpatterns.learning.examples import Examples
from brainpatterns.learning.steps import fit_steps

CONTROLS = list(np.random.default_rng(0).random((2, 22, 24, 20), np.float32))
SCAN = np.random.default_rng(1).random((22, 24, 20), np.float32)
CENTRES = np.array([[11, 12, 10], [2, 20, 9], [15, 5, 18]])


@pytest.fixture(scope="module")
def templates():
    return Templates.cut(CONTROLS, CENTRES, threads=2)


def patch(volume, centre, size):
    i, j, k = centre + 20 - size // 2
    return np.pad(volume.astype(float), 20)[i : i + size, j : j + size, k : k + size]


def equation_2(scan, control, centre, size):
    squared = np.sum((patch(scan, centre, size) - patch(control, centre, size)) ** 2)
    return np.exp(-squared / (2 * (size / 5) ** 3))


def channels(image):
    return [pooled.copy() for band in BANDS for pooled in Layers(image).c1(band)]


def test_c2_is_the_maximum_of_equation_2(templates):
    scan, *controls = map(channels, (SCAN, *CONTROLS))
    expected = [
        max(
            equation_2(ours, theirs, centre, size)
            for ours, theirs in zip(scan, controls[n % 2], strict=True)
            for size in PATCH_SIZES
        )
        for n, centre in enumerate(CENTRES)
    ]
    np.testing.assert_allclose(np.log(templates.c2(SCAN)), np.log(expected), rtol=1e-2)


def test_c2_does_not_depend_on_the_number_of_threads(templates):
    np.testing.assert_array_equal(templates.c2(SCAN), templates.c2(SCAN, threads=3))


def test_a_control_matches_its_own_templates(templates):
    exponents = -np.log(templates.c2(CONTROLS[0]))
    assert exponents[::2].max() < 1e-3 * exponents[1]


def test_a_control_may_give_no_template():
    assert Templates.cut(CONTROLS, CENTRES[:1]).c2(SCAN).shape == (1,)


@given(st.tuples(*[st.integers(1, 24)] * 3), st.integers(1, 6), st.integers(0, 999))
def test_no_match_that_is_skipped_would_have_been_the_best(shape, count, seed):
    random = np.random.default_rng(seed)
    centres, best = random.integers(0, shape, (count, 3)), BestMatch(count)
    around, expected = Patches(centres, shape, 17), np.zeros(count)
    # Each shell of a template is off by its own amount, so that any size may win, and narrowly.
    shell = np.searchsorted([2, 4, 6, 8], np.abs(np.indices((17,) * 3) - 8).max(axis=0))
    for volume in random.random((5, *shape), np.float32):
        errors = random.choice([0, 0.01, 0.05, 0.06], (count, 4)) + np.array([0.01, 0, 0, 0])
        cubes = np.array([patch(volume, centre, 17) for centre in centres]) + errors[:, shell]
        stored = [middles(cubes / 2, size) for size in PATCH_SIZES]
        best.consider(around.of(volume), stored, np.full((count, 1), 2))
        for n, size in itertools.product(range(count), PATCH_SIZES):
            squared = np.sum(errors[n, shell[shell <= PATCH_SIZES.index(size)]] ** 2)
            expected[n] = max(expected[n], np.exp(-squared / (2 * (size / 5) ** 3)))
    np.testing.assert_allclose(np.log(best.scores), np.log(expected), rtol=1e-4)


def test_each_amount_is_spread_over_its_own_region_near_its_template():
    labels = 1 + (np.indices(SCAN.shape)[0] > 12)
    for centre, amount in zip(CENTRES, [2.0, -3.0, 0.5], strict=True):
        image = spread_around(centre[None], np.array([amount]), labels)
        near = np.abs(np.indices(SCAN.shape) - centre[:, None, None, None]).max(axis=0) <= 8
        np.testing.assert_array_equal(image != 0, near & (labels == labels[tuple(centre)]))
        assert image.sum() == pytest.approx(amount, rel=1e-5)
        assert np.abs(image).max() == abs(image[tuple(centre)])


def test_tm_and_ap_use_the_unfiltered_scan(templates):
    tm = [
        max(equation_2(SCAN, CONTROLS[n % 2], c, size) for size in (5, 9, 13, 17))
        for n, c in enumerate(CENTRES)
    ]
    means = [
        ndimage.uniform_filter(SCAN, size, mode="constant")[tuple(CENTRES.T)] for size in range(3, 35, 2)
    ]
    np.testing.assert_allclose(templates.unfiltered_match(SCAN), tm, rtol=1e-4)
    np.testing.assert_allclose(templates.average_patch(SCAN), np.max(means, axis=0), rtol=1e-4)


def test_centres_are_even_and_reproducible():
    labels = np.digitize(np.indices((20, 9, 9))[0], [1, 2, 5])
    first, again = (draw_centres(labels, [1, 2, 3], 100, np.random.default_rng(5)) for _ in range(2))
    np.testing.assert_array_equal(first, again)
    for count in (50, 100):
        drawn = np.bincount(labels[tuple(first[:count].T)])
        assert drawn[0] == 0
        assert np.ptp(drawn[1:]) <= 1


@pytest.mark.parametrize("kind", ["logistic", "network"])
def test_classifiers_learn_and_their_evidence_adds_up(kind):
    classes = np.arange(80) % 2
    features = 0.999 + 1e-5 * (np.random.default_rng(0).standard_normal((80, 10)) + 1.5 * classes[:, None])
    adjustment, scorer = fit_steps(
        partial(fit_classifier, kind=kind), Examples.of(features[:60], classes[:60], 2)
    )
    unseen = features[60:] - adjustment.coefficients[0]
    assert np.mean(scorer.scores(unseen).argmax(axis=1) == classes[60:]) > 0.9
    assert len(scorer.weights) == (6 if kind == "network" else 10)
    np.testing.assert_allclose(scorer.linearised(unseen[0]).scores(unseen[0]), scorer.scores(unseen[0]))
