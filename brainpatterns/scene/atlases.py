"""A labelmap, a scalar volume or a segmentation as the engine's atlas."""

from typing import Any

import numpy as np
import slicer
import vtk

from brainpatterns.errors import InputError
from brainpatterns.geometry.volume import Volume
from brainpatterns.scene.nodes import Node
from brainpatterns.scene.volumes import placed, source_of, volume_of, voxels_of


def atlas_of(node: Node) -> dict[str, Any]:
    """The `labels`, the `names` that the scene gives them as pairs, and their `file` and `source`."""
    if node.IsA("vtkMRMLSegmentationNode"):
        labels, names = _segments(node)
    else:
        labels, names = volume_of(node), _colour_names(node)
    storage = node.GetStorageNode()
    file = storage.GetFileName() if storage else None
    return {"labels": labels, "names": names, "file": file, "source": source_of(node)}


def _colour_names(node: Node) -> list[tuple[int, str]]:
    colours = node.GetDisplayNode() and node.GetDisplayNode().GetColorNode()
    # Slicer gives every labelmap one of its own tables, whose names ("bone", "skin") are not the atlas's.
    if not node.IsA("vtkMRMLLabelMapVolumeNode") or not colours or colours.GetSingletonTag():
        return []
    return [(n, name) for n in range(1, colours.GetNumberOfColors()) if (name := colours.GetColorName(n))]


def _segments(node: Node) -> tuple[Volume, list[tuple[int, str]]]:
    segmentation = node.GetSegmentation()
    segments = [segmentation.GetNthSegment(n) for n in range(segmentation.GetNumberOfSegments())]
    if not segments or not node.CreateBinaryLabelmapRepresentation():
        raise InputError(f"{node.GetName()} has no segments. Choose the atlas's labelmap or segmentation.")
    layers = [segmentation.GetLayerDataObject(n) for n in range(segmentation.GetNumberOfLayers())]
    if len(layers) == 1:
        image, values = layers[0], [segment.GetLabelValue() for segment in segments]
    else:
        image, values = slicer.vtkOrientedImageData(), list(range(1, len(segments) + 1))
        node.GenerateMergedLabelmapForAllSegments(image, slicer.vtkSegmentation.EXTENT_UNION_OF_SEGMENTS)
        if sum(map(_filled, layers)) > _filled(image):
            raise InputError(
                f"Segments of {node.GetName()} overlap, but an atlas has one region per voxel. "
                "Remove the overlap, or export the segmentation to a labelmap."
            )
    to_ras = vtk.vtkMatrix4x4()
    image.GetImageToWorldMatrix(to_ras)
    return placed(image, to_ras, node), [(n, s.GetName()) for n, s in zip(values, segments, strict=True)]


def _filled(image: Any) -> int:
    return 0 if image.IsEmpty() else int(np.count_nonzero(voxels_of(image, "A segment")))
