"""The nodes that hold a module's results, which a rerun reuses."""

import json
from collections.abc import Iterator
from typing import Any, TypeAlias

import slicer

# MRML's classes have no type stubs.
Node: TypeAlias = Any

# On every result node, with the module's name as its value.
OWNER = "BrainPatterns.Owner"
# Likewise, on the maps and tables that the panel offers to show.
LISTED = "BrainPatterns.Listed"
# On the reference's outline, which the slice views show for as long as it exists.
OUTLINE = "BrainPatterns.Outline"
_BACKGROUND = "BrainPatterns.background"
_RECORD = "BrainPatterns.Record"


class Results:
    """Nodes by role. The parameter node refers to them, so they are found again in a saved scene."""

    def __init__(self, parameter_node: Node, module: str) -> None:
        self._holder, self.module = parameter_node, module

    def find(self, role: str) -> Node | None:
        return self._holder.GetNodeReference(f"result.{role}")

    def node(self, role: str, class_name: str, title: str, listed: bool = False) -> Node:
        """The node in this role, made if there is none."""
        node = self.find(role)
        if node is None:
            scene = self._holder.GetScene()
            node = scene.CreateNodeByClass(class_name)
            node.UnRegister(None)  # Python holds the only reference until the scene does.
            node.SetAttribute(OWNER, self.module)
            node.SetAttribute(LISTED, self.module if listed else None)
            node.SetHideFromEditors(False)  # A hidden colour table is not saved.
            scene.AddNode(node)
            self._holder.SetNodeReferenceID(f"result.{role}", node.GetID())
        node.SetName(f"{self.module} {title}")
        return node

    def numbered(self, role: str, first: int = 0) -> Iterator[Node]:
        """The nodes in the roles `role`0, `role`1 and so on."""
        while node := self.find(f"{role}{first}"):
            yield node
            first += 1

    def in_scene(self, class_name: str) -> list[Node]:
        """Whoever's they are."""
        return slicer.util.getNodesByClass(class_name, self._holder.GetScene())

    def listed(self, class_name: str) -> list[Node]:
        return [node for node in self.in_scene(class_name) if node.GetAttribute(LISTED) == self.module]

    def remove(self, *nodes: Node | None) -> None:
        for node in filter(None, nodes):
            self._holder.GetScene().RemoveNode(node)


def set_background(background: Node | None, *nodes: Node) -> None:
    """Say which scan or reference these results are about, and so may be shown with."""
    for node in nodes:
        node.SetNodeReferenceID(_BACKGROUND, background.GetID() if background else None)


def background_of(node: Node) -> Node | None:
    return node.GetNodeReference(_BACKGROUND)


def put_record(record: dict[str, Any], *nodes: Node) -> None:
    """Keep on each node the model and settings that it came from, so that an export can say so."""
    for node in nodes:
        node.SetAttribute(_RECORD, json.dumps(record))


def record_of(node: Node) -> dict[str, Any] | None:
    return json.loads(node.GetAttribute(_RECORD) or "null")


def is_scan(node: Node | None) -> bool:
    """Whether a node is the user's own greyscale volume, rather than a labelmap or a result."""
    return bool(node and node.GetClassName() == "vtkMRMLScalarVolumeNode" and not node.GetAttribute(OWNER))


def plain(text: str) -> str:
    """Text for the views, where VTK would take $ for a formula and | for a table."""
    return text.replace("$", r"\$").replace("|", "¦")


def nodes_of(class_name: str) -> list[Node]:
    return slicer.util.getNodesByClass(class_name)
