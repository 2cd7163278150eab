"""Gathering one result's maps and tables from the scene, to be written as files."""

from typing import Any

from brainpatterns.errors import InputError
from brainpatterns.scene.nodes import Node, Results, background_of, is_scan, record_of
from brainpatterns.scene.overlay import map_of
from brainpatterns.scene.tables import rows_of
from brainpatterns.scene.volumes import volume_of

_AS_IN_A_BATCH = {"z-map": "zmap", "evidence": "map"}


def shown_result(results: Results, shown_map: Node | None, shown_table: Node | None) -> dict[str, Any]:
    """A scan's result if its map or table is shown, and otherwise the shown study or batch."""
    shown = [node for node in (shown_table, shown_map) if node]
    if not shown:
        raise InputError("No result is shown. Classify a scan, or choose a map or table to export.")
    first = next((node for node in shown if _scan_of(node)), shown[0])
    scan, record = _scan_of(first), record_of(first)

    def own(class_name: str) -> dict[str, Node]:
        return {
            node.GetName().removeprefix(f"{results.module} "): node
            for node in results.listed(class_name)
            if _scan_of(node) is scan and record_of(node) == record
        }

    tables = {title: rows_of(node) for title, node in own("vtkMRMLTableNode").items()}
    whose = scan.GetName() if scan else "batch" if first is results.find("batch") else "study"
    return {
        "name": f"{whose}_{results.module}",
        "scan": scan and volume_of(scan),
        "record": record,
        "maps": {
            _AS_IN_A_BATCH.get(title, f"{title}_map"): map_of(node)
            for title, node in own("vtkMRMLScalarVolumeNode").items()
        },
        "tables": {
            title: {name: [row[name] for row in rows] for name in rows[0]}
            for title, rows in tables.items()
            if rows
        },
    }


def _scan_of(node: Node) -> Node | None:
    return background if is_scan(background := background_of(node)) else None
