"""Asking how AAL is to be got."""

import qt
import slicer
from slicer.i18n import tr as _

from brainpatterns.io.builtin import aal_file, aal_question
from brainpatterns.ui.jobs import Job
from brainpatterns.ui.logic import SharedLogic


def get_aal(logic: SharedLogic, choose: bool) -> Job | None:
    """Nothing is asked once it is kept."""
    if choose and aal_file().is_file():
        logic.choose_aal()
        return None
    box = qt.QMessageBox(slicer.util.mainWindow())
    box.windowTitle, box.text, box.textFormat = _("Get AAL"), aal_question(), qt.Qt.PlainText
    download = box.addButton(_("Download"), qt.QMessageBox.AcceptRole)
    by_hand = box.addButton(_("I have the file…"), qt.QMessageBox.ActionRole)
    box.addButton(qt.QMessageBox.Cancel)
    box.exec()
    box.deleteLater()
    if box.clickedButton() == by_hand:
        file = qt.QFileDialog.getOpenFileName(slicer.util.mainWindow(), _("AAL's archive or labelmap"))
        return logic.get_aal(file, choose) if file else None
    return logic.get_aal(None, choose) if box.clickedButton() == download else None
