"""Cutting the published method's templates from controls, who then take no further part."""

from collections.abc import Sequence

import numpy as np

from brainpatterns.cohort.choice import labelled_rows
from brainpatterns.cohort.labels import Label
from brainpatterns.cohort.people import named_people
from brainpatterns.cohort.table import Cohort
from brainpatterns.errors import InputError
from brainpatterns.hmax.space import Space
from brainpatterns.hmax.templates import Templates, draw_centres
from brainpatterns.parallel.jobs import Run
from brainpatterns.preprocess.recipe import Reading
from brainpatterns.progress import Log

TEMPLATE_SUBJECTS = 10


def hold_out_controls(
    space: Space, cohort: Cohort, label: Label, seed: int, run: Run, log: Log
) -> tuple[list[np.ndarray], np.ndarray]:
    """The images that templates are cut from, and those people's rows, which must not be used again."""
    people = named_people(cohort.persons)
    eligible = np.flatnonzero(label.values == 0) if label.has_controls else labelled_rows(label)
    # Dealing by class takes evenly from each when there is no healthy one.
    ranks = np.random.default_rng(seed).random(len(cohort))
    for value in np.unique(label.values[eligible]):
        members = eligible[label.values[eligible] == value]
        ranks[members] = (ranks[members].argsort().argsort() + 0.5) / len(members)
    count = min(TEMPLATE_SUBJECTS, max(len(np.unique(people[eligible])) // 3, 1))
    images: list[np.ndarray] = []
    held = np.zeros(len(cohort), bool)
    for row in eligible[np.argsort(ranks[eligible], kind="stable")]:
        if len(images) == count:
            break
        if held[row]:
            continue
        try:
            images.append(space.image(space.recipe.prepare(cohort.files[row], Reading.of(run))))
        except InputError:
            continue  # It is reported when the rest are measured.
        held |= people == people[row]
        run.progress("Reading template subjects", len(images), count)
    if not images:
        raise InputError("None of the controls can be read and aligned, so there are no templates.")
    source = f'"{label.classes[0]}" subjects' if label.has_controls else "subjects of either class"
    fewer = f" (the paper takes {TEMPLATE_SUBJECTS}; here there are too few)" * (
        len(images) < TEMPLATE_SUBJECTS
    )
    log.notes.append(f"The published method holds out {len(images)} {source} for its templates{fewer}.")
    return images, held


def cut_templates(space: Space, controls: Sequence[np.ndarray], count: int, seed: int, run: Run) -> Templates:
    centres = draw_centres(space.atlas.labels.array, space.regions, count, np.random.default_rng(seed))
    return Templates.cut(controls, centres, run.cores, run.progress)
