"""Filling an output folder costs nothing but the same scans' old results."""

import json
import os
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from brainpatterns import api
from brainpatterns.io.output_folder import filling

A, B = {"a": "hash of a"}, {"b": "hash of b"}
posix = pytest.mark.skipif(sys.platform == "win32", reason="It needs links and modes.")


def fill(out, scans, files, task="predict", record="run.json", meanwhile=lambda: None, **options):
    with filling(out, **options) as folder:
        folder.claim(task, scans, files, record=record)
        for name, text in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
        meanwhile()


def held(out):
    files = [file for file in out.rglob("*") if file.is_file() and not file.name.endswith("run.json")]
    return {file.relative_to(out).as_posix(): file.read_text() for file in files}


def put(out, files):
    for name, text in files.items():
        (out / name).write_text(text)


def open_in_excel(monkeypatch, path):
    """As on Windows, where it can be neither renamed nor replaced."""
    replace = os.replace

    def guarded(source, target):
        if path in (Path(source), Path(target)):
            raise PermissionError(13, "The process cannot access the file")
        replace(source, target)

    monkeypatch.setattr(os, "replace", guarded)


def test_a_rerun_replaces_its_results_whole_and_leaves_the_users_files(tmp_path):
    fill(tmp_path, A, {"table": "old", "figures/stale": "old"})
    put(tmp_path, {"notes": "mine"})
    fill(tmp_path, A | B, {"table": "new"})
    assert held(tmp_path) == {"table": "new", "notes": "mine"}


@pytest.mark.parametrize(
    ("scans", "task", "edit", "message"),
    [
        (B, "predict", {}, "other scans: a"),
        ({"a": "a namesake's hash"}, "predict", {}, "other scans: a"),
        (A, "evaluate", {}, "another task"),
        (A, "predict", {"map": "annotated"}, "edited: map"),
    ],
)
def test_other_results_are_refused_before_the_work_unless_replaced(tmp_path, scans, task, edit, message):
    fill(tmp_path, A, {"table": "old", "map": "old"})
    put(tmp_path, edit)
    before = held(tmp_path)
    with pytest.raises(api.InputError, match=f"{message}.*`replace`") as caught:
        fill(tmp_path, scans, {"table": "new"}, task, meanwhile=pytest.fail)
    assert str(tmp_path) in str(caught.value) and held(tmp_path) == before
    fill(tmp_path, scans, {"table": "new"}, task, replace=True)
    assert held(tmp_path) == {"table": "new"}


@pytest.mark.parametrize("name", ["predictions.csv", "run.json"])
def test_a_file_of_the_users_is_never_replaced(tmp_path, name):
    put(tmp_path, {name: "mine"})
    with pytest.raises(api.InputError, match=f"holds {name}"):
        fill(tmp_path, A, {"predictions.csv": "new"}, replace=True, meanwhile=pytest.fail)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(name, "mine")]


def test_an_earlier_result_that_is_now_an_input_stays(tmp_path):
    fill(tmp_path, A, {"table": "old", "aligned": "old"})
    with pytest.raises(api.InputError, match="replace the input"):
        fill(tmp_path, A, {"table": "new"}, inputs=[tmp_path / "table"], replace=True)
    fill(tmp_path, {"b": tmp_path / "aligned"}, {"table": "new"}, replace=True)
    assert held(tmp_path) == {"table": "new", "aligned": "old"}


def test_sets_with_their_own_records_share_a_folder(tmp_path):
    fill(tmp_path, A, {"a_map": "1", "a_table": "1"}, record="a_run.json")
    fill(tmp_path, B, {"b_map": "2"}, record="b_run.json")
    fill(tmp_path, A, {"a_map": "3"}, record="a_run.json")
    assert held(tmp_path) == {"a_map": "3", "b_map": "2"}


def test_a_record_cannot_have_files_deleted_outside_its_folder(tmp_path):
    put(tmp_path, {"outside": "mine"})
    fill(tmp_path / "out", A, {"table": "old"})
    record = json.loads((tmp_path / "out/run.json").read_text())
    record["files"] |= dict.fromkeys(["../outside", str(tmp_path / "outside")])
    put(tmp_path / "out", {"run.json": json.dumps(record)})
    fill(tmp_path / "out", A, {"table": "new"}, replace=True)
    assert held(tmp_path) == {"outside": "mine", "out/table": "new"}


def test_a_run_that_stops_changes_nothing(tmp_path):
    def stop():
        raise api.Cancelled

    fill(tmp_path / "used", A, {"table": "old"})
    for name in ("used", "fresh"):
        with pytest.raises(api.Cancelled):
            fill(tmp_path / name, A, {"table": "new"}, meanwhile=stop)
    assert held(tmp_path) == {"used/table": "old"} and list(tmp_path.iterdir()) == [tmp_path / "used"]


@pytest.mark.parametrize("mishap", ["open in Excel", "another run", "a failing disk"])
def test_a_finished_run_that_cannot_move_in_is_kept_whole_beside_the_old(tmp_path, monkeypatch, mishap):
    move = shutil.move

    def failing(source, target):
        if Path(target).name == "table":
            raise OSError(5, "Input/output error")
        move(source, target)

    old, new = {"map": "old", "table": "old"}, {"map": "new", "table": "new"}
    meanwhile = {
        "open in Excel": lambda: open_in_excel(monkeypatch, tmp_path / "table"),
        "another run": lambda: fill(tmp_path, B, old, replace=True),
        "a failing disk": lambda: monkeypatch.setattr(shutil, "move", failing),
    }[mishap]
    fill(tmp_path, A, old)
    with pytest.raises(api.InputError, match="are kept in") as caught:
        fill(tmp_path, A, new, meanwhile=meanwhile)
    (kept,) = tmp_path.glob("results *")
    assert str(kept) in str(caught.value)
    assert held(tmp_path) == old | {f"{kept.name}/{name}": text for name, text in new.items()}


def test_a_file_that_is_open_already_is_named_before_the_work(tmp_path, monkeypatch):
    fill(tmp_path, A, {"table": "old"})
    open_in_excel(monkeypatch, tmp_path / "table")
    with pytest.raises(api.InputError, match=r"table cannot be replaced.*Excel"):
        fill(tmp_path, A, {"table": "new"}, meanwhile=pytest.fail)


@pytest.mark.skipif(sys.platform != "win32", reason="Only Windows keeps an open file from being replaced.")
def test_a_file_that_is_really_open_costs_neither_run(tmp_path):
    fill(tmp_path, A, {"table": "old"})
    with ExitStack() as excel, pytest.raises(api.InputError, match=r"Excel.*kept in"):
        fill(
            tmp_path, A, {"table": "new"}, meanwhile=lambda: excel.enter_context((tmp_path / "table").open())
        )
    assert sorted(held(tmp_path).values()) == ["new", "old"]


@posix
def test_a_rerun_keeps_permissions_and_follows_links(tmp_path):
    out = tmp_path / "out"
    fill(out, A, {"table": "old"})
    (out / "table").rename(tmp_path / "moved").chmod(0o600)
    (out / "table").symlink_to(tmp_path / "moved")
    fill(out, A, {"table": "new"})
    assert (out / "table").is_symlink() and held(tmp_path) == {"moved": "new", "out/table": "new"}
    assert (tmp_path / "moved").stat().st_mode & 0o777 == 0o600


def test_a_batch_of_the_first_release_is_known_by_its_table(tmp_path):
    table = "id,predicted,score,fit,moved\na,1,1,1,no\n"
    put(tmp_path, {"predictions.csv": table, "a_map.nii.gz": "", "metrics.json": '{"methods": {}}'})
    put(tmp_path, {"reference.nii.gz": "mine"})
    with pytest.raises(api.InputError, match="other scans: a"):
        fill(tmp_path, B, {"predictions.csv": "new"})
    fill(tmp_path, A, {"predictions.csv": "new"})
    assert held(tmp_path) == {"predictions.csv": "new", "reference.nii.gz": "mine"}


def test_a_study_of_the_first_release_is_known_by_its_metrics(tmp_path):
    metrics = json.dumps({"software": "0.1.0", "module": "BrainHMAX", "methods": {}})
    put(tmp_path, {"predictions.csv": "id,predicted,actual,fold\na,1,1,1\n", "metrics.json": metrics})
    put(tmp_path, {"group_x_map.nii.gz": "", "report.html": "", "features.csv": "mine"})
    os.utime(tmp_path / "features.csv", (0, 0))
    fill(tmp_path, A, {"report.html": "new"}, "evaluate")
    assert held(tmp_path) == {"report.html": "new", "features.csv": "mine"}


@pytest.mark.parametrize("recorded", [True, False])
def test_a_smaller_demo_cohort_replaces_a_larger(tmp_path, recorded):
    api.write_demo_cohort(tmp_path, people=2)
    if not recorded:
        (tmp_path / "simulated.json").unlink()
    api.write_demo_cohort(tmp_path, people=1)
    assert [file.name for file in (tmp_path / "scans").iterdir()] == ["sim001.nii.gz"]
