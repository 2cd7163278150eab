"""Training BrainHMAX on a cohort."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
from threadpoolctl import threadpool_limits

from brainpatterns.atlas.atlas import Atlas, read_atlas
from brainpatterns.cohort.choice import LabelChoice, check_learnable, choose, labelled_rows, people_codes
from brainpatterns.cohort.labels import Label
from brainpatterns.cohort.table import Cohort, as_cohort
from brainpatterns.errors import InputError
from brainpatterns.hmax.classifiers import CLASSIFIERS, Classifier
from brainpatterns.hmax.describing import HmaxDescriber
from brainpatterns.hmax.model import HmaxModel
from brainpatterns.hmax.scorers import ControlScorer, PaperScorer, Scorer, SiteScorer
from brainpatterns.hmax.space import Space
from brainpatterns.hmax.templates import Templates, draw_centres
from brainpatterns.io.reading import VolumeSource, read_volume
from brainpatterns.learning.calibration import Calibration, two_sided
from brainpatterns.learning.folds import deal_folds
from brainpatterns.learning.linear import LinearModel
from brainpatterns.model.result import check_method
from brainpatterns.parallel.jobs import Run
from brainpatterns.preprocess.alignment import place
from brainpatterns.preprocess.measuring import Reading, SampleScans, measure_all
from brainpatterns.preprocess.reference import build_reference
from brainpatterns.progress import Log

AtlasSource: TypeAlias = VolumeSource | Atlas

TEMPLATE_SUBJECTS = 10
MOST_TEMPLATES = 1000
_FEWEST_CONTROLS = 5


@dataclass(frozen=True)
class HmaxSettings:
    """
    Attributes
    ----------
    method
        "default", or "paper" for the published one.
    regions
        Names, label numbers or presets. By default, every region of the atlas.
    normalise_to
        The regions whose mean intensity is taken as 1. By default, the whole brain.
    controls_only
        Learn from the baseline class alone, and give z-scores instead of a probability.
    templates, classifier, seed
        For the published method: how many templates, "logistic" or "network", and which random draw.
    """

    method: str = "default"
    regions: Sequence[str] = ()
    normalise_to: Sequence[str] = ()
    controls_only: bool = False
    templates: int = 100
    classifier: str = "logistic"
    seed: int = 0

    def __post_init__(self) -> None:
        if not 1 <= self.templates <= MOST_TEMPLATES:
            raise InputError(f"The number of templates must be from 1 to {MOST_TEMPLATES}.")
        if self.classifier not in CLASSIFIERS:
            raise InputError(f'There is no classifier "{self.classifier}". Choose "logistic" or "network".')


def train_hmax(
    table: str | Path | Cohort,
    label: LabelChoice | str | None,
    atlas: AtlasSource,
    *,
    reference: VolumeSource | None = None,
    settings: HmaxSettings | None = None,
    run: Run | None = None,
) -> tuple[HmaxModel, Log]:
    """Train a model, and say what was assumed and which scans could not be used.

    Parameters
    ----------
    label
        With None, or a column of one class, every scan is a control and the model gives z-scores.
    reference
        A template in the atlas's space. Needed unless the scans are in that space already.
    """
    settings, run, cohort = settings or HmaxSettings(), run or Run(), as_cohort(table)
    log = Log([*cohort.notes])
    wanted = (
        Label("", ("control",), np.zeros(len(cohort)), True)
        if label is None
        else choose(label, cohort.ids, cohort.columns, log)
    )
    of_controls = settings.controls_only or len(wanted.classes) == 1
    if of_controls and not (wanted.has_controls or len(wanted.classes) == 1):
        raise InputError(f'Which class of "{wanted.name}" is healthy is not known. Name it (--control).')
    check_method(settings.method, wanted, of_controls)
    rows = np.flatnonzero(wanted.values == 0) if of_controls else labelled_rows(wanted)
    cohort, wanted = cohort.subset(rows), wanted.subset(rows)
    if not of_controls:
        check_learnable(wanted, people_codes(cohort.columns, cohort.ids))
    space = find_space(cohort, read_atlas(atlas), reference, settings, run, log)

    scorer: Scorer
    if of_controls:
        measured = _measure(ControlScorer.describer_for(space), cohort, wanted, run, log)
        if len(np.unique(measured.people)) < _FEWEST_CONTROLS:
            raise InputError(f"A model of controls needs at least {_FEWEST_CONTROLS} people. Add some.")
        scorer = ControlScorer.fit(space, measured.features)
        log.notes.append(f"This is a model of {len(measured.people)} controls: it gives z-scores.")
    elif settings.method == "paper":
        controls, held = hold_out_controls(space, cohort, wanted, settings.seed, run, log)
        templates = cut_templates(space, controls, settings, run)
        rows = np.flatnonzero(~held)
        describer = PaperScorer.describer_for(space, templates)
        measured = _measure(describer, cohort.subset(rows), wanted.subset(rows), run, log)
        check_learnable(measured.label, measured.people, least=2)
        scorer = PaperScorer(space, templates, *_fit_paper(measured, settings))
    else:
        measured = _measure(SiteScorer.describer_for(space), cohort, wanted, run, log)
        check_learnable(measured.label, measured.people)
        everyone = np.arange(len(measured.people))
        linear = LinearModel.fit(
            measured.features, space.sites.blocks, measured.label, everyone, measured.people, run.progress
        )
        scorer = SiteScorer(space, linear)
    record = asdict(settings) | {"scans": len(measured.people)}
    record["where"] = list(label.where) if isinstance(label, LabelChoice) else []
    stored_label = Label.from_json(wanted.to_json())
    return HmaxModel(stored_label, scorer, record, frozenset(measured.fingerprints)), log


def find_space(
    cohort: Cohort, atlas: Atlas, template: VolumeSource | None, settings: HmaxSettings, run: Run, log: Log
) -> Space:
    atlas.select([*settings.regions, *settings.normalise_to])  # A misspelt region should fail at once.
    given = None if template is None else read_volume(template)
    reference = build_reference(SampleScans(cohort.files, run), given, run.progress)
    space, notes = Space.fit(reference, atlas, settings.regions, settings.normalise_to)
    log.notes += notes
    return space


def hold_out_controls(
    space: Space, cohort: Cohort, label: Label, seed: int, run: Run, log: Log
) -> tuple[list[np.ndarray], np.ndarray]:
    """The images that templates are cut from, and those people's rows, which must not be used again."""
    people = people_codes(cohort.columns, cohort.ids)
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
            scan = Reading(run.average_frames).volume(cohort.files[row])
            images.append(space.image(place(scan, space.reference)))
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


def cut_templates(
    space: Space, controls: Sequence[np.ndarray], settings: HmaxSettings, run: Run
) -> Templates:
    random = np.random.default_rng(settings.seed)
    centres = draw_centres(space.atlas.labels.array, space.regions, settings.templates, random)
    return Templates.cut(controls, centres, run.cores, run.progress)


@dataclass(frozen=True, eq=False)
class _Measured:
    features: np.ndarray
    label: Label
    people: np.ndarray
    fingerprints: list[str]


def _measure(describer: HmaxDescriber, cohort: Cohort, label: Label, run: Run, log: Log) -> _Measured:
    arrays, rows = measure_all(describer, cohort, run, log)
    fingerprints = arrays["fingerprint"].tolist()
    people = people_codes(cohort.subset(rows).columns, fingerprints)
    return _Measured(arrays["features"], label.subset(rows), people, fingerprints)


def _fit_paper(measured: _Measured, settings: HmaxSettings) -> tuple[Classifier, Calibration]:
    features, classes = measured.features, measured.label.values

    def fit(rows: np.ndarray | slice) -> Classifier:
        return Classifier.fit(features[rows], classes[rows], settings.classifier, settings.seed)

    folds = deal_folds(classes, measured.people, 5)
    held_out = np.empty(len(classes))
    with threadpool_limits(1):
        for fold in np.unique(folds):
            held_out[folds == fold] = fit(folds != fold).log_odds(features[folds == fold])
        return fit(slice(None)), Calibration.unchanged(two_sided(held_out), classes)
