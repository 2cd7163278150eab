"""The models that come with the package, on scans that are made from their own mean brains."""

import csv
from functools import cache

import numpy as np
import pytest
from stand_ins import GRID, PLACES, fdg, motion, near, t1_head, unaligned

from brainpatterns import api
from brainpatterns.atlas.lobes import APPROXIMATE
from brainpatterns.cli.main import main
from brainpatterns.geometry.resample import resample
from brainpatterns.geometry.volume import apply_affine
from brainpatterns.io.builtin import located
from brainpatterns.preprocess.alignment import place
from brainpatterns.preprocess.recipe import Recipe

AGE, FDG = "builtin:t1-age", "builtin:fdg-ad-pattern"
load = cache(api.load_model)


@pytest.mark.parametrize("name", [AGE, FDG])
def test_each_is_small_credited_and_holds_no_atlas_and_nobodys_scan(name):
    model = load(name)
    assert located(name).stat().st_size < 5e6
    assert "IXI" in model.card.about["Credit"] and "Licence: CC BY-SA 3.0" in str(model.card)
    assert model.features.regions.scheme == APPROXIMATE and not getattr(model, "fingerprints", None)
    assert "research" in model.card.title and "research" in model.card.notice


def test_the_cards_say_what_each_learned_from_and_how_it_was_checked():
    assert "171 people" in str(load(AGE).card) and "Leaving out each of 4 sites" in str(load(AGE).card)
    for text in (load(FDG).card.title, load(FDG).card.notice, load(FDG).card.entries()["Trained on"]):
        assert "simulated scans" in text


def test_a_whole_head_gets_an_age_its_gap_and_a_map():
    scan = unaligned(t1_head())
    prediction = api.predict(load(AGE), scan, covariates={"Age": "61,5"})
    verdict = prediction.verdict
    assert prediction.placement.moved and prediction.map.grid.matches(scan.grid)
    assert 20 < verdict.score < 80 and verdict.gaps[0] == pytest.approx(verdict.score - 61.5)
    assert f"actual age of 61.5 is {verdict.gaps[0]:+.1f}" in verdict.sentence
    assert sum(prediction.tables["regions"]["evidence"]) == pytest.approx(verdict.score, abs=0.01)
    assert "no number" in api.predict(load(AGE), scan, covariates={"age": "old"}).verdict.sentence


def test_the_pattern_is_found_on_its_side_and_is_not_found_without_it():
    healthy, ill = (api.predict(load(FDG), unaligned(fdg(loss), 1)) for loss in (-0.1, 0.35))
    assert healthy.verdict.score < 0 < ill.verdict.score and ill.verdict.predicted == "AD pattern"
    assert set(ill.tables["regions"]["name"][:2]) == {"Left parietal lobe", "Left temporal lobe"}
    red = [np.mean(each.map.array * each.scale.unit > each.scale.floor) for each in (healthy, ill)]
    assert ill.scale.floor > 1 and red[0] < 0.1 * red[1]
    assert ill.comparison is None and [overlay.name for overlay in ill.overlays] == ["map"]
    assert "simulated" in ill.notes[0] and "AUC" in ill.notes[0]


@pytest.mark.parametrize(
    ("name", "make", "advice"), [(AGE, fdg, "BrainHMAX"), (FDG, t1_head, "keypoints predict builtin:t1-age")]
)
def test_the_other_modality_is_refused_and_sent_to_the_other_module(name, make, advice):
    with pytest.raises(api.MisfitError, match=advice):
        api.predict(load(name), unaligned(make()))


def test_a_tracer_that_the_pons_takes_up_is_refused_and_sent_nowhere():
    glial = unaligned(fdg() * (1 + 1.3 * near(0, -27, -28, width=14)))
    for name in (AGE, FDG):
        with pytest.raises(api.MisfitError) as refusal:
            api.predict(load(name), glial)
        assert "suits" not in str(refusal.value)


def bright_fluid():
    """A contrast like neither ready-made brain's."""
    brain = resample(api.read_volume("builtin:t1"), GRID).array
    return np.minimum(brain / 300, 1) * (1900 - brain)


@pytest.mark.parametrize("make", [t1_head, fdg, bright_fluid])
def test_an_unaligned_cohort_lands_in_mni_space(make):
    scans = [unaligned(make(), seed) for seed in range(2, 5)]
    reference = Recipe.fit(scans, None, api.Run()).reference
    to_scan = place(scans[0], reference).to_scan
    points = PLACES[fdg() > 500][::50]
    error = np.linalg.norm(apply_affine(to_scan, points) - apply_affine(motion(2), points), axis=1)
    assert reference.in_given_space and error.mean() < (5 if make is bright_fluid else 2)


def test_the_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    api.write_volume(unaligned(t1_head()), "t1.nii")
    assert main(["keypoints", "predict", AGE, "t1.nii", "--covariate", "age=40", "--out", "age"]) == 0
    (row,) = csv.DictReader((tmp_path / "age" / "predictions.csv").read_text().splitlines())
    assert float(row["gap"]) == pytest.approx(float(row["predicted"]) - 40, abs=0.01)
    assert main(["hmax", "predict", FDG, "t1.nii", "--out", "wrong"]) == 1
    assert main(["models"]) == 0
    said = capsys.readouterr()
    assert "looks like a T1 MRI scan" in said.err and f"\n{AGE}\n" in said.out and f"\n{FDG}\n" in said.out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"hmax predict {AGE} x --out o", "is a KeypointKDE model"),
        (f"keypoints predict {FDG} x --out o", "is a BrainHMAX model"),
        ("models builtin:t2-age", f"Choose {AGE} or {FDG}"),
        ("models builtin:t1", f"Choose {AGE} or {FDG}"),
        (f"calibrate {AGE} x --out {AGE}", "Save under another name"),
    ],
)
def test_a_wrong_name_is_explained(words, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(words.split()) == 1 and message in capsys.readouterr().err


def test_a_model_with_z_scores_keeps_the_regions_that_they_are_for(model, demo):
    with pytest.raises(api.InputError, match="z-scores"):
        model.with_atlas(demo.atlas)
