"""KeypointKDE: classify a brain scan by the keypoints that it shares with a database."""

from typing import Any

from KeypointKDELib.logic import KeypointKDELogic
from KeypointKDELib.selftest import KeypointKDETest
from KeypointKDELib.widget import KeypointKDEWidget
from slicer.i18n import tr as _

from brainpatterns.ui.module import SharedModule

__all__ = ["KeypointKDE", "KeypointKDELogic", "KeypointKDETest", "KeypointKDEWidget"]


class KeypointKDE(SharedModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        self.introduce(
            _("KeypointKDE"),
            _(
                "Says which group a brain MRI resembles, and maps where the evidence lies, by comparing its "
                "3D SIFT-Rank keypoints with a database of labelled subjects."
            ),
            _("After Rokooie's kernel density method, with keypoints like those of featExtract."),
        )
