"""Using the panels as a person does. This runs inside Slicer."""

import json
import os
import time
import traceback
from pathlib import Path

import qt
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

FOLDER = Path(os.environ["SCENARIO_FOLDER"])


def wait(condition, seconds=240):
    """Run the event loop until the condition holds."""
    loop, timer, end = qt.QEventLoop(), qt.QTimer(), time.monotonic() + seconds
    timer.connect("timeout()", lambda: (condition() or time.monotonic() > end) and loop.quit())
    timer.start(10)
    loop.exec_()
    timer.stop()
    assert condition(), "Timed out"


def pause(seconds):
    end = time.monotonic() + seconds
    wait(lambda: time.monotonic() > end)


def answer(button):
    """Press a button of the next dialog: a standard one, or one with this text."""

    def press():
        if dialog := slicer.app.activeModalWidget():
            named = {each.text: each for each in dialog.buttons()}
            (named[button] if isinstance(button, str) else dialog.button(button)).click()
        else:
            qt.QTimer.singleShot(20, press)

    qt.QTimer.singleShot(0, press)


def save_as(path):
    """Type a name into the next file dialog."""
    qt.QCoreApplication.setAttribute(qt.Qt.AA_DontUseNativeDialogs)

    def accept():
        if dialog := slicer.app.activeModalWidget():
            dialog.findChild(qt.QLineEdit).text = str(path)
            dialog.accept()
        else:
            qt.QTimer.singleShot(20, accept)

    qt.QTimer.singleShot(0, accept)


def errors():
    """The warnings and errors in the application's log, but for the blank one that Slicer may start with."""
    slicer.app.processEvents()
    lines = Path(slicer.app.errorLogModel().filePath).read_text(errors="replace").splitlines()
    levels = ("[WARNING]", "[ERROR]", "[CRITICAL]", "[FATAL]")
    return [text for line in lines if line.startswith(levels) and (text := line.partition(" -")[2].strip())]


def layers():
    """The names of the background and the foreground."""
    view = slicer.app.layoutManager().sliceWidget("Red").mrmlSliceCompositeNode()
    ids = view.GetBackgroundVolumeID(), view.GetForegroundVolumeID()
    return tuple(slicer.mrmlScene.GetNodeByID(id_).GetName() if id_ else None for id_ in ids)


def plotted():
    chart = slicer.util.getNodesByClass("vtkMRMLPlotViewNode")[0].GetPlotChartNode()
    count = chart.GetNumberOfPlotSeriesNodes() if chart else 0
    return [chart.GetNthPlotSeriesNode(n).GetName() for n in range(count)]


def picture(name):
    """The pixels of a slice view, as rows of RGB, above the text in its corner."""
    view = slicer.app.layoutManager().sliceWidget(name).sliceView()
    view.forceRender()
    grab = vtk.vtkWindowToImageFilter()
    grab.SetInput(view.renderWindow())
    grab.Update()
    width, height, _ = grab.GetOutput().GetDimensions()
    pixels = vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars()).reshape(height, width, 3)
    return pixels[60:].astype(int)


class Lateness:
    """How late a 100 ms timer has been at worst, in seconds."""

    def __init__(self):
        self.worst, self._last, self._timer = 0.0, time.monotonic(), qt.QTimer()
        self._timer.setTimerType(qt.Qt.PreciseTimer)
        self._timer.connect("timeout()", self._tick)
        self._timer.start(100)

    def _tick(self):
        now = time.monotonic()
        self.worst, self._last = max(self.worst, now - self._last - 0.1), now

    def stop(self):
        self._tick()
        self._timer.stop()
        return round(self.worst, 3)


class Panel:
    def __init__(self, module):
        slicer.util.selectModule(module)
        self.widget = slicer.util.getModuleWidget(module)
        self.ui, self.actions = self.widget.ui, self.widget.actions
        self.timings = []

    @property
    def parameters(self):
        return self.widget.logic.parameters

    @property
    def status(self):
        return self.actions.status

    def settle(self):
        wait(lambda: not self.actions.job and not any(preview.pending for preview in self.widget.previews))

    def click(self, name):
        """Open the sections around a button, and click it."""
        button = parent = getattr(self.ui, name)
        while parent := parent.parent():
            if parent.className().startswith("ctkCollapsible"):
                parent.collapsed = False
        assert button.enabled, button.text
        button.click()

    def press(self, name, fails=False):
        """Click a button and wait for its job. Returns what the panel says of it."""
        self.settle()
        started, lateness = time.monotonic(), Lateness()
        self.click(name)
        wait(lambda: not self.actions.job)
        seconds = round(time.monotonic() - started, 2)
        self.settle()
        self.timings.append({"button": name, "seconds": seconds, "late": lateness.stop()})
        assert bool(self.status.error.text) == fails, self.status.error.text
        return self.status.error.text or self.status.message.text

    def fill(self, **paths):
        for name, path in paths.items():
            getattr(self.ui, name).currentPath = str(path)
        self.settle()

    def choose(self, name, node):
        getattr(self.ui, name).setCurrentNode(slicer.util.getNode(node) if isinstance(node, str) else node)

    def column(self, heading):
        rows = self.ui.rows
        index = [rows.horizontalHeaderItem(n).text() for n in range(rows.columnCount)].index(heading)
        return [rows.item(row, index).data(qt.Qt.DisplayRole) for row in range(rows.rowCount)]


def prepared(module, folder=None):
    """A panel with a small demo loaded."""
    panel = Panel(module)
    if panel.actions.missing:
        answer(qt.QMessageBox.Ok)
        panel.press("install_button")
    panel.widget.logic.load_demo(folder, 16).finish()
    panel.settle()
    return panel


def run(*steps):
    """Run the steps in order, write how each went to outcome.json, and quit."""

    def go():
        outcome = {}
        for step in steps:
            try:
                outcome[step.__name__] = {"value": step()}
            except Exception:
                outcome[step.__name__] = {"failure": traceback.format_exc()}
            (FOLDER / "outcome.json").write_text(json.dumps(outcome, indent=1))
        slicer.util.exit(0)

    qt.QTimer.singleShot(0, go)
