"""These tests use Slicer's real MRML classes, from the package slicer-core, without the application."""

import pytest
import slicer

from brainpatterns.scene.nodes import Results


@pytest.fixture
def scene():
    return slicer.vtkMRMLScene()


@pytest.fixture
def results(scene):
    return Results(scene.AddNewNodeByClass("vtkMRMLScriptedModuleNode"), "Module")
