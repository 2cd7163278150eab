"""Age, sex and the like: adjusting for them, matching on them, and noticing when they differ."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from brainpatterns.cohort.choice import labelled_rows
from brainpatterns.cohort.labels import Columns, Label, find_column, has_column, read_label
from brainpatterns.errors import InputError
from brainpatterns.learning.targets import as_targets
from brainpatterns.model.result import Table

_CALIPER = 0.25  # standard deviations that matched people may differ by
_CHUNK = 200


def covariate_matrix(columns: Columns, names: Sequence[str], label: Label) -> np.ndarray:
    """Standardised columns for the numbers and for each category, zero in the rows that have no label."""
    rows = labelled_rows(label)
    parts = [np.empty((len(rows), 0))]
    for name in names:
        read = read_label({name: [columns[find_column(columns, name)][row] for row in rows]}, name)
        part = read.values[:, None] == np.arange(len(read.classes)) if read.classes else read.values[:, None]
        part = np.nan_to_num(part - np.nanmean(part, axis=0))
        parts.append(part / np.where(part.std(axis=0) > 0, part.std(axis=0), 1))
    matrix = np.zeros((len(label.values), sum(part.shape[1] for part in parts)))
    matrix[rows] = np.hstack(parts)
    return matrix


@dataclass(frozen=True, eq=False)
class Adjusted:
    """Features less the covariates' linear effect on them."""

    features: np.ndarray
    covariates: np.ndarray
    effects: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, covariates: np.ndarray, label: Label, train: np.ndarray) -> "Adjusted":
        effects = np.zeros((covariates.shape[1], *features.shape[1:]), np.result_type(features, np.float32))
        covariates = covariates - covariates[train].mean(axis=0)
        if len(effects):
            # With the label in the regression, its own effect is not taken for a covariate's.
            known = np.column_stack(
                [np.ones(len(train)), as_targets(label.values[train], len(label.classes))]
            )
            unexplained = covariates[train] - known @ np.linalg.lstsq(known, covariates[train])[0]
            unexplained[np.abs(unexplained) < 1e-9] = 0
            solver = np.linalg.pinv(unexplained, rtol=1e-8).astype(effects.dtype)
            for start in range(0, len(train), _CHUNK):
                part = slice(start, start + _CHUNK)
                effects += np.tensordot(solver[:, part], features[train[part]].astype(effects.dtype), 1)
        return cls(features, covariates.astype(effects.dtype), effects)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        values = self.features[rows].astype(self.effects.dtype, copy=False)
        return values - self.removed(rows) if len(self.effects) else values

    def removed(self, rows: np.ndarray | int) -> np.ndarray:
        return np.tensordot(self.covariates[rows], self.effects, 1)


def matched_rows(
    label: Label, people: np.ndarray, covariates: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Each person of the smallest class who has a close, unused match in every other, with those matches."""
    if len(label.classes) < 2:
        raise InputError(
            f'"{label.name}" has no classes to balance or match. Give a threshold (--threshold).'
        )
    rows = labelled_rows(label)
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


def demographics(
    columns: Columns, label: Label, names: list[str], groups: np.ndarray
) -> tuple[Table, list[str]]:
    """Age and sex in each group, and a warning for each that differs between the groups."""
    rows = labelled_rows(label)
    members = [rows[groups[rows] == number] for number in range(len(names))]
    table: Table = {"group": names, "scans": [len(group) for group in members]}
    warnings = []
    for heading in (
        find_column(columns, name) for name in ("age", "sex", "gender") if has_column(columns, name)
    ):
        try:
            other = read_label(columns, heading)
        except InputError:
            continue  # An unreadable column is not what the study is about.
        samples = [values[~np.isnan(values)] for values in (other.values[group] for group in members)]
        if heading == label.name or min(map(len, samples)) < 2 or np.ptp(np.concatenate(samples)) == 0:
            continue
        if other.classes:
            counts = np.array(
                [np.bincount(sample.astype(int), minlength=len(other.classes)) for sample in samples]
            )
            table[heading] = [
                ", ".join(f"{n} {c}" for n, c in zip(row, other.classes, strict=True)) for row in counts
            ]
            p = stats.chi2_contingency(counts[:, counts.any(axis=0)]).pvalue
        else:
            table[heading] = [f"{sample.mean():.1f} ± {sample.std(ddof=1):.1f}" for sample in samples]
            p = stats.kruskal(*samples).pvalue
        if p < 0.05:
            warnings.append(
                f'"{heading}" differs between the groups (p = {p:.2g}), so a method may be detecting that. '
                "Unless it is what you are studying, adjust for it (--adjust) or match on it (--match)."
            )
    return table, warnings
