"""Both tutorials, button by button."""

import json
from pathlib import Path

import numpy as np
import qt
import slicer
from driving import FOLDER, Panel, answer, errors, layers, pause, plotted, run, save_as, wait

LESION = (-34, -48, 30)
timings = []


def opened(module):
    panel = Panel(module)
    panel.timings = timings
    return panel


def slice_offsets():
    """The place where the three slices meet."""
    views = [slicer.util.getNode(f"vtkMRMLSliceNode{name}") for name in ("Yellow", "Green", "Red")]
    return [view.GetSliceToRAS().GetElement(axis, 3) for axis, view in enumerate(views)]


def foreground():
    layers = slicer.app.layoutManager().sliceWidget("Red").mrmlSliceCompositeNode()
    return slicer.mrmlScene.GetNodeByID(layers.GetForegroundVolumeID() or "")


def classify(panel):
    panel.press("classify_button")
    assert '"patient" group' in panel.ui.sentence.text
    assert foreground() is panel.parameters.shown_map
    assert np.linalg.norm(np.subtract(slice_offsets(), LESION)) < 14
    assert plotted() == ["control", "patient", "this scan"]
    legend = slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(foreground())
    is_z = panel.widget.moduleName == "BrainHMAX"
    assert legend.GetTitleText() == (
        "z\nred: high\nblue: low" if is_z else "probability\nred: patient\nblue: control"
    )
    window = foreground().GetDisplayNode().GetWindow()
    assert window == (12 if is_z else 1) and ("is low (left upper parietal" in panel.ui.sentence.text) == is_z

    count = slicer.mrmlScene.GetNumberOfNodes()
    panel.choose("scan", "Demo control")
    panel.press("classify_button")
    assert '"control" group' in panel.ui.sentence.text and foreground().GetDisplayNode().GetWindow() == window
    assert ("within normal limits" in panel.ui.sentence.text) == is_z
    assert np.linalg.norm(np.subtract(slice_offsets(), LESION)) < 14
    assert slicer.mrmlScene.GetNumberOfNodes() == count
    panel.choose("scan", "Demo patient")
    panel.press("classify_button")
    return timings[-1]["seconds"]


def explore(panel):
    ui = panel.ui
    headings = [ui.rows.horizontalHeaderItem(n).text() for n in range(ui.rows.columnCount)]
    ui.rows.sortByColumn(headings.index("Evidence"), qt.Qt.DescendingOrder)
    assert panel.column("Evidence") == sorted(panel.column("Evidence"), reverse=True)
    ui.rows.selectRow(0)
    assert np.allclose(slice_offsets(), [panel.column(axis)[0] for axis in "RAS"], atol=0.6)

    table = foreground().GetDisplayNode().GetColorNode().GetLookupTable()
    assert table.GetTableValue(128)[3] == 0 and table.GetTableValue(200)[3] == 1
    ui.threshold.value, ui.opacity.value = 0.6 * ui.threshold.maximum, 40
    assert table.GetTableValue(200)[3] == 0
    assert slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")[0].GetForegroundOpacity() == 0.4

    module = panel.widget.moduleName
    panel.click("show_3d")
    surfaces = slicer.util.getNode(f"{foreground().GetName()} surfaces")
    coloured = np.ptp(slicer.util.arrayFromModelPointData(surfaces, "colour"), axis=1) > 50
    assert (
        surfaces.GetDisplayVisibility() and slicer.util.arrayFromModelPoints(surfaces)[coloured, 0].max() < 0
    )
    assert all(view.GetOrientationMarkerType() for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"))
    panel.click("show_points")
    assert slicer.util.getNode(f"{module} strongest*").GetNumberOfControlPoints() == 30
    panel.click("show_3d")
    panel.click("show_points")
    assert not surfaces.GetDisplayVisibility()

    save_as(FOLDER / f"{module} page")
    assert "Saved" in panel.press("page_button")
    assert "<h1>Demo patient</h1>" in (FOLDER / f"{module} page.html").read_text("utf-8")

    panel.fill(export_folder=FOLDER / module)
    panel.press("export_button")
    assert (FOLDER / module / f"{module} evidence.nii.gz").is_file()
    record = json.loads((FOLDER / module / "run.json").read_text())
    assert record["results"][f"{module} evidence"]["model"]["card"]["people"] == 32


def study(panel):
    panel.ui.folds.value = 4
    assert not panel.ui.report_button.enabled
    assert "The AUC is" in panel.press("group_maps_button")
    assert len(plotted()) == 2
    assert np.linalg.norm(np.subtract(slice_offsets(), LESION)) < 14
    panel.choose("shown_map", f"{panel.widget.moduleName} group map of patient")
    assert foreground().GetName().endswith("patient")
    panel.press("evaluate_button")
    assert {name.split()[0] for name in plotted()} == {"default", "paper", "regional", "voxels", "chance"}
    browser = qt.QTextBrowser()  # in place of the system's
    qt.QDesktopServices.setUrlHandler("file", browser, "setSource")
    panel.click("report_button")
    qt.QDesktopServices.unsetUrlHandler("file")
    assert "AUC" in browser.toPlainText()


def batch(panel):
    out = FOLDER / f"{panel.widget.moduleName} batch"
    panel.fill(
        batch_file=panel.parameters.table.replace("cohort.csv", "new_patient.nii.gz"), batch_output=out
    )
    panel.ui.batch_report.checked = True
    panel.press("batch_button")
    panel.ui.batch_report.checked = False
    assert panel.column("predicted") == ["patient"]
    assert sorted(file.name for file in out.iterdir()) == [
        "new_patient_map.nii.gz",
        "new_patient_report.html",
        *["new_patient_zmap.nii.gz"] * (panel.widget.moduleName == "BrainHMAX"),
        "predictions.csv",
        "run.json",
    ]
    panel.ui.rows.selectRow(0)
    panel.settle()
    assert panel.ui.sentence.text.startswith('new_patient: This scan most resembles the "patient"')
    assert "has changed" not in panel.ui.remarks.text
    panel.choose("scan", "Demo patient")


def hmax_demo():
    slicer.util.selectModule("SampleData")
    panel = opened("BrainHMAX")
    assert panel.ui.classify_button.text == "Classify (needs a scan)"
    if panel.actions.missing:
        answer(qt.QMessageBox.Ok)
        panel.press("install_button")
    slicer.app.cachePath = str(FOLDER / "cache")
    slicer.util.selectModule("SampleData")
    slicer.util.findChild(slicer.modules.SampleDataWidget.parent, "BrainHMAXDemoPushButton").click()
    wait(lambda: panel.parameters.scan)
    panel.settle()
    assert slicer.util.selectedModule() == "BrainHMAX"
    assert "control (16), patient (16)" in panel.ui.cohort_summary.text
    assert panel.ui.classify_button.text == "Classify (needs a model)"


def hmax_train():
    panel = opened("BrainHMAX")
    panel.ui.regionSearch.text = "upper par"
    items = [panel.ui.regionList.item(row) for row in range(panel.ui.regionList.count)]
    for item in items:
        if not item.isHidden():
            item.setCheckState(qt.Qt.Checked)
    assert list(panel.parameters.regions) == ["Upper_Parietal_L", "Upper_Parietal_R"]
    assert not panel.ui.alzheimerButton.enabled
    panel.click("allRegionsButton")
    assert "16 regions" in panel.press("trainButton")
    assert "Trained on: 32 scans of 32 people" in panel.ui.card.text and panel.ui.card_group.isVisible()
    assert "For cross-validation, by person." in panel.ui.folds.toolTip


def hmax_classify():
    panel = opened("BrainHMAX")
    seconds = classify(panel)
    assert panel.column("Region")[0] == "Left upper parietal" and panel.column("L−R %")[0] < 0
    panel.choose("shown_table", "BrainHMAX lobes")
    assert panel.column("Region")[0] == "Left parietal lobe"
    panel.choose("shown_table", "BrainHMAX regions")
    return seconds


def hmax_explore():
    explore(opened("BrainHMAX"))


def hmax_layer():
    panel = opened("BrainHMAX")
    panel.ui.layer.currentText, panel.ui.band.value = "C1", 3
    panel.press("layerButton")
    assert foreground().GetName().startswith("BrainHMAX C1 band 3")
    assert slicer.util.arrayFromVolume(foreground()).max() > 0


def hmax_study():
    study(opened("BrainHMAX"))


def hmax_batch():
    batch(opened("BrainHMAX"))


def calibrate(panel, suffix):
    """To a site whose scans are shaded. Leaves the first model chosen."""
    parameter = panel.widget.logic.model_parameter
    shared, table = panel.parameters.getValue(parameter), FOLDER / "local.csv"
    for number in range(1, 10, 2):
        node = slicer.util.loadVolume(
            Path(panel.parameters.table).with_name("scans") / f"sim00{number}.nii.gz"
        )
        voxels = slicer.util.arrayFromVolume(node)
        voxels *= np.linspace(0.7, 1.3, len(voxels))[:, None, None]
        slicer.util.saveNode(node, str(FOLDER / f"local{number}.nii"))
        if number < 9:
            slicer.mrmlScene.RemoveNode(node)
    table.write_text("\n".join(["file,group", *(f"local{number}.nii,control" for number in (1, 3, 5, 7))]))
    panel.choose("scan", node)
    panel.press("classify_button")
    assert "is unfamiliar" in panel.ui.sentence.text and "more shading" in panel.ui.remarks.text
    panel.fill(local_table=table, calibrated_file=FOLDER / "local")
    assert "4 scans of 4 people" in panel.press("calibrate_button")
    assert panel.parameters.getValue(parameter) == str(FOLDER / f"local{suffix}")
    assert "Calibrated on" in panel.ui.card.text
    panel.press("classify_button")
    assert "unfamiliar" not in panel.ui.sentence.text
    slicer.mrmlScene.RemoveNode(node)
    panel.choose("scan", "Demo patient")
    panel.fill(**{parameter: shared})


def hmax_calibrate():
    calibrate(opened("BrainHMAX"), ".bphmax")


def hmax_chance():
    panel = opened("BrainHMAX")
    panel.ui.shuffle.checked = True
    assert "no better than chance" in panel.press("group_maps_button")
    assert foreground() is None and not slicer.util.getNodes("BrainHMAX group*")
    assert panel.column("Method") == ["Default method"]
    offered = [panel.ui.shown_map.nodeFromIndex(n).GetName() for n in range(panel.ui.shown_map.nodeCount())]
    assert offered == ["BrainHMAX z-map", "BrainHMAX evidence"]
    panel.ui.shuffle.checked = False


def hmax_adjusted():
    """With no atlas, a person column and a covariate."""
    panel = opened("BrainHMAX")
    table = Path(panel.parameters.table)
    header, *rows = table.read_text().splitlines()
    rows = [f"{row},{60 + n % 7},f{n // 4 * 2 + n % 2}" for n, row in enumerate(rows)]
    table.with_name("more.csv").write_text("\n".join([f"{header},age,family", *rows]))
    panel.ui.subject_column.text, panel.ui.adjust.text = "family", "age"
    panel.ui.atlas.setCurrentNode(None)
    panel.fill(table=table.with_name("more.csv"), save_as=FOLDER / "adjusted")
    assert "32 scans of 16 people" in panel.ui.cohort_summary.text
    assert "12 regions" in panel.press("trainButton")
    assert panel.ui.covariates.isVisible() and panel.ui.covariates.placeholderText == "age=…"
    assert "(“Covariates”)" in panel.press("classify_button", fails=True)
    panel.ui.covariates.text = "age=63"
    panel.press("classify_button")
    assert 'Allowing for age, this scan most resembles the "patient"' in panel.ui.sentence.text
    panel.ui.scan.nodeActivated(slicer.util.getNode("Demo control"))
    assert panel.ui.covariates.text == ""
    panel.ui.batch_covariates.text = "age=64"
    panel.press("batch_button")
    panel.ui.rows.selectRow(0)
    panel.settle()
    assert panel.ui.covariates.text == "age=64" and "Allowing for age" in panel.ui.sentence.text


def keypoints_build():
    slicer.mrmlScene.Clear()
    panel = opened("KeypointKDE")
    panel.press("demo_button")
    assert "32 scans of 32 people are matched" in panel.ui.cohort_summary.text
    assert "reveals every ID" in panel.ui.revealsNote.text
    said = panel.press("buildButton")
    assert "32 subjects" in said and "the columns group, loss" in said
    assert [panel.ui.label.itemText(n) for n in range(panel.ui.label.count)] == ["", "group", "loss"]


def keypoints_classify():
    return classify(opened("KeypointKDE"))


def keypoints_explore():
    panel = opened("KeypointKDE")
    assert panel.column("region")[0] == "Upper_Parietal_L"
    assert panel.column("Region")[-1].startswith("Baseline")
    explore(panel)
    panel.choose("shown_table", "KeypointKDE keypoints")
    assert panel.column("k")[0] > 0 and 0 < panel.column("p")[0] < 1
    panel.ui.rows.selectRow(0)
    assert f"{panel.column('similar_in')[0]} (sim0" in panel.ui.row_details.text


def keypoints_number():
    panel = opened("KeypointKDE")
    panel.ui.label.currentText = "loss"
    panel.press("classify_button")
    assert "The estimated loss is" in panel.ui.sentence.text
    panel.ui.folds.value = 4
    assert "mean absolute error" in panel.press("group_maps_button")
    assert plotted() == ["scans", "exact"]
    table = Path(panel.parameters.table)
    table.with_name("few.csv").write_text("\n".join(table.read_text().splitlines()[:4]))
    panel.fill(
        study_folder=FOLDER / "study", batch_file=table.with_name("few.csv"), batch_output=FOLDER / "few"
    )
    assert "The bias is" in panel.press("batch_button")
    assert (
        panel.parameters.shown_plot.GetName() == "KeypointKDE batch estimates"
        and len(panel.column("gap")) == 3
    )
    assert set(panel.column("familiar")) <= {"True", "False"}
    panel.ui.label.currentText = "group"
    panel.settle()
    assert panel.ui.label_summary.text == "control (16), patient (16)"


def keypoints_alignment():
    panel, shift = opened("KeypointKDE"), np.eye(4)
    scan, shift[:3, 3] = panel.parameters.scan, (25, -10, 15)
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(transform, shift)
    scan.SetAndObserveTransformNodeID(transform.GetID())
    panel.press("classify_button")
    assert "aligned automatically" in panel.ui.remarks.text
    assert np.linalg.norm(slice_offsets() - shift[:3, 3] - LESION) < 14
    panel.press("check_button")
    assert layers() == ("KeypointKDE aligned scan", None)
    panel.press("by_hand_button")
    assert np.abs(slicer.util.arrayFromTransformMatrix(scan.GetParentTransformNode())[:3, 3]).max() < 3
    panel.press("classify_button")
    assert "aligned by hand" in panel.ui.remarks.text and '"patient"' in panel.ui.sentence.text


def keypoints_study():
    study(opened("KeypointKDE"))


def keypoints_batch():
    batch(opened("KeypointKDE"))


def keypoints_model():
    panel = opened("KeypointKDE")
    database = panel.parameters.database
    panel.press("classify_button")
    sentence = panel.ui.sentence.text
    panel.fill(modelFile=FOLDER / "shared")
    assert "cannot recognise" in panel.press("trainButton")
    panel.fill(database=FOLDER / "shared.bpkde")
    assert "cannot recognise" in panel.ui.card.text and not panel.ui.label.isVisible()
    assert panel.ui.evaluate_button.text == "Evaluate (needs a database)"
    panel.press("classify_button")
    assert panel.ui.sentence.text == sentence
    calibrate(panel, ".bpkde")
    panel.fill(database=database)
    assert panel.ui.calibrate_button.text == "Calibrate (needs a model)"
    assert panel.ui.label.isVisible() and not panel.ui.card_group.isVisible()


def keypoints_files():
    panel = opened("KeypointKDE")
    image = panel.parameters.batch_file
    panel.ui.leavingIds.text = "sim001, sim002"
    assert "30 subjects" in panel.press("removeButton")
    (FOLDER / "more.csv").write_text(f"id,file,group\nnew,{image},patient\n")
    panel.fill(table=FOLDER / "more.csv", image=image, keyFile=FOLDER / "new")
    panel.press("addButton")
    assert "31 subjects" in panel.ui.databaseSummary.text
    panel.press("extractButton")
    assert (FOLDER / "new.key").is_file()
    assert "Freed" in panel.press("clear_cache_button")
    pause(0.2)


def all_timings():
    return timings


run(
    hmax_demo,
    hmax_train,
    hmax_classify,
    hmax_explore,
    hmax_layer,
    hmax_study,
    hmax_batch,
    hmax_calibrate,
    hmax_chance,
    hmax_adjusted,
    keypoints_build,
    keypoints_classify,
    keypoints_explore,
    keypoints_number,
    keypoints_alignment,
    keypoints_study,
    keypoints_batch,
    keypoints_model,
    keypoints_files,
    all_timings,
    errors,
)
