"""A method's figures within each age band, sex, site and held-out group."""

import itertools
from typing import Any

import numpy as np

from brainpatterns.cohort.choice import only_rows
from brainpatterns.evaluation.study import Study
from brainpatterns.model.metrics import scored_rows, summarise
from brainpatterns.model.traits import traits_of
from brainpatterns.tables import Table, from_rows

_MOST_GROUPS = 100
_HEADINGS = ("scans", "auc", "sensitivity", "specificity", "accuracy", "mae", "bias")


def by_subgroup(study: Study, outputs: np.ndarray) -> dict[str, dict[str, Any]]:
    """Metrics by column, then by band or value. Those of the held-out column are there whatever its name."""
    sample, groupings = study.sample, {}
    for kind, trait in traits_of(sample).items():
        if trait.column not in (None, sample.label.name) and (trait.categories or kind == "age"):
            groupings[trait.column] = (
                (trait.categories, trait.values) if trait.categories else _bands(trait.values, sample.rows)
            )
    if study.held_out:
        groupings[study.held_out.name] = (
            study.held_out.categories,
            study.held_out.values(sample.columns[study.held_out.name]),
        )
    tested = scored_rows(sample.label, outputs)
    return {
        str(column): {
            name: summarise(
                only_rows(sample.label, rows),
                outputs,
                sample.people,
                study.options.seed,
                study.is_cross_validated,
            )
            for number, name in enumerate(names)
            if len(rows := tested[values[tested] == number])
        }
        for column, (names, values) in groupings.items()
        if 1 < len(names) <= _MOST_GROUPS
    }


def subgroup_table(subgroups: dict[str, dict[str, Any]]) -> Table:
    rows = []
    for column, groups in subgroups.items():
        for name, own in groups.items():
            recalls = own["classes"] if len(own.get("classes", ())) > 2 else {}
            row = {"by": column, "group": name} | {heading: own.get(heading) for heading in _HEADINGS}
            rows.append(row | {f"recall of {class_}": rates["recall"] for class_, rates in recalls.items()})
    return from_rows(rows)


def _bands(ages: np.ndarray, rows: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
    """Thirds of the sample, cut at round ages."""
    known = ages[rows][~np.isnan(ages[rows])]
    if not len(known):
        return (), ages
    step = 5 if np.ptp(known) > 20 else 1
    cuts = np.unique(np.round(np.quantile(known, [1 / 3, 2 / 3]) / step) * step).astype(int)
    names = (
        f"under {cuts[0]}",
        *(f"{low} to {high - 1}" for low, high in itertools.pairwise(cuts)),
        f"from {cuts[-1]}",
    )
    return names, np.where(np.isnan(ages), np.nan, np.digitize(ages, cuts))
