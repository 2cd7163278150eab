"""What a batch's table keeps so that its rows can be opened, and the scan of the row that is open."""

import json
from typing import Any

from brainpatterns.geometry.volume import Volume
from brainpatterns.scene.nodes import Node
from brainpatterns.scene.volumes import fill_volume, hand_transform

_SOURCES = "BrainPatterns.Sources"
_OPENED = "BrainPatterns.opened"


def put_sources(table: Node, sources: dict[str, Any]) -> None:
    table.SetAttribute(_SOURCES, json.dumps(sources))


def sources_of(table: Node) -> dict[str, Any] | None:
    return json.loads(table.GetAttribute(_SOURCES) or "null")


def open_scan(table: Node, name: str, volume: Volume) -> Node:
    """A row's scan replaces the last row's, lest a long batch fill the memory. One aligned by hand stays."""
    scene, last = table.GetScene(), table.GetNodeReference(_OPENED)
    scan = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", name)
    table.SetNodeReferenceID(_OPENED, fill_volume(scan, volume).GetID())
    if last and not hand_transform(last):
        scene.RemoveNode(last)
    return scan
