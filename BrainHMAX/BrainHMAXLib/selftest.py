"""BrainHMAX's self-test."""

from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from BrainHMAXLib.logic import BrainHMAXLogic
from brainpatterns.options import FDG_TEMPLATE
from brainpatterns.ui.selftest import check_module


class BrainHMAXTest(ScriptedLoadableModuleTest):
    def test_aModelFindsThePlantedLoss(self) -> None:
        logic = BrainHMAXLogic()
        check_module(self, logic, logic.train, FDG_TEMPLATE)
