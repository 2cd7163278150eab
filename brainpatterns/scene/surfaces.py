"""A map's lateral and medial surface views, as four reliefs that face the 3D view's camera."""

from collections.abc import Sequence

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from brainpatterns.geometry.projection import SurfaceView
from brainpatterns.scene.nodes import Node, Results
from brainpatterns.scene.overlay import caption_of

_SURFACES = "BrainPatterns.surfaces"
_LETTER_MM = 13.0


def put_surfaces(results: Results, role: str, node: Node, views: Sequence[SurfaceView]) -> None:
    """Give a map its surfaces, hidden. Those of the left hemisphere lie on the left of the world."""
    if not views:
        results.remove(results.find(f"{role}.surfaces"))
        return
    parts = vtk.vtkAppendPolyData()
    for view in views:
        width, height = np.array(view.cover.shape) * view.spacing
        corner = (
            0 if "Left" in view.title else -width,
            _LETTER_MM * 1.5 if "lateral" in view.title else -height,
        )
        parts.AddInputData(_relief(view, corner))
        middle = corner[0] + width / 2, corner[1] - 0.8 * _LETTER_MM
        parts.AddInputData(
            _label(f"{view.ends[0]}   {view.title}   {view.ends[1]}", middle, caption_of(node).scale.neutral)
        )
    parts.Update()
    model = results.node(
        f"{role}.surfaces", "vtkMRMLModelNode", f"{node.GetName().partition(' ')[2]} surfaces"
    )
    model.SetAndObservePolyData(parts.GetOutput())
    model.CreateDefaultDisplayNodes()
    model.SetDisplayVisibility(False)
    model.SetAttribute(_SURFACES, results.module)
    node.SetNodeReferenceID(_SURFACES, model.GetID())


def show_surfaces(results: Results, node: Node | None) -> None:
    """Show one map's surfaces in its present colours, and no others. With no map, hide the module's."""
    shown = node and node.GetNodeReference(_SURFACES)
    for model in results.in_scene("vtkMRMLModelNode"):
        if (owner := model.GetAttribute(_SURFACES)) and (shown or owner == results.module):
            model.SetDisplayVisibility(model is shown)
    if not (node and shown):
        return
    points = shown.GetPolyData().GetPointData()
    values, anatomy = (vtk_to_numpy(points.GetArray(name)) for name in ("value", "anatomy"))
    points.AddArray(
        _named("colour", (255 * caption_of(node).scale.over_anatomy(values, anatomy)).astype(np.uint8))
    )
    with slicer.util.NodeModify(display := shown.GetDisplayNode()):
        display.SetActiveScalar("colour", vtk.vtkAssignAttribute.POINT_DATA)
        display.SetScalarRangeFlag(display.UseDirectMapping)
        display.SetScalarVisibility(True)
        display.SetAmbient(0.25)
        display.SetDiffuse(0.75)
    shown.GetPolyData().Modified()


def face_surfaces(camera: vtk.vtkCamera) -> None:
    camera.SetFocalPoint(0, 0, 0)
    camera.SetPosition(0, 740, 0)
    camera.SetViewUp(0, 0, 1)
    camera.SetClippingRange(400, 1200)


def _relief(view: SurfaceView, corner: tuple[float, float]) -> vtk.vtkPolyData:
    across, upward = np.indices(view.cover.shape) * view.spacing + np.reshape(corner, (2, 1, 1))
    forward = view.height - view.height[view.cover > 0.5].max()
    grid = vtk.vtkStructuredGrid()
    grid.SetDimensions(*view.cover.shape[::-1], 1)
    grid.SetPoints(_points(across.ravel(), forward.ravel(), upward.ravel()))
    grid.GetPointData().SetScalars(_named("cover", view.cover.ravel()))
    for name, array in (("value", view.values), ("anatomy", view.anatomy)):
        grid.GetPointData().AddArray(_named(name, array.ravel().astype(np.float32)))
    sheet, brain, smooth = (
        vtk.vtkStructuredGridGeometryFilter(),
        vtk.vtkClipPolyData(),
        vtk.vtkPolyDataNormals(),
    )
    sheet.SetInputData(grid)
    brain.SetInputConnection(sheet.GetOutputPort())
    brain.SetValue(0.5)
    smooth.SetInputConnection(brain.GetOutputPort())
    smooth.SplittingOff()
    smooth.Update()
    return smooth.GetOutput()


def _label(text: str, middle: tuple[float, float], neutral: float) -> vtk.vtkPolyData:
    source, flat = vtk.vtkVectorText(), vtk.vtkPolyDataNormals()
    source.SetText(text)
    source.Update()
    letters = source.GetOutput()
    across, upward, _ = _LETTER_MM * vtk_to_numpy(letters.GetPoints().GetData()).T
    letters.SetPoints(_points(across - across.max() / 2 + middle[0], 0 * across, upward + middle[1]))
    for name, value in (("value", neutral), ("anatomy", -1)):  # which is black
        letters.GetPointData().AddArray(_named(name, np.full(len(across), value, np.float32)))
    flat.SetInputData(letters)
    flat.Update()
    return flat.GetOutput()


def _points(across: np.ndarray, forward: np.ndarray, upward: np.ndarray) -> vtk.vtkPoints:
    """The camera looks from the front, so what it sees on its right lies on the world's left."""
    points = vtk.vtkPoints()
    points.SetData(numpy_to_vtk(np.column_stack([-across, forward, upward]).astype(np.float32), deep=True))
    return points


def _named(name: str, array: np.ndarray) -> vtk.vtkDataArray:
    values = numpy_to_vtk(array, deep=True)
    values.SetName(name)
    return values
