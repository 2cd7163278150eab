"""Drawing a subset whose classes are equally large, and alike in age, sex and the like."""

from collections.abc import Sequence

import numpy as np

from brainpatterns import options
from brainpatterns.cohort.covariates import Covariates
from brainpatterns.errors import InputError
from brainpatterns.model.sample import Sample

_CALIPER = 0.25  # standard deviations that matched people may differ by


def matched_rows(sample: Sample, names: Sequence[str], random: np.random.Generator) -> np.ndarray:
    """Each person of the smallest class who has a close, unused match in every other, with those matches."""
    label, people, rows = sample.label, sample.people, sample.rows
    if len(label.classes) < 2:
        raise InputError(
            f'"{label.name}" has no classes to balance or match. Give a threshold ({options.THRESHOLD}).'
        )
    covariates = Covariates.of(sample.columns, names, rows).matrix(sample.columns, len(people))
    firsts = random.permutation(rows[np.unique(people[rows], return_index=True)[1]])
    smallest, *others = sorted(
        (firsts[label.values[firsts] == n] for n in range(len(label.classes))), key=len
    )
    taken = np.zeros(len(people), bool)
    for row in smallest:
        gaps = [
            np.abs(covariates[pool] - covariates[row]).max(axis=1, initial=0) + 9 * taken[pool]
            for pool in others
        ]
        if all(gap.min() <= _CALIPER for gap in gaps):
            taken[[row, *(pool[gap.argmin()] for pool, gap in zip(others, gaps, strict=True))]] = True
    return rows[np.isin(people[rows], people[taken])]
