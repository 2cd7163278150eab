"""Files saved in each released format, from eight simulated people, must keep giving their results."""

from pathlib import Path

import numpy as np
import pytest

from brainpatterns import api
from brainpatterns.demo.phantom import simulate_scan

HERE = Path(__file__).parent


@pytest.mark.parametrize(("kind", "score"), [("default", -0.467), ("paper", 0.272), ("controls", 1.082)])
def test_format_1_models_give_the_same_score(kind, score):
    prediction = api.predict(api.load_model(HERE / f"v1-{kind}.bphmax"), simulate_scan(77, 0.3))
    assert prediction.verdict.score == pytest.approx(score, abs=0.01)


@pytest.mark.parametrize("kind", ["default", "paper", "controls"])
def test_a_format_1_model_has_a_card_and_can_be_saved_again(kind, tmp_path):
    old = api.load_model(HERE / f"v1-{kind}.bphmax")
    assert "format 1" in str(old.card) and "Held out: not recorded" in str(old.card)
    old.save(tmp_path / "model")
    first, second = (
        api.predict(each, simulate_scan(77, 0.3)) for each in (old, api.load_model(tmp_path / "model"))
    )
    assert first.verdict.sentence == second.verdict.sentence
    np.testing.assert_allclose(first.map.array, second.map.array, atol=1e-5 * np.abs(first.map.array).max())


def test_format_1_controls_claim_nothing_of_how_far_out_they_lie():
    verdict = api.predict(api.load_model(HERE / "v1-controls.bphmax"), simulate_scan(77)).verdict
    assert (
        verdict.cohort == {}
        and "controls have" not in verdict.sentence
        and "train it again" in verdict.sentence
    )


def test_a_format_1_database_is_learned_by_todays_learner(tmp_path):
    api.open_database(HERE / "v1.bpkeys").save(tmp_path / "db")
    old, saved = (
        api.train_keypoints(api.open_database(file), "group")[0]
        for file in (HERE / "v1.bpkeys", tmp_path / "db")
    )
    assert old.card.size == "6 scans of 6 people" and old.record == saved.record
    assert 0 < api.predict(old, simulate_scan(77, 0.3)).verdict.probabilities["patient"] < 1


def test_format_1_files_say_what_protects_against_another_scanner():
    classifier = api.KeypointClassifier(api.open_database(HERE / "v1.bpkeys"), "group")
    for predictor in (api.load_model(HERE / "v1-default.bphmax"), classifier):
        for text in (str(predictor.card), api.predict(predictor, simulate_scan(77)).notes[-1]):
            assert "Training or building it again brings protection" in text


def test_a_format_1_database_is_whole_and_its_keypoints_are_todays(tmp_path):
    database = api.open_database(HERE / "v1.bpkeys")
    assert (database.keypoint_count, database.columns["group"]) == (27233, ["control", "patient"] * 3)
    scan = api.read_cohort(api.write_demo_cohort(tmp_path, people=8).table).files[0]
    grown, _ = api.add_subjects(database, api.Cohort(["again"], [scan]))
    stored, fresh = ({point.tobytes() for point in grown.measured(subject)["weak"]} for subject in (0, 6))
    assert len(stored & fresh) > 0.8 * len(stored)
    assert len(grown.points(6)) == pytest.approx(len(grown.points(0)), abs=3)
    np.testing.assert_allclose(grown.thumbnails[6], grown.thumbnails[0].astype(int), atol=1)
