"""What BrainHMAX brings to a study: its methods, the paper's feature sets and its templates' weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from brainpatterns.atlas.atlas import read_atlas
from brainpatterns.cohort.choice import LabelChoice, choose, labelled_rows
from brainpatterns.cohort.labels import Label
from brainpatterns.cohort.table import Cohort, as_cohort, joined
from brainpatterns.errors import InputError
from brainpatterns.evaluation.driver import TITLES, Baselines, Method, run_study
from brainpatterns.evaluation.findings import Findings
from brainpatterns.evaluation.paper_sets import compare_feature_sets
from brainpatterns.evaluation.study import Study, StudyOptions, runs_paper, with_test_rows
from brainpatterns.evaluation.study_folder import study_scans
from brainpatterns.hmax.classifiers import fit_classifier
from brainpatterns.hmax.features import LatticeFeatures, TemplateFeatures
from brainpatterns.hmax.measuring import Extractor, HmaxMeasurer, OnLattice
from brainpatterns.hmax.space import Space
from brainpatterns.hmax.templates import Templates
from brainpatterns.io.export import make_unique
from brainpatterns.io.reading import VolumeSource
from brainpatterns.io.storage import Arrays, arrays_of
from brainpatterns.learning.steps import fit_steps
from brainpatterns.model.hmax_templates import cut_templates, hold_out_controls
from brainpatterns.model.hmax_training import (
    AtlasSource,
    HmaxSettings,
    HmaxTrainer,
    check_regions,
    find_space,
    measure_sample,
)
from brainpatterns.model.sample import Sample, check_method
from brainpatterns.parallel.cache import digest
from brainpatterns.parallel.jobs import Run
from brainpatterns.preprocess.measuring import scanners_for
from brainpatterns.progress import Log, Progress
from brainpatterns.tables import descending
from brainpatterns.text import listing

_OTHER = " (other regions)"


def evaluate_hmax(
    table: str | Path | Cohort,
    label: LabelChoice | str,
    atlas: AtlasSource | None = None,
    *,
    reference: VolumeSource | None = None,
    settings: HmaxSettings | None = None,
    options: StudyOptions | None = None,
    other_regions: Sequence[str] = (),
    run: Run | None = None,
) -> Findings:
    """Test BrainHMAX, the paper's feature sets and the linear baselines on the same folds.

    `other_regions` is a second region list to compare with that of `settings`.

    Examples
    --------
    >>> findings = api.evaluate_hmax(demo.table, "group", demo.atlas, options=api.StudyOptions(4, quick=True))
    >>> findings.tables["regions"]["region"][0]
    'Upper_Parietal_L'
    """
    settings, run, cohort = settings or HmaxSettings(), run or Run(), as_cohort(table)
    options, log = (options or StudyOptions()).with_adjustment(settings.adjust), Log([*cohort.notes])
    regions, wanted = (
        None if atlas is None else read_atlas(atlas),
        choose(label, cohort.ids, cohort.columns, log),
    )
    check_method(settings.method, wanted)
    check_regions(regions, other_regions)
    rows, scans = labelled_rows(wanted), study_scans(cohort, options)
    cohort, wanted = cohort.subset(rows), wanted.subset(rows)
    everyone, labels = _with_test_table(cohort, wanted, label, options, log)
    external = np.arange(len(everyone)) >= len(cohort)
    # Planned once beforehand, so that a mistake in the options costs no measuring.
    Study.plan(Sample.unmeasured(everyone, labels), external, options, Log())

    spaces = {"": find_space(cohort.files, regions, reference, settings, run, log)}
    if other_regions:
        spaces[_OTHER] = Space.fit(spaces[""].recipe, regions, other_regions, settings.normalise_to)[0]
        log.notes.append(f"The other regions are {listing(list(other_regions), 50)}.")
    templates, held = {}, np.zeros(len(everyone), bool)
    if runs_paper(settings.method, wanted, options, log):
        controls, held[: len(cohort)] = hold_out_controls(spaces[""], cohort, wanted, settings.seed, run, log)
        templates = {
            key: cut_templates(space, controls, settings.templates, settings.seed, run)
            for key, space in spaces.items()
        }
    measurer = _measurer(spaces, templates, options.quick)
    sample, measured, usable = measure_sample(
        measurer, everyone, labels, scanners_for(cohort.files), run, log
    )
    study = Study.plan(sample, external[usable], options, log)

    chosen = replace(settings, adjust=options.adjust).record(label)
    trainer = partial(HmaxTrainer, arrays=measured, settings=chosen)
    others = {}
    if other_regions:
        lattice = trainer(LatticeFeatures(spaces[_OTHER]), f"lattice{_OTHER}")
        others[f"default{_OTHER}"] = Method(TITLES["default"] + _OTHER, lattice, study)
    rest = _without_templates(study, held[usable], settings, log) if templates else None
    if rest:
        for key, each in templates.items():
            published = trainer(TemplateFeatures(spaces[key], each), f"FTM{key}")
            others[f"paper{key}"] = Method(TITLES["paper"] + key, published, rest)
    default = trainer(LatticeFeatures(spaces[""]), "lattice")
    baselines = Baselines(measurer.thumbnails, measured["thumbnail"], regions and spaces[""].atlas)
    add_own = partial(
        _add_own,
        space=spaces[""],
        templates=templates.get(""),
        rest=rest,
        measured=measured,
        progress=run.progress,
    )
    findings = run_study(study, default, others, chosen, baselines, add_own, log, run.progress)
    findings.scans = scans
    return findings


def _with_test_table(
    cohort: Cohort, label: Label, choice: LabelChoice | str, options: StudyOptions, log: Log
) -> tuple[Cohort, Label]:
    if options.test is None:
        return cohort, label
    test = as_cohort(options.test)
    log.notes += test.notes
    everyone = replace(joined([cohort, test]), ids=make_unique(cohort.ids + test.ids))
    return everyone, with_test_rows(label, choice, everyone.columns)


def _without_templates(study: Study, held: np.ndarray, settings: HmaxSettings, log: Log) -> Study | None:
    """The folds of the published method, if enough people are left for it."""
    try:
        return study.without(np.isin(study.sample.people, study.sample.people[held]))
    except InputError as error:
        if settings.method == "paper":
            raise
        log.notes.append(f"The published method was not tested. {error}")
        return None


@dataclass(frozen=True, eq=False)
class _Voxels:
    """The extractor of the voxels that MaxT and DR choose from."""

    space: Space

    def __call__(self, image: np.ndarray, threads: int) -> np.ndarray:
        return image[self.space.brain].astype(np.float16)


def _measurer(spaces: dict[str, Space], templates: dict[str, Templates], quick: bool) -> HmaxMeasurer:
    extractors: dict[str, Extractor] = {f"FTM{key}": each.c2 for key, each in templates.items()}
    if templates and not quick:
        extractors |= {
            "TM": templates[""].unfiltered_match,
            "AP": templates[""].average_patch,
            "voxels": _Voxels(spaces[""]),
        }
    key = digest([each.regions for each in spaces.values()], *map(arrays_of, templates.values()))
    on_lattice = {
        f"lattice{key}": OnLattice(each.lattice.features, each.lattice.feature_voxels)
        for key, each in spaces.items()
    }
    return HmaxMeasurer(spaces[""], key, on_lattice, extractors)


def _add_own(
    findings: Findings,
    space: Space,
    templates: Templates | None,
    rest: Study | None,
    measured: Arrays,
    progress: Progress,
) -> None:
    options = findings.study.options
    if templates and rest:
        weights = _region_weights(rest, space, templates, measured["FTM"], findings.settings)
        findings.tables["paper_weights"] = descending(
            {"region": list(weights), "weight": list(weights.values())}, "weight"
        )
        if findings.method == "paper":
            findings.tables["regions"]["weight"] = [
                weights[name] for name in findings.tables["regions"]["region"]
            ]
        if not options.quick:
            findings.outputs |= compare_feature_sets(rest, measured, findings.log, progress)
    if options.export_features:
        findings.features |= {
            name: measured[name] for name in ("lattice", "FTM", "TM", "AP") if name in measured
        }
        findings.features["lattice_positions"] = space.grid.to_world(space.lattice.voxels)
        scores = measured["FTM"].T.tolist() if templates else []
        findings.tables["features"] |= {f"template {n}": column for n, column in enumerate(scores, start=1)}


def _region_weights(
    study: Study, space: Space, templates: Templates, scores: np.ndarray, settings: dict
) -> dict[str, float]:
    """What one standard deviation of each region's strongest template is worth in log-odds."""
    fit, weights = partial(fit_classifier, kind=settings["classifier"], seed=settings["seed"]), []
    for train, _ in study.splits:
        adjustment, scorer = fit_steps(fit, known := study.sample.examples(scores, train))
        step = adjustment.columns(known).std(axis=0)
        weights.append(step * (scorer.linearised(step).weights @ [-1, 1]))
    labels = space.atlas.labels.array[tuple(templates.centres.T)]
    strengths = np.abs(np.mean(weights, axis=0))
    return {
        space.atlas.names[label]: float(strengths[labels == label].max(initial=0)) for label in space.regions
    }
