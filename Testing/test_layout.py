import ast
from pathlib import Path

import brainpatterns

LAYERS = {
    "imaging": 0,
    "cohort": 0,
    "learning": 1,
    "hmax": 2,
    "keypoints": 2,
    "evaluation": 3,
    "scene": 4,
    "ui": 5,
    "cli": 6,
}
PACKAGE = Path(brainpatterns.__file__).parent


def imports(layer):
    for file in (PACKAGE / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.split(".")


def test_imports_point_one_way():
    for layer, level in LAYERS.items():
        used = {parts[1] for parts in imports(layer) if parts[0] == "brainpatterns" and parts[1:]} & set(
            LAYERS
        )
        assert all(
            LAYERS[other] < level or other == layer or level == 0 == LAYERS[other] for other in used
        ), layer


def test_the_engine_needs_neither_slicer_nor_pickle():
    for layer in LAYERS.keys() - {"scene", "ui"}:
        assert not {parts[0] for parts in imports(layer)} & {"slicer", "qt", "ctk", "vtk", "pickle"}, layer
