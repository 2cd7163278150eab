"""Cancel, bad input, and closing, reopening or quitting in the middle of things."""

import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import qt
import slicer
from driving import FOLDER, Panel, answer, errors, pause, prepared, run, wait

from brainpatterns.ui.jobs import worker
from brainpatterns.worker import packages

DEMO = FOLDER / "demo"


def processes_of(leader):
    listing = subprocess.check_output(["ps", "-A", "-o", "pgid=,stat="], text=True)
    rows = [line.split() for line in listing.splitlines()]
    return sum(int(group) == leader and not state.startswith("Z") for group, state in rows)


def files():
    """The demo's files, and the folders of jobs' messages."""
    return {*DEMO.rglob("*"), *(FOLDER / "tmp").glob("BrainPatterns*")}


def measuring(panel, button):
    """Start a job, and wait until its own worker processes are busy."""
    panel.settle()
    panel.click(button)
    wait(lambda: panel.status.stage.text.startswith("Measuring") and panel.status.progress_bar.value > 0)
    return worker().pid


def uncached(module):
    panel = prepared(module, DEMO)
    panel.ui.use_cache.checked = False
    return panel


def declining_packages():
    panel, required = Panel("BrainHMAX"), packages.REQUIRED
    panel.settle()
    worker().shut_down()  # It has read the ready-made model's card.
    packages.REQUIRED += ("numpy>=999",)
    try:
        panel.actions.check_packages()
        assert "numpy" in panel.ui.packages_notice.text
        answer(qt.QMessageBox.Cancel)
        assert "Nothing was installed" in panel.press("demo_button")
        assert panel.ui.demo_button.enabled and worker().pid is None
    finally:
        packages.REQUIRED = required
    if packages.missing():
        answer(qt.QMessageBox.Ok)
    panel.press("install_button")
    assert not panel.ui.packages_notice.text


def cancel():
    panel = uncached("KeypointKDE")
    before = files(), slicer.mrmlScene.GetNumberOfNodes()
    leader = measuring(panel, "buildButton")
    started = time.monotonic()
    panel.status.cancel_button.click()
    wait(lambda: not panel.actions.job and not processes_of(leader), 10)
    seconds = time.monotonic() - started
    assert "Cancelled" in panel.status.message.text
    assert (files(), slicer.mrmlScene.GetNumberOfNodes()) == before
    return seconds


def cancel_at_once():
    panel, started = Panel("KeypointKDE"), time.monotonic()
    panel.click("buildButton")
    panel.status.cancel_button.click()
    wait(lambda: not panel.actions.job, 10)
    return time.monotonic() - started


def worker_killed():
    panel = uncached("KeypointKDE")
    before, leader = files(), measuring(panel, "buildButton")
    os.kill(leader, signal.SIGKILL)
    wait(lambda: not panel.actions.job and not processes_of(leader), 10)
    assert "ended unexpectedly" in panel.status.error.text
    assert files() == before


def closing_the_scene():
    panel = Panel("KeypointKDE")
    before, leader = files(), measuring(panel, "buildButton")
    slicer.mrmlScene.Clear()
    wait(lambda: not panel.actions.job and not processes_of(leader), 10)
    panel.settle()  # The empty scene has the ready-made model again, whose card is being read.
    assert files() == before
    assert not slicer.util.getNodesByClass("vtkMRMLVolumeNode")
    assert (panel.ui.table.currentPath, panel.ui.folds.value) == ("", 10)


def bad_input():
    panel = uncached("BrainHMAX")
    panel.press("trainButton")
    panel.press("classify_button")
    model, sentence = panel.parameters.model, panel.ui.sentence.text
    saved = Path(model).read_bytes()
    noise = slicer.util.addVolumeFromArray(
        np.random.default_rng(0).random((70, 80, 70)), np.diag([2, 2, 2, 1])
    )
    noise.SetName("<b>noise</b>")
    count = slicer.mrmlScene.GetNumberOfNodes()
    panel.choose("scan", noise)
    assert "<b>noise</b>" in panel.press("classify_button", fails=True)
    assert panel.status.error.textFormat == qt.Qt.PlainText
    panel.choose("scan", "Demo patient")
    panel.ui.where.text = "loss>1000"
    answer(qt.QMessageBox.Ok)
    assert "No scan is left" in panel.press("trainButton", fails=True)
    panel.ui.where.text = ""
    assert (panel.ui.sentence.text, slicer.mrmlScene.GetNumberOfNodes()) == (sentence, count)
    panel.fill(model=panel.parameters.table)
    assert "cohort.csv" in panel.press("classify_button", fails=True)
    panel.fill(model=model)
    assert Path(model).read_bytes() == saved
    slicer.mrmlScene.RemoveNode(noise)


def removing_the_scan():
    panel = Panel("BrainHMAX")
    scan = slicer.util.loadVolume(str(DEMO / "scans/sim001.nii.gz"))
    wait(lambda: panel.parameters.scan is scan, 5)
    panel.click("classify_button")
    slicer.mrmlScene.RemoveNode(scan)
    panel.settle()
    assert "was removed" in panel.status.error.text
    assert panel.parameters.scan is not scan
    panel.choose("scan", "Demo patient")
    panel.press("classify_button")


def reopening_the_scene():
    panel = Panel("BrainHMAX")
    panel.click("show_3d")
    panel.click("by_hand")

    def shown():
        node = panel.parameters.shown_map
        colours = node.GetDisplayNode().GetColorNode().GetLookupTable()
        return (
            panel.ui.sentence.text,
            panel.ui.model.currentPath,
            panel.ui.scan.currentNode().GetName(),
            panel.ui.show_3d.checked and panel.ui.by_hand.checked,
            panel.column("Evidence"),
            float(slicer.util.arrayFromVolume(node).sum()),
            [colours.GetTableValue(n)[3] for n in (0, 128, 255)],
            slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(node).GetTitleText(),
            panel.parameters.shown_plot.GetNumberOfPlotSeriesNodes(),
            slicer.util.getNode("BrainHMAX z-map surfaces").GetPolyData().GetNumberOfPoints(),
        )

    before = shown()
    assert slicer.util.saveScene(str(FOLDER / "scene.mrb"))
    slicer.mrmlScene.Clear()
    assert not panel.ui.sentence.text
    slicer.util.loadScene(str(FOLDER / "scene.mrb"))
    pause(0.3)
    assert shown() == before, (shown(), before)
    panel.ui.threshold.value = 4  # The surfaces' values were saved too.
    overlay = panel.parameters.shown_map
    panel.press("classify_button")
    assert panel.parameters.shown_map is overlay


def quitting():
    """The last step: Slicer quits while this job runs."""
    return measuring(uncached("KeypointKDE"), "buildButton")


run(
    declining_packages,
    cancel,
    cancel_at_once,
    closing_the_scene,
    bad_input,
    removing_the_scan,
    reopening_the_scene,
    errors,
    worker_killed,
    quitting,
)
