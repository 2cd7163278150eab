"""The plan of a study: who takes part, and who is tested on whom."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from brainpatterns.cohort.choice import LabelChoice, check_learnable, labelled_rows, only_rows
from brainpatterns.cohort.labels import Columns, Label, find_column, select_rows
from brainpatterns.cohort.table import Cohort
from brainpatterns.errors import InputError
from brainpatterns.evaluation.covariates import Adjusted, covariate_matrix, matched_rows
from brainpatterns.learning.folds import deal_folds
from brainpatterns.progress import Log, Progress, steps
from brainpatterns.text import caseless, listing

# Above this, the published method's feature sets and full searches would dwarf the rest of a study.
MOST_FOR_PAPER = 300


@dataclass(frozen=True)
class StudyOptions:
    """
    Attributes
    ----------
    adjust
        Covariates whose effect on the features is estimated in each training fold and removed.
    balance, match
        Keep equally many people of each class: at random, or matched on these columns.
    hold_out
        A column, such as the site, whose values are the folds.
    test
        Another table to test on, after training on the whole of the first.
    shuffle
        Shuffle the labels among people, to see what chance looks like.
    quick
        Only the chosen method and its maps, with no comparisons or curves.
    """

    folds: int = 10
    seed: int = 0
    adjust: Sequence[str] = ()
    balance: bool = False
    match: Sequence[str] = ()
    hold_out: str | None = None
    test: str | Path | Cohort | None = None
    shuffle: bool = False
    export_features: bool = False
    quick: bool = False

    def __post_init__(self) -> None:
        if self.folds < 2 or self.seed < 0:
            raise InputError("A study needs at least 2 folds, and a seed that is not negative.")
        if self.hold_out and self.test is not None:
            raise InputError("Hold out sites or test on another table, not both.")


@dataclass(frozen=True, eq=False)
class Study:
    """Rows that take no part have no label. `splits` holds the training and test rows of each fold."""

    ids: list[str]
    columns: Columns
    label: Label
    people: np.ndarray
    splits: list[tuple[np.ndarray, np.ndarray]]
    covariates: np.ndarray
    options: StudyOptions
    design: str

    @classmethod
    def plan(
        cls,
        ids: list[str],
        columns: Columns,
        label: Label,
        people: np.ndarray,
        external: np.ndarray,
        options: StudyOptions,
        log: Log,
    ) -> "Study":
        """`external` marks the rows of the test table."""
        random = np.random.default_rng(options.seed)
        needed = [*options.adjust, *options.match, *([options.hold_out] if options.hold_out else [])]
        for name in (find_column(columns, name) for name in needed):
            if name == label.name:
                raise InputError(
                    f'"{name}" is the label, so it cannot be adjusted for, matched on or held out.'
                )
            if lacking := [row for row in labelled_rows(label) if not columns[name][row]]:
                log.notes.append(f'Left out, with no "{name}": {listing([ids[row] for row in lacking], 50)}.')
                label = only_rows(label, np.setdiff1d(labelled_rows(label), lacking))
        if options.balance or options.match:
            own = only_rows(label, np.flatnonzero(~external))
            kept = matched_rows(own, people, covariate_matrix(columns, options.match, own), random)
            how = f"matched on {listing(list(options.match))}" if options.match else "balanced"
            log.notes.append(f"A subset of {len(kept)} of {len(labelled_rows(own))} scans was drawn, {how}.")
            label = only_rows(label, np.r_[kept, np.flatnonzero(external)])
        if options.shuffle:
            label = _shuffled(label, people, random)
            log.notes.append("The labels were shuffled, so every figure should be at chance.")
        splits, design = _split(columns, label, people, external, options, log)
        for train, _ in splits:
            check_learnable(only_rows(label, train), people)
        if options.adjust:
            design += f", adjusted for {listing(list(options.adjust))} inside each fold"
        return cls(
            ids,
            columns,
            label,
            people,
            splits,
            covariate_matrix(columns, options.adjust, label),
            options,
            design,
        )

    @property
    def rows(self) -> np.ndarray:
        return labelled_rows(self.label)

    @property
    def groups(self) -> tuple[list[str], np.ndarray]:
        """The groups that get a map, and each row's: the classes, or a number's lower and upper halves."""
        if self.label.classes:
            return list(self.label.classes), self.label.values
        return [f"lower {self.label.name}", f"higher {self.label.name}"], 1.0 * (
            self.label.values > np.nanmedian(self.label.values)
        )

    def focus(self, row: int) -> int:
        """The output whose evidence a subject adds to their group's map."""
        return (
            int(self.label.values[row])
            if len(self.label.classes) > 2
            else max(len(self.label.classes) - 1, 0)
        )

    def without(self, excluded: np.ndarray) -> "Study":
        """The same folds less some rows."""
        splits = [(train[~excluded[train]], test[~excluded[test]]) for train, test in self.splits]
        for train, _ in splits:
            check_learnable(only_rows(self.label, train), self.people, least=2)
        return replace(self, splits=[(train, test) for train, test in splits if len(test)])

    def adjusted(self, features: np.ndarray, train: np.ndarray) -> Adjusted:
        return Adjusted.fit(features, self.covariates, self.label, train)

    def cross_validate(
        self, name: str, predict: Callable[[np.ndarray, np.ndarray], np.ndarray], progress: Progress
    ) -> np.ndarray:
        """Gather `predict(train, test)` over the folds, with NaN for the rows never tested."""
        outputs = np.full((len(self.ids), max(len(self.label.classes), 1)), np.nan)
        for train, test in steps(self.splits, f"Testing {name}", progress):
            outputs[test] = predict(train, test)
        return outputs


def with_test_rows(label: Label, choice: LabelChoice | str, columns: Columns) -> Label:
    """Extend a label, under the same classes and filters, over the rows that a test table added."""
    values = label.encode(columns[label.name])
    if isinstance(choice, LabelChoice) and choice.where:
        values[~select_rows(columns, choice.where)] = np.nan
    return replace(label, values=values)


def runs_paper(method: str, label: Label, options: StudyOptions, log: Log) -> bool:
    """Whether a study includes the published method."""
    if method == "paper":
        return True
    if options.quick or len(label.classes) != 2:
        return False
    if len(labelled_rows(label)) > MOST_FOR_PAPER:
        log.notes.append(
            f"With over {MOST_FOR_PAPER} scans, the published method runs only when chosen (--method paper)."
        )
        return False
    return True


def _shuffled(label: Label, people: np.ndarray, random: np.random.Generator) -> Label:
    rows, values = labelled_rows(label), label.values.copy()
    _, first, person = np.unique(people[rows], return_index=True, return_inverse=True)
    values[rows] = random.permutation(values[rows][first])[person]
    return replace(label, values=values)


def _split(
    columns: Columns, label: Label, people: np.ndarray, external: np.ndarray, options: StudyOptions, log: Log
) -> tuple[list[tuple[np.ndarray, np.ndarray]], str]:
    rows = labelled_rows(label)
    if options.test is not None:
        tests, design = [rows[external[rows]]], "Trained on one table and tested on another"
        if not len(tests[0]):
            raise InputError(
                f'No usable scan of the test table has a known "{label.name}". Check its columns.'
            )
    elif options.hold_out:
        name = find_column(columns, options.hold_out)
        sites = np.array([caseless(columns[name][row]) for row in rows])
        tests, design = [rows[sites == site] for site in np.unique(sites)], f'Each "{name}" held out in turn'
        if not 2 <= len(tests) <= 100:
            raise InputError(f'"{name}" has {len(tests)} different values. Holding out needs 2 to 100.')
    else:
        check_learnable(label, people, least=4)
        folds = deal_folds(label.values[rows], people[rows], options.folds, options.seed)
        tests = [rows[folds == number] for number in np.unique(folds)]
        design = f"{len(tests)}-fold cross-validation by person, with seed {options.seed}"
    splits = [(rows[~np.isin(people[rows], people[test])], test) for test in tests]
    if any(len(train) + len(test) < len(rows) for train, test in splits):
        log.notes.append("People with scans on both sides of a split were left out of its training side.")
    return splits, design
