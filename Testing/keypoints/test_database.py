import zipfile
from dataclasses import replace

import numpy as np
import pytest

from brainpatterns import api
from brainpatterns.demo.phantom import GRID, LESION_RADIUS, LESION_REGION, simulate_scan
from brainpatterns.geometry.resample import resample
from brainpatterns.geometry.volume import Grid
from brainpatterns.keypoints.counts import MemberLists, neighbour_lists
from brainpatterns.keypoints.sift.compact import mirrored_shapes
from brainpatterns.keypoints.sift.extraction import extract_all

# Left-handed and permuted, as the images behind users' .key files may be.
FINE = Grid.covering(GRID.corners, 1.0)
TURNED = Grid(
    (FINE.shape[1], FINE.shape[0], FINE.shape[2]),
    FINE.affine @ [[0, -1, 0, FINE.shape[0] - 1], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]],
)


def write_keys(scan, path, shift=0.0):
    keypoints = api.extract_keypoints(resample(api.read_volume(scan), TURNED))
    api.write_key_file(
        path, replace(keypoints, position=keypoints.position * (1 - shift / 300) + [0, 0, shift]), TURNED
    )
    return path


@pytest.fixture(scope="module")
def keys(cohort, tmp_path_factory):
    folder, few = tmp_path_factory.mktemp("keys"), cohort.subset(range(20))
    return replace(few, files=[write_keys(file, folder / f"{file.name}.key") for file in few.files])


@pytest.fixture(scope="module")
def imported(keys):
    return api.build_database(keys, reference=resample(simulate_scan(999), TURNED))[0]


def probability(classifier, scan):
    return api.predict(classifier, scan, with_map=False, with_tables=False).verdict.probabilities["patient"]


def test_a_saved_database_answers_the_same_and_holds_no_path(database, classifier, demo, tmp_path):
    database.save(tmp_path / "db")
    loaded = api.KeypointClassifier(api.open_database(tmp_path / "db"), "group", run=api.Run(cache=False))
    assert probability(loaded, demo.patient) == probability(classifier, demo.patient)
    assert (tmp_path / "db").stat().st_size < 500_000 * len(database)
    assert b"scans/" not in zipfile.ZipFile(tmp_path / "db").read("manifest.json")


@pytest.mark.parametrize("settings", [{"method": "paper", "kept": 20}, {"method": "paper", "fdr": 0.2}])
def test_the_published_method_finds_the_difference(database, demo, miss, settings):
    classifier = api.KeypointClassifier(database, "group", settings=api.KeypointSettings(**settings))
    control, patient = (api.predict(classifier, scan) for scan in (demo.control, demo.patient))
    assert patient.verdict.score > control.verdict.score
    assert patient.evidence.sum() + patient.baseline == pytest.approx(patient.verdict.score)
    assert miss(patient.map) < 1.5 * LESION_RADIUS
    assert patient.map.array[0, 0, 0] == 0.5


def test_keypoints_are_ranked_with_their_region_and_matches(database, demo):
    prediction = api.predict(api.KeypointClassifier(database, "group", atlas=demo.atlas), demo.patient)
    table = prediction.tables["keypoints"]
    assert np.all(np.diff(np.abs(table["evidence"])) <= 0)
    assert table["region"][0] == LESION_REGION
    assert set(table["matches"][0].split("; ")) <= set(database.ids)


@pytest.mark.parametrize("method", ["default", "paper"])
def test_a_scan_in_the_database_never_votes_for_itself(database, cohort, method):
    """Labels that have nothing to do with the scans could only be recovered by cheating."""
    cells = np.random.default_rng(0).choice(["control", "patient"], len(database)).tolist()
    classifier = api.KeypointClassifier(
        replace(database, columns={"group": cells}), "group", settings=api.KeypointSettings(method)
    )
    right = []
    for row in range(12):
        scan = replace(api.read_volume(cohort.files[row]), name="another name")
        prediction = api.predict(classifier, scan, with_map=False, with_tables=not row)
        assert "left out" in prediction.notes[0]
        assert cohort.ids[row] not in str(prediction.tables)
        right.append(prediction.verdict.predicted == cells[row])
    assert np.mean(right) <= 0.75


def test_removing_and_adding_gives_the_same_database(database, cohort):
    smaller = api.remove_subjects(database, cohort.ids[-2:])
    assert smaller.ids == cohort.ids[:-2]
    again, _ = api.add_subjects(smaller, cohort.subset([30, 31]))
    assert (again.key, again.columns) == (database.key, database.columns)
    np.testing.assert_array_equal(again.joined("weak"), database.joined("weak"))
    np.testing.assert_array_equal(again.thumbnails, database.thumbnails)
    with pytest.raises(api.InputError, match="already"):
        api.add_subjects(database, cohort.subset([0]))
    with pytest.raises(api.InputError, match="no subject"):
        api.remove_subjects(database, ["nobody"])


def test_paths_in_other_columns_lose_their_folders(cohort):
    cells = ["/home/someone/t2.nii", "C:\\Users\\someone\\t2.nii", "1/2/2020"]
    database, _ = api.build_database(replace(cohort.subset(range(3)), columns={"other": cells}))
    assert database.columns == {"other": ["t2.nii", "t2.nii", "1/2/2020"]}


def test_a_members_stored_lists_equal_a_fresh_search(database):
    for step in (1, 4):
        eligible = np.arange(len(database)) % step == 0
        eligible[0] = False
        fresh = neighbour_lists(database, database.points(0), eligible, 1)
        assert np.mean(MemberLists(database, api.Run()).of(0, eligible) == fresh) > 0.999


def test_a_mirrored_scan_gives_mirrored_marks():
    array = resample(simulate_scan(0), FINE).array[20:100, 40:120, 40:120]
    own, flipped = (extract_all(api.Volume(a, np.eye(4)))[1] for a in (array, array[::-1]))
    flipped["voxel"][:, 0] = 79 * 32 - flipped["voxel"][:, 0]
    shapes = {(*mark["voxel"], mark["scale"]): mark["shape"] for mark in own}
    pairs = [
        (shapes.get((*m["voxel"], m["scale"])), s)
        for m, s in zip(flipped, mirrored_shapes(flipped, 0), strict=True)
    ]
    assert np.mean([a is not None and np.abs(a.astype(int) - b).max() <= 1 for a, b in pairs]) > 0.95


def test_imported_keys_classify_a_volume_as_they_do_its_key_file(imported, demo, tmp_path, miss):
    classifier = api.KeypointClassifier(imported, "group")
    from_key = api.predict(classifier, write_keys(demo.patient, tmp_path / "patient.key"))
    assert probability(classifier, demo.patient) == pytest.approx(
        from_key.verdict.probabilities["patient"], abs=0.01
    )
    assert from_key.map.grid.matches(TURNED)
    assert miss(from_key.map) < 1.5 * LESION_RADIUS


def test_a_model_of_imported_keys_checks_and_answers_as_its_database(imported, demo, tmp_path):
    api.train_keypoints(imported, "group")[0].save(tmp_path / "model")
    model, key = api.load_model(tmp_path / "model"), write_keys(demo.patient, tmp_path / "patient.key")
    for scan in (key, demo.patient):
        assert probability(model, scan) == pytest.approx(
            probability(api.KeypointClassifier(imported, "group"), scan)
        )
    with pytest.raises(api.MisfitError, match="stray does not fit"):
        probability(model, write_keys(demo.patient, tmp_path / "stray.key", 6.0))
    own = {row.tobytes() for row in imported.index.points.descriptor}
    assert not own & {row.tobytes() for row in model.features.sample.index.points.descriptor}


def test_a_key_file_of_a_rescan_is_recognised(imported, cohort, tmp_path):
    scan = api.read_volume(cohort.files[3])
    noise = 1 + 0.02 * np.random.default_rng(0).standard_normal(scan.array.shape)
    key = write_keys(replace(scan, array=scan.array * noise), tmp_path / "again.key")
    assert (
        "in the database"
        in api.predict(api.KeypointClassifier(imported, "group"), key, with_map=False).notes[0]
    )


def test_voxel_coordinates_alone_ask_for_a_reference(keys, demo):
    classifier = api.KeypointClassifier(api.build_database(keys)[0], "group")
    assert 0 < probability(classifier, keys.files[0]) < 1
    with pytest.raises(api.InputError, match="reference image"):
        probability(classifier, demo.patient)


def test_a_study_of_voxel_coordinates_does_not_claim_a_left_side(keys, tmp_path):
    options = api.StudyOptions(folds=3, quick=True)
    findings = api.evaluate_keypoints(api.build_database(keys)[0], "group", options=options)
    findings.save(tmp_path)
    assert not findings.oriented
    assert "which side is left is not known" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("shift", [6.0, 15.0])
def test_a_key_file_out_of_place_is_refused(imported, keys, demo, tmp_path, shift):
    stray = write_keys(demo.patient, tmp_path / "stray.key", shift)
    with pytest.raises(api.MisfitError, match="stray does not fit"):
        probability(api.KeypointClassifier(imported, "group"), stray)
    database, log = api.build_database(replace(keys, files=[*keys.files[:-1], stray]))
    assert (list(log.failures), len(database)) == (keys.ids[-1:], 19)


def test_mixed_coordinate_spaces_are_refused(keys, tmp_path):
    text = keys.files[1].read_text().replace("Space: voxels:", "Space: millimeters (qto_xyz) :")
    (tmp_path / "world.key").write_text(text)
    with pytest.raises(api.InputError, match=r"world\.key, line 4: .*millimetres"):
        api.build_database(replace(keys, files=[*keys.files[:-1], tmp_path / "world.key"]))
