"""Simulated scanners: an aligned scan as another hospital might have acquired and prepared it.

Such a copy is standardised and measured like any scan. The learner is told that it has its original's label.
"""

import numpy as np

from brainpatterns.geometry.banded import multiply_axes
from brainpatterns.geometry.resample import blur, resample
from brainpatterns.geometry.volume import Volume
from brainpatterns.preprocess.brain import soften
from brainpatterns.preprocess.contrast import without_shading
from brainpatterns.preprocess.registration import Target, pose
from brainpatterns.preprocess.sharpness import INTERIOR, blurred, softened

SCANNERS = 75  # at most; a smaller cohort has one for each scan


def t1_copy(scan: Volume, target: Target, scanner: int) -> Volume:
    """Another contrast, skull strip, shading, alignment, resolution and noise."""
    random, depth = np.random.default_rng(scanner), target.depth
    # The two commonest changes also come alone, since a learner sees them poorly among all the rest.
    if scanner % 5 == 4:  # what a whole-head scan goes through
        return Volume(scan.array * target.outline(scan, np.eye(4)).array, scan.affine)
    if scanner % 5 == 2:
        return blur(scan, random.uniform(1.2, 2.0))
    image, brain = without_shading(scan.array, depth)[0], depth > 0.5
    kept = image > 0.1
    image = _other_contrast(image, depth, random) ** np.exp(0.15 * smooth_noise(brain, 4, random))
    image = _other_strip(image, soften(kept, scan.affine, 2.5), kept, random)
    image *= np.exp(random.uniform(0, 0.15) * smooth_noise(brain, 4, random))
    image = _misaligned(Volume(image, scan.affine), target.fine.centre, random)
    variances = random.uniform(-0.2, 0.7) + random.uniform(-0.1, 0.1, 3)  # 0.7 is a FWHM of 4 mm
    if random.random() < 0.3:  # thick slices
        variances[random.integers(3)] += random.uniform(0, 0.8)
    image = blurred(image, variances)
    image += (image > 0.05) * random.uniform(0, 0.025) * random.standard_normal(image.shape, np.float32)
    return Volume(np.maximum(image, 0), scan.affine)


def emission_copy(scan: Volume, target: Target, scanner: int) -> Volume:
    """A PET or SPECT scan with another resolution, scatter and mask. Its contrast is disease, and stays."""
    random, image = np.random.default_rng(scanner), scan.array
    smooth = blurred(image, random.uniform(0, 2.5) * random.uniform(0.7, 1.3, 3))  # to a FWHM of 7.5 mm
    other = smooth if random.random() < 0.6 else image + random.uniform(0.5, 1.2) * (image - smooth)
    other = other + random.uniform(-0.1, 0.15) * softened(image, 100.0)
    if random.random() < 0.3:  # from the brain's surface to 5 mm outside it
        other = other * (target.depth > random.uniform(0.1, 0.5))
    return Volume(np.maximum(other, 0), scan.affine)


def _other_contrast(image: np.ndarray, depth: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Move fluid and grey matter, relative to white, anywhere that T1 sequences put them."""
    fluid, grey, white = np.quantile(image[depth > INTERIOR], [0.03, 0.3, 0.8])
    new_grey = random.uniform(0.45, 0.85)
    levels = [0, new_grey * random.uniform(0.15, 0.65), new_grey, 1, random.uniform(1.5, 2.5)]
    return np.interp(image, [0, fluid, grey, white, 2 * white], levels).astype(np.float32)


def _other_strip(
    image: np.ndarray, own_depth: np.ndarray, kept: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """In places cut into the cortex, and in others leave a dim rim of fluid and dura."""
    tightness = random.uniform(-1, 1) + 0.4 * smooth_noise(kept, 6, random)
    cut = image * np.clip((own_depth - 0.5 - 0.3 * tightness) / 0.25 + 0.5, 0, 1)
    rim = ~kept * np.clip((own_depth - 0.5 - 0.45 * np.maximum(tightness, -1)) / 0.2, 0, 1)
    return np.where(tightness > 0, cut, image + random.uniform(0.1, 0.5) * rim)


def _misaligned(scan: Volume, centre: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Contrast and stripping shift the surface that an alignment goes by, by about a millimetre."""
    transform = pose(random.normal(0, 1, 3), 1.0, centre)
    transform[:3, :3] *= np.exp(random.normal(0, 0.012, 3))
    transform[:3, 3] += random.normal(0, 0.6, 3)
    return resample(scan, scan.grid, transform, sharp=True).array


def smooth_noise(within: np.ndarray, knots: int, random: np.random.Generator) -> np.ndarray:
    """Smooth noise with mean 0 and spread 1 within a mask."""
    bases = [np.exp(-((np.linspace(0, knots - 1, n)[:, None] - np.arange(knots)) ** 2)) for n in within.shape]
    field = multiply_axes(random.standard_normal((knots,) * 3), bases)
    surveyed = field[::2, ::2, ::2][within[::2, ::2, ::2]]
    return (field - surveyed.mean()) / surveyed.std()
