import numpy as np
import pytest

from brainpatterns.learning.examples import Examples
from brainpatterns.learning.norms import Norms

REGIONS = np.repeat(np.eye(20), 10, axis=0) / 10


def healthy(random, count):
    """Two kinds of level at 200 places, which vary by region and on their own."""
    return (
        10 + np.repeat(random.standard_normal((count, 40)), 10, axis=1) + random.standard_normal((count, 400))
    )


def fit(features, people=None, covariates=None):
    return Norms.fit(Examples.of(features, np.zeros(len(features)), 1, people, covariates), REGIONS)


def deviations(norms, features, covariates=None):
    covariates = np.empty((len(features), 0)) if covariates is None else covariates
    return norms.deviations(norms.z(features, covariates), REGIONS)[:, 0]


@pytest.mark.parametrize(("controls", "visits", "draws"), [(5, 1, 40), (10, 1, 30), (10, 3, 30), (40, 1, 15)])
def test_healthy_newcomers_are_flagged_no_more_often_than_stated(controls, visits, draws):
    random, flagged, spreads, people = (
        np.random.default_rng(0),
        [],
        [],
        np.repeat(np.arange(controls), visits),
    )
    for _ in range(draws):
        norms = fit(
            healthy(random, controls)[people] + 0.1 * random.standard_normal((len(people), 400)), people
        )
        found = deviations(norms, healthy(random, 100))
        flagged.append(np.mean(np.abs(found).max(axis=1) > np.abs(norms.extremes).max()))
        spreads.append(found.std())
    assert len(norms.extremes) == controls
    assert np.mean(flagged) < 1.5 / (controls + 1)
    assert np.mean(spreads) == pytest.approx(1, abs=0.12)


def test_a_loss_stands_out_and_age_does_not():
    random = np.random.default_rng(0)
    ages = random.standard_normal((40, 1))
    norms, old = fit(healthy(random, 40) - 2 * ages, covariates=ages), np.full((50, 1), 1.5)
    newcomers = healthy(random, 50) - 2 * old
    newcomers[:, :10] -= 5
    found = deviations(norms, newcomers, old).mean(axis=0)
    assert found[0] < -3 and np.abs(found[1:]).max() < 1
