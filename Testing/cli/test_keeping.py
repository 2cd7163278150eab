"""No command costs the user a file."""

import shutil
from pathlib import Path

import pytest

from brainpatterns import api
from brainpatterns.cli.main import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch, demo, model, database):
    monkeypatch.chdir(tmp_path)
    model.save("model")
    database.save("db")
    names = {"TABLE": demo.table, "SCAN": demo.patient}

    def command(line, status=0):
        assert main([str(names.get(word, word)) for word in line.split()]) == status
        return "".join(capsys.readouterr())

    return command


def contents():
    return {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    ("line", "victim"),
    [
        ("hmax predict model SCAN --save-aligned --replace --out .", "reference.nii.gz"),
        ("keypoints predict db SCAN --label group --out .", "new_patient_map.nii.gz"),
        ("hmax evaluate TABLE --label group --out .", "groups.csv"),
        ("keypoints evaluate db --label group --out .", "report.html"),
        ("demo --out .", "cohort.csv"),
        ("demo --out .", "demo.bpkeys"),
        ("hmax train TABLE --label group --out scan.nii", "scan.nii"),
        ("keypoints extract SCAN --out theirs.key", "theirs.key"),
        ("hmax train TABLE --label group --out db", "db"),
        ("keypoints build TABLE --out model", "model"),
        ("calibrate model TABLE --out ./model", "model"),
    ],
)
def test_a_file_in_the_way_is_named_before_the_work(run, monkeypatch, line, victim):
    if not Path(victim).exists():
        Path(victim).write_text("# featExtract 1.1")
    before = contents()
    monkeypatch.setattr(api.Run, "map", lambda *_: pytest.fail("The work began."))
    assert victim in run(line, status=1)
    assert contents() == before


def test_a_batch_tells_a_rerun_from_a_namesake(run, demo):
    shutil.copy(demo.patient, "T1.nii.gz")
    run("hmax predict model T1.nii.gz --tables --out o")
    run("hmax predict model T1.nii.gz --no-maps --out o")
    assert sorted(file.name for file in Path("o").iterdir()) == ["predictions.csv", "run.json"]
    shutil.copy(demo.control, "T1.nii.gz")
    assert "(--replace)" in run("hmax predict model T1.nii.gz --out o", status=1)
    assert '"control"' in run("hmax predict model T1.nii.gz --replace --out o")


def test_mending_a_scan_that_failed_is_a_rerun(run, demo):
    Path("bad.nii.gz").write_text("cut off")
    run("hmax predict model SCAN bad.nii.gz --out o", status=1)
    shutil.copy(demo.control, "bad.nii.gz")
    run("hmax predict model SCAN bad.nii.gz --out o")
    assert Path("o/bad_map.nii.gz").exists()


def test_a_study_of_another_label_is_a_rerun_and_one_of_other_scans_is_not(run, cohort):
    run("hmax evaluate TABLE --label group --quick --folds 2 --out e")
    run("hmax evaluate TABLE --label loss --where loss<58 --quick --folds 2 --out e")
    assert not list(Path("e").rglob("*patient*"))
    fewer = api.evaluate_hmax(cohort.subset(range(16)), "group", options=api.StudyOptions(2, quick=True))
    with pytest.raises(api.InputError, match="other scans: sim017"):
        fewer.save("e")
    fewer.save("e", replace=True)
    assert "sim017" not in Path("e/predictions.csv").read_text()
