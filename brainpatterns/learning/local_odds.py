"""What the evidence around one place says of the class by itself: a linear discriminant at every place."""

from dataclasses import dataclass, replace

import numpy as np

from brainpatterns.learning.examples import Examples, least_squares, with_intercept
from brainpatterns.learning.norms import beyond_luck

LUCKY_Z = 2.5  # a place whose classes lie no more standard errors apart than this tells nothing
_LEAST_SPREAD = 0.15  # of the largest gap


def mapped_classes(classes: int) -> list[int]:
    """Of two classes, the first would only mirror the second."""
    return [1] if classes == 2 else list(range(classes))


@dataclass(frozen=True, eq=False)
class LocalOdds:
    """Each of the `mapped_classes` against the rest, with even odds beforehand.

    Attributes
    ----------
    middle : (1 + covariates, classes, places)
        The regression of the evidence that lies midway between the class and the rest.
    gap, spread : (classes, places)
        How much more evidence the class has than the rest, and how much people of one class differ.
    slope : (classes, places)
        The log-odds per unit of evidence.
    """

    middle: np.ndarray
    gap: np.ndarray
    spread: np.ndarray
    slope: np.ndarray

    @classmethod
    def fit(cls, held_out: np.ndarray, examples: Examples) -> "LocalOdds":
        """`held_out` (examples, classes, places) is people's evidence by weights learned without them."""
        fitted, within = [], examples.within_sites
        freedom = max(examples.head_count - 1 - np.linalg.matrix_rank(within.design), 1)
        for evidence, output in zip(held_out.swapaxes(0, 1), mapped_classes(examples.classes), strict=True):
            contrast = within.residual_targets[:, output]
            gap = contrast @ evidence / (contrast @ contrast or np.inf)
            classless = evidence - np.outer(examples.targets[:, output] - 0.5, gap)
            middle = least_squares(examples.design) @ classless
            variance = (
                np.mean((classless - examples.design @ middle) ** 2, axis=0) * examples.head_count / freedom
            )
            # The faint tail of a focal difference tells the classes apart too, but is no finding of its own.
            variance = np.maximum(variance, (_LEAST_SPREAD * gap.max()) ** 2 + 1e-30)
            z = np.maximum(gap, 0) * np.sqrt(np.mean(contrast**2) * examples.head_count / variance)
            kept = 1 - (LUCKY_Z / np.maximum(z, LUCKY_Z)) ** 2
            fitted.append((middle, gap, np.sqrt(variance), kept * gap / variance))
        middle, *rest = (np.array(each, np.float32) for each in zip(*fitted, strict=True))
        return cls(middle.swapaxes(0, 1), *rest)

    def of(self, evidence: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        """One scan's log-odds, from its evidence as (classes, places)."""
        return self.slope * self._beyond_middle(evidence, covariates)

    def moved_to(self, evidence: np.ndarray, targets: np.ndarray, covariates: np.ndarray) -> "LocalOdds":
        """For another site, from a few scans made there. `targets` has a 0/1 column for each class."""
        sides = targets[:, mapped_classes(targets.shape[1]), None] - 0.5
        errors = self._beyond_middle(evidence, covariates) - sides * self.gap
        middle = self.middle.copy()
        middle[0] += beyond_luck(errors, np.where(self.slope > 0, self.spread, np.inf))[0]
        return replace(self, middle=middle)

    def _beyond_middle(self, evidence: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        return evidence - np.tensordot(with_intercept(covariates), self.middle, 1)
