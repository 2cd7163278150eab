"""Reproduce the development figures in docs/validation.md from a folder of the validation data.

Usage: python Testing/validation/cohorts.py DATA [SECTION...]

The sections are listed at the end. Those on the clinical PET need its table in the variable CLINICAL_PET.
"""

import itertools
import os
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation
from sklearn.metrics import roc_auc_score

from brainpatterns import api

SEEDS = (0, 1, 2)
PLANTED = ("Cingulum_Post", "Precuneus", "Parietal_Inf", "Angular", "Temporal_Mid", "Hippocampus")
DATA = Path(sys.argv[1])
ATLAS = DATA / "atlases" / "aal.nii.gz"
SCRATCH = tempfile.TemporaryDirectory()
PET, T1 = (api.read_cohort(DATA / f"{name}.csv") for name in ("pet", "t1_mni"))


@cache
def clinical():
    return api.read_cohort(os.environ["CLINICAL_PET"])


@cache
def t1_database():
    return api.build_database(T1)[0]


def hmax_study(cohort, label, **options):
    settings = api.HmaxSettings(seed=options["seed"])
    return api.evaluate_hmax(cohort, label, ATLAS, settings=settings, options=api.StudyOptions(**options))


def keypoint_study(database, label, **options):
    return api.evaluate_keypoints(database, label, atlas=ATLAS, options=api.StudyOptions(**options))


def means(studies, *measures):
    """Each method's measures, averaged over the studies."""
    gathered = defaultdict(list)
    for findings in studies:
        for name, metrics in findings.metrics["methods"].items():
            gathered[name].append([metrics[measure] for measure in measures])
    return {name: np.mean(rows, axis=0).round(3).tolist() for name, rows in gathered.items()}


def defaults():
    """The first column of `accuracy` alone, in a fraction of the time."""
    accuracy(quick=True)


def accuracy(quick=False):
    tasks = [("BrainHMAX, pet", "group", partial(hmax_study, PET))]
    tasks.append(("BrainHMAX, clinical PET", "group", partial(hmax_study, clinical())))
    tasks.append(
        ("KeypointKDE, clinical PET", "group", partial(keypoint_study, api.build_database(clinical())[0]))
    )
    for label in ("age_group", "sex", "age"):
        tasks.append(("BrainHMAX, t1_mni", label, partial(hmax_study, T1)))
        tasks.append(("KeypointKDE, t1_mni", label, partial(keypoint_study, t1_database())))
    for title, label, study in tasks:
        start = time.perf_counter()
        studies = [study(label, seed=seed, quick=quick) for seed in SEEDS]
        measures = ("mae",) if label == "age" else ("auc", "accuracy")
        figures = {name: row for name, row in means(studies, *measures).items() if name in studies[0].titles}
        print(title, label, measures, figures, f"{(time.perf_counter() - start) / len(SEEDS):.0f} s a study")
        if label == "age":
            print(
                "  within the 90% interval:",
                [s.metrics["methods"]["default"]["interval_coverage"] for s in studies],
            )
        if "clinical" in title:
            print("  leading regions:", [study.tables["regions"]["region"][:5] for study in studies])
        if title == "BrainHMAX, pet":
            ranking = studies[0].tables["regions"]["region"]
            print(
                "  ranks of the planted regions:",
                {r: n for n, r in enumerate(ranking, 1) if r.startswith(PLANTED)},
            )


def adjusted():
    ages = np.array(clinical().columns["age"], float)
    bands, ill = np.digitize(ages, [65, 75]), np.array(clinical().columns["group"]) == "AD"
    for adjust, seed in itertools.product(([], ["age"]), SEEDS):
        p = hmax_study(clinical(), "group", seed=seed, quick=True, adjust=adjust).outputs["default"][:, 1]
        pairs = [np.sum(ill & (bands == n)) * np.sum(~ill & (bands == n)) for n in range(3)]
        within = np.average([roc_auc_score(ill[bands == n], p[bands == n]) for n in range(3)], weights=pairs)
        called = [
            f"{np.sum(p[~ill & (bands == n)] > 0.5)} of {np.sum(~ill & (bands == n))}" for n in range(3)
        ]
        print(
            f"adjusted for {adjust}: controls called patients {called}, sensitivity "
            f"{np.mean(p[ill] > 0.5):.2f},",
            end=" ",
        )
        print(f"AUC within bands {within:.3f}")


def controls():
    """How often a healthy newcomer lies further out than all the controls, or than all but a tenth."""
    random = np.random.default_rng(0)
    for name, cohort in (("simulated pet", PET), ("clinical PET", clinical())):
        healthy = np.flatnonzero(np.array(cohort.columns["group"]) == "control")
        for count, draws in ((5, 16), (10, 16), (40, 10)):
            beyond = []
            for drawn in (random.permutation(healthy) for _ in range(draws)):
                model = api.train_hmax(cohort.subset(drawn[:count]), None, ATLAS)[0]
                for row in drawn[count:][:20]:
                    verdict = api.predict(model, cohort.files[row], with_map=False, with_tables=False).verdict
                    beyond.append(np.sum(np.abs(verdict.cohort["controls"]) >= abs(verdict.score)))
            for most in sorted({0, count // 10}):
                flagged, stated = np.mean(np.array(beyond) <= most), (most + 1) / (count + 1)
                print(
                    f"{name}, {count} controls, at most {most} as far out: {flagged:.3f}, stated {stated:.3f}"
                )


def recognition():
    """With every name hidden, how many people are found in cohorts whose people are known."""

    def unnamed(*cohorts):
        files = [file for cohort in cohorts for file in cohort.files]
        ids = [f"scan {n}" for n in range(len(files))]
        return api.Cohort(ids, files, subjects=ids)

    native, thick, other = (api.read_cohort(DATA / f"t1_{name}.csv") for name in ("native", "thick", "other"))
    grown = api.add_subjects(t1_database(), unnamed(native, thick, other))[0]
    print(f"T1: {grown.summary} There are {len(T1) + len(set(thick.subjects)) + len(other)} people.")
    for name, cohort in (("simulated pet", PET), ("clinical PET", clinical())):
        print(f"{name}: {api.train_hmax(unnamed(cohort), None)[0].card.size}, of {len(cohort)}")


def chance():
    def default_only(title, study):
        studies = [study(seed=seed, shuffle=True, quick=True) for seed in range(10)]
        print(
            title,
            "shuffled",
            means(studies, "auc"),
            sum(each.better_than_chance for each in studies),
            "found",
        )

    default_only("KeypointKDE, age_group", partial(keypoint_study, t1_database(), "age_group"))
    default_only("BrainHMAX, clinical PET", partial(hmax_study, clinical(), "group", adjust=["age"]))


def imbalance():
    def thinned(cohort, label, rare, seed):
        rows = [row for row, cell in enumerate(cohort.columns[label]) if cell == rare]
        keep = (len(cohort) - len(rows)) // 4
        return np.random.default_rng(seed).permutation(rows)[keep:].tolist()

    def hmax(cohort, label, dropped, **options):
        return hmax_study(cohort.subset(sorted(set(range(len(cohort))) - set(dropped))), label, **options)

    def keypoints(cohort, label, dropped, **options):
        database = api.remove_subjects(t1_database(), [cohort.ids[row] for row in dropped])
        return keypoint_study(database, label, **options)

    for study, cohort, label in [
        (hmax, PET, "group"),
        (hmax, T1, "age_group"),
        (keypoints, T1, "age_group"),
        (keypoints, T1, "sex"),
    ]:
        figures = {}
        for rare in (None, *sorted(set(cohort.columns[label]))):
            dropped = [thinned(cohort, label, rare, seed) if rare else [] for seed in SEEDS]
            studies = [study(cohort, label, dropped[seed], seed=seed, quick=True) for seed in SEEDS]
            figures[f"few {rare}" if rare else "balanced"] = means(studies, "balanced_accuracy")["default"]
        print(study.__name__, label, "balanced accuracy", figures)


def scores(predictor, scans):
    """Each scan's probability of the positive class (NaN if refused), and the seconds that a scan takes."""
    found, start = [], time.perf_counter()
    for scan in scans:
        try:
            verdict = api.predict(
                predictor, scan, with_map=False, with_tables=False, run=api.Run(cache=False)
            ).verdict
            found.append(verdict.probabilities[predictor.label.classes[1]])
        except api.MisfitError:
            found.append(np.nan)
    return np.array(found), (time.perf_counter() - start) / len(found)


def report(title, predictor, cohort, scans, compared=None):
    found, seconds = scores(predictor, scans)
    used = ~np.isnan(found)
    truth = predictor.label.encode(cohort.columns[predictor.label.name])
    line = f"{title}: AUC {roc_auc_score(truth[used], found[used]):.3f}"
    line += f", accuracy {np.mean((found[used] > 0.5) == truth[used]):.2f}"
    line += f", {used.sum()} of {len(used)} accepted, {seconds:.2f} s a scan"
    if compared is not None:
        gaps = (found - compared)[used]
        line += f"; probabilities differ by {gaps.mean():+.3f} on average, {np.abs(gaps).max():.3f} at most"
    print(line)
    return found


def imported():
    shutil.unpack_archive(DATA / "keys.tar.xz", SCRATCH.name, filter="data")
    keys = api.read_cohort(shutil.copy(DATA / "keys.csv", SCRATCH.name))
    tested = range(0, len(keys), 4)
    known = keys.subset(row for row in range(len(keys)) if row not in tested)
    database, _ = api.build_database(known, reference=DATA / "keys_reference.nii.gz")
    for method in ("default", "paper"):
        classifier = api.KeypointClassifier(database, "age_group", settings=api.KeypointSettings(method))
        classifier.prepare()
        from_keys = report(
            f"{method}, .key files", classifier, keys.subset(tested), keys.subset(tested).files
        )
        report(f"{method}, volumes", classifier, T1.subset(tested), T1.subset(tested).files, from_keys)
    everyone = api.build_database(keys)[0]
    for label in ("age_group", "sex", "age"):
        studies = [
            api.evaluate_keypoints(everyone, label, options=api.StudyOptions(seed=seed, quick=True))
            for seed in SEEDS
        ]
        print("imported", label, means(studies, *(("mae",) if label == "age" else ("auc", "accuracy"))))


def displaced(files):
    """Each scan after a 15° tilt and a 30 mm shift, about and along random axes."""
    random = np.random.default_rng(0)
    for file in files:
        axis, direction = (vector / np.linalg.norm(vector) for vector in random.standard_normal((2, 3)))
        motion = np.eye(4)
        motion[:3] = np.column_stack(
            [Rotation.from_rotvec(15 * axis, degrees=True).as_matrix(), 30 * direction]
        )
        scan = api.read_volume(file)
        yield replace(scan, affine=motion @ scan.affine)


def unaligned():
    native = api.read_cohort(DATA / "t1_native.csv")
    aligned = T1.subset(T1.ids.index(id_) for id_ in native.ids)
    others = T1.subset(row for row, id_ in enumerate(T1.ids) if id_ not in native.ids)
    database, predictors = api.build_database(others)[0], {}
    for label in ("age_group", "sex"):
        predictors[f"KeypointKDE, {label}"] = api.KeypointClassifier(database, label)
        predictors[f"BrainHMAX, {label}"] = api.train_hmax(others, label, ATLAS)[0]
    for name, predictor in predictors.items():
        first = report(f"{name}, aligned", predictor, aligned, aligned.files)
        report(f"{name}, native", predictor, native, native.files, first)
        report(f"{name}, native and displaced", predictor, native, displaced(native.files), first)
    for half in (0, 1):
        tested = PET.subset(range(half, len(PET), 2))
        model = api.train_hmax(PET.subset(range(1 - half, len(PET), 2)), "group", ATLAS)[0]
        first = report("BrainHMAX, pet", model, tested, tested.files)
        report("BrainHMAX, pet displaced", model, tested, displaced(tested.files), first)
    print("refused of 10 T1 by a PET model:", np.isnan(scores(model, T1.files[:10])[0]).sum())
    for name, predictor in predictors.items():
        print(f"refused of 10 PET by {name} on T1:", np.isnan(scores(predictor, PET.files[:10])[0]).sum())


if __name__ == "__main__":
    SECTIONS = (accuracy, adjusted, controls, recognition, chance, imbalance, imported, unaligned)
    for name in sys.argv[2:] or [section.__name__ for section in SECTIONS]:
        globals()[name]()
