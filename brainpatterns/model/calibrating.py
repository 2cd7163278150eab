"""Correcting a trained model for another site, from a few labelled scans made there."""

from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from brainpatterns.cohort.choice import labelled_rows
from brainpatterns.cohort.labels import Label, find_column, has_column
from brainpatterns.cohort.people import named_people, scans_of_people
from brainpatterns.cohort.table import Cohort, as_cohort
from brainpatterns.errors import InputError
from brainpatterns.io.storage import Arrays
from brainpatterns.learning.examples import FEWEST_PEOPLE
from brainpatterns.model.control_model import ControlModel
from brainpatterns.model.hmax_model import HmaxModel
from brainpatterns.model.keypoint_model import KeypointModel
from brainpatterns.model.model import Model
from brainpatterns.parallel.jobs import Run
from brainpatterns.preprocess.measuring import measure_cohort
from brainpatterns.progress import Log
from brainpatterns.text import listing

M = TypeVar("M", bound=Model)


def calibrate(model: M, table: str | Path | Cohort, *, run: Run | None = None) -> tuple[M, Log]:
    """A copy of a model that is right on average for the scans of one other site, and for those alone.

    The table needs the model's label and covariates. Its people should be like those who will be tested,
    but they may all be of one class. For a model of controls, they are controls.

    Examples
    --------
    >>> local, log = api.calibrate(model, cohort.subset([0, 2, 4, 6]))
    >>> local.card.calibrated_on
    '4 scans of 4 people from another site'
    """
    cohort = as_cohort(table)
    log = Log([*cohort.notes])
    label = _local_label(model.label, cohort, log)
    rows = labelled_rows(label)
    cohort, values, usable = cohort.subset(rows), label.values[rows], {}
    _check_enough(len(np.unique(named_people(cohort.persons))), label, log)
    cells = model.accepted_covariates.cells(cohort.columns, len(cohort))
    for name in model.covariates.names:
        find_column(cohort.columns, name)  # A missing one should cost no measuring.
    for row, measured in measure_cohort(model.measurer, cohort, run or Run(), log, {}):
        try:
            model.admitted(measured, cohort.ids[row])
            usable[row] = measured, model.covariates.vector(cells[row])
        except InputError as error:
            log.failures[cohort.ids[row]] = str(error)
    people = named_people(cohort.persons)[list(usable)]
    _check_enough(len(np.unique(people)), label, log)
    scans, covariates = [each for each, _ in usable.values()], np.array([each for _, each in usable.values()])
    size = scans_of_people(len(scans), len(np.unique(people)))
    if isinstance(model, HmaxModel) and model.controls:
        healthy = {
            person: row for person, row in zip(people, usable, strict=True) if values[row] == 0
        }.values()
        levels = np.array([usable[row][0]["levels"] for row in healthy])
        model = replace(model, controls=model.controls.moved_to(levels, [cells[row] for row in healthy]))
    return replace(
        _corrected(model, scans, values[list(usable)], people, covariates, log),
        familiarity=model.familiarity.moved_to(np.array([model.features.quality(each) for each in scans])),
        card=replace(model.card, calibrated_on=f"{size} from another site"),
        file=None,
    ), log


def _corrected(
    model: M, scans: list[Arrays], values: np.ndarray, people: np.ndarray, covariates: np.ndarray, log: Log
) -> M:
    if isinstance(model, ControlModel):
        return model
    if isinstance(model, KeypointModel):
        model = model.with_odds_moved(scans, values, covariates)
    scores = np.array([model.evidence(*pair).scores for pair in zip(scans, covariates, strict=True)])
    before = model.estimator.calibration
    after = before.moved_to(scores, values, len(np.unique(people)))
    if len(model.label.classes) <= 2:
        change = float(after.final_score(scores[0], 1) - before.final_score(scores[0], 1))
        what = (
            f'The log-odds of "{model.label.classes[1]}"'
            if model.label.classes
            else f'Estimates of "{model.label.name}"'
        )
        log.notes.append(f"{what} change by {change:+.3g}.")
    return replace(model, estimator=replace(model.estimator, calibration=after))


def _local_label(label: Label, cohort: Cohort, log: Log) -> Label:
    if len(label.classes) == 1 and not has_column(cohort.columns, label.name):
        return replace(label, values=np.zeros(len(cohort)))
    values = label.encode(cohort.columns[find_column(cohort.columns, label.name)])
    if unknown := [cohort.ids[row] for row in np.flatnonzero(np.isnan(values))]:
        log.notes.append(f'Left out, with no "{label.name}" that the model knows: {listing(unknown, 50)}.')
    return replace(label, values=values)


def _check_enough(people: int, label: Label, log: Log) -> None:
    if people < FEWEST_PEOPLE:
        known = (
            f'"{label.name}" is {" or ".join(label.classes) or "known"}' if label.name else "scans are usable"
        )
        first = "".join(f" {why}" for why in list(log.failures.values())[:1])
        raise InputError(
            f"Calibrating needs at least {FEWEST_PEOPLE} people whose {known}, and there are {people}. "
            f"Ten or more are better.{first}"
        )
