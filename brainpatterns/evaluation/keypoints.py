"""What KeypointKDE brings to a study: its methods, two curves, and the keypoints that differ."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from brainpatterns.atlas.atlas import Atlas
from brainpatterns.cohort.choice import LabelChoice
from brainpatterns.cohort.table import as_cohort
from brainpatterns.errors import InputError
from brainpatterns.evaluation.driver import TITLES, Baselines, Method, cross_validate, run_study
from brainpatterns.evaluation.findings import Findings
from brainpatterns.evaluation.study import Study, StudyOptions, runs_paper, with_test_rows
from brainpatterns.evaluation.study_folder import study_scans
from brainpatterns.io.export import make_unique
from brainpatterns.io.reading import VolumeSource
from brainpatterns.keypoints.building import add_subjects
from brainpatterns.keypoints.counts import MemberLists, neighbour_lists, pool_for
from brainpatterns.keypoints.database import Database
from brainpatterns.keypoints.features import fitting_atlas
from brainpatterns.keypoints.significance import false_discovery_rates
from brainpatterns.learning.folds import deal_folds
from brainpatterns.model.keypoint_training import (
    CountTrainer,
    DensityTrainer,
    KeypointSettings,
    database_sample,
)
from brainpatterns.model.metrics import scored_rows
from brainpatterns.model.model import Trainer
from brainpatterns.model.sample import Sample
from brainpatterns.parallel.jobs import Run
from brainpatterns.progress import Log, Progress, steps
from brainpatterns.tables import coordinates

_KEPT = (10, 25, 50, 100, 216, 400, 1000)
_FDR = 0.05
_FDR_SCANS = 120


def evaluate_keypoints(
    database: Database,
    label: LabelChoice | str,
    *,
    atlas: VolumeSource | Atlas | None = None,
    settings: KeypointSettings | None = None,
    options: StudyOptions | None = None,
    run: Run | None = None,
) -> Findings:
    """Test KeypointKDE, the published method and the linear baselines on the same folds.

    `atlas` ranks regions by their evidence, and gives the regional baseline its regions.

    Examples
    --------
    >>> findings = api.evaluate_keypoints(database, "group", options=api.StudyOptions(folds=4, quick=True))
    >>> findings.metrics["methods"]["default"]["auc"] > 0.9
    True
    """
    settings, run, log = settings or KeypointSettings(), run or Run(), Log()
    options, own = (options or StudyOptions()).with_adjustment(settings.adjust), len(database)
    sample, regions = database_sample(database, label, settings, log), fitting_atlas(database.space, atlas)
    scans = study_scans(database, options)
    if options.test is not None:
        test = as_cohort(options.test)
        database, added = add_subjects(
            database, replace(test, ids=make_unique(database.ids + test.ids)[own:]), run
        )
        log.notes += added.notes
        log.failures |= added.failures
        labels = with_test_rows(sample.label, label, database.columns)
        sample = Sample(database.ids, database.columns, labels, database.people, database.acquisitions)
    study, space = Study.plan(sample, np.arange(len(database)) >= own, options, log), database.space
    if not space.placed:
        log.notes.append("The maps are in the .key files' voxel axes, so which side is left is not known.")
    chosen = replace(settings, adjust=options.adjust).record(label)
    default = DensityTrainer(database, space.from_scans, chosen, atlas=regions)
    paper = CountTrainer(MemberLists(database, run), chosen, atlas=regions)
    others = (
        {"paper": Method(TITLES["paper"], paper, study)}
        if runs_paper(settings.method, study.label, options, log)
        else {}
    )

    def add_own(findings: Findings) -> None:
        findings.oriented = space.placed
        if options.export_features:
            findings.features["density"] = default.every_row()
        if others:
            _accuracy_against_kept(findings, paper, run.progress)
        if not options.quick:
            _accuracy_against_size(findings, paper if settings.method == "paper" else default, run.progress)
        if options.adjust and not options.quick:
            log.notes.append("Single keypoints were not tested, since their test cannot be adjusted.")
        elif not options.quick:
            _significant_keypoints(findings, database, regions, run)

    baselines = Baselines(space.thumbnails, database.thumbnails, regions) if space.thumbnails else None
    findings = run_study(study, default, others, chosen, baselines, add_own, log, run.progress)
    findings.scans = scans
    return findings


def _quality(study: Study, outputs: np.ndarray) -> float:
    """Accuracy, or a number's mean absolute error."""
    rows = scored_rows(study.label, outputs)
    values, outputs = study.label.values[rows], outputs[rows]
    return float(
        np.mean(outputs.argmax(axis=1) == values if study.label.classes else abs(outputs[:, 0] - values))
    )


def _accuracy_against_kept(findings: Findings, paper: CountTrainer, progress: Progress) -> None:
    trainers = [replace(paper, settings=paper.settings | {"kept": kept, "fdr": None}) for kept in _KEPT]
    outputs = cross_validate(findings.study, trainers, "how many keypoints to keep", progress)
    accuracies = [_quality(findings.study, each) for each in outputs]
    findings.curves["keypoints_kept"] = {"keypoints kept": list(_KEPT), "accuracy": accuracies}


def _accuracy_against_size(findings: Findings, trainer: Trainer, progress: Progress) -> None:
    study, sample = findings.study, findings.study.sample
    quarter_of = [
        deal_folds(sample.label.values[train], sample.people[train], 4, study.options.seed)
        for train, _ in study.splits
    ]
    sizes, qualities = [], []
    for quarters in (1, 2, 3, 4):
        splits = [
            (train[quarter < quarters], test)
            for (train, test), quarter in zip(study.splits, quarter_of, strict=True)
        ]
        try:
            for train, _ in splits:
                sample.only(train).check_learnable()
        except InputError:
            continue  # Too few people to learn from.
        outputs = findings.outputs[findings.method]
        if quarters < 4:
            (outputs,) = cross_validate(
                replace(study, splits=splits), [trainer], f"{quarters}/4 of the database", progress
            )
        sizes.append(round(np.mean([len(train) for train, _ in splits])))
        qualities.append(_quality(study, outputs))
    measure = "accuracy" if study.label.classes else "mean absolute error"
    findings.curves["database_size"] = {"scans in the database": sizes, measure: qualities}


def _significant_keypoints(findings: Findings, database: Database, atlas: Atlas | None, run: Run) -> None:
    """The cohort's keypoints whose neighbours lean to one group by more than shuffled labels ever do."""
    sample, seed = findings.study.sample, findings.study.options.seed
    pool = pool_for(
        database, sample.label, ~np.isnan(sample.label.values), max(len(sample.label.classes) - 1, 1)
    )
    subjects: Sequence[int] = sample.rows[:: -(-len(sample.rows) // _FDR_SCANS)].tolist()
    points, lists = [database.points(subject) for subject in subjects], []
    for number in steps(range(len(subjects)), "Finding neighbours", run.progress):
        others = pool.eligible & (sample.people != sample.people[subjects[number]])
        lists.append(neighbour_lists(database, points[number], others, run.cores, local=True))
    found = pool.bandwidths(np.vstack(lists))
    chance = pool.chance_minima(np.vstack(lists), sample.people, seed, run.progress)
    q = false_discovery_rates(found.p, chance)
    chosen = np.flatnonzero(q <= _FDR)[np.argsort(found.p[q <= _FDR], kind="stable")]
    position = np.vstack([part.position for part in points])[chosen]
    findings.metrics["significant_keypoints"] = {"fdr": _FDR, "found": len(chosen), "tested": len(q)}
    findings.tables["keypoints"] = {
        "id": [sample.ids[row] for row in np.repeat(subjects, database.sizes[subjects])[chosen]],
        **{
            name: column[chosen].tolist()
            for name, column in (("p", found.p), ("q", q), ("k", found.k), ("positives", found.positives))
        },
        "region": atlas.region_at(position) if atlas else [""] * len(chosen),
        **coordinates(position),
    }
