"""Everything can be read on a laptop's screen."""

import numpy as np
import qt
import slicer
from driving import FOLDER, Panel, errors, pause, picture, prepared, run

DEMO = FOLDER / "demo"


def squeezed(panel):
    """The named widgets that have less height than they need."""

    def needed(widget):
        return min(
            widget.maximumHeight, max(widget.minimumSizeHint.height(), widget.heightForWidth(widget.width))
        )

    named = [
        each for each in panel.widget.parent.findChildren(qt.QWidget) if each.isVisible() and each.objectName
    ]
    return [
        (each.objectName, each.height)
        for each in named
        if not each.objectName.startswith("qt_") and each.height < needed(each)
    ]


def scroll_to(widget):
    area = slicer.util.findChild(slicer.util.mainWindow(), "ModulePanel").findChild(qt.QScrollArea)
    pause(0.2)
    area.verticalScrollBar().value = 0
    area.ensureWidgetVisible(widget, 0, 0)


def the_study_design_keeps_its_height():
    slicer.util.mainWindow().setGeometry(0, 0, 1366, 768)
    panel = prepared("BrainHMAX", DEMO)
    panel.ui.folds.value = 3
    assert "AUC" in panel.press("evaluate_button")
    panel.ui.design_group.collapsed = False
    assert squeezed(panel) == [], squeezed(panel)  # At once, since Slicer may draw before Qt's next pass.
    panel.press("group_maps_button")
    assert panel.ui.folds.isVisible() and squeezed(panel) == [], squeezed(panel)


def the_plot_legend_is_beside_the_curves():
    chart = slicer.app.layoutManager().plotWidget(0).plotView().chart()
    pause(0.2)
    assert chart.GetShowLegend() and chart.GetLegend().GetPoint()[0] >= chart.GetPoint2()[0]


def long_messages_are_whole():
    panel = Panel("BrainHMAX")
    panel.press("trainButton")
    folder = FOLDER / ("a folder with a long name " * 4).strip()
    folder.mkdir()
    for name in ("first", "second"):
        (folder / f"{name}.nii.gz").write_text("not an image")
    (folder / "good.nii.gz").write_bytes((DEMO / "new_patient.nii.gz").read_bytes())
    panel.fill(batch_folder=folder, batch_output=FOLDER / "out")
    panel.ui.batch_section.collapsed = False
    scroll_to(panel.ui.batch_button)
    panel.press("batch_button", fails=True)
    details = panel.status.details
    assert "second" in details.plainText and details.verticalScrollBar().maximum == 0
    assert details.visibleRegion().boundingRect().height() >= details.height - 2
    assert squeezed(panel) == []

    absent = [f"a_person_whose_scan_is_missing_{'x' * 30}{number}" for number in range(9)]
    (folder / "table.csv").write_text("\n".join(["id", "good", *absent]))
    panel.fill(table=folder / "table.csv", folder=folder)
    notes = panel.widget.logic.survey().finish()["notes"]
    assert max(map(len, notes)) > 300 and all(note[-40:] in panel.ui.cohort_summary.text for note in notes)


def the_colour_legend_is_beside_the_brain():
    panel = Panel("BrainHMAX")
    panel.press("classify_button")
    legend = slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(panel.parameters.shown_map)
    for name in ("Red", "Green", "Yellow"):
        slicer.util.getNode(f"vtkMRMLSliceNode{name}").SetOrientationMarkerType(0)  # It would pass for brain.
        legend.SetVisibility(True)
        with_legend = picture(name)
        legend.SetVisibility(False)
        without = picture(name)
        drawn, brain = (
            np.nonzero(pixels.max(axis=2) > 60)[1] for pixels in (abs(with_legend - without), without)
        )
        assert brain.max() < drawn.min(), (name, brain.max(), drawn.min())
        assert brain.min() > 0 and np.ptp(brain) > without.shape[1] / 4


run(
    the_study_design_keeps_its_height,
    the_plot_legend_is_beside_the_curves,
    long_messages_are_whole,
    the_colour_legend_is_beside_the_brain,
    errors,
)
