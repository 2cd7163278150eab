"""Loading a panel's .ui files, and tying their widgets to the parameter node."""

from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.parameterNodeWrapper.guiConnectors import GuiConnector, qMRMLNodeComboBoxToNodeConnector

FORMS = Path(__file__).parent / "forms"
# The property that holds the text of each kind of widget, and the signal of its change.
_TEXT = {
    "QLineEdit": ("text", "textChanged(QString)"),
    "ctkPathLineEdit": ("currentPath", "textChanged(QString)"),
    "QComboBox": ("currentText", "currentTextChanged(QString)"),
}


def load_form(path: str | Path) -> Any:
    """Load a .ui file. An empty widget whose `form` property names a shared form is filled with it."""
    widget = slicer.util.loadUI(str(path))
    for slot in widget.findChildren(qt.QWidget):
        if name := slot.property("form"):
            layout = qt.QVBoxLayout(slot)
            layout.setContentsMargins(0, 0, 0, 0)
            layout.addWidget(load_form(FORMS / f"{name}.ui"))
    return widget


def bind(parameters: Any, ui: Any) -> int:
    """Connect each parameter to the widget of its name, and return the tag that disconnects them."""
    names = [name for name in parameters.allParameters if hasattr(ui, name)]
    return parameters.connectParametersToGui(
        {name: _connector(getattr(ui, name), parameters.dataType(name)) for name in names}
    )


def _connector(widget: Any, datatype: Any) -> Any:
    if NodeConnector.canRepresent(widget, datatype):
        return NodeConnector(widget, datatype)
    return TextConnector.create(widget, datatype) or widget


class NodeConnector(qMRMLNodeComboBoxToNodeConnector):
    """A node selector also signals activation when code sets it. With this, only the user does that."""

    def write(self, value: Any) -> None:
        blocked = self.widget().blockSignals(True)
        super().write(value)
        self.widget().blockSignals(blocked)


class TextConnector(GuiConnector):
    """Slicer's own connectors turn an empty path into ".", and need a combo box's choices beforehand."""

    @staticmethod
    def canRepresent(widget: Any, datatype: Any) -> bool:
        return datatype is str and widget.className() in _TEXT

    @staticmethod
    def create(widget: Any, datatype: Any) -> "TextConnector | None":
        return TextConnector(widget) if TextConnector.canRepresent(widget, datatype) else None

    def __init__(self, widget: Any) -> None:
        super().__init__()
        self._widget = widget
        self._property, self._signal = _TEXT[widget.className()]
        # A path edit itself is silent about a file that does not exist yet, unlike the field inside it.
        self._sender = widget.findChild(qt.QLineEdit) if self._property == "currentPath" else widget

    def _connect(self) -> None:
        self._sender.connect(self._signal, self.changed)

    def _disconnect(self) -> None:
        self._sender.disconnect(self._signal, self.changed)

    def widget(self) -> Any:
        return self._widget

    def read(self) -> str:
        return getattr(self._widget, self._property)

    def write(self, value: str) -> None:
        if value == self.read():
            return  # Writing it again would move the cursor.
        if self._widget.className() == "QComboBox" and self._widget.findText(value) < 0:
            self._widget.addItem(value)
        setattr(self._widget, self._property, value)


def offer(box: Any, choices: list[str]) -> None:
    """Replace a combo box's choices without changing its parameter."""
    current, blocked = box.currentText, box.blockSignals(True)
    box.clear()
    box.addItems(list(dict.fromkeys(["", *choices, current])))
    box.currentText = current
    box.blockSignals(blocked)
