"""Putting the worker's results in the scene, and in front of the user."""

import math
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from brainpatterns.colours import Scale
from brainpatterns.errors import InputError
from brainpatterns.geometry.projection import SurfaceView
from brainpatterns.geometry.volume import Volume
from brainpatterns.scene import overlay, plots, views
from brainpatterns.scene.batch import put_sources
from brainpatterns.scene.nodes import (
    Node,
    Results,
    background_of,
    is_scan,
    nodes_of,
    put_record,
    set_background,
)
from brainpatterns.scene.outline import show_outline
from brainpatterns.scene.surfaces import face_surfaces, put_surfaces, show_surfaces
from brainpatterns.scene.tables import put_points, put_table
from brainpatterns.scene.volumes import follow, hand_transform, move_by_hand, put_volume
from brainpatterns.tables import SCAN_TABLES
from brainpatterns.ui.jobs import Values

_MOST_POINTS = 30
_SCAN_MAPS = ("zmap", "map")
_STUDY_TABLES = ("regions", "keypoints", "subgroups", "methods", "predictions")


class Display:
    """Every method also works with no main window."""

    def __init__(self, results: Results, parameters: Any, marked_table: str) -> None:
        self.results, self._given, self._marked_table = results, parameters, marked_table

    def put_prediction(self, result: Values, scan: Node, batch: Node | None = None) -> None:
        """`batch` is the table that the scan was opened from, which stays in the panel."""
        _check_present(scan)
        verdict, name = result["verdict"], scan.GetName()
        sentence = f"{name}: {' '.join(result['sentences'])}"
        maps = [self._put_map(each, sentence, result["remarks"], scan) for each in result["maps"]]
        stale = [
            self.results.find(role)
            for role in (*_SCAN_MAPS, *SCAN_TABLES)
            if role not in (*result["tables"], *(each["role"] for each in result["maps"]))
        ]
        views.drop_overlays([*filter(None, stale)])
        self.results.remove(*stale)
        if (transform := hand_transform(scan)) and transform.GetDisplayNode():
            transform.GetDisplayNode().SetEditorVisibility(False)
        breathe()
        tables = [put_table(self.results, kind, kind, table) for kind, table in result["tables"].items()]
        put_record(result["record"], *maps, *tables)
        groups = [group for group in verdict["cohort"] if group != verdict["towards"]]
        groups[1:1] = verdict["cohort"].keys() & {
            verdict["towards"]
        }  # The second curve is red, like the map.
        cohort = {group: verdict["cohort"][group] for group in groups}
        plot = plots.put_plot(
            self.results,
            "cohort",
            _("scan among the cohort"),
            (_axis_of(verdict), _("People")),
            *plots.histograms(cohort, verdict["score"], _("this scan")),
        )
        plot.SetTitle(_("This scan among the cohort") if cohort else _("This model has no cohort to show"))
        set_background(scan, *tables, plot)
        breathe()
        self._present(maps[0], batch or tables[0], plot)

    def put_study(self, result: Values) -> None:
        results = self.results
        background = result["background"] and self._put_reference(result["background"])
        maps = [self._put_map(each, result["message"], [], background) for each in result["maps"]]
        results.remove(*results.numbered("group", len(maps)))
        results.remove(
            *(results.find(f"study.{kind}") for kind in _STUDY_TABLES if kind not in result["tables"])
        )
        tables = {
            kind: put_table(results, f"study.{kind}", _("study {kind}").format(kind=kind), table)
            for kind, table in result["tables"].items()
        }
        plot = self._put_study_plot(result)
        put_record(result["record"], *maps, *tables.values())
        self._present(maps[-1] if maps else None, tables.get("regions", tables["methods"]), plot)
        if not maps:  # An earlier result's colours must not pass for this study's.
            self.show_surfaces()
            self.show_volumes(background, None, 0)

    def put_batch(self, result: Values) -> None:
        self._given.shown_table = put_table(self.results, "batch", _("batch predictions"), result["table"])
        put_record(result["record"], self._given.shown_table)
        put_sources(self._given.shown_table, result["sources"])
        if "gap" in (table := result["table"]):
            self._given.shown_plot = self._put_estimates("batch.estimates", _("batch estimates"), table)
            self.arrange_views()

    def put_alignment(self, result: Values) -> None:
        aligned = put_volume(self.results, "aligned", _("aligned scan"), result["aligned"])
        breathe()
        self._show_with_outline(aligned, result["reference"])

    def put_handles(self, result: Values, scan: Node) -> None:
        """Move the scan itself onto the reference, under a transform that can be dragged."""
        _check_present(scan)
        transform = move_by_hand(scan, result["to_reference"])
        self._given.by_hand = True
        self._show_with_outline(scan, result["reference"])
        breathe()
        transform.CreateDefaultDisplayNodes()
        breathe()
        with slicer.util.NodeModify(handles := transform.GetDisplayNode()):
            handles.SetEditorVisibility(True)
            handles.SetEditorVisibility3D(False)
            handles.SetEditorScalingSliceEnabled(True)
        result["message"] = _(
            "Drag the handles in the slice views, or edit “{name}” in the Transforms module, until the scan "
            "fills the outline. Then classify it."
        ).format(name=transform.GetName())

    def shows_batch(self) -> bool:
        return self._given.shown_table is not None and self._given.shown_table is self.results.find("batch")

    def show_volumes(self, background: Node | None, foreground: Node | None, opacity: float) -> None:
        is_new = background not in views.backgrounds().values()  # Otherwise the user's zoom stays.
        with slicer.util.RenderBlocker():
            views.show_layers(background, foreground, opacity)
            if is_new:
                views.fit_views()

    def show_map(self) -> None:
        """Show the chosen map over its scan, at its strongest place unless all of it is clear."""
        if node := self._given.shown_map:
            if is_scan(background := background_of(node)):
                follow(node, background)
            self.show_surfaces()
            breathe()
            with slicer.util.RenderBlocker():
                overlay.add_legend(node)
                self.show_volumes(background, node, self._given.opacity / 100)
                if background:
                    views.make_room(background, overlay.LEGEND_PIXELS)
                views.mark_sides()
                if (peak := overlay.peak_of(node)) is not None:
                    views.jump_to(peak)

    def set_threshold(self, floor: float) -> None:
        if node := self._given.shown_map:
            overlay.set_floor(node, floor)
            self.show_surfaces()

    def show_surfaces(self) -> None:
        show_surfaces(self.results, self._given.shown_map if self._given.show_3d else None)

    def fade_map(self, opacity_percent: float) -> None:
        if node := self._given.shown_map:
            views.set_opacity(node, opacity_percent / 100)

    def show_points(self, shown: bool) -> None:
        table = self.results.find(self._marked_table)
        if table and shown and self._given.shown_map and background_of(table) is self._given.scan:
            put_points(
                self.results, _("strongest {kind}").format(kind=self._marked_table), table, _MOST_POINTS
            )
        else:
            self.results.remove(self.results.find("points"))

    def arrange_views(self) -> None:
        """Three slices, and the 3D view or the plot beside them."""
        manager, plot = slicer.app.layoutManager(), self._given.shown_plot
        if manager and self._given.show_3d:
            manager.setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
            view = manager.threeDWidget(0).threeDView()
            # The reliefs mark their own front and back, which are not the world's.
            view.mrmlViewNode().SetBoxVisible(False)
            view.mrmlViewNode().SetAxisLabelsVisible(False)
            breathe()
            face_surfaces(view.cameraNode().GetCamera())
        elif manager and plot:
            with slicer.util.RenderBlocker():  # A new plot view takes long enough without the slices.
                manager.setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpPlotView)
                breathe()
            breathe()
            for view in nodes_of("vtkMRMLPlotViewNode")[:1]:
                view.SetPlotChartNodeID(plot.GetID())
                self._place_plot_legend()
                manager.plotWidget(0).plotView().fitToContent()

    def mend_plots(self) -> None:
        """An open plot view drops a chart's first series while a scene is loaded."""
        for role in ("cohort", "study", "batch.estimates"):
            plots.link_series(self.results, role)
        self._place_plot_legend()

    def _place_plot_legend(self) -> None:
        """Beside the axes rather than over the curves. The chart's node has no such setting."""
        manager = slicer.app.layoutManager()
        if manager and manager.plotViewCount and self._given.shown_plot:
            legend = manager.plotWidget(0).plotView().chart().GetLegend()
            legend.SetInline(False)
            legend.SetVerticalAlignment(legend.CENTER)

    def _show_with_outline(self, scan: Node, reference: Volume) -> None:
        with slicer.util.RenderBlocker():
            self.show_volumes(scan, None, 0)
            show_outline(self.results, reference, scan)

    def _present(self, map_: Node | None, table: Node, plot: Node) -> None:
        given = self._given
        with slicer.util.NodeModify(given.parameterNode):
            given.shown_map, given.shown_table, given.shown_plot = map_, table, plot
        breathe()
        self.arrange_views()
        breathe()
        self.show_map()
        breathe()
        self.show_points(given.show_points)

    def _put_map(self, shown: Values, sentence: str, notes: list[str], background: Node | None) -> Node:
        scale = Scale(**shown["scale"])
        legend = _("{unit}\nred: {above}\nblue: {below}").format(unit=scale.legend, **shown)
        caption = overlay.Caption(sentence, notes, legend, scale)
        node = overlay.put_map(
            self.results, shown["role"], shown["title"], shown["volume"], caption, background
        )
        breathe()
        put_surfaces(self.results, shown["role"], node, [SurfaceView(**view) for view in shown["surfaces"]])
        breathe()
        return node

    def _put_study_plot(self, result: Values) -> Node:
        predictions = result["tables"]["predictions"]
        if isinstance(predictions["actual"][0], str):
            axes, chance = (_("False positive rate"), _("True positive rate")), (_("chance"), [0, 1], [0, 1])
            return plots.put_plot(self.results, "study", _("ROC curves"), axes, result["roc"], chance)
        return self._put_estimates("study", _("estimates"), predictions)

    def _put_estimates(self, role: str, title: str, table: Values) -> Node:
        pairs = zip(table["actual"], table["predicted"], strict=True)
        actual, predicted = zip(*(pair for pair in pairs if not math.isnan(pair[0])), strict=True)
        axes, ends = (_("Actual"), _("Estimated")), [min(actual), max(actual)]
        scans, exact = [(_("scans"), actual, predicted)], (_("exact"), ends, ends)
        return plots.put_plot(self.results, role, title, axes, scans, exact, as_points=True)

    def _put_reference(self, volume: Volume) -> Node:
        return put_volume(self.results, "reference", _("reference"), volume)


def breathe() -> None:
    """Let Slicer draw between the steps of showing a result, which together would freeze it for a moment."""
    slicer.app.processEvents(qt.QEventLoop.ExcludeUserInputEvents)


def _check_present(scan: Node) -> None:
    if not slicer.mrmlScene.IsNodePresent(scan):
        raise InputError(_("The scan was removed from the scene, so its result is not shown."))


def _axis_of(verdict: Values) -> str:
    if verdict["probabilities"]:
        return _("Log-odds of {group}").format(group=verdict["towards"])
    return _("Estimate") if verdict["interval"] else _("z-score of the region that deviates most")
