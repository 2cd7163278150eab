"""What the slice views show. A view is named by its composite node, which holds its layers."""

from collections.abc import Iterable
from itertools import product

import numpy as np
import slicer

from brainpatterns.scene.nodes import OUTLINE, OWNER, Node, background_of, nodes_of

_SLACK = 0.02  # of a view's width, by which a fitted volume may stick out


def slice_views() -> list[Node]:
    return nodes_of("vtkMRMLSliceCompositeNode")


def backgrounds() -> dict[Node, Node | None]:
    return {view: _node(view.GetBackgroundVolumeID()) for view in slice_views()}


def show_layers(background: Node | None, foreground: Node | None, opacity: float) -> None:
    for view in slice_views():
        with slicer.util.NodeModify(view):
            view.SetBackgroundVolumeID(background.GetID() if background else None)
            view.SetForegroundVolumeID(foreground.GetID() if foreground else None)
            view.SetForegroundOpacity(opacity)
            view.SetLabelVolumeID(None)  # An atlas would cover both.
    for outline in _outlines():
        slicer.mrmlScene.RemoveNode(outline)
    _refresh_legends()


def show_scan(scan: Node) -> None:
    """Put a scan behind every view. One that is elsewhere in space is brought into sight."""
    before = next(filter(None, backgrounds().values()), None)
    for view in slice_views():
        view.SetBackgroundVolumeID(scan.GetID())
    if before is None or _bounds(before) != _bounds(scan):
        fit_views()


def fit_views() -> None:
    if slicer.app.layoutManager():
        slicer.util.resetSliceViews()


def make_room(volume: Node, pixels: int) -> None:
    """Move a volume clear of a strip at the right of each view, unless the user has zoomed in on it."""
    corners = np.array([[*corner, 1] for corner in product(*np.reshape(_bounds(volume), (3, 2)))])
    for view in nodes_of("vtkMRMLSliceNode"):
        to_pixels = np.linalg.inv(slicer.util.arrayFromVTKMatrix(view.GetXYToRAS()))
        across, width = corners @ to_pixels[0], view.GetDimensions()[0]
        room = max(width - pixels, width / 2)
        is_whole = across.min() > -_SLACK * width and across.max() < (1 + _SLACK) * width
        if not is_whole or across.max() <= room + 1:
            continue
        shrink, (wide, high, deep) = max(np.ptp(across) / room, 1), view.GetFieldOfView()
        x, y, z = view.GetXYZOrigin()
        edge_mm = x + (across.max() - width / 2) * wide / width
        with slicer.util.NodeModify(view):
            view.SetFieldOfView(wide * shrink, high * shrink, deep)
            view.SetXYZOrigin(edge_mm - (room / width - 0.5) * wide * shrink, y, z)


def drop_foreign_overlays(views: Iterable[Node]) -> None:
    """Take our overlays out of these views, unless they lie over the volume that they were made for."""
    for view in views:
        overlay, background = _node(view.GetForegroundVolumeID()), _node(view.GetBackgroundVolumeID())
        if overlay and overlay.GetAttribute(OWNER) and background_of(overlay) is not background:
            view.SetForegroundVolumeID(None)
        for outline in _outlines():
            if background_of(outline) is not background:
                slicer.mrmlScene.RemoveNode(outline)
        _refresh_legends()


def drop_overlays(overlays: list[Node]) -> None:
    """Do this before removing one from the scene, or Slicer puts some other volume in its place."""
    for view in slice_views():
        if _node(view.GetForegroundVolumeID()) in overlays:
            view.SetForegroundVolumeID(None)


def restore_overlay(overlay: Node, opacity: float, over_other_module: bool) -> None:
    """Paint an overlay wherever its scan is shown with nothing else on it."""
    for view, background in backgrounds().items():
        present = _node(view.GetForegroundVolumeID())
        is_others = present and present.GetAttribute(OWNER) not in (None, overlay.GetAttribute(OWNER))
        is_free = not _outlines() and (not present or (is_others and over_other_module))
        if is_free and background is background_of(overlay):
            view.SetForegroundVolumeID(overlay.GetID())
            view.SetForegroundOpacity(opacity)
    _refresh_legends()


def set_opacity(foreground: Node, opacity: float) -> None:
    for view in slice_views():
        if view.GetForegroundVolumeID() == foreground.GetID():
            view.SetForegroundOpacity(opacity)


def mark_sides() -> None:
    """Slicer's slices show the person's left on the right, and by default do not say so."""
    for view in nodes_of("vtkMRMLSliceNode"):
        if view.GetOrientationMarkerType() == view.OrientationMarkerTypeNone:
            view.SetOrientationMarkerType(view.OrientationMarkerTypeAxes)


def jump_to(place: Iterable[float]) -> None:
    for view in nodes_of("vtkMRMLSliceNode"):
        view.JumpSliceByOffsetting(*place)


def _node(id_: str | None) -> Node | None:
    return slicer.mrmlScene.GetNodeByID(id_) if id_ else None


def _bounds(volume: Node) -> list[int]:
    bounds = [0.0] * 6
    volume.GetRASBounds(bounds)
    return [round(bound) for bound in bounds]


def _outlines() -> list[Node]:
    return [node for node in nodes_of("vtkMRMLModelNode") if node.GetAttribute(OUTLINE)]


def _refresh_legends() -> None:
    for legend in nodes_of("vtkMRMLColorLegendDisplayNode"):
        legend.Modified()  # Otherwise it stays in a view that its volume has left.
