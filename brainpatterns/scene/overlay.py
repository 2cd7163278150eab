"""A map of evidence as a coloured layer with a legend."""

import json
from dataclasses import asdict, dataclass, replace
from textwrap import fill

import numpy as np
import slicer

from brainpatterns.colours import Scale
from brainpatterns.geometry.volume import Volume
from brainpatterns.scene.nodes import COLOURS, Node, Results, plain, set_background
from brainpatterns.scene.volumes import put_volume, volume_of

LEGEND_PIXELS = 135

_CAPTION = "BrainPatterns.Caption"
_LEGEND_LETTERS = 16
_PLATEAU, _PLATEAU_MM = 0.9, 25.0


@dataclass(frozen=True)
class Caption:
    """What a map means. It is kept on the map's node, so it is saved with the scene.

    The node's voxels are on the `scale`, so that its legend and the Data Probe can be read.
    """

    sentence: str
    notes: list[str]
    legend: str
    scale: Scale


def put_map(
    results: Results, role: str, title: str, volume: Volume, caption: Caption, background: Node | None
) -> Node:
    scale = caption.scale
    node = put_volume(
        results, role, title, replace(volume, array=volume.array * np.float32(scale.unit)), listed=True
    )
    set_background(background, node)
    with slicer.util.NodeModify(display := node.GetDisplayNode()):
        display.SetAutoWindowLevel(False)
        display.SetWindowLevel(2 * scale.reach, scale.neutral)
        colours = results.node(f"{role}.colours", "vtkMRMLColorTableNode", f"{title} colours")
        _recolour(colours, scale)
        display.SetAndObserveColorNodeID(colours.GetID())
    node.SetNodeReferenceID(COLOURS, colours.GetID())
    node.SetAttribute(_CAPTION, json.dumps(asdict(caption)))
    return node


def caption_of(node: Node) -> Caption:
    stored = json.loads(node.GetAttribute(_CAPTION))
    return Caption(**stored | {"scale": Scale(**stored["scale"])})


def map_of(node: Node) -> Volume:
    """In the units of the engine's own files."""
    volume = volume_of(node)
    return replace(volume, array=volume.array / np.float32(caption_of(node).scale.unit))


def peak_of(node: Node) -> np.ndarray | None:
    """Where a map is strongest in the colour that it has more of, in the world's mm, unless it is clear."""
    volume, scale = volume_of(node), caption_of(node).scale
    flat = volume.array.ravel(order="F")
    below, above = (
        np.count_nonzero(flat < scale.neutral - scale.floor),
        np.count_nonzero(flat > scale.neutral + scale.floor),
    )
    if not (below or above):
        return None
    strength = (scale.neutral - flat) if below > above else (flat - scale.neutral)
    # A posterior is flat near 1, where its single highest voxel may lie anywhere.
    strongest = np.flatnonzero(strength >= _PLATEAU * strength.max())
    places = volume.grid.to_world(np.column_stack(np.unravel_index(strongest, volume.array.shape, order="F")))
    return places[np.linalg.norm(places - places[strength[strongest].argmax()], axis=1) < _PLATEAU_MM].mean(
        axis=0
    )


def set_floor(node: Node, floor: float) -> None:
    """Leave a map clear within `floor` of neutral."""
    caption = caption_of(node)
    caption = replace(caption, scale=replace(caption.scale, floor=floor))
    node.SetAttribute(_CAPTION, json.dumps(asdict(caption)))
    if colours := node.GetNodeReference(COLOURS):
        _recolour(colours, caption.scale)


def _recolour(colours: Node, scale: Scale) -> None:
    entries = scale.colours.tolist()
    with slicer.util.NodeModify(colours):
        colours.SetTypeToUser()
        colours.SetNumberOfColors(len(entries))
        colours.GetLookupTable().SetTableRange(0, len(entries) - 1)
        for index, entry in enumerate(entries):
            colours.SetColor(index, str(index), *entry)


def add_legend(node: Node) -> None:
    """It takes up to `LEGEND_PIXELS` at the right of a slice view."""
    caption = caption_of(node)
    decimals = caption.scale.decimals
    legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(node)
    with slicer.util.NodeModify(legend):
        legend.SetTitleText(
            plain("\n".join(fill(line, _LEGEND_LETTERS) for line in caption.legend.splitlines()))
        )
        legend.SetNumberOfLabels(5)
        legend.SetLabelFormat(f"%.{decimals}f")
        # Slicer sizes the text so that the labels fill the width.
        legend.SetSize(0.017 * len(f"{caption.scale.neutral - caption.scale.reach:.{decimals}f}") + 0.01, 0.6)
        legend.SetPosition(0.99, 0.5)
        for text in (legend.GetTitleTextProperty(), legend.GetLabelTextProperty()):
            text.SetFontFamilyToArial()
        legend.SetVisibility(True)
