"""KeypointKDE's self-test."""

from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from brainpatterns.options import T1_TEMPLATE
from brainpatterns.ui.selftest import check_module
from KeypointKDELib.logic import KeypointKDELogic


class KeypointKDETest(ScriptedLoadableModuleTest):
    def test_aDatabaseFindsThePlantedLoss(self) -> None:
        logic = KeypointKDELogic()
        check_module(self, logic, logic.build, T1_TEMPLATE)
