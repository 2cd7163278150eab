"""The KeypointKDE panel."""

from slicer.i18n import tr as _

from brainpatterns.ui.jobs import Values
from brainpatterns.ui.panel import SharedWidget
from brainpatterns.ui.preview import Preview
from brainpatterns.ui.wording import set_text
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

        self._counts: dict[str, str] = {}
        self.preview_cohort()
        self.previews.append(
            Preview(
                ui.databaseSummary,
                lambda: self.file_key("database"),
                logic.describeDatabase,
                self._onDatabase,
            )
        )

    def refresh(self) -> None:
        super().refresh()
        set_text(self.ui.labelSummary, self._counts.get(self.logic.parameters.label, ""))
        for widget in (self.ui.kept, self.ui.falseDiscoveryRate):
            widget.enabled = self.logic.parameters.as_published

    def _onDatabase(self, summary: Values) -> None:
        self._counts = summary.get("counts", {})
        self.offer_labels(summary)
        self.refresh()
