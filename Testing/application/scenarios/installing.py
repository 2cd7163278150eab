"""Install the archive as "Install from file" does."""

import importlib
import os
import sys
import time

import slicer
from driving import FOLDER, run


def install():
    slicer.app.extensionsInstallPath = str(FOLDER / "extensions")
    manager = slicer.app.extensionsManagerModel()
    assert manager.extensionsInstallPath() == str(FOLDER / "extensions")
    assert manager.installExtension(os.environ["ARCHIVE"])
    slicer.app.revisionUserSettings().sync()


def start_up_seconds():
    """What loading the modules costs a Slicer that has not loaded them, compiling them included."""
    version = f"{slicer.app.majorVersion}.{slicer.app.minorVersion}"
    sys.path.insert(0, str(FOLDER / f"extensions/BrainPatterns/lib/Slicer-{version}/qt-scripted-modules"))
    started = time.perf_counter()
    for module in ("BrainHMAX", "KeypointKDE"):
        importlib.import_module(module)
    return time.perf_counter() - started


run(install, start_up_seconds)
