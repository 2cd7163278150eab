"""The plan of a study: who takes part, and who is tested on whom."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from brainpatterns.cohort.choice import LabelChoice, labelled_rows
from brainpatterns.cohort.covariates import Covariate
from brainpatterns.cohort.labels import Columns, Label, find_column, read_label, select_rows
from brainpatterns.cohort.table import Cohort
from brainpatterns.errors import InputError
from brainpatterns.evaluation.matching import matched_rows
from brainpatterns.learning.folds import deal_folds, shuffled_rows
from brainpatterns.model.sample import Sample
from brainpatterns.options import ADJUST, FOLDS, HOLD_OUT, METHOD, SEED, SUBJECT_COLUMN, TEST, check_fields
from brainpatterns.progress import Log
from brainpatterns.text import listing

# Above this, the published method's feature sets and full searches would dwarf the rest of a study.
MOST_FOR_PAPER = 300
_MOST_HELD_OUT = 100


@dataclass(frozen=True)
class StudyOptions:
    """
    Attributes
    ----------
    adjust
        Covariates such as age. Only a scan's evidence beyond them counts, as in a model trained so.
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

    Examples
    --------
    >>> api.StudyOptions(folds=1)
    Traceback (most recent call last):
    brainpatterns.errors.InputError: `folds` is 1, but must be a whole number from 2 to 100,000.
    """

    folds: int = FOLDS.default
    seed: int = SEED.default
    adjust: Sequence[str] = ()
    balance: bool = False
    match: Sequence[str] = ()
    hold_out: str | None = None
    test: str | Path | Cohort | None = None
    shuffle: bool = False
    export_features: bool = False
    quick: bool = False

    def __post_init__(self) -> None:
        check_fields(self)
        if self.hold_out and self.test is not None:
            raise InputError(f"Hold out sites ({HOLD_OUT}) or test on another table ({TEST}), not both.")

    def with_adjustment(self, names: Sequence[str]) -> "StudyOptions":
        """A method's own settings may name covariates too."""
        return replace(self, adjust=list(dict.fromkeys([*self.adjust, *names])))

    def record(self) -> dict[str, Any]:
        return asdict(replace(self, test=None)) | {"test": self.test is not None}


@dataclass(frozen=True, eq=False)
class Study:
    """`splits` holds each fold's training and test rows. `held_out` is the column that made them, if any."""

    sample: Sample
    splits: list[tuple[np.ndarray, np.ndarray]]
    options: StudyOptions
    design: str
    held_out: Covariate | None = None

    @classmethod
    def plan(cls, sample: Sample, external: np.ndarray, options: StudyOptions, log: Log) -> "Study":
        """`external` marks the rows of the test table."""
        random = np.random.default_rng(options.seed)
        sample = sample.complete_in([*options.adjust, *options.match, *filter(None, [options.hold_out])], log)
        if options.balance or options.match:
            own = sample.only(np.flatnonzero(~external))
            kept = matched_rows(own, options.match, random)
            how = f"matched on {listing(list(options.match))}" if options.match else "balanced"
            log.notes.append(f"A subset of {len(kept)} of {len(own.rows)} scans was drawn, {how}.")
            sample = sample.only(np.r_[kept, np.flatnonzero(external)])
        if options.shuffle:
            rows, values = sample.rows, sample.label.values.copy()
            values[rows] = values[rows][shuffled_rows(sample.people[rows], random)]
            sample = replace(sample, label=replace(sample.label, values=values))
            log.notes.append("The labels were shuffled, so every figure should be at chance.")
        sample, held_out = sample.adjusted_for(options.adjust, log, ~external), None
        if options.test is not None:
            tests, design = [_test_rows(sample, external)], "Trained on one table and tested on another"
        elif options.hold_out:
            held_out, tests = _held_out_in_turn(sample, options.hold_out)
            design = f'Each "{held_out.name}" held out in turn'
        else:
            sample.check_learnable(least=4)
            folds = deal_folds(
                sample.label.values[sample.rows], sample.people[sample.rows], options.folds, options.seed
            )
            tests = [sample.rows[folds == number] for number in np.unique(folds)]
            design = f"{len(tests)}-fold cross-validation by person, with seed {options.seed}"
        if options.adjust:
            design += f", adjusted for {listing(sample.covariates.names)} inside each fold"
        return cls(sample, _with_training_rows(sample, tests, log), options, design, held_out)

    @property
    def label(self) -> Label:
        return self.sample.label

    @property
    def is_cross_validated(self) -> bool:
        """Whether the people who are tested are also trained on, in other folds."""
        return self.options.test is None

    def untested(self) -> np.ndarray:
        """Room for a method's outputs: a probability per class, or the number. NaN until a row is tested."""
        return np.full((len(self.sample.ids), max(len(self.label.classes), 1)), np.nan)

    def focus(self, row: int) -> int:
        """The output whose evidence a subject adds to their group's map."""
        classes = len(self.label.classes)
        return int(self.label.values[row]) if classes > 2 else max(classes - 1, 0)

    def without(self, excluded: np.ndarray) -> "Study":
        """The same folds less some rows."""
        splits = [(train[~excluded[train]], test[~excluded[test]]) for train, test in self.splits]
        for train, _ in splits:
            self.sample.only(train).check_learnable(least=2)
        return replace(self, splits=[(train, test) for train, test in splits if len(test)])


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
            f"With over {MOST_FOR_PAPER} scans, the published method runs only when chosen ({METHOD})."
        )
        return False
    return True


def _test_rows(sample: Sample, external: np.ndarray) -> np.ndarray:
    if not external[sample.rows].any():
        needed = listing([f'"{name}"' for name in (sample.label.name, *sample.covariates.names)])
        raise InputError(f"No usable scan of the test table has a known {needed}. Check its columns.")
    return sample.rows[external[sample.rows]]


def _held_out_in_turn(sample: Sample, heading: str) -> tuple[Covariate, list[np.ndarray]]:
    name, rows, label = find_column(sample.columns, heading), sample.rows, sample.label
    if name in sample.covariates.names:
        raise InputError(
            f'"{name}" cannot be adjusted for while it is held out, since the model never sees the one '
            "that it "
            f"is tested on. Leave it out of {ADJUST}."
        )
    sites = read_label({name: [sample.columns[name][row] for row in rows]}, name, as_classes=True)
    if not 2 <= len(sites.classes) <= _MOST_HELD_OUT:
        raise InputError(
            f'"{name}" has {len(sites.classes)} different values. Holding out needs 2 to {_MOST_HELD_OUT}.'
        )
    for number, site in enumerate(sites.classes):
        for value, class_ in enumerate(label.classes):
            own = label.values[rows] == value
            left = len(np.unique(sample.people[rows][own & (sites.values != number)]))
            if left < 3 <= len(np.unique(sample.people[rows][own])):
                raise InputError(
                    f'All{f" but {left}" if left else ""} of the "{class_}" people are from "{name}" '
                    f"{site}, so "
                    "too few are left to learn from while it is held out. Each class needs 3 people "
                    "elsewhere."
                )
    return Covariate(name, sites.classes), [
        rows[sites.values == number] for number in range(len(sites.classes))
    ]


def _with_training_rows(
    sample: Sample, tests: list[np.ndarray], log: Log
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each test side with everyone who is not on it."""
    rows, people = sample.rows, sample.people
    splits = [(rows[~np.isin(people[rows], people[test])], test) for test in tests]
    dropped = np.unique(np.concatenate([np.setdiff1d(rows, np.r_[train, test]) for train, test in splits]))
    both_sides = (
        "People with scans on both sides of a split were left out of its training side: "
        f"{listing([sample.ids[row] for row in dropped])}. If they only share names, tell them apart "
        f"({SUBJECT_COLUMN})."
    )
    log.notes += [both_sides] * bool(len(dropped))
    try:
        for train, _ in splits:
            sample.only(train).check_learnable()
    except InputError as error:
        raise InputError(
            f"Too few people are left to train on. {both_sides}" if len(dropped) else str(error)
        ) from None
    return splits
