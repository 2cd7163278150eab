"""Whatever form a scan comes in, both modules give the same answer or refuse it."""

import csv
import shutil
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from brainpatterns import api
from brainpatterns.demo.phantom import LESION_RADIUS, simulate_scan
from brainpatterns.geometry.resample import resample
from brainpatterns.geometry.volume import Grid

# A mild case, whose probability is far from 0 and 1 and so shows any change.
SCAN = simulate_scan(77, 0.22)
IMAGE = nibabel.Nifti1Image(SCAN.array, SCAN.affine)
MOTION = np.eye(4)
MOTION[:3] = np.c_[Rotation.from_rotvec([12, -6, 7], degrees=True).as_matrix(), [10, -20, 20]]


def saved(image, path):
    nibabel.save(image, path)
    return path


def through_itk(path):
    sitk.WriteImage(sitk.ReadImage(saved(IMAGE, path.with_suffix(".nii"))), path)
    return path


def nudged(affine):
    return affine + np.outer([1, 1, 1, 0], [0, 0, 0, 0.004])


FORMS = {
    "file": lambda to: saved(IMAGE, to / "a.nii.gz"),
    "LAS": lambda to: saved(IMAGE.as_reoriented([[0, -1], [1, 1], [2, 1]]), to / "a.nii"),
    "permuted": lambda to: saved(IMAGE.as_reoriented([[2, 1], [0, -1], [1, 1]]), to / "a.nii"),
    "scaled int16": lambda to: saved(
        nibabel.Nifti1Image(SCAN.array, SCAN.affine, dtype=np.int16), to / "a.nii"
    ),
    "float64": lambda to: saved(nibabel.Nifti1Image(SCAN.array.astype(float), SCAN.affine), to / "a.nii"),
    "tiny unit": lambda to: replace(SCAN, array=SCAN.array * 1e-9),
    "huge unit": lambda to: replace(SCAN, array=SCAN.array * 1e7),
    "NaN background": lambda to: replace(SCAN, array=np.where(SCAN.array == 0, np.nan, SCAN.array)),
    "one frame": lambda to: nibabel.Nifti1Image(SCAN.array[..., None], SCAN.affine),
    "rounded origin": lambda to: replace(SCAN, affine=nudged(SCAN.affine)),
    "pair": lambda to: saved(nibabel.Nifti1Pair(SCAN.array, SCAN.affine), to / "a.img"),
    "SPM Analyze": lambda to: saved(nibabel.Spm2AnalyzeImage(SCAN.array, SCAN.affine), to / "a.img"),
    "MGZ": lambda to: saved(nibabel.MGHImage(SCAN.array, SCAN.affine), to / "a.mgz"),
    "NRRD": lambda to: through_itk(to / "a.nrrd"),
}


def probability(predictor, scan, **options):
    return api.predict(predictor, scan, with_map=False, with_tables=False, **options).verdict.probabilities[
        "patient"
    ]


@pytest.fixture(scope="module")
def expected(predictor):
    value = probability(predictor, SCAN)
    assert 0.1 < value < 0.9
    return value


def test_new_people_are_classified_and_the_map_peaks_at_the_planted_difference(predictor, demo, miss):
    control, patient = (api.predict(predictor, scan) for scan in (demo.control, demo.patient))
    assert control.verdict.probabilities["control"] > 0.8 < patient.verdict.probabilities["patient"]
    assert miss(patient.map) < LESION_RADIUS
    assert not patient.placement.moved
    p = patient.verdict.probabilities["patient"]
    assert patient.evidence.sum() + patient.baseline == pytest.approx(np.log(p / (1 - p)), abs=1e-3)


@pytest.mark.parametrize("form", FORMS)
def test_any_stored_form_gives_the_same_probability(predictor, expected, form, tmp_path):
    assert probability(predictor, FORMS[form](tmp_path)) == pytest.approx(expected, abs=0.01)


def test_frames_are_averaged_on_request(predictor, expected):
    frames = nibabel.Nifti1Image(np.stack([SCAN.array * 0.5, SCAN.array * 1.5], axis=-1), SCAN.affine)
    with pytest.raises(api.InputError, match="frames"):
        probability(predictor, frames)
    assert probability(predictor, frames, run=api.Run(average_frames=True)) == pytest.approx(
        expected, abs=0.01
    )


def test_the_users_transform_replaces_alignment(predictor, expected):
    moved = replace(SCAN, affine=MOTION @ SCAN.affine)
    assert probability(predictor, moved, transform=np.linalg.inv(MOTION)) == pytest.approx(expected, abs=0.01)
    with pytest.raises(api.MisfitError):
        probability(predictor, moved, transform=np.eye(4))


def test_an_oblique_anisotropic_scan_is_aligned_and_gets_its_map_back(predictor, demo, miss):
    tilted = Grid(
        (130, 150, 70), MOTION @ nibabel.affines.from_matvec(np.diag([1.4, 1.4, 2.5]), [-100, -100, -110])
    )
    scan = replace(
        resample(api.read_volume(demo.patient), tilted), affine=np.linalg.inv(MOTION) @ tilted.affine
    )
    prediction = api.predict(predictor, scan)
    assert (prediction.placement.moved, prediction.verdict.predicted) == (True, "patient")
    assert prediction.map.grid.matches(scan.grid)
    assert miss(replace(prediction.map, affine=tilted.affine)) < 1.5 * LESION_RADIUS


MISFITS = {
    "noise": np.random.default_rng(0).random(SCAN.array.shape),
    "half": SCAN.array * (np.indices(SCAN.array.shape)[0] < 36),
    "another contrast": (SCAN.array.max() - SCAN.array) * (SCAN.array > 100),
}


@pytest.mark.parametrize("kind", MISFITS)
def test_what_does_not_fit_gets_no_probability(predictor, kind):
    with pytest.raises(api.MisfitError, match="the scan's name"):
        probability(predictor, api.Volume(MISFITS[kind], SCAN.affine, "the scan's name"))


def test_a_batch_finishes_around_a_bad_scan_and_stays_in_its_folder(predictor, demo, tmp_path):
    shutil.copy(demo.patient, tmp_path / "p.nii.gz")
    shutil.copy(demo.control, tmp_path / "c.nii.gz")
    (tmp_path / "cut.nii.gz").write_bytes(demo.patient.read_bytes()[:9000])
    table = "id,file,group\n../../up,p.nii.gz,patient\nbroken,cut.nii.gz,control\n=1+1,c.nii.gz,Control\n"
    (tmp_path / "table.csv").write_text(table)
    out = tmp_path / "a" / "b"
    batch = api.predict_batch(predictor, [tmp_path / "table.csv"], out, tables=True, aligned=True)
    assert list(batch.log.failures) == ["broken"]
    assert (batch.metrics["scans"], batch.metrics["auc"]) == (2, 1)
    rows = list(csv.reader((out / "predictions.csv").read_text("utf-8-sig").splitlines()))
    assert rows[0][:4] == ["id", "predicted", "p_control", "p_patient"]
    assert [row[:2] for row in rows[1:]] == [["../../up", "patient"], ["'=1+1", "control"]]
    written = [path for name in ("*_map.nii.gz", "*_aligned.nii.gz") for path in tmp_path.rglob(name)]
    assert [path.parent for path in written] == [out] * 4
