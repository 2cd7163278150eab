"""Surfaces: a map's evidence inside a glassy scan for the 3D view, and the reference's outline."""

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk

from brainpatterns.geometry.volume import Volume
from brainpatterns.scene.nodes import OUTLINE, Node, Results, background_of, set_background
from brainpatterns.scene.overlay import BLUE, RED, caption_of
from brainpatterns.scene.volumes import volume_of

_ROLES = ("evidence for", "evidence against", "outline")
_FAINTEST = 0.02
_YELLOW = (1.0, 0.85, 0.1)


def show_surfaces(results: Results, node: Node, threshold: float) -> None:
    """Enclose the evidence beyond `threshold` (0 to 1) of the map's reach."""
    caption, evidence = caption_of(node), _thinned(volume_of(node), 2.0)
    level = max(threshold, _FAINTEST) * caption.reach
    for role, sign, colour in zip(_ROLES, (1, -1), (RED, BLUE), strict=False):
        side = Volume(sign * (evidence.array - caption.neutral), evidence.affine)
        _put_surface(results, role, _contour(side, level, blur=0), colour, 1.0)
    outline = vtk.vtkPolyData()
    if background := background_of(node):
        scan = _thinned(volume_of(background), 3.0)
        outline = _contour(scan, float(scan.array.mean()), blur=1.5)
    _put_surface(results, _ROLES[2], outline, (0.9, 0.9, 0.9), 0.2)


def remove_surfaces(results: Results) -> None:
    results.remove(*map(results.find, _ROLES))


def show_outline(results: Results, reference: Volume, scan: Node) -> None:
    """Draw the edge of the reference's brain in the slice views, for as long as they show `scan`."""
    brain = Volume((reference.array > 0).astype(np.float32), reference.affine)
    if model := _put_surface(results, "reference outline", _contour(brain, 0.5, blur=0.7), _YELLOW, 1.0):
        model.SetAttribute(OUTLINE, "true")
        set_background(scan, model)
        with slicer.util.NodeModify(display := model.GetDisplayNode()):
            display.SetVisibility3D(False)
            display.SetVisibility2D(True)
            display.SetSliceIntersectionThickness(2)


def _thinned(volume: Volume, spacing: float) -> Volume:
    i, j, k = np.maximum(np.round(spacing / volume.grid.spacing), 1).astype(int)
    array = np.nan_to_num(volume.array[::i, ::j, ::k].astype(np.float32))
    return Volume(array, volume.affine @ np.diag([i, j, k, 1]))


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
    contour.Update()
    if not contour.GetOutput().GetNumberOfPoints():
        return contour.GetOutput()
    to_world = vtk.vtkTransform()
    to_world.SetMatrix(slicer.util.vtkMatrixFromArray(volume.affine))
    moved = vtk.vtkTransformPolyDataFilter()
    moved.SetInputConnection(contour.GetOutputPort())
    moved.SetTransform(to_world)
    moved.Update()
    return moved.GetOutput()


def _put_surface(
    results: Results, role: str, surface: vtk.vtkPolyData, colour: tuple[float, ...], opacity: float
) -> Node | None:
    if not surface.GetNumberOfPoints():
        results.remove(results.find(role))  # An empty model cannot be saved.
        return None
    model = results.node(role, "vtkMRMLModelNode", role)
    model.SetAndObservePolyData(surface)
    model.CreateDefaultDisplayNodes()
    display = model.GetDisplayNode()
    display.SetColor(colour)
    display.SetOpacity(opacity)
    display.SetAmbient(0.2)
    return model
