"""A cross-validated study of KeypointKDE."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from brainpatterns.atlas.atlas import Atlas
from brainpatterns.cohort.choice import LabelChoice, check_learnable, choose, only_rows
from brainpatterns.cohort.table import as_cohort
from brainpatterns.errors import InputError
from brainpatterns.evaluation.baselines import linear_baseline, regional_means
from brainpatterns.evaluation.findings import DIFFERENCE, Findings, GroupMeans
from brainpatterns.evaluation.metrics import scored_rows
from brainpatterns.evaluation.study import Study, StudyOptions, runs_paper, with_test_rows
from brainpatterns.geometry.volume import Volume
from brainpatterns.io.export import make_unique
from brainpatterns.io.reading import VolumeSource
from brainpatterns.keypoints.building import add_subjects
from brainpatterns.keypoints.classifier import KeypointSettings, fitting_atlas, map_grid, pool_for
from brainpatterns.keypoints.counts import (
    CountModel,
    MemberLists,
    Selection,
    choose_selection,
    neighbour_lists,
    training_bandwidths,
)
from brainpatterns.keypoints.database import Database
from brainpatterns.keypoints.density import DatabaseFeatures, DensityModel, Lattice, compact_keypoints
from brainpatterns.keypoints.evidence import Evidence
from brainpatterns.keypoints.significance import false_discovery_rates
from brainpatterns.learning.calibration import Calibration, two_sided
from brainpatterns.learning.folds import deal_folds
from brainpatterns.learning.linear import LinearModel
from brainpatterns.model.result import check_method, coordinates, descending
from brainpatterns.parallel.jobs import Run
from brainpatterns.parallel.spool import Spool
from brainpatterns.progress import Log, steps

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
    """
    settings, options, run, log = (
        settings or KeypointSettings(),
        options or StudyOptions(),
        run or Run(),
        Log(),
    )
    wanted, regions, own = (
        choose(label, database.ids, database.columns, log),
        fitting_atlas(database, atlas),
        len(database),
    )
    check_method(settings.method, wanted)
    if options.test is not None:
        test = as_cohort(options.test)
        database, added = add_subjects(
            database, replace(test, ids=make_unique(database.ids + test.ids)[own:]), run
        )
        log.notes += added.notes
        log.failures |= added.failures
        wanted = with_test_rows(wanted, label, database.columns)
    external = np.arange(len(database)) >= own
    study = Study.plan(database.ids, database.columns, wanted, database.people, external, options, log)
    reference = database.space.reference
    if not database.space.placed:
        log.notes.append("The maps are in the .key files' voxel axes, so which side is left is not known.")
    findings = Findings(
        "KeypointKDE", settings.method, study, log, background=reference.template if reference else None
    )
    findings.oriented = database.space.placed
    trial = _Trial(database, findings, settings, regions, run)
    with threadpool_limits(1):
        methods = {"default": trial.default()}
        if runs_paper(settings.method, study.label, options, log):
            methods["paper"] = trial.paper
        for name, method in methods.items():
            findings.outputs[name] = study.cross_validate(name, partial(method, main=True), run.progress)
        trial.finish()
        if not options.quick:
            _baselines(findings, database, regions, run)
            _accuracy_against_size(findings, methods[settings.method], run)
            _significant_keypoints(findings, database, regions, run)
        findings.conclude()
    return findings


class _Trial:
    """The two methods as functions of a fold, gathering maps and curves in the `main` folds."""

    def __init__(
        self,
        database: Database,
        findings: Findings,
        settings: KeypointSettings,
        atlas: Atlas | None,
        run: Run,
    ) -> None:
        self._database, self._findings, self._settings, self._atlas, self._run = (
            database,
            findings,
            settings,
            atlas,
            run,
        )
        self._study = findings.study
        self._grid = map_grid(database)
        self._lists = MemberLists(database, run)
        self._fields, self._regions = GroupMeans(self._study), GroupMeans(self._study)
        self._posterior: Callable[[np.ndarray], np.ndarray] = np.asarray
        self._by_kept = np.full((len(_KEPT), len(database), 2), np.nan)

    def default(self) -> Callable[..., np.ndarray]:
        database, study, findings = self._database, self._study, self._findings
        lattice, spool = Lattice.over(database, database.space.from_scans), Spool()
        source = DatabaseFeatures(database, lattice)
        for row in steps(range(len(database)), "Gathering keypoints", self._run.progress):
            spool.append(source[np.array([row])].astype(np.float16))
        features = spool.joined()
        if study.options.export_features:
            findings.features["density"] = features
        if not study.label.classes:
            findings.half_intervals = np.zeros(len(database))

        def predict(train: np.ndarray, test: np.ndarray, main: bool) -> np.ndarray:
            adjusted = study.adjusted(features, train)
            linear = LinearModel.fit(adjusted, lattice.blocks, study.label, train, study.people)
            if main and findings.half_intervals is not None:
                findings.half_intervals[test] = linear.calibration.half_interval
            for row in test if main and findings.method == "default" else ():
                # Adjusting a scan is the same as expecting more or less of it.
                ridge = replace(linear.ridge, centre=linear.ridge.centre + adjusted.removed(row))
                model = DensityModel(lattice, replace(linear, ridge=ridge))
                self._add(
                    row,
                    model.evidence(
                        compact_keypoints(database, row, database.space.from_scans), study.focus(row)
                    ),
                )
                self._posterior = model.posterior
            return linear.calibration.outputs(
                np.array([linear.ridge.scores(adjusted[row[None]][0]) for row in test])
            )

        return predict

    def paper(self, train: np.ndarray, test: np.ndarray, main: bool) -> np.ndarray:
        study = self._study
        pool = pool_for(self._database, study.label, np.isin(np.arange(len(study.ids)), train))
        selection = choose_selection(self._lists, pool, self._settings.kept, self._settings.fdr)
        subjects, known = training_bandwidths(self._lists, pool)
        unknown = [pool.bandwidths(self._lists.of(row, pool.eligible)) for row in test]

        def outputs(selection: Selection) -> np.ndarray:
            scores = np.zeros((len(study.ids), 1))
            scores[np.r_[subjects, test], 0] = [selection.score(found) for found in known + unknown]
            adjusted = study.adjusted(scores, subjects)
            calibration = Calibration.fit(
                two_sided(adjusted[subjects][:, 0]), study.label.values[subjects], len(subjects)
            )
            return calibration.outputs(two_sided(adjusted[test][:, 0]))

        if main:
            self._by_kept[:, test] = [outputs(Selection(kept)) for kept in _KEPT]
        if main and self._findings.method == "paper":
            model = CountModel.fit(pool, selection, subjects, known)
            self._posterior = model.posterior
            for row, found in zip(test, unknown, strict=True):
                self._add(row, model.evidence(self._database.points(row), found))
        return outputs(selection)

    def _add(self, row: int, evidence: Evidence) -> None:
        self._fields.add(row, evidence.spread(self._grid))
        if self._atlas:
            names = list(self._atlas.names)
            labels = self._atlas.label_at(evidence.position)
            sums = np.bincount(np.searchsorted(names, labels), evidence.terms * (labels != 0), len(names))
            self._regions.add(row, sums)

    def finish(self) -> None:
        findings, label = self._findings, self._study.label
        findings.neutral = 0.5 if label.classes else 0.0
        maps = [(name, self._posterior(fields)) for name, fields in self._fields.means()]
        if findings.method == "paper":
            # Counts cannot be subtracted, but the posteriors that they give can.
            difference = 0.5 + (maps[-1][1] - maps[0][1]) / 2
        else:
            difference = self._posterior(self._fields.difference())
        findings.maps = [
            (name, Volume(image, self._grid.affine)) for name, image in [*maps, (DIFFERENCE, difference)]
        ]
        if self._atlas:
            table = {
                "region": list(self._atlas.names.values()),
                "evidence": self._regions.difference().tolist(),
            }
            findings.tables["regions"] = descending(table, "evidence")
        if "paper" in findings.outputs:
            accuracies = [_quality(self._study, outputs) for outputs in self._by_kept]
            findings.curves["keypoints_kept"] = {"keypoints kept": list(_KEPT), "accuracy": accuracies}


def _quality(study: Study, outputs: np.ndarray) -> float:
    """Accuracy, or a number's mean absolute error."""
    rows = scored_rows(study.label, outputs)
    values = study.label.values[rows]
    return float(
        np.mean(
            outputs[rows].argmax(axis=1) == values if study.label.classes else abs(outputs[rows, 0] - values)
        )
    )


def _baselines(findings: Findings, database: Database, atlas: Atlas | None, run: Run) -> None:
    study, thumbnails = findings.study, database.space.thumbnails
    if thumbnails is None:
        findings.log.notes.append(
            "The linear baselines need a database built from scans, not from .key files."
        )
        return
    if atlas is None:
        findings.log.notes.append("With no atlas (--atlas), the regional baseline's regions are 24 mm cubes.")
    names, means = regional_means(thumbnails, database.thumbnails, atlas)
    findings.outputs["regional"] = linear_baseline(study, "regional means", means, run.progress)
    findings.outputs["voxels"] = linear_baseline(study, "voxels", database.thumbnails, run.progress)
    if study.options.export_features:
        findings.features["regional"] = means
        findings.tables["features"] = {"id": study.ids} | dict(zip(names, means.T.tolist(), strict=True))


def _accuracy_against_size(findings: Findings, method: Callable[..., np.ndarray], run: Run) -> None:
    study = findings.study
    sizes, qualities = [], []
    for quarters in (1, 2, 3, 4):
        splits = [
            (
                train[
                    deal_folds(study.label.values[train], study.people[train], 4, study.options.seed)
                    < quarters
                ],
                test,
            )
            for train, test in study.splits
        ]
        try:
            for train, _ in splits:
                check_learnable(only_rows(study.label, train), study.people)
        except InputError:
            continue  # Too few people to learn from.
        outputs = findings.outputs[findings.method]
        if quarters < 4:
            name = f"{quarters}/4 of the database"
            outputs = replace(study, splits=splits).cross_validate(
                name, partial(method, main=False), run.progress
            )
        sizes.append(round(np.mean([len(train) for train, _ in splits])))
        qualities.append(_quality(study, outputs))
    measure = "accuracy" if study.label.classes else "mean absolute error"
    findings.curves["database_size"] = {"scans in the database": sizes, measure: qualities}


def _significant_keypoints(findings: Findings, database: Database, atlas: Atlas | None, run: Run) -> None:
    """The cohort's keypoints whose neighbours lean to one group by more than shuffled labels ever do."""
    study = findings.study
    pool = pool_for(
        database, study.label, ~np.isnan(study.label.values), max(len(study.label.classes) - 1, 1)
    )
    subjects: Sequence[int] = study.rows[:: -(-len(study.rows) // _FDR_SCANS)].tolist()
    points, lists = [database.points(subject) for subject in subjects], []
    for number in steps(range(len(subjects)), "Finding neighbours", run.progress):
        others = pool.eligible & (study.people != study.people[subjects[number]])
        lists.append(neighbour_lists(database, points[number], others, run.cores, local=True))
    found = pool.bandwidths(np.vstack(lists))
    chance = pool.chance_minima(np.vstack(lists), study.people, study.options.seed, run.progress)
    q = false_discovery_rates(found.p, chance)
    chosen = np.flatnonzero(q <= _FDR)[np.argsort(found.p[q <= _FDR], kind="stable")]
    position = np.vstack([part.position for part in points])[chosen]
    findings.metrics["significant_keypoints"] = {"fdr": _FDR, "found": len(chosen), "tested": len(q)}
    findings.tables["keypoints"] = {
        "id": [study.ids[row] for row in np.repeat(subjects, database.sizes[subjects])[chosen]],
        **{
            name: column[chosen].tolist()
            for name, column in (("p", found.p), ("q", q), ("k", found.k), ("positives", found.positives))
        },
        "region": atlas.region_at(position) if atlas else [""] * len(chosen),
        **coordinates(position),
    }
