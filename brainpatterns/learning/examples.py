"""What a learner is given: a feature matrix, a label, whose each row is, and covariates."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from brainpatterns.learning.folds import at_most, deal_folds

FEWEST_PEOPLE = 3  # a feature that fewer people have is theirs alone, and must not reach a saved model
_MOST_IN_MEMORY = 100_000_000  # values; a larger matrix is read from its source a strip at a time
_STRIP = 4_000_000


@dataclass(frozen=True)
class Layout:
    """How a row of features is arranged.

    Attributes
    ----------
    blocks
        The lengths of the consecutive runs of features that are of one kind.
    mirrored
        Whether the blocks come twice: for the left hemisphere, then alike for the right.

    Examples
    --------
    >>> api.Layout((100, 50), mirrored=True).width
    300
    """

    blocks: tuple[int, ...]
    mirrored: bool = False

    @property
    def sides(self) -> int:
        return 1 + self.mirrored

    @property
    def width(self) -> int:
        return self.sides * sum(self.blocks)


@dataclass(frozen=True, eq=False)
class Examples:
    """Some `rows` of a feature matrix, which may be mapped from disk, and what is known of each.

    A feature is NaN if the scan does not show that part of the brain.

    Attributes
    ----------
    values : (n,)
        The class index, or the number.
    classes
        How many there are, or 0 for a number.
    people : (n,)
        A code that one person's rows share.
    covariates : (n, c)
        Of about unit size. There may be none.
    sites : (n,)
        A code that the rows from one scanner share.
    copy_source, copies : (n,)
        The features of scans' copies by simulated scanners, and each row's among them, or -1.
    """

    source: np.ndarray
    rows: np.ndarray
    values: np.ndarray
    classes: int
    people: np.ndarray
    covariates: np.ndarray
    sites: np.ndarray
    copy_source: np.ndarray
    copies: np.ndarray

    @classmethod
    def of(
        cls,
        features: np.ndarray,
        values: np.ndarray,
        classes: int,
        people: np.ndarray | None = None,
        covariates: np.ndarray | None = None,
        sites: np.ndarray | None = None,
    ) -> "Examples":
        """All rows. By default each is another person, at one site, with no covariates or copies."""
        rows = np.arange(len(values))
        covariates = np.empty((len(rows), 0)) if covariates is None else covariates
        people, sites = rows if people is None else people, 0 * rows if sites is None else sites
        return cls(features, rows, values, classes, people, covariates, sites, features[:0], 0 * rows - 1)

    def with_copies(self, features: np.ndarray, copied: np.ndarray) -> "Examples":
        """`features` has a row for each row of `source` that the mask `copied` marks."""
        return replace(
            self, copy_source=features, copies=np.where(copied, np.cumsum(copied) - 1, -1)[self.rows]
        )

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: np.ndarray) -> "Examples":
        names = ("rows", "values", "people", "covariates", "sites", "copies")
        return replace(self, **{name: getattr(self, name)[chosen] for name in names})

    def columns(self, index: slice | np.ndarray = np.s_[:]) -> np.ndarray:
        """Some features of every row, not to be written to. An unseen one is the mean of the rows' others."""
        if self._in_memory is not None:
            return self._in_memory[:, index]
        rows = self.rows if isinstance(index, slice) else self.rows[:, None]
        return self._completed(self.source[rows, index].astype(self._dtype, copy=False))

    @cached_property
    def copied(self) -> np.ndarray:
        """The positions of the rows that have a copy."""
        return np.flatnonzero(self.copies >= 0)

    @cached_property
    def changes(self) -> np.ndarray:
        """What its simulated scanner did to each of those rows' features."""
        copies = self.copy_source[self.copies[self.copied]].astype(self._dtype, copy=False)
        return np.nan_to_num(copies - self.source[self.rows[self.copied]], copy=False)

    @cached_property
    def within_sites(self) -> "Examples":
        """With the site among the covariates, so that only people at one site are compared."""
        others = self.sites[:, None] == np.unique(self.sites)[1:]
        return replace(self, covariates=np.c_[self.covariates, others]) if others.size else self

    def less_sites(self, scores: np.ndarray) -> np.ndarray:
        """What scores tell within the sites."""
        return scores if self.within_sites is self else residuals(scores, self.within_sites.design)

    def strips(self, start: int, stop: int) -> list[slice]:
        """Runs of columns that are small enough to work on whole."""
        width = min(_STRIP // len(self), 4096)
        return [slice(first, min(first + width, stop)) for first in range(start, stop, width)]

    @property
    def _dtype(self) -> np.dtype:
        return np.result_type(self.source, np.float32)

    @cached_property
    def _in_memory(self) -> np.ndarray | None:
        if len(self) * self.source.shape[1] > _MOST_IN_MEMORY:
            return None
        return self._completed(self.source[self.rows].astype(self._dtype, copy=False))

    def _completed(self, columns: np.ndarray) -> np.ndarray:
        if not np.isnan(columns.sum()):
            return columns
        seen = ~np.isnan(columns)
        means = np.nansum(columns, axis=0) / np.maximum(seen.sum(axis=0), 1)
        # Handing a rare feature on to others would make it pass for a shared one.
        means *= (np.abs(columns[self.firsts]) > 0).sum(axis=0) >= FEWEST_PEOPLE
        return np.where(seen, columns, means.astype(columns.dtype))

    @cached_property
    def targets(self) -> np.ndarray:
        return as_targets(self.values, self.classes)

    @cached_property
    def design(self) -> np.ndarray:
        return with_intercept(self.covariates)

    @cached_property
    def residual_targets(self) -> np.ndarray:
        """What the covariates do not tell of the label."""
        left = residuals(self.targets, self.design)
        return left * (left.std() > 1e-9 * self.targets.std())

    @cached_property
    def weights(self) -> np.ndarray:
        """They add up to 1, and make the classes count equally."""
        weights = 1 / (self.targets @ self.targets.sum(axis=0)) if self.classes else np.ones(len(self))
        return weights / weights.sum()

    @cached_property
    def firsts(self) -> np.ndarray:
        """Where each person's first row is."""
        return np.unique(self.people, return_index=True)[1]

    @property
    def head_count(self) -> int:
        return len(self.firsts)

    def folds(self, count: int) -> np.ndarray:
        return deal_folds(self.values, self._people_by_content, count)

    def at_most(self, limit: int) -> np.ndarray:
        return at_most(limit, self.values * (self.classes > 0), self._people_by_content)

    @cached_property
    def _people_by_content(self) -> np.ndarray:
        """People numbered by their features, so that the order of a table's rows changes no model."""
        sums = np.nansum(self.source[self.rows, :: -(-self.source.shape[1] // 500)], axis=1, dtype=float)
        person = np.unique(self.people, return_inverse=True)[1]
        return np.bincount(person, sums).argsort(kind="stable").argsort()[person]


def as_targets(values: np.ndarray, classes: int) -> np.ndarray:
    """A column of 0 and 1 for each class, or with no classes one column of the numbers."""
    return (values[:, None] == np.arange(classes) if classes else values[:, None]).astype(float)


def with_intercept(covariates: np.ndarray) -> np.ndarray:
    return np.concatenate([np.ones((*covariates.shape[:-1], 1)), covariates], axis=-1)


def least_squares(design: np.ndarray) -> np.ndarray:
    """The matrix that takes columns to their coefficients on an intercept and covariates, of any rank."""
    return design.T / len(design) if design.shape[1] == 1 else np.linalg.pinv(design, rtol=1e-8)


def residuals(columns: np.ndarray, design: np.ndarray) -> np.ndarray:
    return columns - design.astype(columns.dtype) @ (least_squares(design).astype(columns.dtype) @ columns)


def correlation(scores: np.ndarray, targets: np.ndarray) -> float:
    """Over all columns together, and 0 if either side is constant."""
    scores, targets = scores - scores.mean(axis=0), targets - targets.mean(axis=0)
    return float(np.vdot(scores, targets) / (np.linalg.norm(scores) * np.linalg.norm(targets) or 1))
