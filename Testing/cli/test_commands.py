import json
import subprocess
import sys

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
    assert (tmp_path / "o" / "predictions.csv").read_text().startswith("id,predicted,low,high,")
    assert (tmp_path / "o" / "new_patient_map.nii.gz").exists()
    run("hmax train --controls-only --out m", *cohort)
    run("hmax predict m --out z --no-maps", demo.patient)
    assert [file.name for file in (tmp_path / "z").iterdir()] == ["predictions.csv"]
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
