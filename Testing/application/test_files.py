"""A left-sided loss, in every format and storage order, by its path and as a node that Slicer has loaded."""

import json
import runpy
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from brainpatterns import api
from brainpatterns.demo.phantom import LESION_CENTRE, LESION_REGION

DICOM = runpy.run_path(str(Path(__file__).parents[1] / "io/test_dicom.py"))
ORDERS = ("RAS", "LAS", "PSR")
KINDS = (".nii", "two forms.nii", ".hdr", ".mgz", ".nrrd", ".mha", "classic", "enhanced", "nm")
NAMES = [f"{order} {kind}" for order in ORDERS for kind in KINDS]


def stored_as(scan, order):
    turn = nibabel.orientations.ornt_transform(*map(nibabel.orientations.axcodes2ornt, ("RAS", order)))
    return nibabel.Nifti1Image(scan.array, scan.affine).as_reoriented(turn)


def write(image, path):
    array, kind = np.asarray(image.dataobj), path.name.partition(" ")[2]
    if kind in DICOM:
        return DICOM[kind](path, api.Volume(array, image.affine), seed=0)[0]
    if kind == "two forms.nii":  # As SPM leaves a file that it has realigned.
        image.set_qform(image.affine + np.pad([[6.0]], ((0, 3), (3, 0))), 1)
        image.set_sform(image.get_sform(), 2)
    if kind in (".nrrd", ".mha"):
        image.to_filename(path.with_suffix(".plain.nii"))
        sitk.WriteImage(sitk.ReadImage(path.with_suffix(".plain.nii")), path)
    else:
        other = {".hdr": nibabel.Spm2AnalyzeImage, ".mgz": nibabel.MGHImage}.get(kind)
        (other(array, image.affine) if other else image).to_filename(path)
    return path


@pytest.fixture(scope="module")
def files(model, demo, tmp_path_factory):
    folder, scan = tmp_path_factory.mktemp("formats"), api.read_volume(demo.patient)
    model.save(folder / "model")
    atlas = write(stored_as(api.read_volume(demo.atlas), "LAS"), folder / "atlas .hdr")
    atlas.with_suffix(".txt").write_bytes(demo.atlas.with_name("atlas.txt").read_bytes())
    scans = {name: str(write(stored_as(scan, name[:3]), folder / name)) for name in NAMES}
    return {"model": str(folder / "model"), "atlas": str(atlas), "scans": scans}


@pytest.fixture(scope="module")
def outcome(restart, files):
    return restart("file_or_node", FILES=json.dumps(files))


@pytest.mark.parametrize("name", NAMES)
def test_a_node_gives_its_files_answer(outcome, files, model, name):
    if outcome["every_file"][name] is None and name.split()[1] in DICOM:
        pytest.skip("This Slicer cannot load the file: it may have been built without DICOM")
    by_path = api.predict(model, files["scans"][name])
    first, again, peak = outcome["every_file"][name]
    assert [first, again] == pytest.approx([by_path.verdict.probabilities["patient"]] * 2, abs=1e-3)
    assert by_path.tables["regions"]["region"][0] == LESION_REGION
    assert np.linalg.norm(peak - LESION_CENTRE) < 14


def test_an_atlas_lies_where_its_file_says(outcome):
    assert outcome["an_atlas"] == LESION_REGION


def test_a_changed_node_is_taken_as_it_is(outcome):
    assert outcome["a_changed_node_is_taken_as_it_is"] is None
