"""Simulated FDG PET scans on real anatomy, with and without the Alzheimer's pattern.

Every place and size here is a round figure in MNI millimetres, set by eye from descriptions of normal uptake
and of the disease. It reads no atlas and no real PET scan, but it was revised once after trials on the
clinical PET, so figures on that cohort are development figures.
"""

from typing import NamedTuple

import numpy as np

from brainpatterns.geometry.banded import multiply_axes
from brainpatterns.geometry.resample import blur, resample
from brainpatterns.geometry.volume import Grid, Volume
from brainpatterns.preprocess.brain import soften
from brainpatterns.preprocess.contrast import without_shading
from brainpatterns.preprocess.registration import pose
from brainpatterns.preprocess.scanners import smooth_noise

_FWHM = 2.355  # of a Gaussian, in standard deviations
_WHITE_MATTER = 0.25  # of the cortex's uptake
_OVERSIZE = 1.05  # of the T1 scans' brains, against those of the PET and SPECT templates in MNI space
_MIDDLE = np.array([0.0, -18.0, 10.0])


class Patch(NamedTuple):
    """A Gaussian in the right hemisphere, and its mirror image. `change` is of the uptake at its centre."""

    centre: tuple[float, float, float]
    widths: tuple[float, float, float]
    change: float

    def on(self, grid: Grid, random: np.random.Generator, wander: float = 0.0) -> np.ndarray:
        """Its weights on the left and on the right, from 0 to 1."""
        axes = [grid.affine[n, 3] + grid.affine[n, n] * np.arange(grid.shape[n]) for n in range(3)]
        sides = []
        for mirror in ([-1, 1, 1], [1, 1, 1]):
            centre = np.multiply(self.centre, mirror) + random.normal(0, wander, 3)
            bells = [
                np.exp(-0.5 * ((a - c) / w) ** 2) for a, c, w in zip(axes, centre, self.widths, strict=True)
            ]
            sides.append(multiply_axes(np.ones((1, 1, 1)), [bell[:, None] for bell in bells]))
        return np.array(sides)


# A T1 scan's intensity does not tell these from their surroundings. `change` is their own uptake.
_DRAWN_IN = {
    "white matter around the ventricles": Patch((14, -14, 20), (13, 30, 9), _WHITE_MATTER),
    "white matter behind them": Patch((29, -46, 12), (7, 16, 12), _WHITE_MATTER),
    "external capsule": Patch((33, 0, 2), (2.5, 12, 8), _WHITE_MATTER),
    "putamen": Patch((25, 3, 1), (4.5, 11, 7), 1.3),
    "caudate": Patch((13, 13, 6), (4, 7, 7), 1.15),
    "thalamus": Patch((9, -19, 6), (6, 9, 5.5), 1.05),
    "cerebellum": Patch((20, -66, -38), (19, 13, 13), 0.9),
    "brainstem": Patch((3, -27, -28), (9, 7, 20), 0.55),
}
_HEALTHY = {
    "cerebellum": Patch((20, -60, -26), (26, 20, 20), -0.22),
    "medial temporal": Patch((25, -12, -22), (12, 20, 13), -0.35),
    "temporal pole": Patch((42, 8, -32), (16, 16, 14), -0.18),
    "inferior temporal": Patch((48, -40, -22), (16, 24, 10), -0.1),
    "insula": Patch((39, 4, -4), (7, 16, 10), -0.2),
    "subgenual and anterior cingulate": Patch((3, 24, 4), (8, 16, 22), -0.15),
    "visual": Patch((6, -80, 6), (13, 15, 11), 0.2),
    "posterior cingulate and precuneus": Patch((4, -56, 34), (10, 16, 16), 0.16),
    "dorsolateral frontal": Patch((42, 22, 32), (16, 24, 22), 0.2),
    "lateral parietal": Patch((44, -52, 44), (18, 26, 18), 0.14),
}
# The sensorimotor and visual cortex, the deep nuclei and the cerebellum are spared.
_ALZHEIMER = {
    "posterior cingulate and precuneus": Patch((5, -54, 34), (9, 14, 13), -1.0),
    "inferior parietal": Patch((47, -58, 38), (14, 14, 14), -1.0),
    "lateral temporal": Patch((58, -42, -10), (12, 20, 12), -0.9),
    "medial temporal": Patch((27, -22, -17), (8, 14, 8), -0.5),
    "frontal association": Patch((36, 24, 42), (12, 16, 14), -0.4),
}
# What anyone may have, with the pattern or without it.
_AGEING = Patch((8, 30, 22), (18, 24, 26), -0.2)


def tissue_uptake(t1: Volume) -> Volume:
    """The uptake that a brain's tissue alone would give, from a brain-only T1 scan in MNI space at 2 mm."""
    depth, grid, random = soften(t1.array > 0, t1.affine, 4), t1.grid, np.random.default_rng(0)
    flat = without_shading(t1.array, depth)[0]
    fluid, grey, white = np.quantile(flat[depth > 0.85], [0.04, 0.3, 0.68])
    levels = [fluid, (fluid + 2 * grey) / 3, (3 * grey + white) / 4, white]
    uptake, is_tissue = (
        resample(Volume(each, t1.affine), grid, pose((0, 0, 0), _OVERSIZE, _MIDDLE)).array
        for each in (
            np.interp(flat, levels, [0, 1, 1, _WHITE_MATTER]),
            np.interp(flat, [fluid, grey], [0, 1]),
        )
    )
    for part in _DRAWN_IN.values():
        share = np.clip(3 * part.on(grid, random).max(axis=0) - 0.7, 0, 1)
        uptake += share * (part.change * is_tissue - uptake)
    return Volume(uptake, t1.affine)


def simulate_fdg(tissue: Volume, with_pattern: bool, random: np.random.Generator) -> Volume:
    """One person on one scanner, roughly in MNI space."""
    brain = soften(tissue.array > 0, tissue.affine, 3) > 0.5
    uptake = tissue.array * _healthy_variation(tissue.grid, brain, random)
    if with_pattern:
        uptake *= 1 - _alzheimer_loss(tissue.grid, brain, random)
    return _scanned(Volume(uptake, tissue.affine), brain, random)


def _healthy_variation(grid: Grid, brain: np.ndarray, random: np.random.Generator) -> np.ndarray:
    factor = np.exp(0.03 * smooth_noise(brain, 8, random) + 0.03 * smooth_noise(brain, 16, random))
    for patch in _HEALTHY.values():
        factor *= 1 + (patch.change + random.normal(0, 0.05)) * patch.on(grid, random).max(axis=0)
    factor *= 1 + random.uniform(0, 1) * _AGEING.change * _AGEING.on(grid, random).max(axis=0)
    if random.random() < 0.3:  # An infarct or another disease, anywhere.
        x, y, z = grid.to_world(random.choice(np.argwhere(brain)))
        width = random.uniform(6, 16)
        factor *= 1 - random.uniform(0.1, 0.5) * Patch((x, y, z), (width,) * 3, 0).on(grid, random)[1]
    return factor


def _alzheimer_loss(grid: Grid, brain: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """From mild to severe, patchy, and often worse on one side."""
    sides = random.permutation([1, random.uniform(0.3, 1)])
    loss = sum(
        np.tensordot(sides * -patch.change * random.uniform(0.4, 1.3), patch.on(grid, random, wander=4), 1)
        for patch in _ALZHEIMER.values()
    )
    return np.minimum(random.uniform(0.08, 0.4) * loss * np.exp(0.25 * smooth_noise(brain, 12, random)), 0.6)


def _scanned(uptake: Volume, brain: np.ndarray, random: np.random.Generator) -> Volume:
    """With a scalp, scatter, faulty attenuation correction, noise, blur, a mask and imperfect alignment."""
    affine = uptake.affine
    depth = soften(brain, affine, 8)
    image = uptake.array + random.uniform(0, 0.2) * ((depth > 0.02) & ~brain)
    image += random.uniform(0, 0.15) * soften(image, affine, 25)
    image *= 1 + random.normal(0, 0.12) * (soften(brain, affine, 25) - 0.7)
    image *= np.exp(0.025 * smooth_noise(brain, 3, random))
    image += random.uniform(0, 0.5) * np.sqrt(image) * random.standard_normal(image.shape)
    scan = blur(Volume(np.maximum(image, 0), affine), random.uniform(4.5, 12) / _FWHM)
    if random.random() < 0.5:
        scan = Volume(scan.array * (depth > random.uniform(0.15, 0.4)), affine)
    transform = pose(random.normal(0, 1, 3), 1.0, _MIDDLE)
    transform[:3, :3] *= np.exp(random.normal(0, 0.012, 3))
    transform[:3, 3] += random.normal(0, 0.8, 3)
    return resample(scan, scan.grid, transform, sharp=True)
