"""A scan gives one answer, whether the engine reads its file or Slicer has loaded it."""

import json
import os

import numpy as np
import slicer
from driving import FOLDER, prepared, run

FILES = json.loads(os.environ["FILES"])


def every_file():
    panel, found = prepared("BrainHMAX", FOLDER / "demo"), {}
    panel.fill(model=FILES["model"])
    for name, file in FILES["scans"].items():
        try:
            node = slicer.util.loadVolume(file, {"singleFile": "classic" not in name})
        except RuntimeError:
            found[name] = None
            continue
        panel.choose("scan", node)
        try:
            verdict = panel.widget.logic.classify().finish()["verdict"]
        except Exception as error:
            found[name] = str(error)
        else:
            views = [slicer.util.getNode(f"vtkMRMLSliceNode{each}") for each in ("Yellow", "Green", "Red")]
            peak = [view.GetSliceToRAS().GetElement(axis, 3) for axis, view in enumerate(views)]
            again = panel.widget.logic.classify().finish()["verdict"]
            found[name] = [verdict["probabilities"]["patient"], again["probabilities"]["patient"], peak]
        slicer.mrmlScene.RemoveNode(node)
    return found


def an_atlas():
    panel = prepared("BrainHMAX", FOLDER / "demo")
    panel.choose("atlas", slicer.util.loadLabelVolume(FILES["atlas"], {"singleFile": True}))
    panel.fill(save_as=FOLDER / "model")
    panel.press("trainButton")
    panel.press("classify_button")
    return panel.column("region")[0]


def a_changed_node_is_taken_as_it_is():
    panel = prepared("BrainHMAX", FOLDER / "demo")
    panel.choose("scan", node := slicer.util.loadVolume(FILES["scans"]["RAS .nii"], {"singleFile": True}))
    node.SetOrigin(moved := np.add(node.GetOrigin(), (20, 0, 0)))
    panel.press("classify_button")
    assert np.allclose(node.GetOrigin(), moved) and "aligned automatically" in panel.ui.remarks.text


run(every_file, an_atlas, a_changed_node_is_taken_as_it_is)
