"""Training BrainHMAX on a cohort."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from brainpatterns import options
from brainpatterns.atlas.atlas import Atlas, read_atlas
from brainpatterns.cohort.choice import LabelChoice, choose, labelled_rows
from brainpatterns.cohort.labels import Label
from brainpatterns.cohort.people import named_people, people_codes, recognised
from brainpatterns.cohort.table import Cohort, as_cohort
from brainpatterns.errors import InputError
from brainpatterns.hmax.classifiers import fit_classifier
from brainpatterns.hmax.features import InSpace, LatticeFeatures, TemplateFeatures
from brainpatterns.hmax.levels import Levels
from brainpatterns.hmax.measuring import HmaxMeasurer
from brainpatterns.hmax.space import Space
from brainpatterns.io.reading import VolumeSource, read_volume
from brainpatterns.io.storage import Arrays
from brainpatterns.learning.estimator import Estimator
from brainpatterns.learning.examples import Examples, Layout
from brainpatterns.learning.ridge import RidgeLearner
from brainpatterns.learning.steps import Learner, by_refitting
from brainpatterns.model.card import Card
from brainpatterns.model.control_model import ControlModel
from brainpatterns.model.controls import FEWEST_CONTROLS, Controls
from brainpatterns.model.hmax_model import HmaxModel
from brainpatterns.model.hmax_templates import cut_templates, hold_out_controls
from brainpatterns.model.model import fitted_parts
from brainpatterns.model.sample import Sample, check_method
from brainpatterns.model.training import train
from brainpatterns.parallel.jobs import Run
from brainpatterns.preprocess.measuring import SampleScans, measure_all, scanners_for
from brainpatterns.preprocess.recipe import Recipe
from brainpatterns.preprocess.recognition import ThumbnailSignatures
from brainpatterns.progress import Log, Progress, silent

AtlasSource: TypeAlias = VolumeSource | Atlas

_METHODS = {LatticeFeatures: "default", TemplateFeatures: "paper", InSpace: "controls"}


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
        The regions whose mean intensity is taken as 1, such as "cerebellum". By default it is spared tissue
        in PET and SPECT, and the whole brain in MRI.
    controls_only
        Learn from the baseline class alone, and give z-scores instead of a probability.
    templates, classifier, seed
        For the published method: how many templates, "logistic" or "network", and which random draw.
    adjust
        Columns such as age. The model then gives a scan's evidence beyond them, and needs their values.

    Examples
    --------
    >>> settings = api.HmaxSettings(regions=["Upper_Parietal"])
    >>> api.train_hmax(demo.table, "group", demo.atlas, settings=settings)[0].space.region_names
    ['Upper_Parietal_L', 'Upper_Parietal_R']
    """

    method: str = options.METHOD.default
    regions: Sequence[str] = ()
    normalise_to: Sequence[str] = ()
    controls_only: bool = options.CONTROLS_ONLY.default
    templates: int = options.TEMPLATES.default
    classifier: str = options.CLASSIFIER.default
    seed: int = options.SEED.default
    adjust: Sequence[str] = ()

    def __post_init__(self) -> None:
        options.check_fields(self)

    def record(self, label: LabelChoice | str | None) -> dict[str, Any]:
        return asdict(self) | {"where": list(label.where) if isinstance(label, LabelChoice) else []}


def train_hmax(
    table: str | Path | Cohort,
    label: LabelChoice | str | None,
    atlas: AtlasSource | None = None,
    *,
    reference: VolumeSource | None = None,
    settings: HmaxSettings | None = None,
    run: Run | None = None,
) -> tuple[HmaxModel, Log]:
    """Train a model, and say what was assumed and which scans could not be used.

    Parameters
    ----------
    label
        With None, or a column whose one class is healthy, the model gives z-scores against those controls.
    atlas
        To choose or name regions. Without one, the whole brain is used, and named in lobes or blocks.
    reference
        A template in the atlas's space. Without one, unaligned scans are brought to MNI space.

    Examples
    --------
    >>> model, log = api.train_hmax(demo.table, "group", demo.atlas)
    >>> model.label.classes, log.failures
    (('control', 'patient'), {})
    """
    settings, run, cohort = settings or HmaxSettings(), run or Run(), as_cohort(table)
    log = Log([*cohort.notes])
    wanted = _label_of(cohort, label, settings, log)
    of_controls = len(wanted.classes) == 1
    check_method(settings.method, wanted, of_controls)
    rows = labelled_rows(wanted)
    cohort, wanted = cohort.subset(rows), wanted.subset(rows)
    _checked(Sample.unmeasured(cohort, wanted).adjusted_for(settings.adjust, Log()))
    space = find_space(cohort.files, atlas, reference, settings, run, log)

    features, held = InSpace(space) if of_controls else LatticeFeatures(space), np.zeros(len(cohort), bool)
    if settings.method == "paper":
        controls, held = hold_out_controls(space, cohort, wanted, settings.seed, run, log)
        features = TemplateFeatures(
            space, cut_templates(space, controls, settings.templates, settings.seed, run)
        )
    levels = Levels(space, of_controls) if wanted.has_controls else None
    measurer = levels.measured_by(features.measurer) if levels else features.measurer
    scanners = scanners_for(cohort.files) if measurer.on_lattice else {}
    sample, measured, usable = measure_sample(measurer, cohort, wanted, scanners, run, log)
    sample = sample.only(np.flatnonzero(~np.isin(sample.people, sample.people[held[usable]])))
    sample = _checked(sample.adjusted_for(settings.adjust, log), least=2 if held.any() else 3)
    trainer = HmaxTrainer(features, "features", measured, settings.record(label), levels)
    model = train(trainer.fit, sample, log, run.progress)
    if wanted.classes and not model.controls:
        remedy = f"at least {FEWEST_CONTROLS} controls" if levels else f"a healthy class ({options.CONTROL})"
        log.notes.append(f"The model gives no z-map, which needs {remedy}.")
    return model, log


@dataclass(frozen=True, eq=False)
class HmaxTrainer:
    """`arrays` is what `measure_sample` gave, and `name` is that of the features among them.

    With `levels`, which were then measured too, a model keeps the norms of its controls.
    """

    features: InSpace
    name: str
    arrays: Arrays
    settings: dict[str, Any]
    levels: Levels | None = None

    @property
    def layout(self) -> Layout:
        return self.features.space.lattice.layout

    def examples(self, sample: Sample, rows: np.ndarray) -> Examples:
        examples, copies = sample.examples(self.arrays[self.name], rows), self.arrays.get(f"copy/{self.name}")
        return examples if copies is None else examples.with_copies(copies, self.arrays["copied"])

    def fit(self, sample: Sample, rows: np.ndarray, progress: Progress = silent) -> HmaxModel:
        features, rows = self.features, sample.within_limit(rows)
        fingerprints = frozenset(self.arrays["fingerprint"][rows].tolist())
        controls = Controls.fit(self.levels, self.arrays, sample, rows) if self.levels else None
        card = Card.of(
            features.module, _METHODS[type(features)], self.settings, features.recipe, sample, rows
        )
        qualities = self.arrays["quality"][rows]
        if not isinstance(features, LatticeFeatures | TemplateFeatures):
            parts = fitted_parts(sample, rows, card, qualities)
            return ControlModel(*parts, features, None, fingerprints, controls)
        learner: Learner = RidgeLearner(self.layout, progress)
        if isinstance(features, TemplateFeatures):
            learner = by_refitting(
                partial(fit_classifier, kind=self.settings["classifier"], seed=self.settings["seed"])
            )
        estimator, outputs = Estimator.fit(learner, self.examples(sample, rows))
        return HmaxModel(
            *fitted_parts(sample, rows, card.with_held_out(sample, rows, outputs), qualities),
            features,
            estimator,
            fingerprints,
            controls,
        )

    def measured(self, row: int) -> Arrays:
        return {"features": self.arrays[self.name][row], "quality": self.arrays["quality"][row]}


def find_space(
    scans: Sequence[VolumeSource],
    source: AtlasSource | None,
    template: VolumeSource | None,
    settings: HmaxSettings,
    run: Run,
    log: Log,
) -> Space:
    atlas = None if source is None else read_atlas(source)
    check_regions(atlas, [*settings.regions, *settings.normalise_to])
    recipe = Recipe.fit(SampleScans(scans, run), None if template is None else read_volume(template), run)
    space, notes = Space.fit(recipe, atlas, settings.regions, settings.normalise_to)
    log.notes += recipe.notes + notes
    return space


def check_regions(atlas: Atlas | None, regions: Sequence[str]) -> None:
    """A misspelt region should fail at once."""
    if atlas:
        atlas.select(regions)
    elif regions:
        raise InputError(f'Choosing the region "{regions[0]}" needs an atlas. Give one ({options.ATLAS}).')


def measure_sample(
    measurer: HmaxMeasurer, cohort: Cohort, label: Label, scanners: Mapping[int, int], run: Run, log: Log
) -> tuple[Sample, dict[str, np.ndarray], list[int]]:
    """The scans that can be measured, with their people found; their arrays; and their rows in the cohort."""
    measured, rows = measure_all(measurer, cohort, run, log, scanners)
    cohort = cohort.subset(rows)
    brains = ThumbnailSignatures(measurer.thumbnails.mask, measured["thumbnail"]).brains().codes()
    named = named_people(cohort.persons)
    people = people_codes(named.tolist(), measured["fingerprint"].tolist(), brains.tolist())
    sample = Sample(cohort.ids, cohort.columns, label.subset(rows), people, measured["acquisition"])
    log.notes += recognised(cohort.ids, named, people)
    return sample, measured, rows


def _label_of(cohort: Cohort, label: LabelChoice | str | None, settings: HmaxSettings, log: Log) -> Label:
    """For a model of controls, a label of that one class."""
    if label is None:
        return Label("", ("control",), np.zeros(len(cohort)), True)
    wanted = choose(label, cohort.ids, cohort.columns, log)
    if len(wanted.classes) == 1 and not wanted.has_controls:
        raise InputError(
            f'"{wanted.name}" has only the class "{wanted.classes[0]}", so there is nothing to tell it '
            "from. Add "
            f"another class or, if these people are healthy, name it as the controls ({options.CONTROL})."
        )
    if not settings.controls_only:
        return wanted
    if not wanted.has_controls:
        raise InputError(
            f'Which class of "{wanted.name}" is healthy is not known. Name it ({options.CONTROL}).'
        )
    return replace(wanted, classes=wanted.classes[:1], values=np.where(wanted.values == 0, 0, np.nan))


def _checked(sample: Sample, least: int = 3) -> Sample:
    needed = FEWEST_CONTROLS + sample.covariate_values.shape[1]
    if len(sample.label.classes) != 1:
        sample.check_learnable(least)
    elif len(np.unique(sample.people[sample.rows])) < needed:
        raise InputError(f"A model of controls needs at least {needed} people. Add some.")
    return sample
