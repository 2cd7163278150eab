"""The chosen scan, the overlay and the verdict are about one person, whatever is loaded or clicked."""

from pathlib import Path

import numpy as np
import qt
import slicer
from driving import FOLDER, Panel, errors, layers, pause, picture, plotted, prepared, run

DEMO = FOLDER / "demo"


def catch_up():
    """Each panel looks at the views in a later pass of the event loop, however long a pass takes."""
    for _ in range(4):
        pause(0.02)


def show(name):
    """As the slice views' own menus and the Data module do."""
    for view in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
        view.SetBackgroundVolumeID(slicer.util.getNode(name).GetID())
    catch_up()


def load(file):
    node = slicer.util.loadVolume(str(file))
    catch_up()
    return node


def about(panel):
    """Whose the chosen scan and the verdict are, and the names of the slice views' layers."""
    scan = panel.ui.scan.currentNode()
    return scan and scan.GetName(), panel.ui.sentence.text.partition(":")[0], *layers()


def offered(box):
    return [box.nodeFromIndex(n).GetName() for n in range(box.nodeCount())]


PATIENT = ("Demo patient", "Demo patient", "Demo patient", "BrainHMAX z-map")
CONTROL = ("Demo control", "", "Demo control", None)


def the_scan_follows_the_views():
    panel = prepared("BrainHMAX", DEMO)
    panel.press("trainButton")
    for name in ("Demo control", "Demo patient", "Demo control"):
        show(name)
        assert about(panel) == (name, "", name, None), about(panel)
    panel.choose("scan", "Demo patient")
    assert layers() == ("Demo patient", None)


def an_overlay_stays_with_its_scan():
    panel = Panel("BrainHMAX")
    panel.press("classify_button")
    panel.click("show_points")
    for switch in (show, lambda name: panel.choose("scan", name)):
        switch("Demo control")
        assert about(panel) == CONTROL, about(panel)
        assert not (panel.ui.rows.rowCount or plotted() or slicer.util.getNodes("BrainHMAX strongest*"))
        switch("Demo patient")
        assert about(panel) == PATIENT, about(panel)
        assert panel.ui.rows.rowCount and plotted() and slicer.util.getNodes("BrainHMAX strongest*")
    panel.click("show_points")
    slicer.util.selectModule("Volumes")
    show("Demo control")
    assert about(panel) == CONTROL
    slicer.util.selectModule("BrainHMAX")
    panel.choose("shown_map", "BrainHMAX z-map")
    catch_up()
    assert about(panel) == PATIENT, about(panel)


def an_atlas_or_a_map_is_not_the_scan():
    panel = Panel("BrainHMAX")
    panel.fill(export_folder=FOLDER / "export")
    panel.press("export_button")
    atlas = panel.parameters.atlas.GetStorageNode().GetFileName()
    for file in (atlas, FOLDER / "export/BrainHMAX evidence.nii.gz"):
        node = load(file)
        assert about(panel) == (*PATIENT[:2], node.GetName(), None), about(panel)
        slicer.mrmlScene.RemoveNode(node)
    show("BrainHMAX evidence")
    assert about(panel)[0] == "Demo patient"
    show("Demo patient")
    assert about(panel) == PATIENT, about(panel)


def the_map_menu_lists_only_maps():
    panel = Panel("BrainHMAX")
    scan = load(DEMO / "scans/sim001.nii.gz")
    for _ in range(2):
        assert offered(panel.ui.shown_map) == ["BrainHMAX z-map", "BrainHMAX evidence"], offered(
            panel.ui.shown_map
        )
        panel.press("classify_button")
    slicer.mrmlScene.RemoveNode(scan)
    catch_up()
    assert not panel.ui.sentence.text
    assert offered(Panel("KeypointKDE").ui.shown_map) == []


def a_refusal_clears_the_verdict():
    panel = Panel("BrainHMAX")
    panel.choose("scan", "Demo patient")
    panel.press("classify_button")
    model = panel.parameters.model
    panel.fill(model=panel.parameters.table)
    panel.press("classify_button", fails=True)
    assert about(panel) == ("Demo patient", "", "Demo patient", None), about(panel)
    show("Demo control")
    assert not panel.status.error.isVisible()
    show("Demo patient")
    assert not panel.ui.sentence.text and layers()[1] is None
    panel.fill(model=model)


def a_batch_row_opens_its_person():
    panel = Panel("BrainHMAX")
    files = {"Ann": "new_patient.nii.gz", "Bob": "new_control.nii.gz"}
    (DEMO / "two.csv").write_text("\n".join(["id,file", *map(",".join, files.items())]))
    panel.fill(batch_file=DEMO / "two.csv", batch_output=FOLDER / "batch")
    panel.press("batch_button")
    model = panel.parameters.model
    panel.fill(model="")  # The batch's own model is used.
    panel.ui.rows.sortByColumn(0, qt.Qt.DescendingOrder)
    for row, (name, group) in enumerate([("Bob", "control"), ("Ann", "patient")]):
        panel.ui.rows.selectRow(row)
        panel.settle()
        assert about(panel) == (name, name, name, "BrainHMAX z-map"), about(panel)
        assert f'"{group}" group' in panel.ui.sentence.text and "has changed" not in panel.ui.remarks.text
        assert panel.column("id") == ["Bob", "Ann"]
    written = slicer.util.loadVolume(str(FOLDER / "batch/Ann_zmap.nii.gz"), {"show": False})
    maps = [slicer.util.arrayFromVolume(node) for node in (written, panel.parameters.shown_map)]
    assert np.isclose(maps[0].max(), maps[1].max()) and not slicer.util.getNodes("Bob")

    panel.ui.rows.selectRow(0)
    panel.ui.rows.selectRow(1)  # The last click wins.
    panel.settle()
    assert about(panel)[:2] == ("Ann", "Ann"), about(panel)
    Path(DEMO / files["Bob"]).unlink()
    panel.ui.rows.selectRow(0)
    panel.settle()
    assert files["Bob"] in panel.status.error.text and panel.status.error.isVisible()
    assert not panel.ui.rows.selectedItems()
    panel.fill(model=model)


def the_alignment_is_an_outline():
    panel = Panel("BrainHMAX")
    panel.choose("scan", "Demo patient")
    panel.press("classify_button")
    for button, scan in (("check_button", "BrainHMAX aligned scan"), ("by_hand_button", "Demo patient")):
        panel.press(button)
        catch_up()
        assert layers() == (scan, None), layers()
        assert slicer.util.getNode("BrainHMAX reference outline").GetDisplayNode().GetVisibility2D()
        red, green, blue = np.moveaxis(picture("Red"), -1, 0)
        outline, brain = np.argwhere((red > 200) & (blue < 60)), np.argwhere((blue > 80) & (red == green))
        assert 0 < len(outline) < len(brain) / 5
        assert np.allclose(np.ptp(outline, axis=0), np.ptp(brain, axis=0), rtol=0.15)
    show("Ann")
    assert not slicer.util.getNodes("BrainHMAX reference outline")


def both_panels_follow_one_scan():
    hmax = Panel("BrainHMAX")
    hmax.choose("scan", "Demo patient")
    hmax.press("classify_button")
    keypoints = Panel("KeypointKDE")
    keypoints.fill(table=hmax.parameters.table, save_as=FOLDER / "keys")
    keypoints.press("buildButton")
    keypoints.press("classify_button")
    for module, shown in (("BrainHMAX", "z-map"), ("KeypointKDE", "evidence")):
        panel = Panel(module)
        show("Demo control")
        assert about(hmax) == about(keypoints) == CONTROL, (about(hmax), about(keypoints))
        panel.choose("scan", "Demo patient")
        catch_up()
        assert about(hmax) == about(keypoints) == (*PATIENT[:3], f"{module} {shown}"), about(hmax)


run(
    the_scan_follows_the_views,
    an_overlay_stays_with_its_scan,
    an_atlas_or_a_map_is_not_the_scan,
    the_map_menu_lists_only_maps,
    a_refusal_clears_the_verdict,
    a_batch_row_opens_its_person,
    the_alignment_is_an_outline,
    both_panels_follow_one_scan,
    errors,
)
