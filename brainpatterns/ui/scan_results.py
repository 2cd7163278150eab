"""Showing a scan's results only while that scan is chosen."""

from typing import Any

import slicer

from brainpatterns.scene import overlay, views
from brainpatterns.scene.nodes import Node, background_of, nodes_of
from brainpatterns.scene.volumes import follow
from brainpatterns.ui.display import Display

# Each parameter that holds a shown result, and the class of its node.
SHOWN = {
    "shown_map": "vtkMRMLScalarVolumeNode",
    "shown_table": "vtkMRMLTableNode",
    "shown_plot": "vtkMRMLPlotChartNode",
}


class ScanResults:
    """A result is a scan's own if `set_background` has named that scan."""

    def __init__(self, display: Display, parameters: Any) -> None:
        self._display, self._given = display, parameters

    def bring_back(self, is_in_front: bool) -> None:
        """Put away the results of other scans, and bring back the chosen scan's own."""
        given, scan = self._given, self._given.scan
        shown = {name: given.getValue(name) for name in SHOWN}
        for name, node in shown.items():
            own = self._results_of(scan, SHOWN[name])
            if node in own or (name == "shown_table" and self._display.shows_batch()):
                continue
            # A study's tables can stay beside any scan, but its maps cannot lie over one.
            if own or (node and background_of(node) not in (None, scan)) or (scan and name == "shown_map"):
                shown[name] = next(iter(own), None)
        self._switch_to(shown)
        if scan and (node := given.shown_map):
            follow(node, scan)
            views.restore_overlay(node, given.opacity / 100, is_in_front)
            views.make_room(scan, overlay.LEGEND_PIXELS)

    def put_away(self, scan: Node) -> None:
        """Stop showing a scan's results."""
        shown = {name: self._given.getValue(name) for name in SHOWN}
        self._switch_to({name: None for name, node in shown.items() if node and background_of(node) is scan})

    def withdraw(self, scan: Node) -> None:
        """Remove a scan's results, which its refusal has contradicted."""
        self.put_away(scan)
        views.drop_overlays(self._results_of(scan, SHOWN["shown_map"]))
        for class_name in SHOWN.values():
            self._display.results.remove(*self._results_of(scan, class_name))

    def _results_of(self, scan: Node | None, class_name: str) -> list[Node]:
        return [
            node for node in self._display.results.listed(class_name) if scan and background_of(node) is scan
        ]

    def _switch_to(self, shown: dict[str, Node | None]) -> None:
        """Change the shown results, leaving the layout and the slices where they are."""
        given, old_plot = self._given, self._given.shown_plot
        changes = {name: node for name, node in shown.items() if node is not given.getValue(name)}
        if not changes:
            return
        with slicer.util.NodeModify(given.parameterNode):
            for name, node in changes.items():
                given.setValue(name, node)
        for view in nodes_of("vtkMRMLPlotViewNode")[:1]:
            if view.GetPlotChartNode() in (None, old_plot):
                view.SetPlotChartNodeID(given.shown_plot.GetID() if given.shown_plot else None)
        self._display.show_surfaces()
        self._display.show_points(given.show_points)
