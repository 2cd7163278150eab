"""The one study driver. In each fold it fits the very model that training would save, and applies it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from brainpatterns.atlas.atlas import Atlas
from brainpatterns.evaluation.baselines import guessing_the_mean, linear_baseline, regional_means
from brainpatterns.evaluation.findings import DIFFERENCE, Findings
from brainpatterns.evaluation.study import Study
from brainpatterns.io.storage import Arrays
from brainpatterns.learning.examples import Examples, Layout
from brainpatterns.learning.permutation import permutation_p
from brainpatterns.model.metrics import scored_rows
from brainpatterns.model.model import DefaultTrainer, Evidence, Model, Trainer
from brainpatterns.options import ATLAS
from brainpatterns.preprocess.thumbnail import Thumbnails
from brainpatterns.progress import Log, Progress, steps

TITLES = {"default": "Default method", "paper": "Published method"}


@dataclass(frozen=True, eq=False)
class Method:
    """`study` is its folds, which lack the people that its templates were cut from, if it has any."""

    title: str
    trainer: Trainer
    study: Study


@dataclass(frozen=True, eq=False)
class Baselines:
    """Every scan's thumbnail in `voxels`, and the atlas whose regional means to take."""

    thumbnails: Thumbnails
    voxels: np.ndarray
    atlas: Atlas | None


def run_study(
    study: Study,
    default: DefaultTrainer,
    others: Mapping[str, Method],
    settings: dict[str, Any],
    baselines: Baselines | None,
    add_own: Callable[[Findings], None],
    log: Log,
    progress: Progress,
) -> Findings:
    """Test the methods and the baselines on the same folds. `add_own` adds what only one module has."""
    methods = {"default": Method(TITLES["default"], default, study), **others}
    with threadpool_limits(1):
        findings = _test_chosen(study, methods[settings["method"]], settings, log, progress)
        for name, method in methods.items():
            findings.titles[name] = method.title
            if name not in findings.outputs:
                (findings.outputs[name],) = cross_validate(method.study, [method.trainer], name, progress)
        _test_baselines(findings, baselines, progress)
        progress("Shuffling labels", 0, 1)
        findings.permutation_p = _permutation_p(study, default, findings.outputs["default"])
        progress("Shuffling labels", 1, 1)
        add_own(findings)
        findings.conclude()
    return findings


def cross_validate(
    study: Study,
    trainers: Sequence[Trainer],
    name: str,
    progress: Progress,
    on_scan: Callable[[int, Model, Evidence, Arrays], None] = lambda *_: None,
) -> list[np.ndarray]:
    """Each trainer's held-out outputs."""
    sample, gathered = study.sample, [study.untested() for _ in trainers]
    for train, test in steps(study.splits, f"Testing {name}", progress):
        for trainer, outputs in zip(trainers, gathered, strict=True):
            model = trainer.fit(sample, train)
            for row in test.tolist():
                measured = trainer.measured(row)
                evidence = model.evidence(measured, sample.covariate_values[row], study.focus(row))
                outputs[row] = model.calibration_for(measured, evidence.scores).outputs(evidence.scores)
                on_scan(row, model, evidence, measured)
    return gathered


def _test_chosen(
    study: Study, method: Method, settings: dict[str, Any], log: Log, progress: Progress
) -> Findings:
    """Its held-out evidence also makes the maps and the ranking of regions."""
    fields, regions, half_intervals = GroupMeans(study), GroupMeans(study), np.zeros(len(study.sample.ids))
    last: list[Model] = []
    familiar: dict[int, bool | None] = {}

    def gather(row: int, model: Model, evidence: Evidence, measured: Arrays) -> None:
        fields.add(row, evidence.field)
        regions.add(row, evidence.by_region)
        half_intervals[row] = model.calibration_for(measured, evidence.scores).half_interval
        familiar[row], last[:] = model.likeness(measured).familiar, [model]

    (outputs,) = cross_validate(method.study, [method.trainer], settings["method"], progress, gather)
    features, kind, reference = last[0].features, last[0].map_kind, last[0].reference
    findings = Findings(
        features.module, settings, features.recipe.modality, study, log, kind, last[0].scale(features.grid)
    )
    findings.outputs[findings.method], findings.background = (
        outputs,
        reference.template if reference else None,
    )
    findings.familiar, findings.standard = (
        familiar,
        features.recipe.standard if features.is_standardised else None,
    )
    findings.half_intervals = None if study.label.classes else half_intervals
    findings.maps = [
        (name, kind.drawn(field, features.grid))
        for name, field in [*fields.means(), (DIFFERENCE, fields.difference())]
    ]
    findings.tables["regions"] = features.region_table(regions.difference(), fields.difference())
    return findings


def _test_baselines(findings: Findings, baselines: Baselines | None, progress: Progress) -> None:
    study, notes = findings.study, findings.log.notes
    if not study.label.classes:
        findings.titles["mean"], findings.outputs["mean"] = "Guessing the mean", guessing_the_mean(study)
    if baselines is None:
        notes += ["The linear baselines need a database built from scans, not from .key files."] * (
            not study.options.quick
        )
        return
    if study.options.quick and not study.options.export_features:
        return
    names, means = regional_means(baselines.thumbnails, baselines.voxels, baselines.atlas)
    if study.options.export_features:
        findings.features["regional"] = means
        findings.tables["features"] = {"id": study.sample.ids} | dict(
            zip(names, means.T.tolist(), strict=True)
        )
    if study.options.quick:
        return
    if baselines.atlas is None:
        notes.append(f"With no atlas ({ATLAS}), the regional baseline's regions are 24 mm cubes.")
    for name, title, features in (
        ("regional", "Regional means", means),
        ("voxels", "Voxels", baselines.voxels),
    ):
        findings.titles[name] = f"{title}, linear"
        findings.outputs[name] = linear_baseline(study, title.lower(), features, progress)


def _permutation_p(study: Study, default: DefaultTrainer, outputs: np.ndarray) -> float | None:
    """Of the default method. What is shuffled follows the design, so that it tests the same claim."""
    sample = study.sample
    if study.options.test is not None:
        # The model is fixed, so its outputs on the test table are all that there is to test.
        examples, layout = (
            sample.examples(outputs, scored_rows(sample.label, outputs)),
            Layout((outputs.shape[1],)),
        )
    else:
        examples, layout = default.examples(sample, sample.within_limit(sample.rows)), default.layout
    if study.held_out and study.held_out.name != sample.site_column:
        examples = _within_folds(examples, study)
    testable = examples.head_count >= 4 and examples.within_sites.residual_targets.any()
    return permutation_p(examples, layout, study.options.seed) if testable else None


def _within_folds(examples: Examples, study: Study) -> Examples:
    """What a held-out group shares is no evidence. If each has one class, whole groups are shuffled."""
    assert study.held_out is not None
    sample = study.sample
    cells = [sample.columns[study.held_out.name][row] for row in sample.within_limit(sample.rows)]
    within = replace(examples, covariates=np.c_[examples.covariates, study.held_out.encode(cells)])
    return (
        within
        if within.residual_targets.any()
        else replace(examples, people=study.held_out.values(cells).astype(int))
    )


class GroupMeans:
    """The running mean of each group's held-out evidence."""

    def __init__(self, study: Study) -> None:
        self._names, self._groups = study.sample.groups
        self._sums: dict[int, np.ndarray] = {}
        self._counts = np.zeros(len(self._names))

    def add(self, row: int, evidence: np.ndarray) -> None:
        group = int(self._groups[row])
        self._sums[group] = self._sums.get(group, 0) + evidence
        self._counts[group] += 1

    def means(self) -> list[tuple[str, np.ndarray]]:
        return [(self._names[group], self._sums[group] / self._counts[group]) for group in sorted(self._sums)]

    def difference(self) -> np.ndarray:
        """Positive where groups are told apart: the second less the first, or each for its own."""
        signs = (
            np.array([-1, 1]) if len(self._names) == 2 else np.full(len(self._names), 1 / len(self._names))
        )
        return np.sum(
            [signs[group] * self._sums[group] / self._counts[group] for group in self._sums], axis=0
        )
