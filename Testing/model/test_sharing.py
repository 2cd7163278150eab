"""What a model or database holds, says of itself, and knows of its people."""

import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from brainpatterns import api

AGES = np.random.default_rng(0).uniform(55, 85, 32).round(2)


def rescan(file, seed=0):
    """The same person again: lying otherwise, with new noise, and under no name."""
    scan, random, motion = api.read_volume(file), np.random.default_rng(seed), np.eye(4)
    motion[:3] = np.c_[Rotation.from_rotvec(random.normal(0, 0.08, 3)).as_matrix(), random.normal(0, 10, 3)]
    array = ndimage.shift(scan.array, random.uniform(-0.4, 0.4, 3), order=1)
    return api.Volume(array * (1 + 0.02 * random.standard_normal(array.shape)), motion @ scan.affine)


def ask(predictor, scan, **options):
    return api.predict(predictor, scan, with_map=False, with_tables=False, **options)


@pytest.fixture(scope="module")
def with_ages(cohort):
    return replace(cohort, columns=cohort.columns | {"age": list(map(str, AGES)), "ward": ["Zeta"] * 32})


def test_a_keypoint_model_answers_as_its_database_and_holds_nobody(database, with_ages, demo, tmp_path):
    database = replace(database, columns=with_ages.columns)
    for label in ("group", "age"):
        api.train_keypoints(database, label)[0].save(tmp_path / "model")
        model, classifier = api.load_model(tmp_path / "model"), api.KeypointClassifier(database, label)
        alone, beside = (api.predict(each, demo.patient) for each in (model, classifier))
        assert alone.verdict.score == pytest.approx(beside.verdict.score, abs=1e-6)
        np.testing.assert_allclose(alone.map.array, beside.map.array, atol=1e-6)
        assert "matches" not in alone.tables["keypoints"]
        assert "cannot recognise its training people" in str(model.card)
        text, stored = (
            zipfile.ZipFile(tmp_path / "model").read("manifest.json").decode(),
            np.load(tmp_path / "model"),
        )
        assert not any(word in text for word in ("sim0", "Zeta", "loss", *map(str, AGES)))
        arrays = [stored[name] for name in stored if name != "manifest.json"]
        assert {name.partition("/")[0] for name in stored} == {
            "manifest.json",
            "estimator",
            "familiarity",
            "lattice",
            *["odds"] * (label == "group"),
            "reference",
        }
        assert not any(np.isin(AGES, array).any() for array in arrays)


def test_the_card_says_what_was_learned_from_whom(with_ages, demo, tmp_path):
    twice = replace(with_ages, subjects=[f"p{n // 4 * 2 + n % 2}" for n in range(32)])
    model, log = api.train_hmax(twice, "group", settings=api.HmaxSettings(adjust=["age"]))
    model.save(tmp_path / "model")
    card = api.load_model(tmp_path / "model").card
    assert (card.size, card.ages) == ("32 scans of 16 people", [np.floor(AGES.min()), np.ceil(AGES.max())])
    assert card.held_out["auc"] > 0.95 and "The model learned from 32 scans of 16 people." in log.notes
    assert all(
        text in str(card) for text in ('"group": control, patient, beyond age', "2.0×2.0×2.0 mm", "T1")
    )


@pytest.fixture(scope="module", params=["hmax", "controls", "keypoints", "paper"])
def adjusted(request, with_ages, database):
    if request.param in ("hmax", "controls"):
        settings = api.HmaxSettings(adjust=["age"], controls_only=request.param == "controls")
        return api.train_hmax(with_ages, "group", settings=settings)[0]
    settings = api.KeypointSettings("paper" if request.param == "paper" else "default", adjust=["age"])
    return api.KeypointClassifier(replace(database, columns=with_ages.columns), "group", settings=settings)


def test_an_adjusted_model_takes_the_covariate_from_a_table_or_an_option(adjusted, demo, tmp_path):
    (tmp_path / "t.csv").write_text(
        f"id,file,Age\na,{demo.patient},61\nb,{demo.patient},\n", encoding="utf-8"
    )
    batch = api.predict_batch(adjusted, [tmp_path / "t.csv"], tmp_path, covariates={"AGE": 80}, maps=False)
    young, old = (ask(adjusted, demo.patient, covariates={"age": age}) for age in (61, 80))
    assert batch.table["score"] == [young.verdict.score, old.verdict.score]
    assert young.verdict.score != old.verdict.score
    assert old.evidence.sum() + old.baseline == pytest.approx(old.verdict.score, abs=1e-3)
    record = json.loads((tmp_path / "run.json").read_text())
    assert (record["settings"]["covariates"], record["model"]["card"]["adjusted_for"]) == (
        {"age": "80"},
        ["age"],
    )


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "is not known"),
        ({"age": "old"}, "needs a number"),
        ({"age": 710}, "too far"),
        ({"sex": "F"}, "not adjusted"),
    ],
)
def test_a_missing_or_wrong_covariate_is_refused(adjusted, demo, given, message):
    with pytest.raises(api.InputError, match=message):
        ask(adjusted, demo.patient, covariates=given)


def test_a_lone_class_must_be_the_controls(cohort):
    with pytest.raises(api.InputError, match='only the class "patient"'):
        api.train_hmax(cohort.subset(range(1, 12, 2)), "group")
    model, _ = api.train_hmax(cohort.subset(range(1, 12, 2)), api.LabelChoice("group", control="patient"))
    assert model.method == "controls"


def test_training_warns_of_a_confounded_site_and_the_card_keeps_it(cohort):
    model, log = api.train_hmax(replace(cohort, columns=cohort.columns | {"site": ["A", "B"] * 16}), "group")
    assert model.card.cautions[0].startswith('"site" differs') and model.card.cautions[0] in log.notes


def test_a_model_prepares_new_scans_as_its_own_were(cohort, demo):
    model, _ = api.train_hmax(cohort.subset(range(8)), "group", run=api.Run(average_frames=True))
    scan = api.read_volume(demo.patient)
    frames = replace(scan, array=np.stack([scan.array * 0.5, scan.array * 1.5], axis=-1))
    assert ask(model, frames).verdict.score == pytest.approx(ask(model, scan).verdict.score, abs=0.01)


def test_an_unaligned_rescan_is_recognised_and_a_namesake_is_not(classifier, cohort, demo, tmp_path):
    assert all("in the database" in ask(classifier, rescan(cohort.files[n], n)).notes[0] for n in range(3))
    (namesake := tmp_path / "sim001.nii.gz").write_bytes(demo.control.read_bytes())
    assert ask(classifier, namesake).notes == []
    assert "in the database" in ask(classifier, namesake, subject="SIM001").notes[0]
    (tmp_path / "t.csv").write_text("id,file\nsim001,sim001.nii.gz\nsim002,sim001.nii.gz\n")
    notes = api.predict_batch(classifier, [tmp_path / "t.csv"], tmp_path / "out", maps=False).log.notes
    assert notes[-1].startswith("sim002: This person is in the database")


def test_rescans_under_other_names_stay_on_one_side(cohort, database, tmp_path):
    files = [tmp_path / f"again{n}.nii" for n in range(4)]
    for n, file in enumerate(files):
        api.write_volume(rescan(cohort.files[n], n), file)
    test = api.Cohort([file.stem for file in files], files, {"group": cohort.columns["group"][:4]})
    options = api.StudyOptions(test=test, quick=True)
    for findings in (
        api.evaluate_hmax(cohort, "group", options=options),
        api.evaluate_keypoints(database, "group", options=options),
    ):
        assert findings.study.splits[0][0].tolist() == list(range(4, 32))
        assert findings.metrics["sample"] == {"scans": 36, "people": 32}
        assert any("sim001 = again0" in note for note in findings.log.notes)


def test_a_shared_scanner_does_not_make_strangers_one_person(cohort, tmp_path):
    few = cohort.subset(range(12))
    for file in few.files[:5]:
        scan = api.read_volume(file)
        shading = 1 + 0.15 * np.sin(np.arange(scan.array.shape[2]) / 2)
        api.write_volume(
            replace(scan, array=ndimage.gaussian_filter(scan.array, 0.8) * shading), tmp_path / file.name
        )
    files = [tmp_path / file.name for file in few.files[:5]] + few.files[5:]
    assert api.train_hmax(replace(few, files=files), "group")[0].card.people == 12


def test_a_database_keeps_only_the_chosen_columns_and_still_knows_its_people(cohort, demo, tmp_path):
    few = cohort.subset(range(4))
    columns = few.columns | {"patient_id": ["MRN-77", "MRN-88", "MRN-77", "MRN-99"]}
    database, _ = api.build_database(api.Cohort(few.ids, few.files, columns), columns=["Group"])
    grown, _ = api.add_subjects(
        database, api.Cohort(["new"], [demo.patient], {"group": ["patient"], "mrn": ["MRN-11"]})
    )
    grown.save(tmp_path / "db")
    assert b"MRN" not in zipfile.ZipFile(tmp_path / "db").read("manifest.json")
    opened = api.open_database(tmp_path / "db")
    assert (list(opened.columns), opened.people.tolist()) == (["group"], [0, 1, 0, 2, 3])
    assert "the columns group," in opened.disclosure
