"""The engine's tables as table nodes, and their rows as places."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk

from brainpatterns.scene.nodes import Node, Results


def put_table(
    results: Results, role: str, title: str, table: Mapping[str, Sequence[Any]], listed: bool = True
) -> Node:
    content = vtk.vtkTable()
    for heading, cells in table.items():
        kinds = set(map(type, cells))  # There may be 10,000 rows, and Slicer waits.
        if any(issubclass(kind, str | bool | None) for kind in kinds):
            column = vtk.vtkStringArray()
            for cell in cells:
                column.InsertNextValue(cell if isinstance(cell, str) else _text(cell))
        else:
            whole = all(issubclass(kind, int) for kind in kinds)
            column = numpy_to_vtk(np.array(cells, np.int32 if whole else float), deep=True)
        column.SetName(heading)
        content.AddColumn(column)
    node = results.node(role, "vtkMRMLTableNode", title, listed)
    with slicer.util.NodeModify(node):
        node.SetAndObserveTable(content)
        node.SetUseColumnTitleAsColumnHeader(True)
        node.SetLocked(True)
    return node


def _text(cell: object) -> str:
    return f"{cell:.3g}" if isinstance(cell, float) else "" if cell is None else str(cell)


def rows_of(node: Node, most: int | None = None) -> list[dict[str, Any]]:
    """A table's first rows, each by heading."""
    table = node.GetTable()
    columns = [table.GetColumn(n) for n in range(table.GetNumberOfColumns())]
    rows = range(table.GetNumberOfRows())[:most]
    return [{column.GetName(): column.GetValue(row) for column in columns} for row in rows]


def place_of(row: Mapping[str, Any]) -> list[float] | None:
    place = [float(row.get(axis, np.nan)) for axis in "RAS"]
    return place if np.isfinite(place).all() else None


def put_points(results: Results, title: str, table: Node, most: int) -> Node:
    """Mark the places of a table's first rows, numbered by rank."""
    node = results.node("points", "vtkMRMLMarkupsFiducialNode", title)
    node.CreateDefaultDisplayNodes()
    with slicer.util.NodeModify(node):
        node.RemoveAllControlPoints()
        for rank, row in enumerate(rows_of(table, most), start=1):
            index = node.AddControlPoint(place_of(row), str(rank))
            node.SetNthControlPointDescription(index, str(row.get("region", "")))
        node.SetLocked(True)
    node.GetDisplayNode().SetSelectedColor(1.0, 0.85, 0.1)
    return node
