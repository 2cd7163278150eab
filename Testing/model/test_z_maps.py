"""On simulated PET, whose truth is known: what is called abnormal, where, and against whom."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from brainpatterns import api
from brainpatterns.demo.phantom import GRID, LESION_CENTRE, LESION_RADIUS, REGION_NAMES

PLACES = GRID.to_world(np.moveaxis(np.indices(GRID.shape), 0, -1))
LABELS = api.simulate_atlas().array
NAMES = REGION_NAMES | {1: "Cerebelum_6_L", 2: "Cerebelum_6_R"}
ATLAS = api.read_atlas(api.simulate_atlas(), NAMES)
PARIETAL = {side: np.isin(LABELS, ATLAS.select([f"Parietal_lobe_{side}"])) for side in "LR"}
FRONTAL = np.isin(LABELS, ATLAS.select(["frontal"]))


def pet(seed, left=0.0, right=0.0, age=65):
    """A bright cortex, which fades in front with age, and may lose uptake in each parietal lobe."""
    scan = api.simulate_scan(seed)
    level = scan.array / np.quantile(scan.array, 0.98)
    grey = np.exp(-(((level - 0.62) / 0.17) ** 2)) + 0.25 * (level > 0.4)
    grey *= 1 - left * PARIETAL["L"] - right * PARIETAL["R"] - 0.012 * (age - 65) * FRONTAL
    shading = 1 + 1.5 * ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(GRID.shape), 5)
    return replace(scan, array=(ndimage.gaussian_filter(grey, 1.5) * shading).astype(np.float32))


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    folder, ages = tmp_path_factory.mktemp("pet"), np.random.default_rng(0).integers(45, 86, 34)
    ill = np.arange(34) >= 24
    for n, age in enumerate(ages):
        api.write_volume(
            pet(n, 0.3 * ill[n] * (n % 3 > 0), 0.3 * ill[n] * (n % 3 < 2), age), folder / f"{n}.nii"
        )
    columns = {
        "group": np.where(ill, "AD", "control").tolist(),
        "Age": [*map(str, ages)],
        "sex": ["F", "M"] * 17,
    }
    return api.Cohort([f"p{n}" for n in range(34)], [folder / f"{n}.nii" for n in range(34)], columns)


@pytest.fixture(scope="module")
def trained(clinic, private_cache):
    model = api.train_hmax(clinic, "group", ATLAS)[0]
    assert model.card.modality == "PET or SPECT"
    return model


def row_of(prediction, region):
    table = prediction.tables["lobes" if "lobe" in region else "regions"]
    return {name: cells[table["region"].index(region)] for name, cells in table.items()}


def test_healthy_people_are_within_normal_limits(trained):
    found = [api.predict(trained, pet(seed), covariates={"age": 65}) for seed in range(100, 110)]
    assert sum(each.comparison.within_limits for each in found) >= 9
    assert "within normal limits" in found[0].sentences[1]
    assert 0.5 < np.std([each.comparison.map.array[LABELS > 0] for each in found]) < 1.1


def test_a_left_loss_is_low_on_the_left_and_nothing_looks_raised(trained):
    prediction = api.predict(trained, pet(100, left=0.3), covariates={"age": 65})
    left, right = (row_of(prediction, f"Parietal_lobe_{side}") for side in "LR")
    assert prediction.verdict.predicted == "AD" and left["evidence"] > 3 * abs(right["evidence"])
    assert (left["name"], left["finding"], right["finding"]) == ("Left parietal lobe", "low", "within limits")
    assert (
        left["percent_of_normal"] == pytest.approx(73, abs=6)
        and left["asymmetry"] == right["asymmetry"] < -20
    )
    z, comparison = prediction.comparison.map.array, prediction.comparison
    assert z[PARIETAL["L"]].mean() < -3 and abs(z[FRONTAL].mean()) < 0.6
    assert not comparison.within_limits and comparison.high < 0.005 < 0.05 < comparison.low
    assert "is low (left" in comparison.sentence and "spared tissue" in comparison.sentence


def test_one_low_region_is_abnormal_however_far_the_controls_nodes_stray(trained):
    options = [replace(each, focal_limits=(100, each.focal_limits[1])) for each in trained.controls.options]
    model = replace(trained, controls=replace(trained.controls, options=options))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("brainpatterns.model.deviations._NORMAL_SHARE", 1)
        assert not api.predict(model, pet(100, left=0.3)).comparison.within_limits


def test_wide_loss_does_not_make_the_rest_look_raised(trained):
    scan = pet(101)
    plain, ill = (api.predict(trained, each) for each in (scan, pet(101, 0.5, 0.5)))
    assert ill.comparison.map.array[FRONTAL].mean() == pytest.approx(
        plain.comparison.map.array[FRONTAL].mean(), abs=0.5
    )


def test_a_hot_spot_is_high_and_the_rest_is_not_low(trained):
    scan, spot = pet(102), np.linalg.norm(PLACES - [45, 10, 30], axis=-1) < 22
    comparison = api.predict(trained, replace(scan, array=scan.array * (1 + 0.5 * spot))).comparison
    assert comparison.low < 0.005 < comparison.high and "is high" in comparison.sentence


def test_age_is_allowed_for_where_it_is_known(trained):
    scan = pet(103, age=85)
    old, young, unknown = (
        api.predict(trained, scan, covariates=known) for known in ({"age": 85, "sex": "F"}, {"age": 50}, {})
    )
    assert [each.comparison.allowed_for for each in (old, young, unknown)] == [["Age", "sex"], ["Age"], []]
    assert old.comparison.within_limits and row_of(young, "Frontal_lobe_L")["finding"] == "low"
    assert old.verdict.score == unknown.verdict.score


@pytest.mark.parametrize("age", ["old", "850"])
def test_an_age_that_cannot_be_used_is_named_and_left_out(trained, age):
    prediction = api.predict(trained, pet(103), covariates={"age": age})
    assert prediction.comparison.allowed_for == [] and any(
        'not allow for "Age"' in note for note in prediction.notes
    )


def test_a_sex_that_few_controls_have_is_not_allowed_for(clinic):
    rare = replace(clinic, columns=clinic.columns | {"sex": ["M"] * 2 + ["F"] * 32})
    assert api.train_hmax(rare, "group", ATLAS)[0].accepted_covariates.names == ["Age"]


def test_the_ratio_to_the_cerebellum_is_the_plain_one(clinic):
    model = api.train_hmax(clinic, "group", ATLAS, settings=api.HmaxSettings(normalise_to="cerebellum"))[0]
    prediction = api.predict(model, scan := pet(104, right=0.3))
    labels = model.space.atlas.on_grid(GRID)[0].labels.array
    expected = scan.array[labels == 12].mean() / scan.array[np.isin(labels, [1, 2])].mean()
    assert row_of(prediction, "Upper_Parietal_R")["ratio"] == pytest.approx(expected, abs=0.005)
    assert prediction.comparison.reference == "the cerebellum"


def test_the_z_map_has_no_holes_whichever_regions_are_chosen(cohort, demo, miss):
    model = api.train_hmax(cohort, "group", demo.atlas, settings=api.HmaxSettings(regions=["frontal"]))[0]
    zmap = api.predict(model, demo.patient).comparison.map
    assert np.mean(zmap.array[LABELS > 0] != 0) > 0.97
    assert miss(replace(zmap, array=-zmap.array)) < LESION_RADIUS and LESION_CENTRE[0] < 0


def test_a_batch_takes_ages_from_its_table_and_a_saved_model_answers_alike(trained, clinic, tmp_path):
    trained.save(tmp_path / "model")
    batch = api.predict_batch(
        api.load_model(tmp_path / "model"), clinic.subset([0, 30]), tmp_path, tables=True
    )
    assert batch.table["within_limits"] == [True, False] and "allowing for Age and sex" in batch.sentences[0]
    known = {name: clinic.columns[name][30] for name in ("Age", "sex")}
    expected = api.predict(trained, clinic.files[30], covariates=known).comparison.map.array
    np.testing.assert_allclose(api.read_volume(tmp_path / "p30_zmap.nii.gz").array, expected, atol=1e-3)
    assert (tmp_path / "p30_regions.csv").read_text("utf-8-sig").startswith("region,name,finding,ratio,")


def test_brain_that_is_cut_off_is_not_called_low(trained):
    scan = pet(105)
    prediction = api.predict(trained, replace(scan, array=scan.array[:, :, :54]))
    assert prediction.comparison.within_limits and "low" not in prediction.tables["regions"]["finding"]


def test_calibrating_on_patients_alone_leaves_the_limits_wide(trained, clinic):
    sentences = [
        api.predict(api.calibrate(trained, clinic.subset(rows))[0], pet(106)).comparison.sentence
        for rows in (range(24, 34), range(12))
    ]
    assert ["wider than usual" in sentence for sentence in sentences] == [True, False]


def test_without_a_healthy_class_there_is_no_z_map_and_training_says_why(clinic):
    model, log = api.train_hmax(clinic, "sex")
    assert api.predict(model, pet(100)).comparison is None and any("no z-map" in note for note in log.notes)
