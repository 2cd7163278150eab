"""What both modules' widgets do."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
import slicer
import vtk
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget
from slicer.util import VTKObservationMixin

from brainpatterns.io.builtin import aal_file
from brainpatterns.io.export import file_stems
from brainpatterns.scene.nodes import OWNER, is_scan, nodes_of
from brainpatterns.scene.views import slice_views
from brainpatterns.ui.actions import Actions, Need
from brainpatterns.ui.binding import bind, load_form
from brainpatterns.ui.controls import CONTROLS
from brainpatterns.ui.fitting import is_in_sight, lay_out, lay_out_when_opened, scroll_to
from brainpatterns.ui.following import ScanFollower
from brainpatterns.ui.getting_aal import get_aal
from brainpatterns.ui.jobs import Job, Values
from brainpatterns.ui.label_picker import LabelPicker
from brainpatterns.ui.logic import SharedLogic
from brainpatterns.ui.parameters import path_in
from brainpatterns.ui.preview import Preview
from brainpatterns.ui.result_section import ResultSection
from brainpatterns.ui.wording import set_text


class SharedWidget(ScriptedLoadableModuleWidget, VTKObservationMixin):
    logic_class: type[SharedLogic]

    def __init__(self, parent: Any = None) -> None:
        VTKObservationMixin.__init__(self)
        self._bound: tuple[Any, int] | None = None
        self.model: Values = {}  # what the worker last said of the chosen model
        self.previews: list[Preview] = []
        ScriptedLoadableModuleWidget.__init__(self, parent)  # With no parent, this calls setup.

    def setup(self) -> None:
        super().setup()
        form = load_form(self.resourcePath(f"UI/{self.moduleName}.ui"))
        self.layout.addWidget(form)
        lay_out_when_opened(form)
        self.ui = ui = slicer.util.childWidgetVariables(form)
        for name, option in CONTROLS.items():
            if hasattr(ui, name):
                getattr(ui, name).toolTip = _(option.help)
        self.logic: Any = self.logic_class()
        self.actions = Actions(ui, self._on_change)
        self.labels = LabelPicker(ui, self.logic, self._on_change)
        self.previews.append(self.labels.preview)
        self._result = ResultSection(ui, self.logic, self.actions)
        # Only now that the menus have their filters, so that none ever holds a scan.
        for box in slicer.util.findChildren(form, className="qMRMLNodeComboBox"):
            box.setMRMLScene(slicer.mrmlScene)
        on_scan = ui.classify_button, ui.check_button, ui.by_hand_button
        self._follower = ScanFollower(self.logic, lambda: self.actions.dismiss(*on_scan))
        # Scene events come in bursts, and before a loaded volume has its image.
        self._soon = qt.QTimer(form)
        self._soon.setSingleShot(True)
        self._soon.connect("timeout()", self._on_nodes_changed)
        ui.scan.connect("nodeActivated(vtkMRMLNode*)", self._on_scan)
        ui.report_button.connect("clicked()", lambda: qt.QDesktopServices.openUrl(self._report_url()))
        self.add_actions()
        scene = slicer.mrmlScene
        self.addObserver(scene, scene.StartCloseEvent, self._on_close)
        self.addObserver(scene, scene.StartImportEvent, lambda *event: self._unbind())
        for event in (scene.EndCloseEvent, scene.EndImportEvent):
            self.addObserver(scene, event, self._on_new_scene)
        self.addObserver(scene, scene.NodeAddedEvent, self._look_soon)
        self.addObserver(scene, scene.NodeAboutToBeRemovedEvent, self._on_removal)
        self._on_new_scene()

    def cleanup(self) -> None:
        self.actions.cancel()
        self._soon.stop()
        for preview in self.previews:
            preview.stop()
        self._unbind()
        self.removeObservers()

    def enter(self) -> None:
        if self.actions.missing:
            self.actions.check_packages()
        self._on_nodes_changed()
        if self._bound:
            self._follower.start()

    def add_actions(self) -> None:
        """Connect the module's own buttons and previews, and call `add_shared_actions`."""
        raise NotImplementedError

    def add_shared_actions(self, to_predict: list[Need], to_study: list[Need]) -> None:
        ui, logic, add = self.ui, self.logic, self.actions.add
        on_scan = [self.need("scan", _("a scan")), *to_predict]
        add(ui.demo_button, self._load_demo)
        add(ui.aal_button, lambda: get_aal(logic, choose=True))
        add(ui.name_regions_button, lambda: get_aal(logic, choose=False))
        ui.ready_made_button.connect("clicked()", logic.choose_ready_made)
        add(ui.classify_button, self._classify, *on_scan)
        add(ui.page_button, self._save_page, *on_scan)
        add(ui.check_button, logic.check_alignment, *on_scan)
        add(ui.by_hand_button, logic.align_by_hand, *on_scan)
        to_study = [*to_study, self.need("study_folder", _("an output folder"))]
        add(ui.evaluate_button, logic.evaluate, *to_study)
        add(ui.group_maps_button, lambda: logic.evaluate(quick=True), *to_study)
        inputs: Need = (lambda: logic.parameters.batch_file or logic.parameters.batch_folder, _("scans"))
        output = self.need("batch_output", _("an output folder"))
        add(ui.batch_button, logic.classify_batch, *to_predict, inputs, output)
        add(
            ui.calibrate_button,
            lambda: self.saving(logic.calibrated_file(), logic.calibrate),
            (lambda: self.model, _("a model")),
            self.need("local_table", _("a table")),
            self.need("calibrated_file", _("a file to save as")),
        )
        add(ui.export_button, logic.export, self.need("export_folder", _("a folder")))
        add(ui.clear_cache_button, logic.clear_cache)

    def need(self, parameter: str, name: str) -> Need:
        def is_met() -> object:
            value = self.logic.parameters.getValue(parameter)
            return path_in(value) if isinstance(value, str) else value

        return is_met, name

    def preview_cohort(self, on_result: Callable[[Values], None] = lambda result: None) -> None:
        def key() -> object:
            return (table := self.file_key("table")) and (table, self.logic.cohort())

        self.previews.append(Preview(self.ui.cohort_summary, key, self.logic.survey, on_result))

    def file_key(self, parameter: str) -> object:
        """Changes whenever the file that a parameter names does."""
        if not (path := path_in(self.logic.parameters.getValue(parameter))):
            return None
        try:
            return path, Path(path).stat().st_mtime_ns
        except OSError:
            return path

    def show_card(self, summary: Values) -> None:
        self.model = summary if "card" in summary else {}
        self._on_change()

    def covariate_names(self) -> list[str]:
        """Those that classifying a scan needs or can use the values of."""
        return self.model.get("covariates", [])

    def saving(self, path: str | None, make: Callable[[], Job]) -> Job | None:
        """The job, unless it would replace a file that the user wants to keep."""
        question = _("{path} exists. Replace it?").format(path=path)
        return (
            None
            if path and Path(path).is_file() and not slicer.util.confirmOkCancelDisplay(question)
            else make()
        )

    def _on_change(self) -> None:
        if self._bound:
            self.logic.leave_demo()
            self.refresh()

    def _on_parameters(self, *event: Any) -> None:
        self._on_change()
        self._look_soon()

    def _on_scan(self, scan: Any) -> None:
        if self._bound:
            self._follower.choose(scan)

    def _look_soon(self, *event: Any) -> None:
        self._soon.start(0)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _on_removal(self, scene: Any, event: str, node: Any) -> None:
        if self._bound and is_scan(node):
            self.logic.scan_results.put_away(node)

    def refresh(self) -> None:
        for preview in () if self.actions.missing else self.previews:
            preview.refresh()
        self.actions.refresh()
        self.labels.refresh()
        self._result.refresh()
        ui, needed = self.ui, self.covariate_names()
        set_text(ui.card, self.model.get("card", ""))
        ui.card_group.visible = bool(self.model)
        ui.ready_made_button.visible = not self.logic.is_ready_made()
        can_tell = self.logic.is_ready_made() and not self.actions.missing
        ui.name_regions_button.visible = can_tell and not aal_file().is_file()
        ui.covariates.placeholderText = "; ".join(f"{name}=…" for name in needed)
        ui.covariates.visible = ui.covariates_title.visible = bool(needed or self.logic.parameters.covariates)
        self.ui.report_button.enabled = self._report_url() is not None

    def _load_demo(self) -> Job:
        self.ui.learn_section.collapsed = False  # It holds the next step.
        return self.logic.load_demo()

    def _classify(self) -> Job:
        job = self.logic.classify()
        show = job.apply

        def show_in_sight(result: Values) -> None:
            show(result)
            if is_in_sight(self.ui.classify_button):  # On a small screen the answer lies below the edge.
                lay_out(self.ui.sentence)
                scroll_to(self.ui.sentence)

        job.apply = show_in_sight
        return job

    def _save_page(self) -> Job | None:
        (stem,) = file_stems([self.logic.parameters.scan.GetName()])
        path = qt.QFileDialog.getSaveFileName(
            slicer.util.mainWindow(), _("Save the page"), f"{stem}_report.html", _("Web page (*.html)")
        )
        if path and not path.lower().endswith(
            ".html"
        ):  # The dialog did not ask about the file with its ending.
            return self.saving(path_in(path, ".html"), lambda: self.logic.classify(path))
        return self.logic.classify(path) if path else None

    def _report_url(self) -> Any:
        folder = path_in(self.logic.parameters.study_folder)
        report = qt.QFileInfo(f"{folder}/report.html")
        return qt.QUrl.fromLocalFile(report.filePath()) if folder and report.isFile() else None

    def _on_nodes_changed(self) -> None:
        if not self._bound:
            return
        results = [node.GetID() for node in nodes_of("vtkMRMLScalarVolumeNode") if node.GetAttribute(OWNER)]
        for box in (self.ui.scan, self.ui.atlas):
            box.sortFilterProxyModel().hiddenNodeIDs = results
        for view in slice_views():
            if not self.hasObserver(view, vtk.vtkCommand.ModifiedEvent, self._look_soon):
                self.addObserver(view, vtk.vtkCommand.ModifiedEvent, self._look_soon)
        self._follower.update(self.parent.isEntered)
        self.refresh()

    def _on_close(self, *event: Any) -> None:
        self.actions.clear()
        self._unbind()

    def _on_new_scene(self, *event: Any) -> None:
        self._unbind()
        given = self.logic.parameters
        given.parameterNode.Modified()  # During an import, its wrapper caches nodes as absent.
        self._bound = given, bind(given, self.ui)
        self.addObserver(given.parameterNode, vtk.vtkCommand.ModifiedEvent, self._on_parameters)
        self._follower.reset()
        self.refresh()
        self._soon.start(0)
        qt.QTimer.singleShot(0, lambda: self._bound and self.logic.display.mend_plots())

    def _unbind(self) -> None:
        if self._bound:
            (given, tag), self._bound = self._bound, None
            given.disconnectGui(tag)
            self.removeObserver(given.parameterNode, vtk.vtkCommand.ModifiedEvent, self._on_parameters)
