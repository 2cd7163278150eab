"""Approximate lobes, cut by a few planes in MNI coordinates, for when there is no atlas."""

import itertools

import numpy as np

from brainpatterns.atlas.atlas import Atlas
from brainpatterns.geometry.resample import sample
from brainpatterns.geometry.volume import Volume

APPROXIMATE = "approximate lobes"
_PARTS = (
    "Brainstem",
    "Cerebellum",
    "Deep_nuclei",
    "Insula",
    "Occipital_lobe",
    "Temporal_lobe",
    "Frontal_lobe",
    "Parietal_lobe",
)
# On the right side: about 8 mm within each pole and face of a brain in MNI space, and 12 mm beyond them.
_WITHIN = [
    (14, 62, 4),
    (14, 44, -14),
    (16, -95, 0),
    (61, -30, -4),
    (56, -40, 38),
    (14, -30, 70),
    (38, 10, -32),
    (30, -70, -34),
]
_BEYOND = [
    (14, 86, 4),
    (16, -120, 0),
    (84, -30, -4),
    (14, -30, 96),
    (20, 48, -42),
    (24, -94, -56),
    (20, 56, 64),
    (20, -96, 62),
]


def is_in_mni_space(brain: Volume) -> bool:
    """Whether a brain's mask ends where MNI's does, within about a centimetre. A cut may hide one place."""
    within, beyond = (
        np.prod(sample(brain, np.vstack([points, np.multiply(points, [-1, 1, 1])])), axis=0) > 0.5
        for points in (_WITHIN, _BEYOND)
    )
    return bool(np.count_nonzero(~within) <= 2 and not beyond.any())


def lobe_atlas(brain: Volume) -> Atlas:
    """Label every voxel of a mask in MNI space with its side and lobe."""
    voxels = np.nonzero(brain.array)
    x, y, z = brain.grid.to_world(np.column_stack(voxels)).T
    labels = np.zeros(brain.array.shape, np.int32)
    labels[voxels] = 1 + 2 * _part_at(np.abs(x), y, z) + (x > 0)
    names = dict(enumerate(map("_".join, itertools.product(_PARTS, "LR")), start=1))
    present = {label: names[label] for label in np.unique(labels[voxels]).tolist()}
    return Atlas(Volume(labels, brain.affine, "the approximate lobes"), present, APPROXIMATE)


def _part_at(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The first of `_PARTS` whose rule holds. `x` is the distance from the midline."""
    tentorium = np.maximum(2 - 0.55 * x - 0.55 * np.abs(y + 50), -25)
    lateral_fissure = np.minimum(-3 - 0.55 * y, 19)
    central_sulcus = -6 - 0.42 * np.maximum(z - 18, 0) - 0.4 * np.maximum(25 - x, 0)
    rules = [
        (x < 13) & (z < -6) & (y < -10) & (y > -36 + np.minimum(z + 30, 0) / 3),
        (z < tentorium) & (y < -24 - 0.3 * x),
        ((x / 34) ** 2 + ((y + 4) / 32) ** 2 + ((z - 5) / 19) ** 2 < 1) & (z > -10),
        (x > 28)
        & (x < 45)
        & (np.abs(y - 2) < 26)
        & (z < 16)
        & (z > -8 - 0.2 * np.minimum(y, 0) - (y > 0) * 4),
        y < -68 + 0.4 * np.maximum(30 - x, 0) * (z < 16) - 0.45 * np.maximum(z - 20, 0),
        (z < np.maximum(lateral_fissure, -22)) & (y < 24) & ((x > 30) | ((z < 2) & (y < 6))),
        y > central_sulcus,
    ]
    return np.select(rules, range(len(rules)), len(rules))
