"""Cut-off brain and intensity offsets, on simulated brains."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from brainpatterns import api
from brainpatterns.demo.phantom import GRID, simulate_scan
from brainpatterns.preprocess.intensity import without_offset
from brainpatterns.preprocess.recipe import Reading

WHERE = GRID.to_world(np.moveaxis(np.indices(GRID.shape), 0, -1))
SCAN = simulate_scan(300, 0.4)
BRAIN = SCAN.array > 0.1 * SCAN.array.max()


def beyond(direction, share):
    """The half-space that holds this share of the brain, and its outward normal."""
    normal = np.array(direction) / np.linalg.norm(direction)
    return WHERE @ normal > np.quantile((WHERE @ normal)[BRAIN], 1 - share), normal


BELOW = beyond((0, 0, -1), 0.1)[0]


def without(part, scan=SCAN):
    return replace(scan, array=scan.array * ~part)


@settings(max_examples=15)
@given(st.tuples(*[st.floats(-1, 1)] * 3).filter(lambda v: np.linalg.norm(v) > 0.3), st.floats(0.08, 0.16))
def test_a_cut_at_any_angle_is_found(model, direction, share):
    part, normal = beyond(direction, share)
    unseen = model.reference.cut_finder.find(without(part), np.eye(4))
    assert unseen.cuts[0, :3] @ normal > 0.98 and not unseen.cuts[1:].any()
    assert unseen.holds(WHERE[part & BRAIN]).mean() > 0.9 and unseen.share < share + 0.06


def test_a_cavity_and_a_tight_strip_are_not_cuts(model):
    cavity = np.linalg.norm(WHERE - (45, -10, 20), axis=-1) < 28
    for scan in (SCAN, without(cavity), without(~ndimage.binary_erosion(BRAIN, iterations=2))):
        assert model.reference.cut_finder.find(scan, np.eye(4)).share == 0


def test_a_cut_gives_no_evidence_however_it_is_stored(predictor):
    first = np.flatnonzero(~BELOW[0, 0])[0]
    shift = np.eye(4)
    shift[2, 3] = first
    cropped = api.Volume(SCAN.array[:, :, first:], SCAN.affine @ shift)
    whole, blank, short = (api.predict(predictor, scan) for scan in (SCAN, without(BELOW), cropped))
    assert not whole.notes
    for cut in (blank, short):
        assert "of the brain is cut off or blank" in cut.notes[0] and not cut.placement.moved
        assert cut.verdict.score == pytest.approx(whole.verdict.score, rel=0.15)
        assert cut.evidence.sum() + cut.baseline == pytest.approx(cut.verdict.score, abs=0.01)


def test_a_model_of_controls_sees_no_loss_beyond_a_cut(demo):
    model = api.train_hmax(demo.table, "group", demo.atlas, settings=api.HmaxSettings(controls_only=True))[0]
    healthy = simulate_scan(301)
    whole, cut = (api.predict(model, scan) for scan in (healthy, without(BELOW, healthy)))
    assert np.abs(cut.map.array[BELOW]).max() < 0.01
    assert abs(cut.verdict.score) < abs(whole.verdict.score) + 0.5


@pytest.mark.parametrize("module", ["BrainHMAX", "KeypointKDE"])
def test_classes_that_differ_only_in_field_of_view_are_not_told_apart(module, tmp_path):
    files = [tmp_path / f"{n}.nii" for n in range(12)]
    for n, file in enumerate(files):
        scan = simulate_scan(310 + n)
        api.write_volume(without(BELOW, scan) if n % 3 == 0 else scan, file)
    cohort = api.Cohort(
        [file.stem for file in files], files, {"group": ["patient", "control", "control"] * 4}
    )
    if module == "BrainHMAX":
        model, log = api.train_hmax(cohort, "group")
    else:
        database, log = api.build_database(cohort)
        model = api.train_keypoints(database, "group")[0]
    assert any("cut off or blank" in note and "0, 3, 6" in note for note in log.notes)
    assert api.predict(model, without(BELOW, simulate_scan(330))).verdict.probabilities["patient"] < 0.7


@pytest.mark.parametrize("offset", [-32768, -700, 1024])
def test_an_offset_changes_nothing(predictor, offset):
    plain, shifted = (api.predict(predictor, replace(SCAN, array=SCAN.array + n)) for n in (0, offset))
    assert shifted.verdict.score == pytest.approx(plain.verdict.score, abs=0.05)


def test_a_noise_floor_and_a_grey_background_are_left_alone():
    noise = np.random.default_rng(0).random(GRID.shape, np.float32)
    level = np.median(SCAN.array[BRAIN])
    for array in (SCAN.array + 0.1 * level * noise, np.where(BRAIN, SCAN.array, 1.5 * level * noise)):
        scan = replace(SCAN, array=array)
        assert without_offset(scan) is scan


def test_a_z_scored_scan_is_restored_if_it_is_t1_and_refused_if_not(model):
    def z_scored(scan):
        inside = scan.array[scan.array > 0]
        return replace(scan, array=np.where(scan.array > 0, (scan.array - inside.mean()) / inside.std(), 0))

    plain, restored = (api.predict(model, scan).verdict.score for scan in (SCAN, z_scored(SCAN)))
    assert restored == pytest.approx(plain, abs=0.1)
    depth = ndimage.distance_transform_edt(ndimage.binary_fill_holes(BRAIN))
    uptake = replace(SCAN, array=(np.where(depth < 8, 3, 1) * (depth > 0)).astype(np.float32))
    recipe = api.HmaxFeatures(reference=uptake).fit([uptake]).space_.recipe
    with pytest.raises(api.InputError, match="z-scored"):
        recipe.prepare(z_scored(uptake), Reading())
