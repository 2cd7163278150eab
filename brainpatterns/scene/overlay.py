"""A map of evidence as a coloured layer with a legend."""

import json
from dataclasses import asdict, dataclass
from textwrap import fill

import numpy as np
import slicer

from brainpatterns.geometry.volume import Volume
from brainpatterns.scene.nodes import Node, Results, plain, set_background
from brainpatterns.scene.volumes import put_volume, volume_of

# From ColorBrewer's RdBu, which people with any colour-vision deficiency can read.
BLUE, RED = (0.13, 0.40, 0.67), (0.70, 0.09, 0.17)
_RAMP = {-1: BLUE, -0.25: (0.57, 0.77, 0.87), 0: (0.97, 0.97, 0.97), 0.25: (0.96, 0.65, 0.51), 1: RED}

LEGEND_PIXELS = 135

_CAPTION = "BrainPatterns.Caption"
_COLOURS = 256
_LEGEND_LETTERS = 16


@dataclass(frozen=True)
class Caption:
    """What a map means. It is kept on the map's node, so it is saved with the scene.

    Attributes
    ----------
    neutral, reach
        The value of no evidence, and how far from it the colours go on each side.
    """

    sentence: str
    notes: list[str]
    legend: str
    neutral: float
    reach: float


def put_map(
    results: Results, role: str, title: str, volume: Volume, caption: Caption, background: Node | None
) -> Node:
    node = put_volume(results, role, title, volume, listed=True)
    node.SetAttribute(_CAPTION, json.dumps(asdict(caption)))
    set_background(background, node)
    display = node.GetDisplayNode()
    display.SetAutoWindowLevel(False)
    display.SetWindowLevel(2 * caption.reach, caption.neutral)
    return node


def caption_of(node: Node) -> Caption:
    return Caption(**json.loads(node.GetAttribute(_CAPTION)))


def peak_of(node: Node, sign: int = 1) -> np.ndarray:
    """Where the evidence for one side is strongest, in the world's millimetres."""
    volume = volume_of(node)
    flat = volume.array.ravel(order="F")
    index = flat.argmax() if sign > 0 else flat.argmin()
    return volume.grid.to_world(np.unravel_index(index, volume.array.shape, order="F"))


def colour(results: Results, node: Node, threshold: float) -> None:
    """Colour a map, leaving it clear within `threshold` (0 to 1) of its reach from neutral."""
    colours = results.node("colours", "vtkMRMLColorTableNode", "colours")
    places = np.linspace(-1, 1, _COLOURS)
    channels = [np.interp(places, list(_RAMP), stops) for stops in zip(*_RAMP.values(), strict=True)]
    with slicer.util.NodeModify(colours):
        colours.SetTypeToUser()
        colours.SetNumberOfColors(_COLOURS)
        colours.GetLookupTable().SetTableRange(0, _COLOURS - 1)
        for index, (place, *shade) in enumerate(np.column_stack([places, *channels]).tolist()):
            # Neutral falls between two entries, and both stay clear whatever the threshold.
            shown = abs(place) > max(threshold, 2 / _COLOURS)
            colours.SetColor(index, f"{place:.0%}", *shade, float(shown))
    node.GetDisplayNode().SetAndObserveColorNodeID(colours.GetID())


def add_legend(node: Node) -> None:
    """It takes up to `LEGEND_PIXELS` at the right of a slice view."""
    caption = caption_of(node)
    # Enough to tell the labels apart, however faint the map.
    decimals = max(1 - int(np.floor(np.log10(caption.reach))), 1)
    legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(node)
    with slicer.util.NodeModify(legend):
        legend.SetTitleText(
            plain("\n".join(fill(line, _LEGEND_LETTERS) for line in caption.legend.splitlines()))
        )
        legend.SetNumberOfLabels(5)
        legend.SetLabelFormat(f"%.{decimals}f")
        # Slicer sizes the text so that the labels fill the width.
        legend.SetSize(0.017 * len(f"{caption.neutral - caption.reach:.{decimals}f}") + 0.01, 0.6)
        legend.SetPosition(0.99, 0.5)
        for text in (legend.GetTitleTextProperty(), legend.GetLabelTextProperty()):
            text.SetFontFamilyToArial()
        legend.SetVisibility(True)
