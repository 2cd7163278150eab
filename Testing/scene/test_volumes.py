import numpy as np
import pytest
import slicer
import vtk

from brainpatterns import api
from brainpatterns.atlas.atlas import read_atlas
from brainpatterns.demo.phantom import simulate_atlas, simulate_scan
from brainpatterns.errors import InputError
from brainpatterns.geometry.resample import resample
from brainpatterns.geometry.volume import Volume
from brainpatterns.io.writing import write_volume
from brainpatterns.scene.atlases import atlas_of
from brainpatterns.scene.volumes import follow, move_by_hand, put_volume, volume_of

TURN = np.array([[0.0, -1, 0, 10], [1, 0, 0, -20], [0, 0, 1, 5], [0, 0, 0, 1]])


def node_of(scene, volume, class_name="vtkMRMLScalarVolumeNode"):
    node = scene.AddNewNodeByClass(class_name, "scan")
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(volume.affine))
    slicer.util.updateVolumeFromArray(node, volume.array.T)
    return node


def put_under(node, matrix):
    transform = node.GetScene().AddNewNodeByClass("vtkMRMLLinearTransformNode")
    transform.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(matrix))
    node.SetAndObserveTransformNodeID(transform.GetID())
    return transform


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_loaded_node_is_the_same_scan_as_its_file(scene, tmp_path, mirrored):
    scan, mirror = simulate_scan(0, 0.5), np.diag([-1.0, 1, 1, 1])
    mirror[0, 3] = len(scan.array) - 1
    write_volume(Volume(scan.array[::-1], scan.affine @ mirror) if mirrored else scan, tmp_path / "scan.nii")
    node, storage = map(
        scene.AddNewNodeByClass, ("vtkMRMLScalarVolumeNode", "vtkMRMLVolumeArchetypeStorageNode")
    )
    storage.SetFileName(str(tmp_path / "scan.nii"))
    storage.ReadData(node)
    np.testing.assert_allclose(resample(volume_of(node), scan.grid).array, scan.array, atol=0.01)


def test_a_node_under_a_transform_gets_the_probability_of_its_file(scene, tmp_path):
    files = api.write_demo_cohort(tmp_path, people=12)
    model, _ = api.train_hmax(files.table, "group", files.atlas, run=api.Run(workers=1))
    scan = api.read_volume(files.patient)
    node = node_of(scene, Volume(scan.array, np.linalg.inv(TURN) @ scan.affine))
    put_under(node, TURN)
    of_file, of_node = (
        api.predict(model, each).verdict.probabilities for each in (files.patient, volume_of(node))
    )
    assert of_node == pytest.approx(of_file, abs=0.01)


def test_nested_parent_transforms_are_followed(scene):
    scan = simulate_scan(0)
    node = node_of(scene, scan)
    put_under(put_under(node, TURN), np.diag([1.1, 1, 1, 1]))
    np.testing.assert_allclose(volume_of(node).affine, np.diag([1.1, 1, 1, 1]) @ TURN @ scan.affine)


def test_a_warp_is_refused_by_name(scene):
    node, warp = node_of(scene, simulate_scan(0)), scene.AddNewNodeByClass("vtkMRMLTransformNode", "bend")
    warp.SetAndObserveTransformToParent(vtk.vtkThinPlateSplineTransform())
    node.SetAndObserveTransformNodeID(warp.GetID())
    with pytest.raises(InputError, match=r'"bend" is a warp.*Harden'):
        volume_of(node)


def test_empty_and_colour_nodes_are_refused(scene):
    node = scene.AddNewNodeByClass("vtkMRMLVectorVolumeNode")
    with pytest.raises(InputError, match="is empty"):
        volume_of(node)
    slicer.util.updateVolumeFromArray(node, np.zeros((4, 5, 6, 3), np.uint8))
    with pytest.raises(InputError, match="RGB"):
        volume_of(node)


def test_a_map_moves_with_its_scan(scene, results):
    scan = node_of(scene, simulate_scan(0))
    transform = put_under(scan, TURN)
    node = put_volume(results, "map", "map", volume_of(scan))
    follow(node, scan)
    transform.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(TURN @ TURN))
    assert volume_of(node).grid.matches(volume_of(scan).grid)


def test_moving_by_hand_starts_from_where_the_scan_lies_and_reuses_its_transform(scene):
    scan = simulate_scan(0)
    node = node_of(scene, scan)
    put_under(node, TURN)
    assert move_by_hand(node, TURN) is move_by_hand(node, TURN)
    np.testing.assert_allclose(volume_of(node).affine, TURN @ TURN @ TURN @ scan.affine)


def test_only_a_colour_table_of_the_users_names_regions(scene):
    node = node_of(scene, simulate_atlas(), "vtkMRMLLabelMapVolumeNode")
    node.CreateDefaultDisplayNodes()
    assert atlas_of(node)["names"] == []
    colours = scene.AddNewNodeByClass("vtkMRMLColorTableNode")
    colours.SetTypeToUser()
    colours.SetNumberOfColors(4)
    colours.SetColor(2, "Second", 1, 0, 0)
    node.GetDisplayNode().SetAndObserveColorNodeID(colours.GetID())
    atlas = atlas_of(node)
    names = read_atlas(atlas["labels"], dict(atlas["names"])).names
    assert (names[1], names[2]) == ("Region 1", "Second")


def segmentation_of(scene, *masks):
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode", "atlas")
    for number, mask in enumerate(masks):
        image = slicer.vtkOrientedImageData()
        image.DeepCopy(node_of(scene, Volume(mask.astype(np.uint8), np.eye(4))).GetImageData())
        image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(simulate_atlas().affine))
        node.AddSegmentFromBinaryLabelmapRepresentation(image, f"part {number}")
    return node


@pytest.mark.parametrize("one_layer", [False, True])
def test_a_segmentation_is_an_atlas_with_its_names(scene, one_layer):
    atlas = simulate_atlas()
    node = segmentation_of(scene, atlas.array == 3, atlas.array == 12)
    if one_layer:
        node.GetSegmentation().CollapseBinaryLabelmaps()
    found = atlas_of(node)
    labels = resample(found["labels"], atlas.grid, nearest=True).array
    values = {name: value for value, name in found["names"]}
    np.testing.assert_array_equal(labels == values["part 1"], atlas.array == 12)


def test_overlapping_segments_are_refused(scene):
    labels = simulate_atlas().array
    with pytest.raises(InputError, match="overlap"):
        atlas_of(segmentation_of(scene, labels > 3, labels == 12))
