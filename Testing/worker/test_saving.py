"""The panels' tasks keep what the command line keeps."""

import pytest

from brainpatterns import api
from brainpatterns.worker import common, keypoints
from brainpatterns.worker.context import Context


@pytest.fixture
def context(tmp_path_factory):
    return Context(tmp_path_factory.mktemp("task"), {"workers": 1}, lambda message: None)


def test_a_staged_batch_is_checked_against_the_real_folder(context, model, demo, tmp_path):
    def classify(scan, **options):
        with context.staged_folder(tmp_path, **options) as staging:
            api.predict_batch(model, [scan], staging, run=context.run)

    classify(demo.control)
    with pytest.raises(api.InputError, match="other scans: new_control") as caught:
        classify(demo.patient)
    assert "kept in" not in str(caught.value)
    classify(demo.patient, replace=True)
    assert {file.name.split("_")[1] for file in tmp_path.glob("new_*")} == {"patient"}


def test_cancelling_at_the_last_moment_writes_nothing(tmp_path):
    def report(message):
        if message.get("progress", [""])[0] == "Saving":
            raise api.Cancelled

    with pytest.raises(api.Cancelled):
        common.demo(Context(tmp_path, {}, report), str(tmp_path / "demo"), 1)
    assert not list(tmp_path.iterdir())


def test_a_key_file_replaces_only_its_like(context, demo, tmp_path):
    for _ in range(2):
        keypoints.extract(context, demo.patient, tmp_path / "own.key")
    (tmp_path / "theirs.key").write_text("# featExtract 1.1")
    with pytest.raises(api.InputError, match=r"theirs\.key exists"):
        keypoints.extract(context, demo.patient, tmp_path / "theirs.key")


def test_removing_says_what_stays_and_notices_another_change(context, database, tmp_path, monkeypatch):
    monkeypatch.setenv("BRAINPATTERNS_CACHE", str(tmp_path))
    database.save(path := tmp_path / "db")
    assert "share of the reference" in str(keypoints.remove(context, path, ["sim001"]))
    racing = Context(tmp_path, {}, lambda message: "progress" in message and database.save(path))
    with pytest.raises(api.InputError, match="changed by another run"):
        keypoints.remove(racing, path, ["sim002"])
