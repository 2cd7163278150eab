"""Changing a database that is on disk."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from brainpatterns import api
from brainpatterns.parallel import cache


@pytest.fixture
def saved(database, tmp_path, monkeypatch, tmp_path_factory):
    monkeypatch.setenv("BRAINPATTERNS_CACHE", str(tmp_path_factory.mktemp("emptied")))
    database.save(tmp_path / "db")
    return tmp_path / "db"


def without(path, id_):
    return api.remove_subjects(api.open_database(path), [id_])


def test_of_several_changes_at_once_one_takes_effect_and_the_rest_are_refused(saved, database):
    changes = [without(saved, id_) for id_ in database.ids[:3]]
    with ThreadPoolExecutor(3) as pool:
        errors = [job.exception() for job in [pool.submit(change.save, saved) for change in changes]]
    assert sum("changed by another run" in str(error) for error in errors) == 2
    assert api.open_database(saved).ids == changes[errors.index(None)].ids
    assert list(saved.parent.iterdir()) == [saved]


def test_an_addition_cannot_bring_back_someone_who_was_removed_meanwhile(saved, demo):
    grown, _ = api.add_subjects(api.open_database(saved), api.Cohort(["new"], [demo.patient]))
    without(saved, "sim001").save(saved)
    with pytest.raises(api.InputError, match="changed by another run"):
        grown.save(saved)


def test_one_line_of_changes_can_be_saved_again_and_again(saved):
    (fewer := without(saved, "sim001")).save(saved)
    api.remove_subjects(fewer, ["sim002"]).save(saved)
    assert len(api.open_database(saved)) == 30


@pytest.mark.skipif(sys.platform == "win32", reason="It needs links and modes.")
def test_rewriting_keeps_permissions_and_follows_links(saved):
    saved.chmod(0o640)
    (link := saved.with_name("link")).symlink_to(saved)
    without(link, "sim001").save(link)
    assert link.is_symlink() and len(api.open_database(saved)) == 31
    assert saved.stat().st_mode & 0o777 == 0o640


def test_a_database_that_is_in_use_does_not_cost_the_change(saved, monkeypatch):
    def in_use(*_):
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(os, "replace", in_use)
    with pytest.raises(api.InputError, match="kept as") as caught:
        without(saved, "sim001").save(saved)
    (kept,) = saved.parent.glob("db *")
    assert str(kept) in str(caught.value)
    assert [len(api.open_database(file)) for file in (saved, kept)] == [32, 31]


def test_python_cannot_save_over_a_file_of_the_users_either(database, model, tmp_path):
    (tmp_path / "mine").write_text("mine")
    for each in (database, model):
        with pytest.raises(api.InputError, match=r"is not a .* that BrainPatterns wrote"):
            each.save(tmp_path / "mine")
    assert (tmp_path / "mine").read_text() == "mine"


@pytest.mark.parametrize("name", ["Alice", "sim002"])
def test_a_person_leaves_with_every_scan_cell_and_cached_feature(database, saved, name):
    columns = {"born": ["1950-01-01"] * 2 + ["1960-01-01"] * 30}
    replace(database, persons=["alice"] * 2 + [""] * 30, columns=columns).save(saved)
    cache.cached("hers", lambda: {"features": database.sizes})
    (fewer := without(saved, name)).save(saved)
    left = api.open_database(saved)
    assert left.ids == database.ids[2:] and "sim001, sim002" in fewer.removal_notes[0]
    stored = str([left.persons, left.columns, left.outside_reference])
    assert not any(trace in stored for trace in ("alice", "1950", "sim002"))
    assert not list(cache.cache_folder().iterdir())


def test_a_scan_of_the_same_brain_under_another_name_leaves_too(database, cohort):
    twice, _ = api.add_subjects(database, api.Cohort(["again"], cohort.files[:1]))
    assert api.remove_subjects(twice, ["sim001"]).ids == database.ids[1:]


def test_a_share_of_the_reference_is_owned_up_to(saved, database):
    assert len(database.outside_reference) == 32 - 12
    assert "share of the reference, if any, stays" in without(saved, "sim001").removal_notes[1]
    assert "no share" in without(saved, "sim002").removal_notes[1]
