from dataclasses import replace

import numpy as np
import pytest

from brainpatterns import api
from brainpatterns.demo.phantom import GRID, LESION_CENTRE, LESION_REGION

DISTANCE = np.linalg.norm(GRID.to_world(np.moveaxis(np.indices(GRID.shape), 0, -1)) - LESION_CENTRE, axis=-1)


def test_the_posterior_is_sure_at_the_loss_and_clear_far_from_it(classifier, demo):
    patient, control = (api.predict(classifier, scan).map.array for scan in (demo.patient, demo.control))
    assert patient[DISTANCE < 8].mean() > 0.9 and control[DISTANCE < 8].mean() < 0.1
    for posterior in (patient, control):
        assert posterior.min() >= 0 and posterior.max() <= 1
        assert np.mean(np.abs(posterior[DISTANCE > 60] - 0.5) > 0.15) < 0.01


@pytest.mark.parametrize("method", ["default", "paper"])
def test_labels_that_mean_nothing_give_an_empty_map(database, demo, method):
    unrelated = replace(database, columns={"coin": ["a", "a", "b", "b"] * 8})
    classifier = api.KeypointClassifier(unrelated, "coin", settings=api.KeypointSettings(method))
    prediction = api.predict(classifier, demo.patient)
    assert np.all(prediction.map.array == 0.5) and any(
        "too close to chance" in note for note in prediction.notes
    )


@pytest.mark.parametrize(("label", "with_atlas"), [("group", True), ("group", False), ("loss", False)])
def test_the_first_table_has_named_rows_that_add_up_to_the_score(database, demo, label, with_atlas):
    classifier = api.KeypointClassifier(database, label, atlas=demo.atlas if with_atlas else None)
    prediction = api.predict(classifier, demo.patient)
    regions, keypoints = prediction.tables.values()
    assert regions["region"][0] == (LESION_REGION if with_atlas else "Upper_Back_L") and regions["R"][0] < 0
    assert sum(regions["evidence"]) == pytest.approx(prediction.verdict.score, abs=0.01)
    assert all(regions["name"]) and all(keypoints["name"]) and regions["name"][0].startswith("Left")


def test_similar_keypoints_come_with_their_peoples_classes(classifier, cohort, demo):
    table, classes = (
        api.predict(classifier, demo.patient).tables["keypoints"],
        dict(zip(cohort.ids, cohort.columns["group"], strict=True)),
    )
    for matches, similar in zip(table["matches"][:20], table["similar_in"], strict=False):
        owners = [classes[id_] for id_ in filter(None, matches.split("; "))]
        assert set(filter(None, similar.split("; "))) == {f"{owners.count(each)} {each}" for each in owners}


def test_the_evidence_nearby_is_a_gaussian_sum_of_the_nodes_terms(database):
    features = api.train_keypoints(database, "group")[0].features
    lattice, grid = features.lattice, features.nearby.grid
    terms = np.random.default_rng(0).standard_normal(lattice.layout.width).astype(np.float32)
    by_node = lattice._by_node(terms).reshape(2, -1, len(lattice.positions) // 2, 8).sum(axis=(1, 3)).ravel()
    voxel = (5, 12, 14)
    weights = np.exp(-np.sum((lattice.positions - grid.to_world(voxel)) ** 2, axis=1) / (2 * 12**2))
    assert features.nearby.sums(terms).reshape(grid.shape)[voxel] == pytest.approx(
        weights @ by_node, abs=1e-2
    )


def test_each_of_three_classes_has_its_own_posterior(database, tmp_path):
    def on_the_right(seed):
        scan = api.simulate_scan(seed)
        return replace(scan, array=scan.array * (1 - 0.5 * (DISTANCE[::-1] < 11)))

    for seed in range(8):
        api.write_volume(on_the_right(seed), tmp_path / f"r{seed}.nii")
    files = sorted(tmp_path.iterdir())
    grown = api.add_subjects(
        database, api.Cohort([file.stem for file in files], files, {"group": ["right"] * 8})
    )[0]
    prediction = api.predict(api.KeypointClassifier(grown, "group"), on_the_right(99))
    assert prediction.verdict.towards == "right" and prediction.map.array[DISTANCE[::-1] < 8].mean() > 0.8
