"""Telling a person's scan from the atlases and exported maps that Slicer loads as the same kind of node."""

import re
from pathlib import Path

import numpy as np

from brainpatterns.errors import InputError
from brainpatterns.scene.nodes import Node, is_scan
from brainpatterns.scene.volumes import voxels_of

# Of the files that a batch, a study or an export writes.
_MAP_NAME = re.compile(r"(BrainHMAX|KeypointKDE) .*|.*_z?map\.nii\.gz|reference\.nii\.gz")
_FLAT_IN_AN_ATLAS = 0.6
_LINES_SAMPLED = 32


def looks_like_scan(node: Node) -> bool:
    try:
        return is_scan(node) and not _is_written_map(node) and not _is_atlas(node)
    except InputError:
        return False  # It is empty, or in colour.


def _is_written_map(node: Node) -> bool:
    storage = node.GetStorageNode()
    if not (storage and storage.GetFileName()):
        return False
    file = Path(storage.GetFileName())
    return bool(_MAP_NAME.fullmatch(file.name)) and file.with_name("run.json").is_file()


def _is_atlas(node: Node) -> bool:
    """Whether it is whole numbers in flat patches. A scan's noise makes most neighbours differ."""
    voxels = voxels_of(node.GetImageData(), node.GetName())
    j, k = (max(size // _LINES_SAMPLED, 1) for size in voxels.shape[1:])
    lines = voxels[:, ::j, ::k]
    inside = lines[1:] != voxels[0, 0, 0]
    values, neighbours = lines[1:][inside], lines[:-1][inside]
    is_whole = np.array_equal(values, np.round(values))
    return is_whole and int(np.count_nonzero(values == neighbours)) > _FLAT_IN_AN_ATLAS * len(values)
