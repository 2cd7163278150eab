"""Adding subjects to a database that is large enough to be appended to."""

import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brainpatterns import api
from brainpatterns.geometry.volume import Grid
from brainpatterns.io import growing, storage
from brainpatterns.keypoints import forest, survey
from brainpatterns.keypoints.counts import neighbour_lists
from brainpatterns.keypoints.database import KIND, Database
from brainpatterns.keypoints.neighbours import Index, Points
from brainpatterns.keypoints.sift.points import Keypoints
from brainpatterns.preprocess import recognition
from brainpatterns.worker import keypoints as panel
from brainpatterns.worker.context import Context

BUILT, EVERYONE, SIZE = survey.FEWEST_SURVEYED, 76, 400
GRID = Grid((100, 100, 100), np.eye(4))
RUN = api.Run(workers=1, cache=False)


def ranks(values):
    return values.argsort(axis=1).argsort(axis=1).astype(np.uint8)


def write_person(path, seed, shift=0.0, noise=0.0):
    """Everyone has the same keypoints, each a little differently. `noise` is a rescan's."""
    common, own, again = (np.random.default_rng(each) for each in ([0], [1, seed], [2, seed]))

    def drawn(width, personal):
        return personal * (own.normal(size=(SIZE, width)) + noise * again.normal(size=(SIZE, width)))

    keypoints = Keypoints(
        position=np.clip(common.uniform(15, 75, (SIZE, 3)) + drawn(3, 1.5) + shift, 1, 98).astype(np.float32),
        scale=own.uniform(2, 6, SIZE).astype(np.float32),
        is_maximum=np.arange(SIZE) % 2 == 0,
        descriptor=ranks(common.normal(size=(SIZE, 64)) + drawn(64, 0.7)),
        eigenvalues=np.ones((SIZE, 3), np.float32),
        orientation=np.tile(np.eye(3, dtype=np.float32), (SIZE, 1, 1)),
    )
    api.write_key_file(path, keypoints, GRID)
    return path


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    """The last is a rescan of the fourth."""
    folder = tmp_path_factory.mktemp("people")
    files = [write_person(folder / f"{n}.key", n) for n in range(EVERYONE - 1)]
    files.append(write_person(folder / "again.key", 3, noise=0.2))
    return api.Cohort([f"id{n}x" for n in range(EVERYONE)], files, {"group": ["a", "b"] * (EVERYONE // 2)})


@pytest.fixture(scope="module")
def built(people, tmp_path_factory):
    path = tmp_path_factory.mktemp("built") / "db"
    api.build_database(people.subset(range(BUILT)), run=RUN)[0].save(path)
    return path


@pytest.fixture
def saved(built, tmp_path, monkeypatch, tmp_path_factory):
    monkeypatch.setenv("BRAINPATTERNS_CACHE", str(tmp_path_factory.mktemp("emptied")))
    return Path(shutil.copy(built, tmp_path))


def with_more(path, cohort):
    return api.add_subjects(api.open_database(path), cohort, RUN)[0]


def test_one_at_a_time_gives_the_database_that_is_built_together(saved, people):
    for row in range(BUILT, EVERYONE):
        grown, log = api.add_subjects(api.open_database(saved), people.subset([row]), RUN)
        grown.save(saved)
    assert "id3x = id75x" in log.notes[-1]
    grown, whole = api.open_database(saved), api.build_database(people, run=RUN)[0]
    assert len(grown.parts) == 1 + EVERYONE - BUILT
    assert (grown.key, grown.ids, grown.columns) == (whole.key, whole.ids, whole.columns)
    assert grown.summary == whole.summary and grown.weight == pytest.approx(whole.weight, rel=0.03)
    same_weight = replace(whole, parts=(replace(whole.parts[0], weight=grown.weight),))
    lists = [neighbour_lists(each, whole.points(0), whole.people != 0, 1) for each in (grown, same_weight)]
    assert np.mean(lists[0] == lists[1]) > 0.999
    stranger = write_person(saved.with_name("stranger.key"), 999)
    first, second = (
        api.predict(api.KeypointClassifier(each, "group", run=RUN), stranger, with_map=False).verdict.score
        for each in (grown, whole)
    )
    assert first == pytest.approx(second, abs=1e-3)


def test_scans_too_are_appended_and_recognised(database, cohort, tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "FEWEST_SURVEYED", 30)
    survey.with_brains(Database.assemble(database.space, database.entries(range(30)), True)).save(
        tmp_path / "db"
    )
    grown = api.open_database(tmp_path / "db")
    for entry in database.entries([30, 31]):
        (grown := survey.with_brains(grown.extended([entry]))).save(tmp_path / "db")
    grown = api.open_database(tmp_path / "db")
    assert (len(grown.parts), grown.key, grown.summary) == (3, database.key, database.summary)
    for name in ("weak", "copy/weak", "thumbnail", "quality", "cuts"):
        np.testing.assert_array_equal(grown.measured(31)[name], database.measured(31)[name])
    scan = api.read_volume(cohort.files[31])
    noise = 1 + 0.02 * np.random.default_rng(0).standard_normal(scan.array.shape)
    api.write_volume(replace(scan, array=scan.array * noise), tmp_path / "again.nii")
    _, log = api.add_subjects(grown, api.Cohort(["again"], [tmp_path / "again.nii"]))
    assert "sim032 = again" in log.notes[-1]


@pytest.mark.parametrize("way", ["python", "panel"])
def test_adding_reads_and_writes_little_however_large_the_database(saved, people, monkeypatch, way):
    small, large = api.open_database(saved), saved.with_name("large")
    entries = (
        replace(entry, id=f"{entry.id}{n}") for n in range(10) for entry in small.entries(range(BUILT))
    )
    survey.with_brains(Database.assemble(small.space, entries, True)).save(large)
    (table := saved.with_name("one.csv")).write_text(
        f"id,file\nnew,{people.files[BUILT]}\n", encoding="utf-8"
    )
    read, counts, reader = {}, [], growing.Snapshot.read
    monkeypatch.setattr(
        growing.Snapshot, "read", lambda *given: (counts.append(len(content := reader(*given))), content)[1]
    )
    for path in (saved, large):
        before = path.read_bytes()
        if way == "panel":
            panel.add(Context(saved.parent, {"workers": 1}, lambda message: None), path, {"table": table})
        else:
            with_more(path, table).save(path)
        read[path], counts[:] = sum(counts), []
        assert path.read_bytes().startswith(before[growing.START :], growing.START)
        assert path.stat().st_size - len(before) < 130 * SIZE
    assert read[large] - read[saved] < 1200 * 9 * BUILT


def test_a_database_that_was_never_opened_is_appended_to_once_saved(people, tmp_path):
    database = api.build_database(people.subset(range(BUILT)), run=RUN)[0]
    database.save(path := tmp_path / "db")
    file = path.stat().st_ino
    for row in (BUILT, BUILT + 1):
        (database := api.add_subjects(database, people.subset([row]), RUN)[0]).save(path)
    assert (path.stat().st_ino, api.open_database(path).ids) == (file, people.ids[: BUILT + 2])


def test_of_several_additions_at_once_one_takes_effect_and_the_rest_are_refused(saved, people):
    reader = api.open_database(saved)
    changes = [with_more(saved, people.subset([BUILT + n])) for n in range(3)]
    with ThreadPoolExecutor(3) as pool:
        errors = [job.exception() for job in [pool.submit(change.save, saved) for change in changes]]
    assert sum("changed by another run" in str(error) for error in errors) == 2
    assert api.open_database(saved).ids == changes[errors.index(None)].ids
    assert list(saved.parent.iterdir()) == [saved]
    reader.check()
    assert len(reader.index.points) == BUILT * SIZE


def test_an_addition_can_be_saved_once_the_disk_has_room_again(saved, people, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    grown = with_more(saved, people.subset([BUILT]))
    with monkeypatch.context() as patch, pytest.raises(api.InputError, match="No space left"):
        patch.setattr(os, "fsync", full)
        grown.save(saved)
    assert len(api.open_database(saved)) == BUILT
    grown.save(saved)
    assert api.open_database(saved).ids == grown.ids


def test_new_columns_are_appended_and_edited_cells_are_not_lost(saved, people):
    with_more(saved, replace(people.subset([BUILT]), columns={"GROUP": ["c"], "age": ["70"]})).save(saved)
    grown = with_more(saved, people.subset([BUILT + 1]))
    assert grown.columns["age"] == [""] * BUILT + ["70", ""] and grown.columns["group"][BUILT] == "c"
    edited = replace(grown, columns=grown.columns | {"age": ["1"] * len(grown)})
    edited.save(copy := saved.with_name("copy"))
    assert api.open_database(copy).columns == edited.columns
    grown.save(copy)
    assert api.open_database(copy).columns == grown.columns


def test_a_misfit_is_left_out_of_an_addition(saved, people):
    stray = api.Cohort(["stray"], [write_person(saved.with_name("stray.key"), 99, shift=9.0)])
    with_more(saved, stray).save(saved)
    both = api.Cohort(["stray", "new"], [*stray.files, people.files[BUILT]])
    grown, log = api.add_subjects(api.open_database(saved), both, RUN)
    grown.save(saved)
    assert (list(log.failures), api.open_database(saved).ids[BUILT:]) == (["stray"], ["new"])


@pytest.mark.parametrize("row", [0, BUILT], ids=["built and surveyed", "added"])
def test_removing_erases_every_trace_from_a_grown_file(saved, people, row):
    with_more(saved, people.subset([BUILT, BUILT + 1])).save(saved)
    theirs = [each.tobytes() for each in api.open_database(saved).points(row).descriptor[::40]]
    assert all(each in saved.read_bytes() for each in theirs)
    api.remove_subjects(api.open_database(saved), [people.ids[row]]).save(saved)
    assert not any(each in saved.read_bytes() for each in theirs)
    with storage.opened(saved, KIND) as (manifest, _):
        assert people.ids[row] not in str(manifest) and len(manifest["ids"]) == BUILT + 1


def test_damage_that_an_addition_did_not_read_is_still_reported(saved, people):
    content = bytearray(saved.read_bytes())
    content[content.index(api.open_database(saved).points(1).descriptor[0].tobytes())] ^= 1
    saved.write_bytes(content)
    with_more(saved, people.subset([BUILT])).save(saved)
    for use in (
        Database.check,
        lambda database: database.save(saved.with_name("copy")),
        lambda database: api.train_keypoints(database, "group"),
        lambda database: api.remove_subjects(database, ["id0x"]),
    ):
        with pytest.raises(api.InputError, match="db is damaged"):
            use(api.open_database(saved))


def test_a_format_1_file_grows(tmp_path, demo):
    path = shutil.copy(Path(__file__).parents[1] / "formats" / "v1.bpkeys", tmp_path)
    with_more(path, api.Cohort(["new"], [demo.patient])).save(path)
    (grown := api.open_database(path)).check()
    assert len(grown) == 7 and grown.keypoint_count > 27233


@settings(max_examples=15)
@given(st.lists(st.integers(1, 300), min_size=2, max_size=5), st.integers(0, 200), st.booleans())
def test_a_forest_finds_what_one_tree_does(sizes, small, local):
    random, count = np.random.default_rng(0), sum(sizes) + 20
    position, scale = (random.uniform(2, 40, shape).astype(np.float32) for shape in ((count, 3), count))
    points = Points(position, scale, random.random(count) < 0.5, ranks(random.random((count, 64))))
    runs, eligible = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1]), random.random(count) < 0.8
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(forest, "_SMALL_TREE", small)
        several = forest.as_one([Index.build(points[rows], rows) for rows in runs])
    found = []
    for index in (several, Index.build(points[:-20], np.arange(sum(sizes)))):
        rows = index.search(points[-20:], 30.0, 10, local=local, eligible=eligible)
        np.testing.assert_array_equal(index.points[rows].scale, scale[index.subject[rows]])
        found.append(np.where(rows < 0, -1, index.subject[rows]))
    np.testing.assert_array_equal(*found)


def test_a_likeness_that_many_newcomers_come_to_share_links_nobody():
    """As when they are from a new scanner. Building them together would not link them either."""
    random = np.random.default_rng(0)
    signatures = random.normal(size=(BUILT + 20, 6000)).astype(np.float32)
    signatures[BUILT:] += 1.2 * random.normal(size=6000)
    brains = recognition.Brains.of(signatures[:BUILT])
    sketches, pairs, counts = recognition.sketches_of(brains.residuals_of(signatures)), brains.closest(), []
    for count in range(BUILT + 1, len(signatures) + 1):
        pairs = np.r_[pairs, recognition.pairs_of_newcomers(sketches[:count], 6000, pairs, count - 1)]
        counts.append(len(set(recognition.brain_codes(pairs, count, 0.0))))
    assert counts[1] == BUILT + 1 and counts[-1] == len(signatures)
