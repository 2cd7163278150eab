import numpy as np
import pytest

from brainpatterns import api
from brainpatterns.geometry.volume import Volume
from brainpatterns.scene.scans import looks_like_scan
from brainpatterns.scene.volumes import fill_volume

NOISE = np.random.default_rng(0).normal(100, 5, (20, 20, 20))


def loaded(scene, array, file=None):
    node = fill_volume(scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode"), Volume(array, np.eye(4)))
    if file:
        node.AddDefaultStorageNode(str(file))
    return node


@pytest.mark.parametrize("air", [0, -1024])
@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_a_scan_in_a_wide_flat_background_is_a_scan(scene, air, dtype):
    assert looks_like_scan(loaded(scene, np.pad(NOISE, 30, constant_values=air).astype(dtype)))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_an_atlas_is_not(scene, dtype):
    assert not looks_like_scan(loaded(scene, api.simulate_atlas().array.astype(dtype)))


def test_an_empty_volume_is_not(scene):
    assert not looks_like_scan(scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode"))


def test_a_map_is_ours_only_in_an_output_folder(scene, tmp_path):
    node = loaded(scene, NOISE, tmp_path / "T1_map.nii.gz")
    assert looks_like_scan(node)
    (tmp_path / "run.json").write_text("{}")
    assert not looks_like_scan(node)
    assert looks_like_scan(loaded(scene, NOISE, tmp_path / "T1_aligned.nii.gz"))
