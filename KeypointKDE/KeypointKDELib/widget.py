"""The KeypointKDE panel."""

from slicer.i18n import tr as _

from brainpatterns.ui.panel import SharedWidget
from brainpatterns.ui.preview import Preview
from KeypointKDELib.logic import KeypointKDELogic


class KeypointKDEWidget(SharedWidget):
    logic_class = KeypointKDELogic

    def add_actions(self) -> None:
        ui, logic, add = self.ui, self.logic, self.actions.add
        database, table = self.need("database", _("a database")), self.need("table", _("a table"))
        question = [database, self.need("label", _("a label"))]
        self.add_shared_actions(question, question)
        saveAs = self.need("save_as", _("a file to save as"))
        add(ui.buildButton, lambda: self.saving(logic.output(), logic.build), table, saveAs)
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
                logic.describeDatabase,
                self.offer_labels,
            )
        )

    def refresh(self) -> None:
        super().refresh()
        for widget in (self.ui.kept, self.ui.falseDiscoveryRate):
            widget.enabled = self.logic.parameters.as_published
