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

from brainpatterns.io.builtin import builtin_name
from brainpatterns.options import CACHE, FOLDS, MAPS, SEED, WORKERS, Option


def within(option: Option) -> WithinRange:
    """The option's own range. If it may be left unset, a control shows that as 0."""
    assert option.limits is not None
    return WithinRange(0 if option.default is None else option.limits[0], option.limits[1])


class SharedParameters:
    scan: vtkMRMLScalarVolumeNode
    by_hand: bool
    covariates: str

    table: str
    folder: str
    id_column: str
    subject_column: str
    suffix: str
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
    adjust: str

    study_folder: str
    folds: Annotated[int, within(FOLDS)] = FOLDS.default
    seed: Annotated[int, within(SEED)] = SEED.default
    balance: bool
    match: str
    hold_out: str
    test_table: str
    shuffle: bool
    export_features: bool

    batch_file: str
    batch_folder: str
    batch_output: str
    batch_covariates: str
    batch_maps: bool = MAPS.default
    batch_tables: bool
    batch_report: bool
    batch_aligned: bool
    batch_transform: vtkMRMLTransformNode

    local_table: str
    calibrated_file: str

    average_frames: bool
    already_aligned: bool
    replace: bool
    workers: Annotated[int, within(WORKERS)]
    scheduler: str
    use_cache: bool = CACHE.default

    shown_map: vtkMRMLScalarVolumeNode
    shown_table: vtkMRMLTableNode
    shown_plot: vtkMRMLPlotChartNode
    opacity: Annotated[float, WithinRange(0, 100)] = 70.0
    show_3d: bool
    show_points: bool
    export_folder: str


def items_in(text: str) -> list[str]:
    """A list typed with commas or semicolons between its items."""
    return [item.strip() for item in re.split("[,;]", text) if item.strip()]


def phrases_in(text: str) -> list[str]:
    """Items such as age=71,5; sex=F. A comma separates them only where a name and a sign follow."""
    return [item.strip() for item in re.split(r";|,\s*(?=[^\W\d][\w ]*[!=<>])", text) if item.strip()]


def path_in(text: str, suffix: str = "") -> str | None:
    """A typed path in full, ending in `suffix`, or None if nothing was typed."""
    if not (text := text.strip().strip('"')):
        return None
    if name := builtin_name(text):
        return name
    return str(Path(text).expanduser().absolute()) + ("" if text.lower().endswith(suffix) else suffix)
