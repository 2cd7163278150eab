"""Getting AAL, from a server on loopback that holds a stand-in for it."""

import io

import pytest
from stand_ins import aal_labelmap, aal_server, archive, makers_archive

from brainpatterns import api
from brainpatterns.atlas import getting
from brainpatterns.atlas.aal import AAL_CODES
from brainpatterns.cli.main import main


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    with aal_server() as running:
        monkeypatch.setenv("BRAINPATTERNS_AAL_ADDRESS", running.address)
        monkeypatch.setenv("BRAINPATTERNS_DATA", str(tmp_path / "kept"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield running


@pytest.mark.parametrize(("typed", "status"), [("y\n", 0), ("Yes\n", 0), ("\n", 1), ("no\n", 1), ("", 1)])
def test_the_command_downloads_only_with_consent(server, monkeypatch, capsys, tmp_path, typed, status):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    assert main(["get-aal"]) == status
    assert "127.0.0.1" in capsys.readouterr().out
    assert server.asked == (tmp_path / "kept").exists() == 1 - status


@pytest.mark.parametrize(("name", "scan"), [("fdg-ad-pattern", "builtin:fdg"), ("t1-age", "builtin:t1")])
def test_once_it_is_kept_the_ready_made_models_name_its_regions(name, scan):
    with pytest.raises(api.InputError, match="get-aal"):
        api.read_atlas("builtin:aal")
    scan = api.read_volume(scan)
    before = api.predict(api.load_model(f"builtin:{name}"), scan)
    assert main(["get-aal", "--yes"]) == 0
    after = api.predict(api.load_model(f"builtin:{name}"), scan)
    assert api.read_atlas("builtin:aal").names == AAL_CODES.names
    assert "Left parietal lobe" in before.tables["regions"]["name"] and "approximate" in before.notes[-1]
    assert "Left angular gyrus" in after.tables["regions"]["name"] and after.notes == before.notes[:-1]
    assert after.verdict.score == before.verdict.score
    totals = [sum(each.tables["regions"]["evidence"]) for each in (before, after)]
    assert totals[0] == pytest.approx(totals[1], abs=1e-3)


def test_a_model_that_is_saved_again_does_not_take_aal_with_it(tmp_path):
    api.get_aal()
    api.load_model("builtin:fdg-ad-pattern").save(tmp_path / "copy.bphmax")
    assert len(api.load_model(tmp_path / "copy.bphmax").features.regions.names) == 16


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (lambda: {"status": 404}, "could not be downloaded.*browser"),
        (lambda: {"content": b"<html>Sign in to the guest network</html>"}, "not the whole archive.*browser"),
        (lambda: {"content": makers_archive()[:9000], "withheld": 500}, "browser"),
        (lambda: {"content": archive({"aal/readme.txt": b"AAL"})}, "not the whole archive"),
        (
            lambda: {"content": archive({"aal/atlas/AAL.nii": aal_labelmap(mirrored=True)})},
            "not the AAL atlas",
        ),
    ],
)
def test_anything_else_is_refused_and_what_was_kept_stays(server, tmp_path, reply, words):
    api.get_aal()
    kept = (tmp_path / "kept" / "AAL.nii.gz").read_bytes()
    vars(server).update(reply())
    with pytest.raises(api.InputError, match=words):
        api.get_aal()
    assert [file.read_bytes() for file in (tmp_path / "kept").iterdir()] == [kept]


def test_a_download_that_is_far_too_large_is_given_up(monkeypatch):
    monkeypatch.setattr(getting, "_LARGEST_BYTES", 1000)
    with pytest.raises(api.InputError, match="far larger"):
        api.get_aal()


def test_offline_it_explains_the_way_by_hand_which_works(server, tmp_path, capsys):
    server.shutdown()
    server.server_close()
    assert main(["get-aal", "--yes"]) == 1
    assert "brainpatterns get-aal FILE" in capsys.readouterr().err
    for name, content in {"aal_for_SPM12.tar.gz": makers_archive(), "ROI_MNI_V4.nii": aal_labelmap()}.items():
        (tmp_path / name).write_bytes(content)
        assert main(["get-aal", str(tmp_path / name)]) == 0
        assert api.read_atlas("builtin:aal").scheme == "AAL"
        (tmp_path / "kept" / "AAL.nii.gz").unlink()
