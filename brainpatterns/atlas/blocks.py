"""What stands in for regions when there is no atlas: lobes in MNI space, and elsewhere twelve blocks."""

import itertools

import numpy as np

from brainpatterns.atlas.atlas import Atlas
from brainpatterns.atlas.lobes import is_in_mni_space, lobe_atlas
from brainpatterns.geometry.volume import Volume

_PARTS = (("L", "R"), ("Back", "Middle", "Front"), ("Lower", "Upper"))
_UNORIENTED = (("low x", "high x"), ("low y", "middle y", "high y"), ("low z", "high z"))


def stand_in_atlas(brain: Volume, oriented: bool = True) -> Atlas:
    return lobe_atlas(brain) if oriented and is_in_mni_space(brain) else _block_atlas(brain, oriented)


def _block_atlas(brain: Volume, oriented: bool) -> Atlas:
    """Cut a mask into even parts along each axis. If those are not R, A and S, the names claim no side."""
    voxels = np.nonzero(brain.array)
    parts = [
        np.searchsorted(np.quantile(along, np.arange(1, len(names)) / len(names)), along)
        for along, names in zip(voxels, _PARTS, strict=True)
    ]
    labels = np.zeros(brain.array.shape, np.int32)
    labels[voxels] = 1 + np.ravel_multi_index(parts, [len(names) for names in _PARTS])
    names = [f"{level}_{depth}_{side}" for side, depth, level in itertools.product(*_PARTS)]
    if not oriented:
        names = [", ".join(part) for part in itertools.product(*_UNORIENTED)]
    return Atlas(Volume(labels, brain.affine, "the blocks"), dict(enumerate(names, start=1)))
