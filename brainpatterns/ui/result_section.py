"""The part of a panel that shows the result: its sentence, overlay controls, table and plot."""

import html
import math
from typing import Any

import qt
from slicer.i18n import tr as _

from brainpatterns.colours import Scale
from brainpatterns.scene import views
from brainpatterns.scene.nodes import LISTED, background_of, is_scan
from brainpatterns.scene.overlay import caption_of
from brainpatterns.scene.tables import place_of, rows_of
from brainpatterns.tables import READABLE
from brainpatterns.ui.actions import Actions
from brainpatterns.ui.logic import SharedLogic
from brainpatterns.ui.scan_results import SHOWN
from brainpatterns.ui.wording import set_text

_MOST_ROWS = 200
_NAME_LETTERS = 24
_SIMILAR = "similar_in"
_MATCHES = "matches"  # too long for a cell, so it is shown under the table


class ResultSection:
    def __init__(self, ui: Any, logic: SharedLogic, actions: Actions) -> None:
        self._ui, self._logic, self._actions = ui, logic, actions
        self._wanted: str | None = None  # the ID of a batch's row that is waiting to be opened
        self._listed: object = None
        self._rows: list[dict[str, Any]] = []
        for name, class_name in SHOWN.items():
            box = getattr(ui, name)
            box.nodeTypes = [class_name]  # A filter for a type that it does not list yet is ignored.
            box.addAttribute(class_name, LISTED, logic.moduleName)
        ui.rows.verticalHeader().setDefaultSectionSize(ui.rows.fontMetrics().height() + 6)
        ui.rows.verticalHeader().hide()
        ui.rows.wordWrap = False
        ui.rows.connect("itemSelectionChanged()", self._on_row)
        ui.shown_map.connect("nodeActivated(vtkMRMLNode*)", self._on_map)
        ui.shown_table.connect("nodeActivated(vtkMRMLNode*)", self._choose_scan_of)
        ui.shown_plot.connect("nodeActivated(vtkMRMLNode*)", self._on_plot)
        ui.threshold.connect("valueChanged(double)", lambda value: logic.display.set_threshold(value))
        ui.opacity.connect("valueChanged(double)", lambda value: logic.display.fade_map(value))
        ui.show_3d.connect("clicked(bool)", self._on_3d)
        ui.show_points.connect("clicked(bool)", lambda shown: logic.display.show_points(shown))

    def refresh(self) -> None:
        ui, given = self._ui, self._logic.parameters
        caption = given.shown_map and caption_of(given.shown_map)
        ui.result_section.visible = any(map(self._logic.display.results.listed, SHOWN.values()))
        set_text(ui.sentence, caption.sentence if caption else "")
        set_text(ui.remarks, " ".join(caption.notes) if caption else "")
        if caption:
            _show_threshold(ui.threshold, caption.scale)
        table = given.shown_table and given.shown_table.GetTable()
        if (listed := table and (given.shown_table.GetID(), table.GetMTime())) != self._listed:
            self._listed = listed
            self._fill(given.shown_table)
        self._open_wanted()

    def _open_wanted(self) -> None:
        if self._actions.job:
            return
        if self._wanted is not None:
            id_, self._wanted = self._wanted, None
            self._actions.press(self._ui.rows, lambda: self._logic.open_row(id_))
        elif (row := self._selected()) and self._logic.display.shows_batch():
            scan = self._logic.parameters.scan
            if not scan or scan.GetName() != row["id"]:  # It failed to open, or the user has moved on.
                self._ui.rows.clearSelection()

    def _selected(self) -> dict[str, Any] | None:
        view = self._ui.rows
        items = view.selectedItems()
        return self._rows[view.item(items[0].row(), 0).data(qt.Qt.UserRole)] if items else None

    def _fill(self, node: Any) -> None:
        view, self._wanted = self._ui.rows, None
        self._rows = rows_of(node, _MOST_ROWS) if node else []
        headings = [name for name in next(iter(self._rows), {}) if name != _MATCHES]
        headings = [name for name in headings if any(row[name] != "" for row in self._rows)]
        readable = READABLE if "name" in headings else {}
        order = [*readable, _SIMILAR]  # The panel is too narrow to show every column.
        headings.sort(key=lambda name: order.index(name) if name in order else len(order))
        view.sortingEnabled = False
        view.clear()
        view.setRowCount(len(self._rows))
        view.setColumnCount(len(headings))
        view.setHorizontalHeaderLabels([readable.get(name, (name,))[0] for name in headings])
        for number, row in enumerate(self._rows):
            for column, heading in enumerate(headings):
                item, value = qt.QTableWidgetItem(), row[heading]
                # As a number rather than text, so that it sorts as one.
                item.setData(qt.Qt.DisplayRole, _rounded(value) if isinstance(value, float) else value)
                if column == 0:
                    item.setData(qt.Qt.UserRole, number)
                    item.setToolTip(f"<p>{html.escape(str(value))}</p>")
                view.setItem(number, column, item)
        view.horizontalHeader().setSortIndicator(-1, qt.Qt.DescendingOrder)
        view.sortingEnabled = True
        view.resizeColumnsToContents()
        view.setColumnWidth(
            0, min(view.columnWidth(0), _NAME_LETTERS * view.fontMetrics().averageCharWidth())
        )
        total = node.GetNumberOfRows() if node else 0
        cut = _("The first {shown} of {total} rows. Export or the Tables module has them all.")
        set_text(
            self._ui.row_details, cut.format(shown=_MOST_ROWS, total=total) if total > _MOST_ROWS else ""
        )

    def _on_row(self) -> None:
        if not (row := self._selected()):
            return
        if self._logic.display.shows_batch():
            self._wanted = row["id"]
            self._open_wanted()
        if place := place_of(row):
            views.jump_to(place)
        if row.get(_MATCHES):
            set_text(
                self._ui.row_details,
                _("Similar keypoints, which only describe this one: {classes} ({subjects})").format(
                    classes=row[_SIMILAR], subjects=row[_MATCHES]
                ),
            )

    def _on_map(self, node: Any) -> None:
        self._logic.parameters.shown_map = node
        self._choose_scan_of(node)
        if node and not background_of(node):  # Its scan is gone, and the verdict is not another's.
            self._logic.choose_scan(None)
        self._logic.display.show_map()

    def _on_plot(self, node: Any) -> None:
        self._logic.parameters.shown_plot = node
        self._choose_scan_of(node)
        self._on_3d(False)

    def _choose_scan_of(self, node: Any) -> None:
        scan = node and background_of(node)
        if is_scan(scan) and scan is not self._logic.parameters.scan:
            self._logic.choose_scan(scan)

    def _on_3d(self, shown: bool) -> None:
        self._logic.parameters.show_3d = shown
        self._logic.display.show_surfaces()
        self._logic.display.arrange_views()


def _show_threshold(slider: Any, scale: Scale) -> None:
    blocked = slider.blockSignals(True)
    slider.decimals, slider.singleStep = scale.decimals, 10**-scale.decimals
    slider.maximum, slider.value = scale.reach, scale.floor
    slider.blockSignals(blocked)


def _rounded(value: float) -> float | str:
    if math.isnan(value):
        return ""
    return round(value, 1) if abs(value) >= 100 else float(f"{value:.3g}")
