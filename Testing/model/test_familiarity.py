"""Telling, from arrays of image quality, which scans are unlike the training scans."""

import numpy as np
import pytest

from brainpatterns.learning.calibration import Doubt
from brainpatterns.model.familiarity import Familiarity
from brainpatterns.preprocess.quality import quality_row


def rows(random, count, **means):
    """Every measure scatters by more than the least difference that counts."""
    return np.array(
        [quality_row({name: random.normal(mean, 0.1) for name, mean in means.items()}) for _ in range(count)]
    )


def fit(qualities, sites=0):
    return Familiarity.fit(qualities, sites + np.zeros(len(qualities)))


@pytest.mark.parametrize("count", [6, 20, 200])
def test_few_scans_from_the_training_scanner_are_unfamiliar_however_small_the_cohort(count):
    random, alike = np.random.default_rng(0), {"shading": 0, "contrast": 0, "sharpness": 0, "slice_blur": 0}
    models = [fit(rows(random, count, **alike)) for _ in range(30)]
    assert np.mean([model.of(row).familiar for model in models for row in rows(random, 20, **alike)]) > 0.96


def test_the_words_name_each_difference_and_a_great_one_is_doubted_more():
    model = fit(rows(np.random.default_rng(0), 50, contrast=0, sharpness=0, fit=0.8))
    near, far = (model.of(quality_row({"contrast": 0.6, "sharpness": by, "fit": 1.5})) for by in (-0.6, -3))
    assert near.notes == [
        "This scan is unfamiliar. Against the training scans, it has more grey-white contrast and more blur."
    ]
    assert (near.doubt, far.doubt) == (Doubt.SCANNER, Doubt.UNKNOWN)


def test_each_training_site_is_familiar_but_not_what_lies_between():
    random = np.random.default_rng(0)
    model = fit(np.vstack([rows(random, 20, contrast=0), rows(random, 20, contrast=2)]), np.arange(40) // 20)
    assert [model.of(quality_row({"contrast": value})).familiar for value in (0, 1, 2)] == [True, False, True]


def test_a_rare_class_is_familiar():
    random = np.random.default_rng(0)
    model = fit(np.vstack([rows(random, 100, pons=0.5), [quality_row({"pons": 1.3})] * 3]))
    assert model.of(quality_row({"pons": 1.35})).familiar


def test_a_bright_pons_is_another_tracer_but_a_dimmer_one_only_unfamiliar():
    model = fit(np.array([quality_row({"pons": value}) for value in np.linspace(0.35, 0.4, 20)]))
    other, brighter, hidden = (model.of(quality_row({"pons": value})) for value in (1.0, 0.75, np.nan))
    assert (
        "pons" in other.refusal and not brighter.refusal and brighter.familiar is False and not hidden.refusal
    )


def test_a_calibrated_model_knows_the_new_site_alone():
    random = np.random.default_rng(0)
    model = fit(rows(random, 50, contrast=0)).moved_to(rows(random, 4, contrast=1))
    assert [model.of(quality_row({"contrast": value})).familiar for value in (0, 1)] == [False, True]
