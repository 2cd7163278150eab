"""The KeypointKDE panel."""

from slicer.i18n import tr as _

from brainpatterns.ui.actions import Need, unless
from brainpatterns.ui.jobs import Values
from brainpatterns.ui.panel import SharedWidget
from brainpatterns.ui.parameters import items_in
from brainpatterns.ui.preview import Preview
from KeypointKDELib.logic import KeypointKDELogic


class KeypointKDEWidget(SharedWidget):
    logic_class = KeypointKDELogic

    def add_actions(self) -> None:
        ui, logic, add = self.ui, self.logic, self.actions.add
        chosen, table = self.need("database", _("a database or model")), self.need("table", _("a table"))
        database: Need = (lambda: chosen[0]() and not self.model, _("a database"))
        label = self.labels.needs
        self.add_shared_actions([chosen, *unless(lambda: self.model, label)], [database, *label])
        saveAs = self.need("save_as", _("a file to save as"))
        add(ui.buildButton, lambda: self.saving(logic.output(), logic.build), table, saveAs)
        modelFile = self.need("modelFile", saveAs[1])
        add(ui.trainButton, lambda: self.saving(logic.modelFile(), logic.train), database, *label, modelFile)
        add(ui.addButton, logic.addSubjects, database, table)
        add(ui.removeButton, logic.removeSubjects, database, self.need("leavingIds", _("IDs")))
        add(
            ui.extractButton,
            lambda: self.saving(logic.keyFile(), logic.extract),
            self.need("image", _("an image")),
            self.need("keyFile", saveAs[1]),
        )
        ui.show_points.text = _("Mark the strongest keypoints")

        self.preview_cohort()
        self.previews.append(
            Preview(
                ui.databaseSummary,
                lambda: self.file_key("database"),
                logic.readSummary,
                self._onDatabase,
            )
        )

    def refresh(self) -> None:
        super().refresh()
        for widget in (self.ui.kept, self.ui.falseDiscoveryRate):
            widget.enabled = self.logic.parameters.as_published
        # A model has settled its label and method.
        for widget in (self.ui.label_slot, self.ui.classes_slot, self.ui.as_published):
            widget.visible = not self.model

    def covariate_names(self) -> list[str]:
        return super().covariate_names() if self.model else items_in(self.logic.parameters.adjust)

    def _onDatabase(self, summary: Values) -> None:
        self.labels.offer(summary)
        self.show_card(summary)
