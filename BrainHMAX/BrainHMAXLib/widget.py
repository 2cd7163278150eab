"""The BrainHMAX panel."""

from slicer.i18n import tr as _

from BrainHMAXLib.logic import BrainHMAXLogic
from BrainHMAXLib.regions import RegionPicker
from brainpatterns.ui.actions import unless
from brainpatterns.ui.panel import SharedWidget
from brainpatterns.ui.preview import Preview


class BrainHMAXWidget(SharedWidget):
    logic_class = BrainHMAXLogic

    def add_actions(self) -> None:
        ui, logic = self.ui, self.logic
        cohort = [self.need("table", _("a table"))]
        labelOrControls = unless(self._learnsFromEveryone, self.labels.needs)
        self.add_shared_actions([self.need("model", _("a model"))], [*cohort, *self.labels.needs])
        self.actions.add(
            ui.trainButton,
            lambda: self.saving(logic.output(), logic.train),
            *cohort,
            *labelOrControls,
            self.need("save_as", _("a file to save as")),
        )
        self.actions.add(ui.layerButton, logic.showLayer, self.need("scan", _("a scan")))
        ui.show_points.text = _("Mark the strongest templates")

        self._regions = RegionPicker(ui, logic)
        self.preview_cohort(self.labels.offer)
        self.previews += [
            Preview(ui.modelSummary, lambda: self.file_key("model"), logic.readCard, self.show_card),
            Preview(ui.atlasSummary, self._atlasKey, logic.listRegions, self._regions.offer),
        ]

    def refresh(self) -> None:
        super().refresh()
        self._regions.refresh()
        for widget in (self.ui.templates, self.ui.useNetwork):
            widget.enabled = self.logic.parameters.as_published

    def _learnsFromEveryone(self) -> bool:
        """With no label, everyone in the table is a control."""
        return self.logic.parameters.controlsOnly and not self.logic.parameters.label

    def _atlasKey(self) -> object:
        atlas = self.logic.parameters.atlas
        return atlas and (atlas.GetID(), self.file_key("atlas_names"))
