from functools import partial

import numpy as np
import pytest
from scipy import ndimage

from brainpatterns.hmax.classifiers import fit_classifier
from brainpatterns.hmax.gabor import BANDS
from brainpatterns.hmax.layers import Layers
from brainpatterns.hmax.templates import Templates, draw_centres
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


def test_s2_is_equation_2_and_c2_its_maximum(templates):
    s2 = templates.s2(SCAN)
    for band in (0, 5):
        scan, *controls = (
            {o: c1.copy() for o, c1 in enumerate(Layers(image).c1(BANDS[band]))}
            for image in (SCAN, *CONTROLS)
        )
        for o in (0, 4, 12):
            for n, centre in enumerate(CENTRES):
                expected = [equation_2(scan[o], controls[n % 2][o], centre, size) for size in (5, 9, 13, 17)]
                np.testing.assert_allclose(s2[band, o, n], np.log(expected), rtol=2e-3)
    np.testing.assert_allclose(templates.c2(SCAN, threads=2), np.exp(s2).max(axis=(0, 1, 3)), rtol=1e-12)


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
