"""Going on from the demo to a table of one's own."""

from pathlib import Path

import slicer
from driving import FOLDER, Panel, errors, prepared, run

TABLE = FOLDER / "own.csv"


def pick(box, text):
    box.currentText = text
    box.activated(box.currentIndex)


def the_demo_keeps_the_cache_to_itself():
    slicer.app.cachePath = str(FOLDER / "cache")
    panel = prepared("BrainHMAX")
    assert all(str(FOLDER / "cache") in box.currentPath for box in (panel.ui.save_as, panel.ui.study_folder))
    rows = ["file,sex,arm,dx"]
    demo = Path(panel.parameters.table)
    for number, line in enumerate(demo.read_text().splitlines()[1:]):
        file = next(cell for cell in line.split(",") if ".nii" in cell)
        is_ill = "patient" in line
        rows.append(
            f"{demo.parent / file},{'FM'[number // 2 % 2]},{'BA'[is_ill]},{'AD' if is_ill else 'nAD'}"
        )
    TABLE.write_text("\n".join(rows))
    panel.fill(table=TABLE)
    assert (panel.ui.save_as.currentPath, panel.ui.study_folder.currentPath) == ("", "")
    assert panel.ui.trainButton.text == "Train (needs a file to save as)"

    panel = prepared("KeypointKDE")
    panel.fill(table=TABLE)
    assert panel.ui.save_as.currentPath == ""
    panel.fill(save_as=FOLDER / "own")
    panel.press("buildButton")
    assert panel.ui.evaluate_button.text == "Evaluate (needs an output folder)"


def the_label_is_the_diagnosis():
    for module in ("BrainHMAX", "KeypointKDE"):
        ui = Panel(module).ui
        assert (ui.label.currentText, ui.baseline.currentText) == ("dx", "nAD")
        assert ui.baseline.isVisibleTo(ui.label.parent()) and ui.label_summary.text == "nAD (8), AD (8)"


def an_unclear_baseline_is_asked_for():
    panel = Panel("KeypointKDE")
    ui = panel.ui
    pick(ui.label, "arm")
    assert not ui.classify_button.enabled
    panel.settle()
    assert ui.classify_button.text == "Classify (needs a baseline class)" and ui.baseline.isVisible()
    pick(ui.baseline, "B")
    panel.press("classify_button")
    legend = slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(panel.parameters.shown_map)
    assert "red: A" in legend.GetTitleText() and ui.baseline.currentText == "B"
    pick(ui.label, "dx")
    panel.settle()
    assert ui.baseline.currentText == "nAD" and ui.classify_button.enabled


run(the_demo_keeps_the_cache_to_itself, the_label_is_the_diagnosis, an_unclear_baseline_is_asked_for, errors)
