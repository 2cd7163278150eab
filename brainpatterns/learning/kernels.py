"""Ridge regression solved over scans, since features outnumber them."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from brainpatterns.learning.examples import FEWEST_PEOPLE, Examples, Layout
from brainpatterns.learning.steps import Adjustment

SPREAD_FLOOR = 0.3  # of a block's mean spread, so that nearly constant features are not blown up
ASYMMETRY_SHARE = 1 / 6  # of a block's kernel that comes from the hemispheres' difference
_UNPENALISED = 1e4  # the prior variance of the intercept and the covariates' coefficients
_SUM_AND_DIFFERENCE = np.array([[1, 1], [1, -1]], np.float32)


@dataclass(frozen=True, eq=False)
class Kernels:
    """The products between all scans' adjusted and standardised features, block by block.

    Attributes
    ----------
    shared : (features,)
        Whether enough people have the feature for it to be used.
    priors : (sides, features of one side)
        What each product is weighted by: for the hemispheres' sum, then for their difference.
    matrices : (blocks, scans, scans)
        Each has a mean diagonal of 1.
    """

    examples: Examples
    layout: Layout
    adjustment: Adjustment
    shared: np.ndarray
    priors: np.ndarray
    matrices: np.ndarray

    @classmethod
    def of(cls, examples: Examples, layout: Layout) -> "Kernels":
        firsts = examples.firsts
        counts = [
            (examples.columns(strip)[firsts] != 0).sum(axis=0) for strip in examples.strips(0, layout.width)
        ]
        shared = np.concatenate(counts) >= min(FEWEST_PEOPLE, len(firsts))
        kernels = cls(
            examples,
            layout,
            Adjustment(Adjustment.fit(examples).coefficients * shared),
            shared,
            np.zeros((layout.sides, sum(layout.blocks))),
            np.zeros((len(layout.blocks), len(examples), len(examples)), np.float32),
        )
        for matrix, end, length in zip(
            kernels.matrices, np.cumsum(layout.blocks), layout.blocks, strict=True
        ):
            kernels._add_block(matrix, examples.strips(end - length, end))
        return kernels

    def adjusted(self, index: slice | np.ndarray) -> np.ndarray:
        columns = self.adjustment.columns(self.examples, index)
        columns *= self.shared[index]
        return columns

    def mixed(self, shares: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        mixture = np.zeros((len(rows), len(columns)))
        for share, matrix in zip(shares, self.matrices, strict=True):
            if share:
                mixture += share * matrix[rows][:, columns]
        return mixture

    def weights(self, shares: np.ndarray, dual: np.ndarray) -> np.ndarray:
        """The weights on the features that give the same scores as `dual` on the mixed kernel."""
        strips = self.examples.strips(0, self.layout.width)
        pulls = np.vstack([(part := self.adjusted(strip)).T @ dual.astype(part.dtype) for strip in strips])
        priors = (self.priors * np.repeat(shares, self.layout.blocks))[..., None]
        basis = _SUM_AND_DIFFERENCE[: self.layout.sides, : self.layout.sides]
        weights = np.tensordot(
            basis, priors * np.tensordot(basis, pulls.reshape(*priors.shape[:2], -1), 1), 1
        )
        return (weights.reshape(pulls.shape) * self.shared[:, None]).astype(pulls.dtype)

    def _by_symmetry(self, strip: slice) -> list[np.ndarray]:
        left, half = self.adjusted(strip), sum(self.layout.blocks)
        if not self.layout.mirrored:
            return [left]
        right = self.adjusted(slice(strip.start + half, strip.stop + half))
        return [left + right, left - right]

    def _add_block(self, matrix: np.ndarray, strips: list[slice]) -> None:
        squares = [
            [np.einsum("nf,nf->f", part, part) for part in self._by_symmetry(strip)] for strip in strips
        ]
        shares = (1 - ASYMMETRY_SHARE, ASYMMETRY_SHARE) if self.layout.mirrored else (1,)
        for side, spread in enumerate(np.sqrt(np.hstack(squares, dtype=float) / len(matrix))):
            floor = SPREAD_FLOOR * spread.sum() / max(np.count_nonzero(spread), 1)
            scale = 1 / (spread + (floor or 1))
            prior = shares[side] * scale**2 / (np.sum((spread * scale) ** 2) or 1)
            self.priors[side, strips[0].start : strips[-1].stop] = prior
        for strip in strips:
            for part, prior in zip(self._by_symmetry(strip), self.priors[:, strip], strict=True):
                part *= np.sqrt(prior).astype(part.dtype)
                matrix += part @ part.T


def _penalised(kernel: np.ndarray, penalty: float, design: np.ndarray) -> np.ndarray:
    system = (_UNPENALISED * design) @ design.T
    system += kernel
    system[np.diag_indices(len(system))] += penalty
    return system


def solve_dual(kernel: np.ndarray, penalty: float, examples: Examples) -> np.ndarray:
    system = _penalised(kernel, penalty, examples.design)
    return linalg.cho_solve(linalg.cho_factor(system.T, overwrite_a=True), examples.residual_targets)


class LeavingOut:
    """Each person's scores from a ridge regression on everyone else, in closed form.

    A score is the part of the prediction that comes from the features: the error left by the covariates
    alone, less the error left by both.
    """

    def __init__(self, examples: Examples, targets: np.ndarray) -> None:
        self._design, self._targets = examples.design, targets
        _, person, sizes = np.unique(examples.people, return_inverse=True, return_counts=True)
        order = np.argsort(person, kind="stable")
        # People with equally many scans are solved for together.
        self._groups = [order[sizes[person[order]] == size].reshape(-1, size) for size in np.unique(sizes)]
        self._without_features = self._errors(np.zeros((len(examples),) * 2), 1.0)

    def scores(self, kernel: np.ndarray, penalty: float) -> np.ndarray:
        return self._without_features - self._errors(kernel, penalty)

    def _errors(self, kernel: np.ndarray, penalty: float) -> np.ndarray:
        inverse = np.linalg.inv(_penalised(kernel, penalty, self._design))
        errors = inverse @ self._targets
        for rows in self._groups:
            errors[rows] = np.linalg.solve(inverse[rows[:, :, None], rows[:, None, :]], errors[rows])
        return errors
