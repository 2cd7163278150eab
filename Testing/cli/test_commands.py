import json
import subprocess
import sys
from dataclasses import replace

import pytest

from brainpatterns import api
from brainpatterns.cli.main import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(*words, status=0):
        assert main([*words[0].split(), *map(str, words[1:])]) == status
        return capsys.readouterr()

    return command


def test_the_demo_draws_both_maps(run, tmp_path, miss):
    shown = run("demo --out here").out
    assert shown.count('A new patient: This scan most resembles the "patient"') == 2
    for name in ("BrainHMAX", "KeypointKDE"):
        assert (tmp_path / "here" / f"{name}_map.png").read_bytes().startswith(b"\x89PNG")
        assert miss(api.read_volume(tmp_path / "here" / f"{name}_map.nii.gz")) < 11


def test_hmax_commands(run, demo, tmp_path):
    cohort = (demo.table, "--atlas", demo.atlas)
    assert "taken as numbers" in run("hmax train --label loss --out m", *cohort).out
    assert "The estimated loss is" in run("hmax predict m --out o", demo.patient).out
    assert (tmp_path / "o" / "predictions.csv").read_text("utf-8-sig").startswith("id,predicted,low,high,")
    assert (tmp_path / "o" / "new_patient_map.nii.gz").exists()
    run("hmax train --controls-only --out m", *cohort)
    run("hmax predict m --out z --no-maps", demo.patient)
    assert sorted(file.name for file in (tmp_path / "z").iterdir()) == ["predictions.csv", "run.json"]
    assert "z_Upper_Parietal_L" in (tmp_path / "z" / "predictions.csv").read_text()
    run("hmax evaluate --label loss --threshold 10 --where loss<58 --quick --folds 3 --out e", *cohort)
    assert json.loads((tmp_path / "e" / "metrics.json").read_text())["methods"]["default"]["auc"] > 0.95


def test_keypoint_commands(run, demo, tmp_path):
    run("keypoints extract --out p.key", demo.patient)
    assert len(api.read_key_file(tmp_path / "p.key")) == len(
        api.extract_keypoints(api.read_volume(demo.patient))
    )
    run("keypoints build --out db", demo.table)
    run("keypoints remove db sim001")
    (tmp_path / "more.csv").write_text(f"id,file,Group\nnew,{demo.control},control\n", encoding="utf-8")
    run("keypoints add db more.csv")
    assert "32 subjects" in run("keypoints info db").out
    shown = run("keypoints predict db --label group --out o", demo.patient, "absent.nii", status=1)
    assert 'resembles the "patient"' in shown.out
    assert "absent was not used" in shown.err
    run("keypoints evaluate db --label group --method paper --quick --folds 3 --out e")
    assert json.loads((tmp_path / "e" / "metrics.json").read_text())["method"] == "paper"


def test_a_keypoint_model_is_trained_shown_and_applied(run, demo, database, tmp_path):
    replace(database, columns=database.columns | {"age": [str(60 + n % 7) for n in range(32)]}).save(
        tmp_path / "db"
    )
    assert "cannot recognise" in run("keypoints train db --label group --adjust age --out m").out
    assert "32 scans of 32 people (16 control, 16 patient)" in run("models m").out
    assert "(--covariate)" in run("keypoints predict m --out o", demo.patient, status=1).err
    shown = run(
        "keypoints predict m --covariate age=63 --out o --tables --atlas", demo.atlas, demo.patient
    ).out
    assert 'Allowing for age, this scan most resembles the "patient"' in shown
    assert json.loads((tmp_path / "o" / "run.json").read_text())["model"]["file"] == "m"
    assert (
        "--label cannot change it"
        in run("keypoints predict m --label loss --out o", demo.patient, status=1).err
    )
    assert "(--label)" in run("keypoints predict db --out o", demo.patient, status=1).err
    assert "is a KeypointKDE model" in run("hmax predict m --out o", demo.patient, status=1).err


def test_holding_out_prints_a_figure_for_each_site(run, cohort, tmp_path):
    rows = zip(cohort.files, cohort.columns["group"], "AABB" * 8, strict=True)
    (tmp_path / "t.csv").write_text(
        "\n".join(["file,group,lab", *(",".join(map(str, row)) for row in rows)]), "utf-8"
    )
    shown = run("hmax evaluate t.csv --label group --hold-out lab --quick --out e").out
    assert "lab A, 16 scans: The AUC is" in shown and "lab B, 16 scans" in shown
    assert "needs an atlas" in run("hmax train t.csv --label group --regions Angular --out m", status=1).err


def test_bad_input_gives_one_message_and_leaves_the_old_file(run, demo, tmp_path):
    (tmp_path / "old").write_text("precious")
    (tmp_path / "t.csv").write_text("id,file\na,absent.nii\n")
    for words in (
        "keypoints build t.csv --out old",
        "keypoints extract t.csv --out old",
        "keypoints build t.csv --out t.csv",
        "hmax predict old t.csv --out o",
    ):
        assert len(run(words, status=1).err.strip().splitlines()) == 1
    assert (tmp_path / "old").read_text() == "precious"
    assert sorted(file.name for file in tmp_path.iterdir()) == ["old", "t.csv"]


def test_the_cache_can_be_shown_and_cleared(run, demo, tmp_path, monkeypatch, model):
    monkeypatch.setenv("BRAINPATTERNS_CACHE", str(tmp_path))
    api.predict(model, demo.patient)
    assert len(list(tmp_path.rglob("*.npz"))) == 1
    assert str(tmp_path) in run("cache --clear").out
    assert not list(tmp_path.rglob("*.npz"))


def test_help_loads_nothing_heavy():
    script = "import sys, brainpatterns.cli.main as m; m.make_parser(); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
