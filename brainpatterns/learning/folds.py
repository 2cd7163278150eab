"""Splitting a cohort by person."""

import numpy as np


def deal_folds(strata: np.ndarray, people: np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    """A fold number for each row, keeping one person's rows together.

    People are sorted by stratum (a class, or a number) and dealt out in shuffled rounds, so every
    fold gets its share of each. With fewer people than folds, each has a fold of their own.
    """
    random = np.random.default_rng(seed)
    _, first, person = np.unique(people, return_index=True, return_inverse=True)
    count = min(count, len(first))
    order = np.lexsort((random.random(len(first)), strata[first]))
    rounds = np.tile(np.arange(count), (-(-len(first) // count), 1))
    # A small class could meet the same fold twice if its rounds were shuffled.
    if len(np.unique(strata)) > 2 * count:
        rounds = random.permuted(rounds, axis=1)
    folds = np.empty(len(first), int)
    folds[order] = rounds.ravel()[: len(first)]
    return folds[person]


def shuffled_rows(people: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For each row, the row whose label it takes when labels are shuffled among people.

    A person's scans all take theirs from one other person, going round that person's scans.
    """
    _, person, sizes = np.unique(people, return_inverse=True, return_counts=True)
    order, starts = np.argsort(person, kind="stable"), np.cumsum(sizes) - sizes
    donor = random.permutation(len(sizes))[person]
    visit = order.argsort() + random.integers(2**30, size=len(sizes))[person]
    return order[starts[donor] + visit % sizes[donor]]


def at_most(limit: int, classes: np.ndarray, people: np.ndarray) -> np.ndarray:
    """The positions of up to `limit` rows, taken from each class in turn so that a rare one stays whole."""
    turn = np.random.default_rng(0).permutation(people.max() + 1)[people]
    for own in classes == np.unique(classes)[:, None]:
        turn[own] = np.unique(turn[own], return_inverse=True)[1]
    return np.sort(np.argsort(turn, kind="stable")[:limit])
