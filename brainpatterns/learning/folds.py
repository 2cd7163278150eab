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
