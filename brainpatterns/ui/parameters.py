"""The settings that both modules keep in their parameter nodes. Each is named after its widget."""

import re
from pathlib import Path
from typing import Annotated

from slicer import (
    vtkMRMLPlotChartNode,
    vtkMRMLScalarVolumeNode,
    vtkMRMLSegmentationNode,
    vtkMRMLTableNode,
    vtkMRMLTransformNode,
)
from slicer.parameterNodeWrapper import WithinRange


class SharedParameters:
    scan: vtkMRMLScalarVolumeNode
    by_hand: bool

    table: str
    folder: str
    id_column: str
    reference: str
    save_as: str
    atlas: vtkMRMLScalarVolumeNode | vtkMRMLSegmentationNode | None
    atlas_names: str
    as_published: bool

    label: str
    control: str
    split_at: str
    as_classes: bool
    where: str

    study_folder: str
    folds: Annotated[int, WithinRange(2, 1000)] = 10
    seed: Annotated[int, WithinRange(0, 1_000_000)]
    adjust: str
    balance: bool
    match: str
    hold_out: str
    test_table: str
    shuffle: bool
    export_features: bool

    batch_file: str
    batch_folder: str
    batch_output: str
    batch_maps: bool = True
    batch_tables: bool
    batch_aligned: bool
    batch_transform: vtkMRMLTransformNode

    average_frames: bool
    workers: Annotated[int, WithinRange(0, 1024)]
    scheduler: str
    use_cache: bool = True

    shown_map: vtkMRMLScalarVolumeNode
    shown_table: vtkMRMLTableNode
    shown_plot: vtkMRMLPlotChartNode
    threshold: Annotated[float, WithinRange(0, 99)] = 25.0
    opacity: Annotated[float, WithinRange(0, 100)] = 70.0
    show_3d: bool
    show_points: bool
    export_folder: str


def items_in(text: str) -> list[str]:
    """A list typed with commas or semicolons between its items."""
    return [item.strip() for item in re.split("[,;]", text) if item.strip()]


def path_in(text: str, suffix: str = "") -> str | None:
    """A typed path in full, ending in `suffix`, or None if nothing was typed."""
    if not (text := text.strip().strip('"')):
        return None
    return str(Path(text).expanduser().absolute()) + ("" if text.lower().endswith(suffix) else suffix)
