"""Keeping the chosen scan, the slice views and the shown result about one person."""

from collections.abc import Callable

from brainpatterns.scene import views
from brainpatterns.scene.nodes import Node, nodes_of
from brainpatterns.scene.scans import looks_like_scan
from brainpatterns.ui.logic import SharedLogic


class ScanFollower:
    """Whichever of the scan and the views' background changes, the other follows."""

    def __init__(self, logic: SharedLogic, on_new_scan: Callable[[], None]) -> None:
        self._logic, self._on_new_scan = logic, on_new_scan
        self.reset()

    def reset(self) -> None:
        """Take things as they are, as in a scene that has just been opened."""
        self._scan, self._backgrounds = self._logic.parameters.scan, views.backgrounds()

    def start(self) -> None:
        """With no scan chosen yet, take the one in view, else the last one loaded."""
        if not self._logic.parameters.scan:
            loaded = nodes_of("vtkMRMLScalarVolumeNode")[::-1]
            self.choose(self._first_scan([*views.backgrounds().values(), *loaded]))

    def choose(self, scan: Node | None) -> None:
        """Choose a scan as the user does, and show it."""
        if scan is not self._scan:
            self._logic.choose_scan(scan)
        if scan:
            views.show_scan(scan)
        self.update(is_in_front=True)

    def update(self, is_in_front: bool) -> None:
        """`is_in_front` lets this panel's overlay replace the other panel's."""
        given = self._logic.parameters
        if given.scan and given.scan is given.atlas:
            self._logic.choose_scan(None)
        is_chosen = given.scan is not self._scan
        if is_chosen and given.scan and given.scan not in views.backgrounds().values():
            views.show_scan(given.scan)
        changed = {
            view: node
            for view, node in views.backgrounds().items()
            if node is not self._backgrounds.get(view)
        }
        views.drop_foreign_overlays(changed)
        shown = None if is_chosen else self._first_scan(list(changed.values()))
        if shown and shown is not given.scan:
            self._logic.choose_scan(shown)
        is_new = given.scan is not self._scan
        self.reset()
        if is_new:
            self._on_new_scan()
        if is_new or (given.scan and given.scan in changed.values()):
            self._logic.scan_results.bring_back(is_in_front)

    def _first_scan(self, nodes: list[Node | None]) -> Node | None:
        given = self._logic.parameters
        others = (node for node in nodes if node and node is not given.atlas)
        return next((node for node in others if node is given.scan or looks_like_scan(node)), None)
