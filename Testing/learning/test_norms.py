import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from brainpatterns.learning import norms as module
from brainpatterns.learning.norms import Norms

PLACES = 400


def healthy(random, count):
    """Levels that vary by region and on their own."""
    return (
        10
        + np.repeat(random.standard_normal((count, 40)), 10, axis=1)
        + random.standard_normal((count, PLACES))
    )


def fit(levels, covariates=None):
    covariates = np.empty((len(levels), 0)) if covariates is None else covariates
    return Norms.fit(levels, covariates, np.zeros(levels.shape[1]))


def plain_z(controls, ages, level, age):
    """One place's z, as docs/methods.md gives it. A single place has the typical spread."""
    line = stats.linregress(ages, controls)
    squares = np.sum((controls - line.intercept - line.slope * ages) ** 2)
    freedom = len(ages) - 2 + 3
    leverage = 1 / len(ages) + (age - ages.mean()) ** 2 / np.sum((ages - ages.mean()) ** 2)
    spread = np.sqrt(squares / (len(ages) - 2) * (1 + leverage))
    return (level - line.intercept - line.slope * age) / spread * 3 / stats.t.isf(stats.norm.sf(3), freedom)


@given(st.integers(0, 2**31), st.integers(6, 30))
def test_z_scores_are_those_of_a_plain_regression_without_the_person(seed, count):
    random = np.random.default_rng(seed)
    ages = random.standard_normal(count)
    levels = 10 + ages + random.standard_normal(count)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "_FURTHEST_CONTROL", 100)
        norms, held_out = fit(levels[:, None], ages[:, None])
    assert norms.z(np.array([7.0]), np.array([0.8]))[0] == pytest.approx(
        plain_z(levels, ages, 7.0, 0.8), abs=1e-3
    )
    assert held_out[0, 0] == pytest.approx(plain_z(levels[1:], ages[1:], levels[0], ages[0]), abs=1e-3)


@pytest.mark.parametrize(("controls", "draws"), [(5, 40), (10, 30), (40, 15)])
def test_healthy_newcomers_are_flagged_no_more_often_than_stated(controls, draws):
    random, furthest, beyond = np.random.default_rng(0), [], []
    for _ in range(draws):
        norms, held_out = fit(healthy(random, controls))
        found = np.abs(norms.z(healthy(random, 100), np.empty((100, 0))))
        furthest.append(np.mean(found.max(axis=1) > np.abs(held_out).max()))
        beyond.append(np.mean(found > 3))
    assert np.mean(furthest) < 1.5 / (controls + 1)
    assert np.mean(beyond) < 0.005


def test_a_loss_stands_out_and_age_does_not():
    random = np.random.default_rng(0)
    ages, old = random.standard_normal((40, 1)), np.full((50, 1), 1.5)
    norms, newcomers = fit(healthy(random, 40) - 2 * ages, ages)[0], healthy(random, 50) - 2 * old
    newcomers[:, :10] -= 6
    found = norms.z(newcomers, old).mean(axis=0)
    assert found[:10].mean() < -3 and np.abs(found[10:]).max() < 1.3


def test_one_controls_lesion_does_not_hide_a_patients():
    levels = healthy(np.random.default_rng(0), 60)
    clean = fit(levels)[0].spread.mean()
    levels[0] -= 12
    assert fit(levels)[0].spread.mean() < 1.25 * clean


def test_a_place_that_few_controls_show_has_wide_limits_or_none():
    levels = healthy(np.random.default_rng(0), 40)
    levels[6:, :100], levels[2:, :10] = np.nan, np.nan
    spread = fit(levels)[0].spread
    assert np.isinf(spread[:10]).all() and spread[10:100].mean() > 1.15 * spread[100:].mean()
