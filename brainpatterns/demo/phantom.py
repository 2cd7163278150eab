"""Simulated brain-like scans with an atlas and a planted difference, for the demo and the tests."""

from functools import cache

import numpy as np
from scipy import ndimage

from brainpatterns.geometry.volume import Grid, Volume

GRID = Grid.covering(np.array([[-72.0, -98, -56], [72, 74, 76]]), 2.0)

# Patients lose signal in a ball in the left parietal lobe. RAS millimetres.
LESION_CENTRE = np.array([-34.0, -48.0, 30.0])
LESION_RADIUS = 11.0
LESION_REGION = "Upper_Parietal_L"

_LOBES = ("Occipital", "Parietal", "Central", "Frontal")
REGION_NAMES = dict(
    enumerate(
        (f"{level}_{lobe}_{side}" for level in ("Lower", "Upper") for lobe in _LOBES for side in "LR"),
        start=1,
    )
)


def simulate_scan(seed: int, loss: float = 0.0) -> Volume:
    """One person's 2 mm scan. `loss` is the fraction of signal lost at the planted difference.

    Examples
    --------
    >>> api.predict(model, api.simulate_scan(seed=7, loss=0.5)).verdict.predicted
    'patient'
    """
    random = np.random.default_rng(seed)
    warp = np.stack([1.2 * _smooth_noise(random, 5) for _ in range(3)])
    brain = ndimage.map_coordinates(_anatomy(), np.indices(GRID.shape) + warp / 2, order=1)
    distance = np.linalg.norm(_positions() - LESION_CENTRE, axis=-1)
    brain *= 1 - loss * np.exp(-((distance / LESION_RADIUS) ** 4))
    brain *= 1 + 0.03 * _smooth_noise(random, 7) + 0.02 * random.standard_normal(GRID.shape)
    return Volume((brain * random.uniform(500, 1500)).astype(np.float32), GRID.affine, f"simulated {seed}")


def simulate_atlas() -> Volume:
    """Sixteen regions that tile the simulated brain, numbered as in `REGION_NAMES`.

    Examples
    --------
    >>> int(api.simulate_atlas().array.max())
    16
    """
    x, y, z = np.moveaxis(_positions(), -1, 0)
    labels = 1 + (x > 0) + 2 * np.digitize(y, [-66, -28, 14]) + 8 * (z > 10)
    return Volume((labels * (_anatomy() > 0.2)).astype(np.int32), GRID.affine, "simulated atlas")


@cache
def _positions() -> np.ndarray:
    return GRID.to_world(np.moveaxis(np.indices(GRID.shape), 0, -1))


def _ellipsoid(centre: tuple[float, ...], radii: tuple[float, ...]) -> np.ndarray:
    """Distance from the centre, 1 on the surface."""
    return np.linalg.norm((_positions() - centre) / radii, axis=-1)


def _smooth_noise(random: np.random.Generator, knots: int) -> np.ndarray:
    field = random.standard_normal((knots,) * 3)
    for length in GRID.shape:
        basis = np.exp(-((np.linspace(0, knots - 1, length) - np.arange(knots)[:, None]) ** 2))
        field = np.tensordot(field, basis, (0, 0))
    return field / field.std()


@cache
def _anatomy() -> np.ndarray:
    """White matter under a folded cortex, with ventricles, deep nuclei and a cerebellum."""
    depth = np.minimum(_ellipsoid((0, -12, 18), (64, 78, 50)), _ellipsoid((0, -54, -24), (44, 30, 24)))
    for side in (-1, 1):
        depth = np.minimum(depth, _ellipsoid((40 * side, -8, -14), (20, 42, 22)))
    folds = np.abs(_smooth_noise(np.random.default_rng(0), 30))
    tissue = np.where(depth > 0.9 - 0.25 * (folds < 0.6), 0.65, 1.0)
    tissue[(depth > 0.75) & (folds < 0.2)] = 0.3
    tissue[(np.abs(_positions()[..., 0]) < 2) & (depth > 0.45)] = 0.3
    for side in (-1, 1):
        tissue[_ellipsoid((24 * side, 0, 2), (9, 16, 10)) < 1] = 0.7
        tissue[_ellipsoid((11 * side, -12, 18), (6, 28, 8)) < 1] = 0.25
    return ndimage.gaussian_filter(tissue * (depth < 1), 0.6)
