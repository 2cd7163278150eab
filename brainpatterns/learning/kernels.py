"""Ridge regression solved over scans, since features outnumber them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from brainpatterns.learning.examples import FEWEST_PEOPLE, Examples, Layout
from brainpatterns.learning.steps import Adjustment

SPREAD_FLOOR = 0.3  # of a block's mean spread, so that nearly constant features are not blown up
ASYMMETRY_SHARE = 1 / 6  # of a block's kernel that comes from the hemispheres' difference
CHANGE_PENALTY = 0.5  # how loosely a simulated scanner's change is held to a score of 0
_UNPENALISED = 1e4  # the prior variance of the intercept and the covariates' coefficients
_ROWS_AT_ONCE = 64  # of a kernel, whose whole copies would take 200 MB each at 5,000 scans
_SUM_AND_DIFFERENCE = np.array([[1, 1], [1, -1]], np.float32)


class Dual(NamedTuple):
    """A regression on the kernel that `shares` mix: a row of `coefficients` for each of the `known` scans."""

    shares: np.ndarray
    known: np.ndarray
    coefficients: np.ndarray


@dataclass(frozen=True, eq=False)
class Kernels:
    """The products between all scans' adjusted and standardised features, block by block.

    Attributes
    ----------
    shared : (features,)
        Whether enough people have the feature for it to be used.
    priors : (sides, features of one side)
        What each product is weighted by: for the hemispheres' sum, then for their difference.
    matrices : (blocks, scans + changes, scans + changes)
        For the scans, each has a mean diagonal of 1. The examples' `changes` follow them.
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
            np.zeros((len(layout.blocks), *(len(examples) + len(examples.copied),) * 2), np.float32),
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

    def changes(self, index: slice | np.ndarray) -> np.ndarray:
        return self.examples.changes[:, index] * self.shared[index]

    def changes_of(self, rows: np.ndarray) -> np.ndarray:
        """Where the changes to these scans are in the matrices."""
        return len(self.examples) + np.flatnonzero(np.isin(self.examples.copied, rows))

    def mixed(self, shares: np.ndarray, rows: np.ndarray, known: np.ndarray) -> np.ndarray:
        """The kernel with the `known` scans, less what their changes span.

        A regression on it is one that was also given each change, with a target of 0.
        """
        kernel = self._products(shares, rows, known)
        kernel -= self._products(shares, rows, self.changes_of(known)) @ self._spanned(shares, known)
        return kernel

    def _spanned(self, shares: np.ndarray, known: np.ndarray) -> np.ndarray:
        changes = self.changes_of(known)
        system = self._products(shares, changes, changes) + CHANGE_PENALTY * np.eye(len(changes))
        return np.linalg.solve(system, self._products(shares, changes, known))

    def _products(self, shares: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        mixture = np.zeros((len(rows), len(columns)))
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            run = slice(start, start + _ROWS_AT_ONCE)
            for share, matrix in zip(shares, self.matrices, strict=True):
                if share:
                    mixture[run] += share * matrix[rows[run]].take(columns, axis=1)
        return mixture

    def weights(self, fits: Sequence[Dual]) -> list[np.ndarray]:
        """The weights on the features that give the same scores as each fit. One pass serves them all."""
        duals = np.zeros((len(self.matrices[0]), len(fits), self.examples.targets.shape[1]))
        for number, (shares, known, dual) in enumerate(fits):
            duals[known, number] = dual
            duals[self.changes_of(known), number] = -self._spanned(shares, known) @ dual
        strips, basis = (
            self.examples.strips(0, self.layout.width),
            _SUM_AND_DIFFERENCE[: self.layout.sides, : self.layout.sides],
        )
        pulls = np.vstack(
            [np.tensordot(part.T, duals.astype(part.dtype), 1) for part in map(self._with_changes, strips)]
        )
        found = []
        for pull, fit in zip(pulls.swapaxes(0, 1), fits, strict=True):
            priors = (self.priors * np.repeat(fit.shares, self.layout.blocks))[..., None]
            weights = np.tensordot(
                basis, priors * np.tensordot(basis, pull.reshape(*priors.shape[:2], -1), 1), 1
            )
            found.append((weights.reshape(pull.shape) * self.shared[:, None]).astype(pull.dtype))
        return found

    def _with_changes(self, strip: slice) -> np.ndarray:
        return np.vstack([self.adjusted(strip), self.changes(strip)])

    def _by_symmetry(self, strip: slice) -> list[np.ndarray]:
        left, half = self._with_changes(strip), sum(self.layout.blocks)
        if not self.layout.mirrored:
            return [left]
        right = self._with_changes(slice(strip.start + half, strip.stop + half))
        return [left + right, left - right]

    def _add_block(self, matrix: np.ndarray, strips: list[slice]) -> None:
        scans = len(self.examples)
        squares = [
            [np.einsum("nf,nf->f", part[:scans], part[:scans]) for part in self._by_symmetry(strip)]
            for strip in strips
        ]
        shares = (1 - ASYMMETRY_SHARE, ASYMMETRY_SHARE) if self.layout.mirrored else (1,)
        for side, spread in enumerate(np.sqrt(np.hstack(squares, dtype=float) / scans)):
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


def solve_dual(kernel: np.ndarray, penalty: float, design: np.ndarray, targets: np.ndarray) -> np.ndarray:
    system = _penalised(kernel, penalty, design)
    return linalg.cho_solve(linalg.cho_factor(system.T, overwrite_a=True), targets)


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
