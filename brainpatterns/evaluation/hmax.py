"""A cross-validated study of BrainHMAX."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from brainpatterns.atlas.atlas import read_atlas
from brainpatterns.cohort.choice import LabelChoice, choose, labelled_rows, people_codes
from brainpatterns.cohort.table import Cohort, as_cohort, joined
from brainpatterns.errors import InputError
from brainpatterns.evaluation.baselines import linear_baseline, regional_means
from brainpatterns.evaluation.findings import DIFFERENCE, Findings, GroupMeans
from brainpatterns.evaluation.paper_sets import compare_feature_sets, probabilities
from brainpatterns.evaluation.study import Study, StudyOptions, runs_paper, with_test_rows
from brainpatterns.geometry.volume import Volume
from brainpatterns.hmax.classifiers import Classifier
from brainpatterns.hmax.describing import Extractor, HmaxDescriber
from brainpatterns.hmax.scorers import SiteScorer
from brainpatterns.hmax.space import Space
from brainpatterns.hmax.templates import Templates, spread_around
from brainpatterns.hmax.training import (
    AtlasSource,
    HmaxSettings,
    cut_templates,
    find_space,
    hold_out_controls,
)
from brainpatterns.io.export import make_unique
from brainpatterns.io.reading import VolumeSource
from brainpatterns.io.storage import arrays_of
from brainpatterns.learning.linear import LinearModel
from brainpatterns.model.result import Table, check_method, coordinates, descending
from brainpatterns.parallel.cache import digest
from brainpatterns.parallel.jobs import Run
from brainpatterns.preprocess.measuring import measure_all
from brainpatterns.preprocess.thumbnail import Thumbnails
from brainpatterns.progress import Log
from brainpatterns.text import listing

_OTHER = " (other regions)"


def evaluate_hmax(
    table: str | Path | Cohort,
    label: LabelChoice | str,
    atlas: AtlasSource,
    *,
    reference: VolumeSource | None = None,
    settings: HmaxSettings | None = None,
    options: StudyOptions | None = None,
    other_regions: Sequence[str] = (),
    run: Run | None = None,
) -> Findings:
    """Test BrainHMAX, the paper's feature sets and the linear baselines on the same folds.

    `other_regions` is a second region list to compare with that of `settings`.
    """
    settings, options, run = settings or HmaxSettings(), options or StudyOptions(), run or Run()
    cohort, atlas = as_cohort(table), read_atlas(atlas)
    log = Log([*cohort.notes])
    wanted = choose(label, cohort.ids, cohort.columns, log)
    check_method(settings.method, wanted)
    rows = labelled_rows(wanted)
    cohort, wanted = cohort.subset(rows), wanted.subset(rows)
    everyone, labels = cohort, wanted
    if options.test is not None:
        test = as_cohort(options.test)
        log.notes += test.notes
        everyone = replace(joined([cohort, test]), ids=make_unique(cohort.ids + test.ids))
        labels = with_test_rows(wanted, label, everyone.columns)
    external = np.arange(len(everyone)) >= len(cohort)
    # Planned once beforehand, so that a mistake in the options costs no measuring.
    Study.plan(
        everyone.ids,
        everyone.columns,
        labels,
        people_codes(everyone.columns, everyone.ids),
        external,
        options,
        Log(),
    )

    spaces = {"": find_space(cohort, atlas, reference, settings, run, log)}
    if other_regions:
        spaces[_OTHER] = Space.fit(spaces[""].reference, atlas, other_regions, settings.normalise_to)[0]
        log.notes.append(f"The other regions are {listing(list(other_regions), 50)}.")
    templates, held = {}, np.zeros(len(everyone), bool)
    if runs_paper(settings.method, wanted, options, log):
        controls, held[: len(cohort)] = hold_out_controls(spaces[""], cohort, wanted, settings.seed, run, log)
        templates = {
            suffix: cut_templates(space, controls, settings, run) for suffix, space in spaces.items()
        }
    measured, usable = measure_all(_describer(spaces, templates, options.quick), everyone, run, log)

    everyone = everyone.subset(usable)
    people = people_codes(everyone.columns, measured["fingerprint"].tolist())
    study = Study.plan(
        everyone.ids, everyone.columns, labels.subset(usable), people, external[usable], options, log
    )
    findings = Findings("BrainHMAX", settings.method, study, log, background=spaces[""].reference.template)
    with threadpool_limits(1):
        _run_study(
            findings, spaces, templates, np.isin(people, people[held[usable]]), measured, settings, run
        )
        findings.conclude()
    return findings


@dataclass(frozen=True, eq=False)
class _Voxels:
    """The extractors of the baselines' voxels, and of those that MaxT and DR choose from."""

    space: Space
    thumbnails: Thumbnails

    def coarse(self, image: np.ndarray, threads: int) -> np.ndarray:
        return self.thumbnails.of(Volume(image, self.space.grid.affine))

    def fine(self, image: np.ndarray, threads: int) -> np.ndarray:
        return image[self.space.brain].astype(np.float16)


def _describer(spaces: dict[str, Space], templates: dict[str, Templates], quick: bool) -> HmaxDescriber:
    space = spaces[""]
    voxels = _Voxels(space, Thumbnails(space.reference))
    extractors: dict[str, Extractor] = {
        f"sites{suffix}": each.sites.features for suffix, each in spaces.items()
    }
    extractors |= {f"FTM{suffix}": each.c2 for suffix, each in templates.items()}
    extractors["thumbnail"] = voxels.coarse
    if templates and not quick:
        extractors |= {
            "TM": templates[""].unfiltered_match,
            "AP": templates[""].average_patch,
            "voxels": voxels.fine,
        }
    key = digest([each.regions for each in spaces.values()], *map(arrays_of, templates.values()))
    return HmaxDescriber(space, extractors, key)


def _run_study(
    findings: Findings,
    spaces: dict[str, Space],
    templates: dict[str, Templates],
    held: np.ndarray,
    measured: dict[str, np.ndarray],
    settings: HmaxSettings,
    run: Run,
) -> None:
    study, space = findings.study, spaces[""]
    for suffix, each in spaces.items():
        _test_default(findings, f"default{suffix}", each, measured[f"sites{suffix}"], run)
    thumbnails = Thumbnails(space.reference)
    names, means = regional_means(thumbnails, measured["thumbnail"], space.atlas)
    if not study.options.quick:
        findings.outputs["regional"] = linear_baseline(study, "regional means", means, run.progress)
        findings.outputs["voxels"] = linear_baseline(study, "voxels", measured["thumbnail"], run.progress)
    if templates:
        try:
            rest = study.without(held)
        except InputError as error:
            if settings.method == "paper":
                raise
            findings.log.notes.append(f"The published method was not tested. {error}")
        else:
            for suffix, patches in templates.items():
                _test_paper(
                    findings,
                    rest,
                    f"paper{suffix}",
                    spaces[suffix],
                    patches,
                    measured[f"FTM{suffix}"],
                    settings,
                    run,
                )
            if not study.options.quick:
                findings.outputs |= compare_feature_sets(rest, measured, findings.log, run.progress)
    if study.options.export_features:
        findings.features = {
            name: measured[name] for name in ("sites", "FTM", "TM", "AP") if name in measured
        }
        findings.features |= {"regional": means, "site_positions": space.grid.to_world(space.sites.voxels)}
        columns = dict(zip(names, means.T.tolist(), strict=True))
        columns |= {
            f"template {n}": scores
            for n, scores in enumerate(measured.get("FTM", means[:, :0]).T.tolist(), 1)
        }
        findings.tables["features"] = {"id": study.ids} | columns


def _test_default(findings: Findings, name: str, space: Space, features: np.ndarray, run: Run) -> None:
    study, means = findings.study, GroupMeans(findings.study)
    half_intervals = np.zeros(len(study.ids))

    def predict(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        adjusted = study.adjusted(features, train)
        linear = LinearModel.fit(adjusted, space.sites.blocks, study.label, train, study.people)
        scorer, scores = SiteScorer(space, linear), []
        for row in test:
            own = adjusted[row[None]][0]
            means.add(row, scorer.site_evidence(own, study.focus(row))[0])
            scores.append(linear.ridge.scores(own))
        half_intervals[test] = linear.calibration.half_interval
        return linear.calibration.outputs(np.array(scores))

    findings.outputs[name] = study.cross_validate(name, predict, run.progress)
    if name == findings.method:
        findings.half_intervals = None if study.label.classes else half_intervals
        images = [
            (group, space.sites.spread(mean))
            for group, mean in [*means.means(), (DIFFERENCE, means.difference())]
        ]
        _add_maps(findings, space, images, {})


def _test_paper(
    findings: Findings,
    study: Study,
    name: str,
    space: Space,
    templates: Templates,
    features: np.ndarray,
    settings: HmaxSettings,
    run: Run,
) -> None:
    means, weights = GroupMeans(study), []

    def predict(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        adjusted = study.adjusted(features, train)
        classifier = Classifier.fit(
            adjusted[train], study.label.values[train], settings.classifier, settings.seed
        )
        for row, own in zip(test, adjusted[test], strict=True):
            means.add(row, classifier.evidence(own))
        # What a step of one standard deviation in each score is worth: for logistic regression, its weight.
        weights.append(classifier.evidence(classifier.mean + classifier.spread))
        return probabilities(classifier, adjusted[test])

    findings.outputs[name] = study.cross_validate(name, predict, run.progress)
    labels = space.atlas.labels.array
    strongest = np.zeros(labels.max() + 1)
    np.maximum.at(strongest, labels[tuple(templates.centres.T)], np.abs(np.mean(weights, axis=0)))
    by_weight = {"weight": strongest[space.regions].tolist()}
    if name == findings.method:
        parts = [*means.means(), (DIFFERENCE, means.difference())]
        _add_maps(
            findings,
            space,
            [(group, spread_around(templates.centres, mean, labels)) for group, mean in parts],
            by_weight,
        )
    if name == "paper":
        findings.tables["paper_weights"] = descending({"region": space.region_names} | by_weight, "weight")


def _add_maps(findings: Findings, space: Space, images: list[tuple[str, np.ndarray]], more: Table) -> None:
    findings.maps = [(group, Volume(image, space.grid.affine)) for group, image in images]
    difference = images[-1][1]
    evidence = space.region_sums(difference)
    millilitres = space.region_sizes * space.grid.spacing.prod() / 1000
    table = {
        "region": space.region_names,
        "evidence": evidence.tolist(),
        "per mL": (evidence / millilitres).tolist(),
    }
    findings.tables["regions"] = descending(
        table | more | coordinates(space.region_peaks(difference)), "evidence"
    )
