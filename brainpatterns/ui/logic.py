"""What both modules' logics do: turn the parameter node into jobs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from brainpatterns.errors import InputError
from brainpatterns.io.builtin import aal_file
from brainpatterns.scene.atlases import atlas_of
from brainpatterns.scene.batch import open_scan, sources_of
from brainpatterns.scene.exporting import shown_result
from brainpatterns.scene.nodes import Node, Results, record_of
from brainpatterns.scene.views import fit_views
from brainpatterns.scene.volumes import correct, source_of, to_world, volume_of
from brainpatterns.ui.display import Display, breathe
from brainpatterns.ui.jobs import Job, Values
from brainpatterns.ui.parameters import items_in, path_in, phrases_in
from brainpatterns.ui.scan_results import ScanResults

_DEMO_ATLAS = "Demo atlas"


class SharedLogic(ScriptedLoadableModuleLogic):
    """Each action returns a `Job` that has not started. A script runs it with `finish()`.

    Attributes
    ----------
    suffix, model_suffix
        Of the file that the module learns into, and of its models.
    model_parameter, study_parameter
        The parameters that name the file to classify with, and the file that a study is of.
    ready_made
        The name of the model that the panel opens with.
    marked_table
        The table of a prediction whose strongest rows can be shown as points.
    """

    parameter_class: Any
    suffix: str
    model_suffix: str
    model_parameter: str
    study_parameter: str
    ready_made: str
    marked_table: str

    def __init__(self) -> None:
        super().__init__()
        self._parameters: Any = None

    @property
    def parameters(self) -> Any:
        node = self.getParameterNode()
        # Closing the scene empties the node, and wrapping it again restores the defaults.
        if not (self._parameters and self._parameters.parameterNode is node and node.HasParameter("folds")):
            self._parameters = self.parameter_class(node)
        return self._parameters

    @property
    def display(self) -> Display:
        return Display(Results(self.getParameterNode(), self.moduleName), self.parameters, self.marked_table)

    @property
    def scan_results(self) -> ScanResults:
        return ScanResults(self.display, self.parameters)

    def predictor(self) -> Values:
        """What the worker needs to load the model or database."""
        raise NotImplementedError

    def label_source(self) -> Values:
        """What the worker needs to read the table or database that holds the label."""
        raise NotImplementedError

    def evaluate(self, quick: bool = False) -> Job:
        raise NotImplementedError

    def job(self, task: str, apply: Callable[[Values], None] = lambda result: None, **arguments: Any) -> Job:
        given = self.parameters
        run = {
            "workers": given.workers or None,
            "scheduler": given.scheduler.strip() or None,
            "cache": given.use_cache,
            "average_frames": given.average_frames,
            "already_aligned": given.already_aligned,
        }
        return Job(task, arguments, run, apply)

    def load_demo(self, folder: Path | None = None, people: int = 32) -> Job:
        """Simulate a cohort, load its atlas and two more people, and fill in the settings."""
        folder = folder or _demo_folder()

        def load(files: Values) -> None:
            atlas = _loaded(files["atlas"], _DEMO_ATLAS, labelmap=True, show=False)
            _loaded(files["control"], "Demo control", show=False)
            patient, given = _loaded(files["patient"], "Demo patient"), self.parameters
            with slicer.util.NodeModify(given.parameterNode):
                given.atlas, given.scan = atlas, patient
                given.setValue(self.study_parameter, "")  # The user's own would end the demo at once.
                if self.is_ready_made():  # It is for real brains.
                    given.setValue(self.model_parameter, "")
                given.table, given.label = files["table"], "group"
                given.save_as = str(folder / f"demo{self.suffix}")
                given.study_folder = str(folder / f"{self.moduleName} study")
                for name in (
                    "folder",
                    "id_column",
                    "subject_column",
                    "suffix",
                    "adjust",
                    "covariates",
                    "reference",
                    "atlas_names",
                    "control",
                    "split_at",
                    "where",
                ):
                    given.setValue(name, "")

        return self.job("common.demo", load, folder=folder, people=people)

    def is_ready_made(self) -> bool:
        return path_in(self.parameters.getValue(self.model_parameter)) == self.ready_made

    def choose_ready_made(self) -> None:
        given = self.parameters
        with slicer.util.NodeModify(given.parameterNode):
            given.setValue(self.model_parameter, self.ready_made)
            if given.atlas and given.atlas.GetName() == _DEMO_ATLAS:  # Its regions are no real brain's.
                given.atlas = None

    def get_aal(self, file: str | None = None, choose: bool = False) -> Job:
        """Download AAL and keep it, or keep the makers' archive `file`. Then `choose` it as the atlas."""
        return self.job("common.get_aal", lambda result: self.choose_aal() if choose else None, file=file)

    def choose_aal(self) -> None:
        self.parameters.atlas = _loaded(str(aal_file()), "AAL atlas", labelmap=True, show=False)
        self.parameters.atlas_names = ""

    def leave_demo(self) -> None:
        """Empty the demo's outputs once the input is the user's own, since Slicer may clear its cache."""
        given = self.parameters
        for source, output in (("table", "save_as"), (self.study_parameter, "study_folder")):
            own = path_in(given.getValue(source))
            if own and not _is_demo(own) and _is_demo(path_in(given.getValue(output))):
                given.setValue(output, "")

    def survey(self) -> Job:
        return self.job("common.survey", cohort=self.cohort())

    def read_classes(self) -> Job:
        return self.job("common.classes", source=self.label_source(), label=self.label())

    def choose_scan(self, scan: Node | None) -> None:
        given = self.parameters
        with slicer.util.NodeModify(given.parameterNode):
            # The last person's age must not be taken for this one's.
            given.scan, given.by_hand, given.covariates = scan, False, ""

    def classify(self, page: str | None = None) -> Job:
        """With `page`, also write the result's page to that file."""
        scan, covariates = self.parameters.scan, phrases_in(self.parameters.covariates)
        try:
            job = self._on_scan(
                "common.classify",
                lambda result: self.display.put_prediction(result, scan),
                covariates=covariates,
                page=page and path_in(page, ".html"),
            )
        except InputError:
            self.scan_results.withdraw(scan)
            raise
        job.retract = lambda: self.scan_results.withdraw(scan)
        return job

    def check_alignment(self) -> Job:
        return self._on_scan("common.align", lambda result: self.display.put_alignment(result))

    def align_by_hand(self) -> Job:
        scan = self.parameters.scan
        return self._on_scan("common.align", lambda result: self.display.put_handles(result, scan))

    def classify_batch(self) -> Job:
        given = self.parameters
        file, folder = path_in(given.batch_file), path_in(given.batch_folder)
        return self.job(
            "batch.classify",
            lambda result: self.display.put_batch(result),
            predictor=self.predictor(),
            inputs={"inputs": [file or folder], "folder": folder, **self._headings()},
            out=path_in(given.batch_output),
            options={
                "covariates": phrases_in(given.batch_covariates),
                "maps": given.batch_maps,
                "tables": given.batch_tables,
                "replace": self._replace_once(),
                "report": given.batch_report,
                "aligned": given.batch_aligned,
                "transform": to_world(given.batch_transform) if given.batch_transform else None,
            },
        )

    def open_row(self, id_: str) -> Job:
        """Load and classify one scan of the last batch, with that batch's model and settings."""
        table = self.display.results.find("batch")
        if not (sources := table and sources_of(table)) or id_ not in sources["rows"]:
            raise InputError(_("No batch in this scene has “{id}”. Press “Classify all”.").format(id=id_))
        row, record = sources["rows"][id_], record_of(table) or {}

        def show(result: Values) -> None:
            self.choose_scan(scan := open_scan(table, id_, result["scan"]))
            self.parameters.covariates = "; ".join(map("=".join, row["covariates"].items()))
            self.display.put_prediction(result, scan, table)

        return self.job(
            "batch.open_row",
            show,
            predictor=sources["predictor"] | {"atlas": self.predictor().get("atlas")},
            row=row,
            transform=sources["transform"],
            model=record.get("model"),
        )

    def calibrate(self) -> Job:
        """Correct the chosen model for a site, and choose the result in its place."""
        out = self.calibrated_file()
        return self.job(
            "common.calibrate",
            lambda result: self.parameters.setValue(self.model_parameter, out),
            predictor=self.predictor(),
            cohort={"table": path_in(self.parameters.local_table), **self._headings()},
            out=out,
        )

    def calibrated_file(self) -> str | None:
        return path_in(self.parameters.calibrated_file, self.model_suffix)

    def export(self) -> Job:
        """Write the shown result's maps as NIfTI and its tables as CSV, and what made them."""
        result = shown_result(self.display.results, self.parameters.shown_map, self.parameters.shown_table)
        out = path_in(self.parameters.export_folder)
        return self.job("common.export", out=out, replace=self._replace_once(), **result)

    def _replace_once(self) -> bool:
        """A tick that stayed would cost the next folder's results unasked."""
        asked, self.parameters.replace = self.parameters.replace, False
        return asked

    def clear_cache(self) -> Job:
        return self.job("common.clear_cache")

    def output(self) -> str | None:
        """Where a new model or database goes. Its suffix keeps it from replacing a scan or a table."""
        return path_in(self.parameters.save_as, self.suffix)

    def cohort(self) -> Values:
        given = self.parameters
        return {"table": path_in(given.table), "folder": path_in(given.folder), **self._headings()}

    def _headings(self) -> Values:
        return {
            name: self.parameters.getValue(name).strip() or None
            for name in ("id_column", "subject_column", "suffix")
        }

    def label(self) -> Values | None:
        given = self.parameters
        try:
            threshold = float(given.split_at.replace(",", ".")) if given.split_at.strip() else None
        except ValueError:
            raise InputError(_('"Split at" needs a number, or nothing.')) from None
        choice = {
            "column": given.label,
            "control": given.control.strip() or None,
            "threshold": threshold,
            "as_classes": given.as_classes,
            # Only semicolons, since a heading or a number may have a comma.
            "where": [part.strip() for part in given.where.split(";") if part.strip()],
        }
        return choice if given.label else None

    def atlas(self) -> Values | None:
        given = self.parameters
        return atlas_of(given.atlas) | {"table": path_in(given.atlas_names)} if given.atlas else None

    def shared_settings(self) -> Values:
        """What both methods' settings have."""
        given = self.parameters
        return {"method": "paper" if given.as_published else "default", "adjust": items_in(given.adjust)}

    def study_job(self, task: str, quick: bool, **arguments: Any) -> Job:
        given = self.parameters
        plain = ("folds", "seed", "balance", "shuffle", "export_features")
        study = {name: given.getValue(name) for name in plain} | {
            "match": items_in(given.match),
            "hold_out": given.hold_out.strip() or None,
            "test": path_in(given.test_table),
            "quick": quick,
        }
        out = path_in(given.study_folder)
        return self.job(
            task,
            lambda result: self.display.put_study(result),
            out=out,
            study=study,
            replace=self._replace_once(),
            **arguments,
        )

    def _on_scan(self, task: str, apply: Callable[[Values], None], **more: Any) -> Job:
        given, scan = self.parameters, self.parameters.scan

        def show(result: Values) -> None:
            if result["corrected"] and slicer.mrmlScene.IsNodePresent(scan):
                correct(scan, result["corrected"])
                fit_views()
                breathe()
            apply(result)

        arguments = {"scan": volume_of(scan), "source": source_of(scan), "by_hand": given.by_hand}
        return self.job(task, show, predictor=self.predictor(), **arguments, **more)


def _demo_folder() -> Path:
    return Path(slicer.app.cachePath).absolute() / "BrainPatternsDemo"


def _is_demo(path: str | None) -> bool:
    return path is not None and Path(path).is_relative_to(_demo_folder())


def _loaded(file: str, name: str, **properties: bool) -> Any:
    node = slicer.mrmlScene.GetFirstNodeByName(name)
    if node and node.IsA("vtkMRMLScalarVolumeNode"):
        return node
    node = slicer.util.loadVolume(file, {"name": name, "singleFile": True, **properties})
    breathe()
    return node
