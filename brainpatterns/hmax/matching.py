"""The S2 (equation 2) and C2 (its maximum) layers, without the matches that cannot be the best."""

import threading
from collections.abc import Sequence

import numpy as np

from brainpatterns.hmax.patches import Patches

PATCH_SIZES = (5, 9, 13, 17)  # The smaller patches are the middles of the largest.
_SPREADS = [2 * (size / 5) ** 3 for size in PATCH_SIZES]  # 2σ²γ
_ROUNDING_MARGIN = 1.0001  # so that a sum's rounding never rules out the best match


class BestMatch:
    """Each template's highest score so far. Threads may share it, and their order makes no difference."""

    def __init__(self, count: int) -> None:
        # On normalised scans every score is too near 1 to compare.
        self._exponents, self._lock = np.full(count, np.inf), threading.Lock()

    @property
    def scores(self) -> np.ndarray:
        return np.exp(-self._exponents)

    def consider(self, patches: Patches, stored: Sequence[np.ndarray], units: np.ndarray) -> None:
        """Match one channel. `stored` has the templates' cubes for each size, as multiples of `units`."""
        hopeful = np.arange(len(units))
        for size, spread, cubes in zip(PATCH_SIZES, _SPREADS, stored, strict=True):
            differences = patches.cut(size, hopeful)
            differences -= cubes[hopeful].reshape(differences.shape) * units[hopeful]
            # Unlike a matrix product's, each row's sum is the same whichever rows come with it.
            distances = np.square(differences, out=differences).sum(axis=1).astype(float)
            with self._lock:
                best = self._exponents[hopeful] = np.minimum(self._exponents[hopeful], distances / spread)
            # A larger patch holds this one, so it is at least as distant.
            hopeful = hopeful[distances / _SPREADS[-1] < best * _ROUNDING_MARGIN]
            if not len(hopeful):
                return
