import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from brainpatterns.keypoints import neighbours
from brainpatterns.keypoints.neighbours import Index, Points
from brainpatterns.keypoints.significance import NeighbourPool, false_discovery_rates, fisher_table


def random_points(random, count):
    ranks = (random.random((count, 64)) + np.linspace(0, 1, 64)).argsort(axis=1).astype(np.uint8)
    position = random.uniform(60, 130, (count, 3)).astype(np.float32)
    return Points(position, random.uniform(3, 9, count).astype(np.float32), random.random(count) < 0.5, ranks)


@given(
    st.integers(0, 999),
    st.integers(1, 3000),
    st.integers(1, 100),
    st.booleans(),
    st.booleans(),
    st.sampled_from([0, 20]),
)
def test_neighbours_agree_with_brute_force(seed, size, count, local, everyone, weight):
    random = np.random.default_rng(seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(neighbours, "_LEAF", 128)
        index = Index.build(random_points(random, size), random.integers(5, size=size))
    queries, stored = random_points(random, 25), index.points
    pool = np.ones(5, bool) if everyone else random.random(5) < 0.5
    found = index.search(queries, weight, count, local=local, eligible=None if everyone else pool, threads=2)
    for n, rows in enumerate(found):
        apart = np.sum((stored.position.astype(float) - queries.position[n]) ** 2, axis=1)
        distance = np.sum((stored.descriptor.astype(float) - queries.descriptor[n]) ** 2, axis=1)
        distance += weight * apart / (stored.scale * queries.scale[n])
        allowed = pool[index.subject]
        if local:
            allowed &= (apart <= 400) & (stored.is_maximum == queries.is_maximum[n])
        rows = rows[rows >= 0]
        assert allowed[rows].all()
        assert len(set(rows)) == len(rows)
        np.testing.assert_allclose(distance[rows], np.sort(distance[allowed])[:count], atol=0.1)


@given(st.integers(1, 10**6), st.integers(1, 10**6), st.integers(1, 100), st.floats(0, 1))
def test_fishers_p_agrees_with_scipy(negatives, positives, k, share):
    k = min(k, negatives + positives)
    c = int(np.clip(round(share * k), k - negatives, positives))
    expected = stats.fisher_exact([[k - c, negatives - k + c], [c, positives - c]]).pvalue
    assert fisher_table(100, negatives, positives)[k - 1, c] == pytest.approx(expected, rel=1e-5)


def test_the_bandwidth_is_algorithm_2_1():
    pool = NeighbourPool(np.ones(9, bool), np.arange(9) < 4, np.arange(50, 59))
    lists = np.random.default_rng(0).integers(9, size=(12, 25))
    lists[0, 7:], lists[1] = -1, -1
    found, (negatives, positives) = pool.bandwidths(lists), pool.totals
    assert (found.p[1], found.k[1]) == (1, 0)
    for n in (0, *range(2, 12)):
        counts = np.cumsum(lists[n][lists[n] >= 0] < 4)
        p = [
            stats.fisher_exact([[k - c, negatives - k + c], [c, positives - c]]).pvalue
            for k, c in enumerate(counts, 1)
        ]
        assert (found.p[n], found.k[n], found.positives[n]) == pytest.approx(
            (min(p), np.argmin(p) + 1, counts[np.argmin(p)])
        )


def test_discoveries_survive_the_search_over_k_only_when_real():
    random = np.random.default_rng(0)
    pool, people = NeighbourPool(np.ones(60, bool), np.arange(60) < 30, np.full(60, 500)), np.arange(60)
    lists = np.array([random.permutation(60)[:40] for _ in range(400)])
    lists[:5, :25] = np.arange(25)
    minima = pool.bandwidths(lists).p
    assert np.mean(minima[5:] < 0.05) > 0.05, "the minimum alone is too hopeful"
    q = false_discovery_rates(minima, pool.chance_minima(lists, people))
    assert np.all(q[:5] <= 0.05)
    assert np.sum(q[5:] <= 0.05) <= 1


def test_q_values_are_benjamini_hochbergs():
    p = np.random.default_rng(0).integers(1, 1000, 50) ** 2 / 10**6
    chance = np.arange(2, 10**6 + 1) / 10**6
    np.testing.assert_allclose(false_discovery_rates(p, chance), stats.false_discovery_control(p), rtol=1e-6)
