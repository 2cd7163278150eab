"""Choosing the label and its baseline class."""

from collections.abc import Callable
from typing import Any

from slicer.i18n import tr as _

from brainpatterns.ui.actions import Need
from brainpatterns.ui.binding import offer
from brainpatterns.ui.jobs import Values
from brainpatterns.ui.logic import SharedLogic
from brainpatterns.ui.preview import Preview


class LabelPicker:
    """`needs` are what a button that learns the label waits for."""

    def __init__(self, ui: Any, logic: SharedLogic, on_change: Callable[[], None]) -> None:
        self._ui, self._logic, self._on_change = ui, logic, on_change
        self._columns: list[str] = []
        self._sources_read = 0
        self._classes: list[str] = []
        self._obvious: str | None = None
        self.preview = Preview(ui.label_summary, self._key, logic.read_classes, self._on_classes)
        self.needs: list[Need] = [
            (lambda: logic.parameters.label and not self.preview.pending, _("a label")),
            (lambda: not self._classes or self._baseline(), _("a baseline class")),
        ]
        # Two columns may both have a class called 1.
        ui.label.connect("activated(int)", lambda index: logic.parameters.setValue("control", ""))
        ui.baseline.connect("activated(int)", self._on_baseline)

    def offer(self, summary: Values) -> None:
        """Take the columns of a table or database that has been read."""
        given, self._columns = self._logic.parameters, summary.get("columns", [])
        self._sources_read += 1
        if self._columns and given.label not in self._columns:
            given.control, given.label = "", summary["likely_label"] or ""
        offer(self._ui.label, self._columns)
        self._on_change()

    def refresh(self) -> None:
        box, baseline = self._ui.baseline, self._baseline()
        choices = self._classes if baseline else [_("Choose the controls…"), *self._classes]
        if choices != [box.itemText(n) for n in range(box.count)]:
            box.clear()
            box.addItems(choices)
        box.currentIndex = choices.index(baseline) if baseline and baseline in choices else 0
        box.visible = self._ui.baseline_title.visible = bool(self._classes)

    def _baseline(self) -> str | None:
        return self._logic.parameters.control or self._obvious

    def _key(self) -> object:
        given = self._logic.parameters
        choice = given.label, given.split_at, given.as_classes, given.where
        return given.label in self._columns and (self._sources_read, choice)

    def _on_classes(self, reply: Values) -> None:
        given = self._logic.parameters
        self._classes, self._obvious = reply.get("classes", []), reply.get("obvious_baseline")
        if reply and given.control not in self._classes:
            given.control = ""
        self._on_change()

    def _on_baseline(self, index: int) -> None:
        if (name := self._ui.baseline.itemText(index)) in self._classes:
            self._logic.parameters.control = name
