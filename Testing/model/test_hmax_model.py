from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from brainpatterns import api
from brainpatterns.demo.phantom import LESION_RADIUS, LESION_REGION, simulate_scan
from brainpatterns.hmax.classifiers import fit_classifier
from brainpatterns.learning.estimator import Estimator
from brainpatterns.learning.examples import Examples
from brainpatterns.learning.steps import by_refitting

KINDS = {
    "paper": {"method": "paper", "templates": 12, "regions": ["Upper_Parietal"]},
    "controls": {"controls_only": True},
    "reference region": {"normalise_to": ["Lower_Occipital"]},
}


@pytest.fixture(scope="module")
def trained(demo, cohort):
    return {
        name: api.train_hmax(
            cohort.subset(range(14 if name == "paper" else 32)),
            "group",
            demo.atlas,
            settings=api.HmaxSettings(**kind),
        )
        for name, kind in KINDS.items()
    }


def test_the_evidence_lies_in_the_planted_region_and_the_map_sums_to_the_score(model, demo):
    prediction = api.predict(model, demo.patient)
    regions, rest = prediction.tables["regions"], prediction.verdict.score - prediction.baseline
    assert regions["region"][0] == prediction.tables["templates"]["region"][0] == LESION_REGION
    for parts in (prediction.map.array, regions["evidence"], prediction.tables["templates"]["evidence"]):
        assert np.sum(parts) == pytest.approx(rest, abs=1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_survives_saving_and_adds_up(trained, kind, demo, tmp_path):
    model, _ = trained[kind]
    model.save(tmp_path / "model")
    loaded = api.load_model(tmp_path / "model")
    before, after = (api.predict(each, demo.patient, run=api.Run(cache=False)) for each in (model, loaded))
    np.testing.assert_allclose(before.map.array, after.map.array, atol=1e-5 * np.abs(after.map.array).max())
    assert before.verdict.sentence == after.verdict.sentence
    assert after.evidence.sum() + after.baseline == pytest.approx(after.verdict.score, abs=1e-3)
    assert all(loaded.settings[name] == value for name, value in KINDS[kind].items())


def test_template_subjects_are_controls_kept_out_of_training(trained, demo):
    model, log = trained["paper"]
    assert any('holds out 2 "control" subjects' in note and "too few" in note for note in log.notes)
    assert model.settings["scans"] == 12
    templates = api.predict(model, demo.patient).tables["templates"]
    assert sorted(templates["region"]) == ["Upper_Parietal_L"] * 6 + ["Upper_Parietal_R"] * 6


def test_the_published_method_gives_equal_priors_to_unequal_classes():
    values, random = 1.0 * (np.arange(200) < 40), np.random.default_rng(0)
    scores = 1 + 1e-4 * (
        random.standard_normal((2200, 20)) + 0.3 * np.r_[values, np.arange(2000) % 2][:, None]
    )
    for kind in ("logistic", "network"):
        estimator, _ = Estimator.fit(
            by_refitting(partial(fit_classifier, kind=kind)), Examples.of(scores[:200], values, 2)
        )
        assert estimator.outputs(scores[200:], np.empty((2000, 0)))[:, 1].mean() == pytest.approx(
            0.5, abs=0.06
        )
        terms = estimator.terms(scores[-1], np.empty(0))
        final = estimator.calibration.final_score(terms.scores, 1)
        assert terms.weights @ (scores[-1] - terms.expected) + terms.baseline == pytest.approx(final)


def test_without_an_atlas_the_whole_brain_is_used_in_named_blocks(cohort, demo, miss):
    prediction = api.predict(api.train_hmax(cohort, "group")[0], demo.patient)
    assert prediction.tables["regions"]["region"][0] == "Upper_Back_L"
    assert miss(prediction.map) < LESION_RADIUS


def test_controls_alone_give_z_scores(trained, demo, miss):
    model, _ = trained["controls"]
    healthy, patient = (api.predict(model, scan) for scan in (demo.control, demo.patient))
    assert 0.6 < healthy.map.array[model_mask(healthy)].std() < 1.4
    assert miss(replace(patient.map, array=-patient.map.array)) < LESION_RADIUS
    assert patient.map.array.min() < -5 < healthy.map.array.min()
    regions = dict(zip(*(patient.tables["regions"][name] for name in ("region", "deviation")), strict=True))
    assert regions[LESION_REGION] < regions["Upper_Parietal_R"]


def model_mask(prediction):
    return prediction.map.array != 0


def test_a_training_scan_is_recognised(model, cohort, demo):
    assert api.predict(model, cohort.files[0]).in_training
    assert not api.predict(model, demo.patient).in_training


def test_brain_beyond_the_field_of_view_is_no_evidence(model, demo):
    scan = api.read_volume(demo.control)
    whole, cut = (api.predict(model, each) for each in (scan, replace(scan, array=scan.array[:, :, :56])))
    assert cut.verdict.probabilities["control"] == pytest.approx(
        whole.verdict.probabilities["control"], abs=0.03
    )


def test_unaligned_scans_need_a_template_and_then_train(cohort, demo, tmp_path, miss):
    few, random = cohort.subset(range(10)), np.random.default_rng(0)
    for file in few.files:
        motion = np.eye(4)
        motion[:3] = np.c_[
            Rotation.from_rotvec(random.normal(0, 0.1, 3)).as_matrix(), random.normal(0, 25, 3)
        ]
        scan = api.read_volume(file)
        api.write_volume(replace(scan, affine=motion @ scan.affine), tmp_path / file.name)
    few = replace(few, files=[tmp_path / file.name for file in few.files])
    with pytest.raises(api.InputError, match="template in the atlas's space"):
        api.train_hmax(few, "group", demo.atlas)
    model, _ = api.train_hmax(few, "group", demo.atlas, reference=simulate_scan(999))
    assert miss(api.predict(model, demo.patient).map) < LESION_RADIUS
    assert len(api.build_database(few)[0]) == 10


@pytest.mark.parametrize(
    ("rows", "label", "settings", "message"),
    [
        (4, "group", {}, "at least 3"),
        (32, "loss", {"method": "paper"}, "two classes"),
        (32, "group", {"regions": ["Amygdala"]}, 'no region "Amygdala"'),
        (32, "grope", {}, "no column"),
    ],
)
def test_impossible_requests_are_refused(cohort, demo, rows, label, settings, message):
    with pytest.raises(api.InputError, match=message):
        api.train_hmax(cohort.subset(range(rows)), label, demo.atlas, settings=api.HmaxSettings(**settings))


def test_a_layer_can_be_viewed_without_a_model(demo):
    s1, c1 = (api.hmax_layer(demo.patient, layer, 2, 45, 90) for layer in ("S1", "C1"))
    assert np.all(c1.array >= s1.array)
    assert np.any(c1.array > s1.array)
    assert c1.grid.matches(api.read_volume(demo.patient).grid)
