"""Run both self-tests, from the Self Tests module if there is a main window."""

import sys

import slicer
from driving import errors, run

MODULES = ("BrainHMAX", "KeypointKDE")


def loaded():
    assert set(MODULES) <= set(slicer.util.moduleNames())
    return sys.modules["brainpatterns"].__file__


def self_tests():
    if not slicer.util.mainWindow():
        for module in MODULES:
            slicer.selfTests[module]()
        return
    slicer.util.selectModule("SelfTests")
    widget = slicer.util.getModuleWidget("SelfTests")
    for module in MODULES:
        widget.logic.run([module])
    assert widget.logic.passed == list(MODULES), widget.logic.results


def imported():
    installed = ("sklearn", "joblib", "nibabel", "matplotlib", "threadpoolctl", "jinja2", "platformdirs")
    return [name for name in installed if name in sys.modules]


def own_errors():
    # With Qt 6, Slicer's Self Tests module itself logs this when it opens.
    return [text for text in errors() if "QSignalMapper" not in text]


run(loaded, self_tests, imported, own_errors)
