import csv
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from brainpatterns.evaluation.covariates import demographics

from brainpatterns import api
from brainpatterns.cohort.choice import people_codes
from brainpatterns.cohort.labels import read_label
from brainpatterns.demo.phantom import LESION_RADIUS, LESION_REGION
from brainpatterns.evaluation.baselines import linear_baseline
from brainpatterns.evaluation.study import Study
from brainpatterns.model.metrics import summarise
from brainpatterns.progress import silent

COUNT = 240
RANDOM = np.random.default_rng(0)
ILL = np.arange(COUNT) // 2 % 3 == 0
AGE = np.repeat(RANDOM.normal(60, 8, COUNT // 2), 2) + 12 * ILL
COLUMNS = {
    "group": ["ill" if ill else "control" for ill in ILL],
    "age": [f"{age:.1f}" for age in AGE],
    "sex": ["FM"[row // 2 % 2] for row in range(COUNT)],
    "site": ["ABCD"[row // 60] for row in range(COUNT)],
    "Subject": [str(row // 2) for row in range(COUNT)],
}


def plan(**options):
    ids = [f"scan {row}" for row in range(COUNT)]
    label, people = read_label(COLUMNS, "group"), people_codes(COLUMNS, ids)
    return Study.plan(
        ids, COLUMNS, label, people, np.zeros(COUNT, bool), api.StudyOptions(**options), api.Log()
    )


def test_folds_keep_a_persons_scans_together_and_test_each_once():
    splits = plan().splits
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(COUNT))
    assert not any(set(train // 2) & set(test // 2) for train, test in splits)


def test_copies_of_a_scan_are_one_person():
    codes = people_codes({"subject": ["a", "", "A ", ""]}, ["1", "2", "3", "3"])
    assert codes[0] == codes[2] == codes[3] != codes[1]


def test_whole_sites_can_be_held_out():
    assert [set(test // 60) for _, test in plan(hold_out="site").splits] == [{0}, {1}, {2}, {3}]


def test_a_difference_in_age_is_reported_and_matching_removes_it():
    def warnings(study):
        return demographics(study.columns, study.label, *study.groups)[1]

    assert [warning.split()[0] for warning in warnings(plan())] == ['"age"']
    for study in (plan(balance=True), matched := plan(match=["age", "sex"])):
        assert np.ptp(np.bincount(study.label.values[study.rows].astype(int))) == 0
    assert not warnings(matched)


def test_adjusting_removes_what_age_explains_and_keeps_the_rest():
    def auc(features, **options):
        study = plan(**options)
        return summarise(study.label, linear_baseline(study, "", features, silent), study.people)["auc"]

    noise = np.random.default_rng(1).standard_normal((COUNT, 5))
    assert auc(noise + AGE[:, None]) > 0.7
    assert auc(noise + AGE[:, None], adjust=["age", "sex"]) < 0.6
    assert auc(noise + AGE[:, None] + ILL[:, None], adjust=["age", "sex"]) > 0.85


@pytest.mark.parametrize(
    "options", [{"adjust": ["group"]}, {"hold_out": "subject"}, {"folds": 1}, {"match": ["height"]}]
)
def test_impossible_designs_are_refused(options):
    with pytest.raises(api.InputError):
        plan(**options)


MARKUP = "=<script>$\\frac$"


def test_a_keypoint_study_writes_a_whole_report_in_which_text_stays_text(database, demo, tmp_path, miss):
    cells = [MARKUP if cell == "patient" else cell for cell in database.columns["group"]]
    options = api.StudyOptions(folds=4, export_features=True)
    findings = api.evaluate_keypoints(
        replace(database, columns={"group": cells}), "group", atlas=demo.atlas, options=options
    )
    findings.save(tmp_path)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert list(metrics["methods"]) == ["default", "paper", "regional", "voxels"]
    assert metrics["methods"]["default"]["auc"] > 0.95
    assert set(metrics["curves"]) == {"keypoints_kept", "database_size"}
    assert findings.tables["regions"]["region"][0] == LESION_REGION
    assert miss(api.read_volume(tmp_path / "group_difference_map.nii.gz")) < 1.5 * LESION_RADIUS
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', page))
    rows = list(csv.DictReader((tmp_path / "predictions.csv").read_text().splitlines()))
    assert [row["id"] for row in rows] == database.ids
    assert rows[1]["actual"] == f"'{MARKUP}"
    assert len(np.load(tmp_path / "features.npz")["density"]) == len(database)


def test_an_hmax_study_runs_every_feature_set_without_the_template_subjects(cohort, demo, tmp_path, miss):
    settings, options = (
        api.HmaxSettings(templates=8, regions=["Upper_Parietal"]),
        api.StudyOptions(folds=3, export_features=True),
    )
    findings = api.evaluate_hmax(
        cohort.subset(range(16)),
        "group",
        demo.atlas,
        settings=settings,
        options=options,
        other_regions=["Lower_Frontal"],
    )
    findings.save(tmp_path)
    methods = findings.metrics["methods"]
    assert {name.split("-")[0] for name in methods if "-" in name} == {"FTM", "TM", "AP", "MaxT", "DR"}
    assert (methods["default"]["scans"], methods["paper"]["scans"], methods["DR-50-network"]["scans"]) == (
        16,
        14,
        14,
    )
    assert methods["default"]["auc"] > 0.95 > 0.8 > methods["default (other regions)"]["auc"]
    assert methods["default (other regions)"]["delong"]["z"] < 0
    assert findings.tables["regions"]["region"][0] == LESION_REGION
    assert miss(dict(findings.maps)["difference"]) < LESION_RADIUS


@pytest.fixture(params=["hmax", "keypoints"])
def evaluate(request, cohort, database, demo):
    """A quick study of either module, on some rows of the cohort with other columns."""

    def run(label, columns, rows=range(32), **options):
        options = api.StudyOptions(folds=4, quick=True, **options)
        if request.param == "hmax":
            return api.evaluate_hmax(
                replace(cohort, columns=columns).subset(rows), label, demo.atlas, options=options
            )
        kept = api.remove_subjects(replace(database, columns=columns), cohort.ids[len(rows) :])
        return api.evaluate_keypoints(kept, label, options=options)

    return run


def test_numbers_and_three_classes_are_learned(evaluate, cohort, tmp_path):
    loss = np.array(cohort.columns["loss"], float)
    findings = evaluate("loss", cohort.columns)
    assert findings.metrics["methods"]["default"]["mae"] < np.abs(loss - loss.mean()).mean() / 2
    findings.save(tmp_path / "numbers")
    grades = np.array(["healthy", "mild", "severe"])[np.digitize(loss, [1, np.median(loss[loss > 0])])]
    findings = evaluate("grade", {"grade": grades.tolist()})
    assert findings.metrics["methods"]["default"]["classes"]["healthy"]["recall"] > 0.9
    findings.save(tmp_path / "classes")
    assert len(list((tmp_path / "classes").glob("group_*_map.nii.gz"))) == 4


def test_shuffled_labels_are_at_chance(evaluate, cohort):
    aucs = [
        evaluate("group", cohort.columns, shuffle=True, seed=seed).metrics["methods"]["default"]["auc"]
        for seed in range(4)
    ]
    assert 0.3 < np.mean(aucs) < 0.68


def test_an_external_table_is_tested_and_its_people_leave_the_training_side(evaluate, cohort):
    findings = evaluate("group", cohort.columns, range(28), test=cohort.subset(range(26, 32)))
    ((train, test),) = findings.study.splits
    assert (len(train), len(test)) == (26, 6)
    assert findings.metrics["methods"]["default"]["auc"] == 1
