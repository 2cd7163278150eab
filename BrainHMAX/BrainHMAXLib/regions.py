"""The searchable list of an atlas's regions."""

from typing import Any

import qt
from slicer.i18n import tr as _

from BrainHMAXLib.logic import BrainHMAXLogic
from brainpatterns.ui.jobs import Values


class RegionPicker:
    def __init__(self, ui: Any, logic: BrainHMAXLogic) -> None:
        self._ui, self._logic = ui, logic
        self._presets: dict[str, list[str]] = {}
        self._presetButtons = {"alzheimer": ui.alzheimerButton, "nfl": ui.nflButton}
        for preset, button in self._presetButtons.items():
            button.connect("clicked()", lambda preset=preset: self._choose(self._presets[preset]))
        ui.allRegionsButton.connect("clicked()", lambda: self._choose([]))
        ui.regionSearch.connect("textChanged(QString)", self._filter)
        ui.regionList.connect("itemChanged(QListWidgetItem*)", lambda item: self._choose(self._ticked()))
        self.offer({})

    def offer(self, atlas: Values) -> None:
        names, self._presets = atlas.get("names", []), atlas.get("presets", {})
        self._ui.regionList.clear()
        self._ui.regionList.addItems(names)
        for preset, button in self._presetButtons.items():
            button.enabled = bool(self._presets.get(preset))
        self._filter(self._ui.regionSearch.text)
        if names:  # Regions chosen from another atlas could no longer be unticked.
            self._choose([name for name in self._logic.parameters.regions if name in names])

    def refresh(self) -> None:
        chosen, regionList = set(self._logic.parameters.regions), self._ui.regionList
        blocked = regionList.blockSignals(True)
        for item in self._items():
            item.setCheckState(qt.Qt.Checked if item.text() in chosen else qt.Qt.Unchecked)
        regionList.blockSignals(blocked)
        self._ui.regionGroup.title = (
            _("Regions: {count} chosen").format(count=len(chosen)) if chosen else _("Regions: all")
        )

    def _items(self) -> list[Any]:
        return [self._ui.regionList.item(row) for row in range(self._ui.regionList.count)]

    def _ticked(self) -> list[str]:
        return [item.text() for item in self._items() if item.checkState() == qt.Qt.Checked]

    def _choose(self, names: list[str]) -> None:
        self._logic.parameters.regions = names
        self.refresh()

    def _filter(self, text: str) -> None:
        words = text.casefold().split()
        for item in self._items():
            item.setHidden(not all(word in item.text().casefold() for word in words))
