"""BrainHMAX: classify a brain scan by Gabor templates within atlas regions."""

from typing import Any

from BrainHMAXLib.logic import BrainHMAXLogic
from BrainHMAXLib.selftest import BrainHMAXTest
from BrainHMAXLib.widget import BrainHMAXWidget
from slicer.i18n import tr as _

from brainpatterns.ui.module import SharedModule

__all__ = ["BrainHMAX", "BrainHMAXLogic", "BrainHMAXTest", "BrainHMAXWidget"]


class BrainHMAX(SharedModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        self.introduce(
            _("BrainHMAX"),
            _(
                "Says which group a PET, SPECT or MRI scan resembles, and which atlas regions hold the "
                "evidence, from the responses of 3D Gabor filters."
            ),
            _("After the method of Keator et al. (2014)."),
        )
