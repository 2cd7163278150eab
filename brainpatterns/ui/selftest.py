"""The checks that both modules' self-tests make on the simulated cohort."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import TestCase

import numpy as np
import slicer

from brainpatterns.io.builtin import located
from brainpatterns.scene.overlay import caption_of, peak_of
from brainpatterns.scene.volumes import volume_of
from brainpatterns.ui.jobs import Job, worker
from brainpatterns.ui.logic import SharedLogic
from brainpatterns.worker import packages

_PEOPLE = 16


def check_module(test: TestCase, logic: SharedLogic, learn: Callable[[], Job], mean_brain: str) -> None:
    """Run the ready-made model on its `mean_brain`. Then learn from the demo, and classify two newcomers."""
    slicer.mrmlScene.Clear()
    if packages.missing():
        Job("packages.install").finish()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        try:
            logic.parameters.use_cache = False
            _check_ready_made(test, logic, mean_brain)
            logic.load_demo(Path(folder), _PEOPLE).finish()
            learn().finish()
            _check_predictions(test, logic)
        finally:
            slicer.mrmlScene.Clear()  # Its settings name files that are about to go.
            worker().shut_down()  # Windows cannot delete a database that it has open.


def _check_ready_made(test: TestCase, logic: SharedLogic, mean_brain: str) -> None:
    scan = logic.parameters.scan = slicer.util.loadVolume(str(located(mean_brain)))
    result = logic.classify().finish()
    test.assertIn("For research", result["remarks"][0])
    test.assertTrue(volume_of(logic.parameters.shown_map).grid.matches(volume_of(scan).grid))


def _check_predictions(test: TestCase, logic: Any) -> None:
    from brainpatterns.demo.phantom import LESION_CENTRE, LESION_RADIUS  # It brings scipy.

    given = logic.parameters
    test.assertGreater(logic.classify().finish()["verdict"]["probabilities"]["patient"], 0.8)
    for node in logic.display.results.listed("vtkMRMLScalarVolumeNode"):
        test.assertIn('"patient"', caption_of(node).sentence)
        test.assertTrue(
            volume_of(node).grid.matches(volume_of(given.scan).grid), "The overlay is off the scan."
        )
        peak = peak_of(node)
        assert peak is not None, "The overlay is clear."
        test.assertLess(peak[0], 0, "The peak is not on the left.")
        test.assertLess(np.linalg.norm(peak - LESION_CENTRE), LESION_RADIUS + 3)
        test.assertAlmostEqual(volume_of(node).array[0, 0, 0], caption_of(node).scale.neutral, places=4)

    node, given.scan = given.shown_map, slicer.util.getNode("Demo control")
    test.assertLess(logic.classify().finish()["verdict"]["probabilities"]["patient"], 0.3)
    test.assertTrue(node and given.shown_map is node, "A rerun made a new overlay.")
