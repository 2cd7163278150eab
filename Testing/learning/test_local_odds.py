import numpy as np
import pytest
from scipy import special, stats

from brainpatterns.learning.examples import Examples, Layout, as_targets
from brainpatterns.learning.local_odds import LocalOdds
from brainpatterns.learning.ridge import RidgeLearner

GAPS = np.r_[np.linspace(0.8, 3, 50), np.zeros(950)]


def people(random, count):
    values = 1.0 * (np.arange(count) % 3 == 0)
    return (5 + 2 * (random.standard_normal((count, len(GAPS))) + np.outer(values, GAPS)))[:, None], values


def fitted(evidence, values, **known):
    return LocalOdds.fit(evidence, Examples.of(evidence[:, 0], values, 2, **known))


def test_the_odds_are_the_likelihood_ratio_and_places_that_tell_nothing_are_clear():
    odds = fitted(*people(np.random.default_rng(0), 6000))
    expected = stats.norm.logpdf(8, 5 + 2 * GAPS, 2) - stats.norm.logpdf(8, 5, 2)
    found = odds.of(np.full((1, len(GAPS)), 8.0), np.empty(0))[0]
    np.testing.assert_allclose(found[:50], expected[:50], atol=0.2)
    assert np.mean(found[50:] == 0) > 0.98


def test_a_stated_probability_comes_true():
    random = np.random.default_rng(0)
    odds, (evidence, values) = fitted(*people(random, 90)), people(random, 3000)
    stated = special.expit(odds.of(evidence, np.empty((3000, 0)))[:, 0])
    shown = ((stated > 0.7) & (stated < 0.8)).sum(axis=1)
    assert shown[values == 1].mean() / (
        shown[values == 1].mean() + shown[values == 0].mean()
    ) == pytest.approx(0.75, abs=0.07)


def test_a_site_that_goes_with_the_class_is_no_evidence():
    random, sites = np.random.default_rng(0), np.arange(200) % 2
    values = 1.0 * (random.random(200) < 0.2 + 0.6 * sites)
    evidence = (random.standard_normal((200, 1000)) + 2 * sites[:, None])[:, None]
    assert np.mean(fitted(evidence, values, sites=sites).slope > 0) < 0.02


def test_another_sites_offset_is_taken_away():
    random = np.random.default_rng(0)
    odds, (local, values), none = fitted(*people(random, 300)), people(random, 30), np.empty((30, 0))
    moved = odds.moved_to(local + 3, as_targets(values, 2), none)
    np.testing.assert_allclose(moved.of(local + 3, none).mean(), odds.of(local, none).mean(), atol=0.02)


def test_each_folds_weights_give_its_held_out_scores():
    evidence, values = people(np.random.default_rng(0), 60)
    examples, folds = Examples.of(evidence[:, 0], values, 2), []
    learned = RidgeLearner(Layout((500, 500)), on_fold=lambda *fold: folds.append(fold))(examples)
    assert sorted(np.hstack([rows for rows, _ in folds])) == list(range(60))
    for rows, weights in folds:
        centred = evidence[rows, 0] - evidence[:, 0].mean(axis=0)
        np.testing.assert_allclose(centred @ weights, learned.held_out[rows], atol=1e-3)
