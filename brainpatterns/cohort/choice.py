"""Which question to ask of a cohort, and of which people."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from brainpatterns import options
from brainpatterns.cohort.headings import squash
from brainpatterns.cohort.labels import Columns, Label, read_label, select_rows
from brainpatterns.errors import InputError
from brainpatterns.progress import Log
from brainpatterns.text import listing

MOST_CLASSES = 20

_DIAGNOSIS = re.compile(r"\w*diagnos[ie]s|dx(bl|group)?|diag|disease")
_GROUP = re.compile(r"(research|study|subject|patient)?(group|class|label|condition|status|cohort)")
_NUISANCE = re.compile(
    r"(pt|patient|subject)?(sex|gender)\w*|hand(edness)?|ethnic\w*|race|session|visit|"
    r"(site|cent(re|er)|scanner|manufacturer|subject|person|participant|patient|family)(id|name)?"
)


@dataclass(frozen=True)
class LabelChoice:
    """A label column and how to read it.

    Attributes
    ----------
    control
        The baseline class, unless its name makes it obvious.
    threshold
        Split a numeric column into two classes at this value.
    as_classes
        Take each value of a numeric column as a class.
    where
        Filters such as "age>60" that a scan must pass.

    Examples
    --------
    >>> api.KeypointClassifier(database, api.LabelChoice("loss", threshold=10)).label.classes
    ('<=10', '>10')
    """

    column: str
    control: str | None = None
    threshold: float | None = None
    as_classes: bool = False
    where: Sequence[str] = ()

    def __post_init__(self) -> None:
        options.check_fields(self)


def choose(choice: LabelChoice | str, ids: Sequence[str], columns: Columns, log: Log) -> Label:
    """The label, with NaN for the rows that lack it or are filtered out, which the log is told of."""
    choice = LabelChoice(choice) if isinstance(choice, str) else choice
    passing = select_rows(columns, choice.where) if choice.where else np.ones(len(ids), bool)
    kept = {
        name: [cell if passes else "" for cell, passes in zip(cells, passing, strict=True)]
        for name, cells in columns.items()
    }
    label = read_label(
        kept, choice.column, control=choice.control, threshold=choice.threshold, as_classes=choice.as_classes
    )
    if len(label.classes) > MOST_CLASSES:
        raise InputError(
            f'"{label.name}" has {len(label.classes)} different values, and the limit is {MOST_CLASSES} '
            "classes. Choose another column, or merge classes."
        )
    log.notes.append(label.description)
    if choice.where:
        log.notes.append(f"{passing.sum()} of {len(ids)} scans pass the filter {' and '.join(choice.where)}.")
    if unlabelled := [ids[row] for row in np.flatnonzero(passing & np.isnan(label.values)).tolist()]:
        log.notes.append(f'Left out, with no "{label.name}": {listing(unlabelled, 50)}.')
    return label


def likely_label(labels: Iterable[Label]) -> str | None:
    """The column that is most like a diagnosis. One such as sex or site is left for the user to choose."""

    def likelihood(label: Label) -> tuple[bool, int, bool]:
        heading = squash(label.name)
        signs = bool(_GROUP.fullmatch(heading)) + label.has_controls
        return bool(_DIAGNOSIS.fullmatch(heading)), signs, bool(label.classes)

    candidates = [label for label in labels if label.has_controls or not _is_nuisance(label)]
    return max(candidates, key=likelihood).name if candidates else None


def _is_nuisance(label: Label) -> bool:
    is_sex = set(map(squash, label.classes)) in ({"f", "m"}, {"female", "male"})
    return is_sex or bool(_NUISANCE.fullmatch(squash(label.name)))


def labelled_rows(label: Label) -> np.ndarray:
    return np.flatnonzero(~np.isnan(label.values))


def only_rows(label: Label, rows: np.ndarray) -> Label:
    """The label with every other row unlabelled."""
    values = np.full(len(label.values), np.nan)
    values[rows] = label.values[rows]
    return replace(label, values=values)


def check_learnable(label: Label, people: np.ndarray, least: int = 3) -> None:
    """Refuse a label that has too few people in a class, or nothing to tell apart."""
    rows = labelled_rows(label)
    if not label.classes:
        if len(np.unique(people[rows])) < 2 * least or np.ptp(label.values[rows]) == 0:
            raise InputError(f'"{label.name}" needs at least {2 * least} people, with differing values.')
        return
    if len(label.classes) < 2:
        raise InputError(f'"{label.name}" has only the class "{label.classes[0]}". Two or more are needed.')
    for index, name in enumerate(label.classes):
        if (count := len(np.unique(people[label.values == index]))) < least:
            raise InputError(
                f'The class "{name}" of "{label.name}" has {count} usable people, and at least {least} are '
                f"needed. Add some, correct its spelling, or leave it out ({options.WHERE} "
                f"'{label.name}!={name}')."
            )
