"""Volume nodes to and from the engine's volumes."""

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from brainpatterns.errors import InputError
from brainpatterns.geometry.volume import Volume
from brainpatterns.io.checks import not_scalar
from brainpatterns.scene.nodes import Node, Results

_BY_HAND = "BrainPatterns.alignment"


def to_world(transform: Node | None) -> np.ndarray:
    """The matrix of a transform node together with its parents."""
    if transform is None:
        return np.eye(4)
    if not transform.IsTransformToWorldLinear():
        raise InputError(
            f'"{transform.GetName()}" is a warp, and only linear transforms can be followed. '
            "Harden it first: in the Data module, right-click the transform icon of the node under it."
        )
    return slicer.util.arrayFromTransformMatrix(transform, toWorld=True)


def voxels_of(image: vtk.vtkImageData | None, name: str) -> np.ndarray:
    """A view of an image's voxels, indexed [i, j, k]."""
    if image is None or image.GetPointData().GetScalars() is None:
        raise InputError(f"{name} is empty. Choose a volume that holds an image.")
    if image.GetNumberOfScalarComponents() > 1:
        raise not_scalar(name)
    return vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions(), order="F")


def placed(image: vtk.vtkImageData, to_ras: vtk.vtkMatrix4x4, node: Node) -> Volume:
    """A node's image where it appears in the views, so with its parent transforms applied."""
    array = voxels_of(image, node.GetName())
    from_corner = np.eye(4)
    from_corner[:3, 3] = image.GetExtent()[::2]
    affine = to_world(node.GetParentTransformNode()) @ slicer.util.arrayFromVTKMatrix(to_ras) @ from_corner
    return Volume(array, affine, node.GetName())


def volume_of(node: Node) -> Volume:
    to_ras = vtk.vtkMatrix4x4()
    node.GetIJKToRASMatrix(to_ras)
    return placed(node.GetImageData(), to_ras, node)


def put_volume(results: Results, role: str, title: str, volume: Volume, listed: bool = False) -> Node:
    node = results.node(role, "vtkMRMLScalarVolumeNode", title, listed)
    return fill_volume(node, volume)


def fill_volume(node: Node, volume: Volume) -> Node:
    node.SetAndObserveTransformNodeID(None)
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(volume.affine))
    slicer.util.updateVolumeFromArray(node, volume.array.T)
    node.CreateDefaultDisplayNodes()
    return node


def follow(node: Node, scan: Node) -> None:
    """Make a volume that is on a scan's grid move with that scan."""
    node.CopyOrientation(scan)
    node.SetAndObserveTransformNodeID(scan.GetTransformNodeID())


def hand_transform(scan: Node) -> Node | None:
    return scan.GetNodeReference(_BY_HAND)


def move_by_hand(scan: Node, to_reference: np.ndarray) -> Node:
    """Put a scan under a transform that first moves it by `to_reference` from where it lies now."""
    transform = hand_transform(scan)
    if transform is None:
        # Not a result node: it belongs to this scan, and must not move when another is aligned.
        transform = scan.GetScene().AddNewNodeByClass("vtkMRMLLinearTransformNode")
        transform.SetName(f"{scan.GetName()} to reference")
        scan.SetNodeReferenceID(_BY_HAND, transform.GetID())
    matrix = to_reference @ to_world(scan.GetParentTransformNode())
    transform.SetAndObserveTransformNodeID(None)
    transform.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(matrix))
    scan.SetAndObserveTransformNodeID(transform.GetID())
    return transform
