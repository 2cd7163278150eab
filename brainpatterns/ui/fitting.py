"""Giving a panel's widgets the room that they need, on a small screen too."""

from collections.abc import Iterator
from typing import Any

import qt
import slicer

_TALLEST_TEXT_BOX = 300  # pixels, so that it still fits in the panel at 1366x768


def lay_out(widget: Any) -> None:
    """Resize everything around a widget now. Qt would take an event per level, with the fields crushed."""
    around = list(_ancestry(widget))
    for each in around:
        each.updateGeometry()
        if layout := each.layout():
            layout.invalidate()
            layout.activate()
    for each in around:
        if each.inherits("QScrollArea"):
            slicer.app.sendEvent(each, qt.QEvent(qt.QEvent.LayoutRequest))


def lay_out_when_opened(form: Any) -> None:
    """A group box opens at the size that it had when it closed, which for a new form is no size at all."""
    for box in slicer.util.findChildren(form, className="ctkCollapsibleGroupBox"):
        box.connect("toggled(bool)", lambda is_open, box=box: lay_out(box))


def fit_to_text(box: Any) -> None:
    """Make a text box tall enough to need no scrolling, within reason."""
    document = box.document()
    blocks = map(document.findBlockByNumber, range(document.blockCount))
    text = sum(document.documentLayout().blockBoundingRect(block).height() for block in blocks)
    height = round(text) + box.fontMetrics().height()
    box.setFixedHeight(min(height, _TALLEST_TEXT_BOX))
    # A scroll bar narrows the text, which then needs the scroll bar. So the box first goes without.
    box.verticalScrollBarPolicy = qt.Qt.ScrollBarAlwaysOff
    slicer.app.sendEvent(box, qt.QEvent(qt.QEvent.LayoutRequest))
    box.verticalScrollBarPolicy = qt.Qt.ScrollBarAsNeeded


def is_in_sight(widget: Any) -> bool:
    return not widget.visibleRegion().isEmpty()


def scroll_to(widget: Any) -> None:
    for area in _ancestry(widget):
        if area.inherits("QScrollArea"):
            area.ensureWidgetVisible(widget, 0, 0)


def _ancestry(widget: Any) -> Iterator[Any]:
    while widget:
        yield widget
        widget = widget.parentWidget()
