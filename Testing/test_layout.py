"""Imports point one way, between folders and between files."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import brainpatterns

# Each may import from the rows below it, and not from its own row.
LAYERS = [
    {"__main__"},
    {"cli", "ui"},
    {"scene", "worker"},
    {"api"},
    {"evaluation"},
    {"reports"},
    {"model"},
    {"hmax", "keypoints"},
    {"learning", "preprocess"},
    {"parallel", "atlas", "demo"},
    {"cohort"},
    {"io"},
    {"geometry"},
    {"colours", "options", "progress", "tables", "text"},
    {"errors"},
    {"__init__"},
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names}
PACKAGE = Path(brainpatterns.__file__).parent
MODULES = {".".join(file.relative_to(PACKAGE).with_suffix("").parts): file for file in PACKAGE.rglob("*.py")}


def imported(module):
    """Full names, from anywhere in the file: functions and `TYPE_CHECKING` blocks too."""
    for node in ast.walk(ast.parse(MODULES[module].read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def own_imports(module):
    names = [
        name.removeprefix("brainpatterns.") for name in imported(module) if name.startswith("brainpatterns.")
    ]
    return {name if name in MODULES else name.rpartition(".")[0] or "__init__" for name in names}


def top(module):
    return module.partition(".")[0]


def test_every_folder_has_a_layer():
    assert set(map(top, MODULES)) == set(LEVELS)


@pytest.mark.parametrize("layer", LEVELS)
def test_imports_point_down(layer):
    used = {top(other) for module in MODULES if top(module) == layer for other in own_imports(module)}
    assert [other for other in used - {layer} if LEVELS[other] <= LEVELS[layer]] == []


def test_no_files_import_each_other_in_a_circle():
    order = TopologicalSorter({module: own_imports(module) for module in MODULES}).static_order()
    assert set(order) == set(MODULES)


@pytest.mark.parametrize(
    ("packages", "allowed"),
    [({"qt", "ctk"}, {"ui"}), ({"slicer", "vtk"}, {"ui", "scene"}), ({"pickle"}, set())],
)
def test_only_the_interfaces_need_slicer_and_nothing_pickles(packages, allowed):
    assert {top(module) for module in MODULES if packages & set(map(top, imported(module)))} <= allowed


def test_the_learner_knows_only_arrays():
    used = {top(other) for module in MODULES if top(module) == "learning" for other in own_imports(module)}
    assert used <= {"learning", "io", "progress"}
