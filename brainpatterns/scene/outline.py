"""The edge of the reference's brain, drawn in the slice views."""

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk

from brainpatterns.geometry.projection import tissue_of
from brainpatterns.geometry.volume import Volume
from brainpatterns.scene.nodes import OUTLINE, Node, Results, set_background

_YELLOW = (1.0, 0.85, 0.1)


def show_outline(results: Results, reference: Volume, scan: Node) -> None:
    """Draw the edge of the reference's brain in the slice views, for as long as they show `scan`."""
    model = results.node("reference outline", "vtkMRMLModelNode", "reference outline")
    model.SetAndObservePolyData(
        _contour(Volume(tissue_of(reference).astype(np.float32), reference.affine), 0.5, blur=0.7)
    )
    model.CreateDefaultDisplayNodes()
    model.SetAttribute(OUTLINE, "true")
    set_background(scan, model)
    with slicer.util.NodeModify(display := model.GetDisplayNode()):
        display.SetColor(_YELLOW)
        display.SetVisibility3D(False)
        display.SetVisibility2D(True)
        display.SetSliceIntersectionThickness(2)


def _contour(volume: Volume, level: float, blur: float) -> vtk.vtkPolyData:
    image = vtk.vtkImageData()
    image.SetDimensions(volume.array.shape)
    image.GetPointData().SetScalars(numpy_to_vtk(volume.array.ravel(order="F"), deep=True))
    smooth = vtk.vtkImageGaussianSmooth()
    smooth.SetInputData(image)
    smooth.SetStandardDeviation(blur)
    contour = vtk.vtkFlyingEdges3D()
    contour.SetInputConnection(smooth.GetOutputPort())
    contour.SetValue(0, level)
    contour.ComputeScalarsOff()  # Slicer would colour by them.
    to_world = vtk.vtkTransform()
    to_world.SetMatrix(slicer.util.vtkMatrixFromArray(volume.affine))
    moved = vtk.vtkTransformPolyDataFilter()
    moved.SetInputConnection(contour.GetOutputPort())
    moved.SetTransform(to_world)
    moved.Update()
    return moved.GetOutput()
