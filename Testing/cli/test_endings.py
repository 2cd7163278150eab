"""Whatever goes wrong, a command ends with a sentence."""

import os
import subprocess
import sys

import pytest

from brainpatterns import api
from brainpatterns.cli.main import main
from brainpatterns.evaluation import batch
from brainpatterns.preprocess import recipe, reference

LONG = "x" * 300


@pytest.fixture
def predict(model, demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("model")
    return ["hmax", "predict", "model", str(demo.patient), str(demo.control), "--out", "out"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--out", LONG], LONG),
        (["--transform", LONG], LONG),
        (["--transform", ""], "--transform is empty"),
        (["--out", ""], "--out is empty"),
        (["--covariate", ""], "--covariate is empty"),
        (["--workers", "1" + "0" * 400], "must be a whole number"),
    ],
    ids=range(6),
)
def test_an_odd_option_gives_one_line(predict, capsys, words, message):
    assert main([*predict, *words]) == 1
    (line,) = capsys.readouterr().err.strip().splitlines()
    assert message in line


def test_a_value_of_the_wrong_kind_is_named():
    with pytest.raises(api.InputError, match="`threshold` is '5', but must be a number"):
        api.LabelChoice("age", threshold="5")
    with pytest.raises(api.InputError, match="`regions` is 5, but must be a list"):
        api.HmaxSettings(regions=5)


def test_a_list_of_regions_that_is_only_commas_is_refused(demo):
    with pytest.raises(api.InputError, match="has no region"):
        api.read_atlas(demo.atlas).select([","])


def without_memory_for(scan, function):
    def failing(volume, *arguments):
        if volume.name == scan.name:
            raise MemoryError
        return function(volume, *arguments)

    return failing


def test_a_batch_goes_on_past_a_scan_that_is_too_large(predict, demo, capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(recipe, "place", without_memory_for(demo.patient, recipe.place))
    assert main([*predict, "--no-cache"]) == 1
    assert f"{demo.patient.name} is too large for the memory" in capsys.readouterr().err
    assert "new_control" in (tmp_path / "out" / "predictions.csv").read_text("utf-8-sig")


def test_a_batch_goes_on_past_a_map_that_is_too_large(predict, capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(
        batch, "write_volume", lambda volume, path: bytes(2**62 * ("new_patient" in str(path)))
    )
    assert main(predict) == 1
    assert "new_patient was not used" in capsys.readouterr().err
    assert "new_control" in (tmp_path / "out" / "predictions.csv").read_text("utf-8-sig")


def test_training_goes_on_past_a_scan_that_is_too_large(cohort, monkeypatch):
    for module, name in ((recipe, "place"), (reference, "working_copy")):
        monkeypatch.setattr(module, name, without_memory_for(cohort.files[0], getattr(module, name)))
    _, log = api.train_hmax(cohort.subset(range(8)), "group", run=api.Run(workers=1, cache=False))
    assert list(log.failures) == [cohort.ids[0]]


def test_a_lack_of_memory_elsewhere_gives_one_line(capsys, monkeypatch):
    monkeypatch.setattr("brainpatterns.cli.common.cache", lambda options: bytes(2**62))
    assert main(["cache"]) == 1
    assert "not enough memory" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="Windows reports a closed pipe as an invalid argument")
def test_output_that_nobody_reads_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "brainpatterns", "cache"]
    assert subprocess.run(command, stdout=writer, stderr=subprocess.PIPE).stderr == b""
    os.close(writer)
