import csv
import json
import re
from dataclasses import replace

import numpy as np
import pytest

from brainpatterns import api
from brainpatterns.demo.phantom import LESION_RADIUS, LESION_REGION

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
    rows = list(csv.DictReader((tmp_path / "predictions.csv").read_text("utf-8-sig").splitlines()))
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
    assert {name.split("-")[0] for name in methods if name not in findings.titles} == {
        "FTM",
        "TM",
        "AP",
        "MaxT",
        "DR",
    }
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
