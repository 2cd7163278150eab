"""What else differs between a sample's groups: age, sex, site, voxel size and skull stripping."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy import special

from brainpatterns import options
from brainpatterns.cohort.covariates import SITE_HEADINGS, Covariate
from brainpatterns.cohort.labels import find_column, has_column
from brainpatterns.errors import InputError
from brainpatterns.learning.examples import as_targets, residuals, with_intercept
from brainpatterns.model.sample import Sample
from brainpatterns.tables import Table
from brainpatterns.text import listing

VOXEL_SIZE, SKULL_STRIPPING = "voxel size", "skull stripping"
_HEADINGS = {"age": ("age",), "sex": ("sex", "gender"), "site": SITE_HEADINGS}


@dataclass(frozen=True, eq=False)
class Trait:
    """Each scan's number, or its category's index, or NaN. `column` is the table's heading, if any."""

    values: np.ndarray
    categories: tuple[str, ...]
    column: str | None = None

    def summary(self, rows: np.ndarray) -> str:
        values = self.values[rows][~np.isnan(self.values[rows])]
        if self.categories:
            counts = Counter(self.categories[int(value)] for value in np.sort(values))
            return listing([f"{name} ({count})" for name, count in counts.most_common()], 6)
        return f"{values.mean():.1f} ± {values.std(ddof=min(len(values) - 1, 1)):.1f}" if len(values) else ""


def traits_of(sample: Sample) -> dict[str, Trait]:
    """Those of "age", "sex", "site", `VOXEL_SIZE` and `SKULL_STRIPPING` that are known."""
    traits = {}
    for kind, headings in _HEADINGS.items():
        for name in [
            find_column(sample.columns, each) for each in headings if has_column(sample.columns, each)
        ][:1]:
            with suppress(InputError):  # An unreadable column is not what the study is about.
                covariate = Covariate.of(name, sample.columns[name])
                traits[kind] = Trait(covariate.values(sample.columns[name]), covariate.categories, name)
    sizes = [
        "" if np.isnan(row[0]) else "×".join(f"{size:.1f}" for size in row[:3]) + " mm"
        for row in sample.acquisitions
    ]
    if any(sizes):
        covariate = Covariate.of(VOXEL_SIZE, sizes)
        traits[VOXEL_SIZE] = Trait(covariate.values(sizes), covariate.categories)
    if not np.isnan(sample.acquisitions[:, 3]).all():
        traits[SKULL_STRIPPING] = Trait(sample.acquisitions[:, 3], ("brain only", "whole head"))
    return traits


def group_table(sample: Sample) -> Table:
    names, groups = sample.groups
    members = [sample.rows[groups[sample.rows] == number] for number in range(len(names))]
    table: Table = {
        "group": names,
        "scans": [len(rows) for rows in members],
        "people": [len(np.unique(sample.people[rows])) for rows in members],
    }
    traits = traits_of(sample).items()
    return table | {trait.column or kind: [trait.summary(rows) for rows in members] for kind, trait in traits}


def confound_warnings(sample: Sample, dealt_with: Collection[str] = (), in_study: bool = False) -> list[str]:
    """One for each trait that differs between the groups, unless it is adjusted for or dealt with."""
    warnings, groups = [], sample.groups[1]
    # One scan for each person and group, or repeated visits would make any difference significant.
    firsts = sample.rows[np.unique(np.c_[sample.people, groups][sample.rows], axis=0, return_index=True)[1]]
    for kind, trait in traits_of(sample).items():
        rows = firsts[~np.isnan(trait.values[firsts])]
        if trait.column in (sample.label.name, *dealt_with) or _is_adjusted_for(trait, sample, rows):
            continue
        if (p := _p_of_difference(trait, rows, groups[rows])) >= 0.05:
            continue
        if trait.column is None:
            remedy = "Process every scan alike, or add scans of each kind to every group."
        elif trait.column == sample.site_column and sample.overlaps_in(trait.values, True):
            remedy = "The default method compares people only within each site."
        elif trait.column == sample.site_column:
            remedy = (
                "They do not overlap in it, and the default method compares people only within each site, so "
                "it cannot learn that difference. Add each class to some site."
            )
        elif not sample.overlaps_in(trait.values, bool(trait.categories)):
            remedy = "They do not overlap in it, so no adjustment can tell the two apart."
        else:
            remedy = f"Unless it is what you are studying, adjust for it ({options.ADJUST})"
            remedy += f" or match on it ({options.MATCH})." if in_study else "."
        name = f'"{trait.column}"' if trait.column else f"The {kind}"
        warnings.append(
            f"{name} differs between the groups (p = {p:.2g}), so a method may be detecting that. {remedy}"
        )
    return warnings


def _is_adjusted_for(trait: Trait, sample: Sample, rows: np.ndarray) -> bool:
    """Also if it is constant, or follows from the covariates, as voxel size may from the site."""
    if len(rows) < 2 or np.ptp(trait.values[rows]) == 0:
        return True
    targets = as_targets(trait.values[rows], len(trait.categories))
    left = residuals(targets, with_intercept(sample.covariate_values[rows]))
    return bool(left.var(axis=0).sum() < 0.1 * targets.var(axis=0).sum())


def _p_of_difference(trait: Trait, rows: np.ndarray, groups: np.ndarray) -> float:
    """By Pearson's chi-squared test or Kruskal and Wallis's. scipy.stats is slow to import."""
    _, codes, counts = np.unique(trait.values[rows], return_inverse=True, return_counts=True)
    groups = np.unique(groups, return_inverse=True)[1]
    if not (freedom := int(groups.max())):
        return 1.0
    design = as_targets(groups, freedom + 1)
    if trait.categories:
        seen, expected = design.T @ np.eye(len(counts))[codes], np.outer(design.mean(axis=0), counts)
        return float(special.chdtrc(freedom * (len(counts) - 1), np.sum((seen - expected) ** 2 / expected)))
    ranks = (np.cumsum(counts) - counts / 2)[codes, None]
    return float(
        special.chdtrc(freedom, (len(rows) - 1) * (1 - residuals(ranks, design).var() / ranks.var()))
    )
