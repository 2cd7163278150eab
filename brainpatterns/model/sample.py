"""The scans that a model learns from or a study tests: their label, their people and their covariates."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from brainpatterns import options
from brainpatterns.cohort.choice import check_learnable, labelled_rows, only_rows
from brainpatterns.cohort.covariates import SITE_HEADINGS, Covariate, Covariates
from brainpatterns.cohort.labels import Columns, Label, find_column, has_column
from brainpatterns.cohort.people import named_people, scans_of_people
from brainpatterns.cohort.table import Cohort
from brainpatterns.errors import InputError
from brainpatterns.learning.examples import FEWEST_PEOPLE, Examples, as_targets, residuals, with_intercept
from brainpatterns.learning.folds import at_most
from brainpatterns.learning.ridge import MOST_SCANS
from brainpatterns.progress import Log
from brainpatterns.text import caseless, listing

_MOST_EXPLAINED = 0.9  # of the label's variance; covariates that explain more leave nothing to learn from


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows that take no part have no label.

    Attributes
    ----------
    people
        A code that one person's scans share.
    acquisitions : (scans, 4)
        Each scan's voxel sizes, and whether it shows the head. NaN where unknown.
    """

    ids: list[str]
    columns: Columns
    label: Label
    people: np.ndarray
    acquisitions: np.ndarray
    covariates: Covariates = field(default_factory=Covariates)

    @classmethod
    def unmeasured(cls, cohort: Cohort, label: Label) -> "Sample":
        """As far as the table tells, which is enough to refuse a mistake before any scan is read."""
        unknown = np.full((len(cohort), 4), np.nan)
        return cls(cohort.ids, cohort.columns, label, named_people(cohort.persons), unknown)

    @property
    def rows(self) -> np.ndarray:
        return labelled_rows(self.label)

    @property
    def groups(self) -> tuple[list[str], np.ndarray]:
        """The groups to compare, and each row's: the classes, or a number's lower and upper halves."""
        label = self.label
        if label.classes:
            return list(label.classes), label.values
        return [f"lower {label.name}", f"higher {label.name}"], 1.0 * (
            label.values > np.nanmedian(label.values)
        )

    @cached_property
    def covariate_values(self) -> np.ndarray:
        return self.covariates.matrix(self.columns, len(self.ids))

    @cached_property
    def site_column(self) -> str | None:
        """The column that names each scan's scanner, unless that is what is studied or adjusted for."""
        names = [find_column(self.columns, each) for each in SITE_HEADINGS if has_column(self.columns, each)]
        return next(
            (name for name in names[:1] if name not in (self.label.name, *self.covariates.names)), None
        )

    @cached_property
    def sites(self) -> np.ndarray:
        """A code for each scan's site. Sites of too few people to compare count as one."""
        cells = self.columns[self.site_column] if self.site_column else [""] * len(self.ids)
        codes = np.unique([*map(caseless, cells)], return_inverse=True)[1]
        people = np.bincount(np.unique(np.c_[codes, self.people], axis=0)[:, 0])
        return np.where(people[codes] < FEWEST_PEOPLE, -1, codes)

    def size(self, rows: np.ndarray) -> str:
        return scans_of_people(len(rows), len(np.unique(self.people[rows])))

    def only(self, rows: np.ndarray) -> "Sample":
        return replace(self, label=only_rows(self.label, rows))

    def check_learnable(self, least: int = 3) -> None:
        check_learnable(self.label, self.people, least)

    def examples(self, features: np.ndarray, rows: np.ndarray) -> Examples:
        """`features` has a row for every scan."""
        label = self.label
        return Examples.of(
            features, label.values, len(label.classes), self.people, self.covariate_values, self.sites
        )[rows]

    def within_limit(self, rows: np.ndarray) -> np.ndarray:
        """As many of these rows as the default learner takes."""
        return rows[
            at_most(MOST_SCANS, self.label.values[rows] * bool(self.label.classes), self.people[rows])
        ]

    def complete_in(self, names: Sequence[str], log: Log) -> "Sample":
        """Without the scans that lack any of these columns."""
        sample = self
        for name in (find_column(self.columns, name) for name in names):
            if name == self.label.name:
                raise InputError(
                    f'"{name}" is the label, so it cannot be adjusted for, matched on or held out.'
                )
            sample = sample._keeping(np.array(self.columns[name]) != "", f'with no "{name}"', log)
        return sample

    def adjusted_for(self, names: Sequence[str], log: Log, training: np.ndarray | None = None) -> "Sample":
        """With these covariates, as the rows of the mask `training` define them."""
        training = np.ones(len(self.ids), bool) if training is None else training
        sample = self.complete_in(names, log)
        if not names or not training[sample.rows].any():
            return sample

        def known(sample: Sample) -> Sample:
            return sample.only(sample.rows[training[sample.rows]])

        for covariate in Covariates.of(self.columns, names, known(sample).rows).each:
            known(sample)._check_overlap(covariate)
            if covariate.categories and len(self.label.classes) > 1:
                lone = known(sample)._lone_categories(covariate)
                kept = ~np.isin(covariate.values(self.columns[covariate.name]), lone)
                where = listing([covariate.categories[n] for n in lone])
                sample = sample._keeping(kept, f'as "{covariate.name}" {where} has one class only', log)
        sample = replace(sample, covariates=Covariates.of(self.columns, names, known(sample).rows))
        encoded = ~np.isnan(sample.covariate_values).any(axis=1)
        sample = sample._keeping(encoded, "with a covariate's value that no training scan has", log)
        known(sample)._check_something_is_left(sample.covariates)
        return sample

    def overlaps_in(self, values: np.ndarray, are_categories: bool) -> bool:
        """Whether every class shares some values with the others. `values` may have NaN."""
        rows = self.rows[~np.isnan(values[self.rows])]
        for value in range(len(self.label.classes)):
            member = self.label.values[rows] == value
            own, others = values[rows[member]], values[rows[~member]]
            if not (len(own) and len(others)):
                continue
            within_range = own.min() <= others.max() and own.max() >= others.min()
            if not (np.isin(own, others).any() if are_categories else within_range):
                return False
        return True

    def _check_overlap(self, covariate: Covariate) -> None:
        if not self.overlaps_in(covariate.values(self.columns[covariate.name]), bool(covariate.categories)):
            raise InputError(
                f'The classes of "{self.label.name}" do not overlap in "{covariate.name}", so no '
                "adjustment can "
                "tell its effect from theirs. Add people who are alike in it, or leave it out of "
                f"{options.ADJUST}."
            )
        self._check_something_is_left(Covariates((covariate,)))

    def _check_something_is_left(self, covariates: Covariates) -> None:
        targets = as_targets(self.label.values[self.rows], len(self.label.classes))
        design = with_intercept(covariates.matrix(self.columns, len(self.ids))[self.rows])
        if np.any(
            residuals(targets, design).var(axis=0) < (1 - _MOST_EXPLAINED) * targets.var(axis=0) - 1e-12
        ):
            names = listing([f'"{name}"' for name in covariates.names])
            raise InputError(
                f'"{self.label.name}" follows almost entirely from {names}, so too little overlap is left to '
                f"learn from. Leave one out of {options.ADJUST}, or add people who are alike in them."
            )

    def _lone_categories(self, covariate: Covariate) -> list[int]:
        values, labels = (
            covariate.values(self.columns[covariate.name])[self.rows],
            self.label.values[self.rows],
        )
        return [n for n in range(len(covariate.categories)) if len(np.unique(labels[values == n])) == 1]

    def _keeping(self, kept: np.ndarray, reason: str, log: Log) -> "Sample":
        if leaving := [self.ids[row] for row in self.rows[~kept[self.rows]]]:
            log.notes.append(f"Left out, {reason}: {listing(leaving, 50)}.")
        return self.only(np.flatnonzero(kept))


def check_method(method: str, label: Label, of_controls: bool = False) -> None:
    if method == "paper" and (of_controls or len(label.classes) != 2):
        raise InputError(
            "The published method tells two classes apart. Use the default method, or make two classes "
            f"with a threshold ({options.THRESHOLD}) or a filter ({options.WHERE})."
        )
