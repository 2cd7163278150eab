"""What the slice views show."""

from collections.abc import Iterable

import slicer

from brainpatterns.scene.nodes import Node, is_scan, nodes_of


def show_layers(background: Node | None, foreground: Node | None, opacity: float) -> None:
    for layers in nodes_of("vtkMRMLSliceCompositeNode"):
        with slicer.util.NodeModify(layers):
            layers.SetBackgroundVolumeID(background.GetID() if background else None)
            layers.SetForegroundVolumeID(foreground.GetID() if foreground else None)
            layers.SetForegroundOpacity(opacity)
            layers.SetLabelVolumeID(None)  # An atlas would cover both.
    for legend in nodes_of("vtkMRMLColorLegendDisplayNode"):
        legend.Modified()  # Otherwise it stays in a view that its volume has left.


def backgrounds() -> list[Node]:
    shown = [layers.GetBackgroundVolumeID() for layers in nodes_of("vtkMRMLSliceCompositeNode")]
    return [slicer.mrmlScene.GetNodeByID(id_) for id_ in shown if id_]


def set_opacity(foreground: Node, opacity: float) -> None:
    for layers in nodes_of("vtkMRMLSliceCompositeNode"):
        if layers.GetForegroundVolumeID() == foreground.GetID():
            layers.SetForegroundOpacity(opacity)


def jump_to(place: Iterable[float]) -> None:
    for view in nodes_of("vtkMRMLSliceNode"):
        view.JumpSliceByOffsetting(*place)


def active_scan(but: Node | None = None) -> Node | None:
    """The scan behind the slice views, else the last one loaded. `but` is passed over."""
    candidates = [*backgrounds(), *nodes_of("vtkMRMLScalarVolumeNode")[::-1]]
    return next((node for node in candidates if is_scan(node) and node is not but), None)
