import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from brainpatterns.keypoints import neighbours, sieve
from brainpatterns.keypoints.distance import SQUARED_LENGTH
from brainpatterns.keypoints.neighbours import Index, Points
from brainpatterns.keypoints.significance import NeighbourPool, false_discovery_rates, fisher_table


def random_points(random, count):
    ranks = (random.random((count, 64)) + np.linspace(0, 1, 64)).argsort(axis=1).astype(np.uint8)
    position = random.uniform(60, 130, (count, 3)).astype(np.float32)
    return Points(position, random.uniform(3, 9, count).astype(np.float32), random.random(count) < 0.5, ranks)


def clustered_points(random, count):
    """Near copies of a few keypoints, as in a cohort, so that the sieve rules out most of them."""
    points = random_points(np.random.default_rng(0), 12)[random.integers(12, size=count)]
    ranks = (points.descriptor + 6 * random.standard_normal((count, 64))).argsort(axis=1).argsort(axis=1)
    position = points.position + 8 * random.standard_normal((count, 3), np.float32)
    return Points(position, points.scale, points.is_maximum, ranks.astype(np.uint8))


@pytest.fixture(scope="module", autouse=True)
def small_leaves():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(neighbours, "_LEAF", 128)
        patch.setattr(sieve, "_CELL", 32)
        yield


def assert_nearest(found, index, queries, weight, allowed, local=False):
    stored = index.points
    for n, rows in enumerate(found):
        apart = np.sum((stored.position.astype(float) - queries.position[n]) ** 2, axis=1)
        distance = np.sum((stored.descriptor.astype(float) - queries.descriptor[n]) ** 2, axis=1)
        distance += weight * apart / (stored.scale * queries.scale[n])
        candidates = allowed.copy()
        if local:
            candidates &= (apart <= 400) & (stored.is_maximum == queries.is_maximum[n])
        rows = rows[rows >= 0]
        assert candidates[rows].all()
        assert len(set(rows)) == len(rows)
        nearest = np.sort(distance[candidates])[: found.shape[1]]
        np.testing.assert_allclose(distance[rows], nearest, atol=0.1 + weight / 200)


@given(
    st.integers(0, 999),
    st.integers(1, 3000),
    st.integers(1, 100),
    st.booleans(),
    st.sampled_from([0, 20, 2000]),
    st.sampled_from([random_points, clustered_points]),
)
@pytest.mark.parametrize("local", [True, False])
def test_neighbours_agree_with_brute_force(local, seed, size, count, everyone, weight, make):
    random = np.random.default_rng(seed)
    index, queries = Index.build(make(random, size), random.integers(5, size=size)), make(random, 25)
    pool = np.ones(5, bool) if everyone else random.random(5) < 0.5
    found = index.search(queries, weight, count, local=local, eligible=None if everyone else pool, threads=2)
    assert_nearest(found, index, queries, weight, pool[index.subject], local)


@pytest.mark.parametrize("distinct", [1, 3, 40])
def test_exact_copies_are_found_although_their_bounds_have_no_room(distinct):
    """With so few kinds of keypoint the outlines leave no remainder, and a bound equals its distance."""
    random = np.random.default_rng(0)
    queries = random_points(random, distinct)
    index = Index.build(queries[random.integers(distinct, size=2000)], np.zeros(2000, int))
    assert_nearest(index.search(queries, 20, 10, local=False), index, queries, 20, np.ones(2000, bool))


def test_a_search_with_no_limit_finds_the_other_polarity():
    random = np.random.default_rng(0)
    stored, queries = clustered_points(random, 2000), clustered_points(random, 30)
    index = Index.build(stored[stored.is_maximum], np.zeros(stored.is_maximum.sum(), int))
    found = index.search(queries, 20, local=False)
    assert_nearest(found, index, queries, 20, np.ones(len(index.points), bool))
    assert index.search(queries[:0], 20, local=False).shape == (0, 100)


@pytest.mark.parametrize("local", [True, False])
def test_threads_change_nothing_even_among_ties(local):
    random = np.random.default_rng(0)
    points = clustered_points(random, 500)
    index = Index.build(points[random.integers(500, size=4000)], np.zeros(4000, int))
    alone, together = (index.search(points[:80], 20, 30, local=local, threads=n) for n in (1, 3))
    np.testing.assert_array_equal(alone, together)


def test_the_sieve_rules_out_most_cells():
    random = np.random.default_rng(0)
    index = Index.build(clustered_points(random, 3000), np.zeros(3000, int))
    queries, cells = clustered_points(random, 40), index.sieve.cells
    terms = index.sieve.query_terms(queries.descriptor, np.zeros((40, 5), np.float32))
    bounds = np.full(40, 5000 - 2 * SQUARED_LENGTH)
    boxes = index.sieve.box_distances(slice(None), terms)
    passed = sum(len(cell.sift(terms, bounds, box)) for cell, box in zip(cells, boxes, strict=True))
    assert 0 < passed < 0.25 * 40 * len(cells)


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
