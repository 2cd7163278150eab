"""The Gabor bank of Keator et al. (2014): equation 1 and table 1, in 2 mm voxels."""

from dataclasses import dataclass

import numpy as np

VOXEL_MM = 2.0


@dataclass(frozen=True)
class Gabor:
    size: int
    sigma: float
    wavelength: float

    def factor(self, direction: float) -> np.ndarray:
        """One axis of equation 1, given that axis's share of the wave's unit vector.

        The filter is the real part of the product of its three factors.
        """
        x = np.arange(self.size) - self.size // 2
        envelope = np.exp(-0.5 * (x / self.sigma) ** 2) / (np.sqrt(2 * np.pi) * self.sigma)
        return envelope * np.exp(2j * np.pi * direction * x / self.wavelength)


@dataclass(frozen=True)
class Band:
    filters: tuple[Gabor, Gabor]
    max_grid: int


BANDS = (
    Band((Gabor(3, 1.4, 1.7), Gabor(5, 2.1, 2.6)), 4),
    Band((Gabor(7, 3.0, 3.6), Gabor(9, 3.9, 4.8)), 6),
    Band((Gabor(11, 4.6, 5.7), Gabor(13, 5.6, 6.8)), 8),
    Band((Gabor(15, 6.5, 8.0), Gabor(17, 7.5, 9.2)), 10),
    Band((Gabor(19, 8.5, 10.4), Gabor(21, 9.6, 11.8)), 12),
    Band((Gabor(23, 10.6, 13.1), Gabor(25, 11.7, 14.5)), 14),
    Band((Gabor(27, 12.9, 15.9), Gabor(29, 14.1, 17.4)), 16),
    Band((Gabor(31, 15.3, 18.9), Gabor(33, 16.5, 20.5)), 18),
)

# (θ, φ) in degrees. At φ = 0 the four θ give the same filter, so 13 of the paper's 16 are distinct.
ORIENTATIONS = ((0, 0), *((theta, phi) for phi in (45, 90, 135) for theta in (0, 45, 90, 135)))


def wave_direction(theta: float, phi: float) -> np.ndarray:
    """The unit vector of equation 1's wave, along R, A and S."""
    theta, phi = np.radians([theta, phi])
    return np.array([np.cos(theta) * np.sin(phi), np.sin(theta) * np.sin(phi), np.cos(phi)]).round(12)
