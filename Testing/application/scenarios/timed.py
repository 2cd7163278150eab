"""How long Classify takes in a Slicer that has just started. MODULE and SCAN say what to classify."""

import os

import slicer
from driving import Panel, pause, run


def presses():
    slicer.util.loadVolume(os.environ["SCAN"])
    panel = Panel(os.environ["MODULE"])
    pause(2)  # Slicer is still drawing the scan.
    for _ in range(2):
        panel.press("classify_button")
    return panel.timings


run(presses)
