"""What both modules tell Slicer about themselves."""

from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import ScriptedLoadableModule


class SharedModule(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.categories = [translate("qSlicerAbstractCoreModule", "Quantification")]
        parent.dependencies = ["Colors", "Markups", "Plots", "Tables"]
        parent.contributors = ["The BrainPatterns contributors"]
        slicer.app.connect("startupCompleted()", self._offer_demo)

    def introduce(self, title: str, summary: str, source: str) -> None:
        self.parent.title = title
        start = _(
            "Load a scan and press “Classify”, or press “Load the demo” to learn from a simulated cohort. "
            "For research, not diagnosis."
        )
        self.parent.helpText = f"{summary} {start}"
        self.parent.acknowledgementText = source

    def _offer_demo(self) -> None:
        if not hasattr(slicer.modules, "sampledata"):
            return
        import SampleData

        SampleData.SampleDataLogic.registerCustomSampleDataSource(
            category="BrainPatterns",
            sampleName=f"{self.moduleName}Demo",
            uris="",
            thumbnailFileName=self.resourcePath(f"Icons/{self.moduleName}.png"),
            customDownloader=self._load_demo,
        )

    def _load_demo(self, source: Any) -> None:
        """Nothing is downloaded: the panel simulates the cohort."""
        slicer.util.selectModule(self.moduleName)
        slicer.util.getModuleWidget(self.moduleName).ui.demo_button.click()
