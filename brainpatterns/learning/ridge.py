"""The default learner: a ridge regression that tunes itself on the people it is given.

Three things are chosen, each by how well people are predicted from the rest: every block's share of the
kernel, the penalty, and whether a focal regression does far better. All three are chosen again without
each fold, so the held-out scores have chosen nothing. docs/methods.md gives the equations.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from brainpatterns.learning.examples import Examples, Layout, correlation
from brainpatterns.learning.focal import FocalFit, focal_fits
from brainpatterns.learning.kernels import Dual, Kernels, LeavingOut, solve_dual
from brainpatterns.learning.steps import Adjustment, Learned, LinearScorer
from brainpatterns.progress import Progress, silent, steps

PENALTIES = (0.001, 0.3, 3.0)  # relative to the kernel's mean diagonal
BLOCK_PENALTY = 0.3  # at which single blocks are compared
SHARE_POWER = 15  # of a block's held-out correlation, to give its share
FOCAL_MUST_LEAVE = 0.7  # of the ridge's unexplained variance
FOLDS = 10
MOST_SCANS = 6000  # that it should be given: its kernels grow with the square of their number
MOST_FOR_TUNING = 400  # scans; the few things that are tuned have settled by then


@dataclass(frozen=True, eq=False)
class _Choice:
    """`gain` gives the held-out scores the label's spread, so that every fold's are on one scale.

    `follows` is the slope of their raw values on the label, within sites.
    """

    shares: np.ndarray
    penalty: float
    focal: bool
    gain: float
    follows: float

    def targets(self, examples: Examples) -> np.ndarray:
        """Sites differ in these only as much as they would for a model that cannot see the site."""
        within = examples.within_sites.residual_targets
        return within + self.follows * (examples.residual_targets - within)


@dataclass(frozen=True)
class RidgeLearner:
    """`on_fold` is given each fold's positions among the examples, and the weights learned without it."""

    layout: Layout
    progress: Progress = silent
    on_fold: Callable[[np.ndarray, np.ndarray], None] | None = None

    def __call__(self, examples: Examples) -> Learned:
        self.progress("Learning", 0, FOLDS)
        kernels = Kernels.of(examples, self.layout)
        fitting, fits = _Fitting(kernels), {}
        owners = np.r_[np.arange(len(examples)), examples.copied]
        held_out = np.empty((len(owners), examples.targets.shape[1]))
        for fold in steps(np.unique(fitting.folds).tolist(), "Learning", self.progress):
            fits[fold], tested = fitting.without(fold), np.flatnonzero(fitting.folds[owners] == fold)
            held_out[tested] = _scores(kernels, fits[fold], tested)
        weights, *by_fold = _weights(kernels, [fitting.without(), *(fits.values() if self.on_fold else ())])
        if self.on_fold:
            for fold, own in zip(fits, by_fold, strict=True):
                self.on_fold(np.flatnonzero(fitting.folds == fold), own)
        return Learned(*_from_midway(kernels, weights), *np.split(held_out, [len(examples)]))


def _scores(kernels: Kernels, fit: Dual | FocalFit, tested: np.ndarray) -> np.ndarray:
    if isinstance(fit, FocalFit):
        return fit.scores[tested]
    return kernels.mixed(fit.shares, tested, fit.known) @ fit.coefficients


def _weights(kernels: Kernels, fits: list[Dual | FocalFit]) -> Iterator[np.ndarray]:
    duals = [fit for fit in fits if isinstance(fit, Dual)]
    of_duals = iter(kernels.weights(duals) if duals else ())
    for fit in fits:
        if isinstance(fit, Dual):
            yield next(of_duals)
        else:
            weights = np.zeros(
                (kernels.layout.width, fit.weights.shape[1]), kernels.adjustment.coefficients.dtype
            )
            weights[fit.index] = fit.weights
            yield weights


def _from_midway(kernels: Kernels, weights: np.ndarray) -> tuple[Adjustment, LinearScorer]:
    """Evidence is measured from midway between the classes, whatever their sizes."""
    coefficients, examples = kernels.adjustment.coefficients.copy(), kernels.examples
    shares = examples.weights.astype(coefficients.dtype)
    midway = np.hstack([shares @ kernels.adjusted(strip) for strip in examples.strips(0, len(weights))])
    coefficients[0] += midway
    return Adjustment(coefficients), LinearScorer(weights, (midway @ weights).astype(float))


class _Fitting:
    def __init__(self, kernels: Kernels) -> None:
        self._kernels, self._examples = kernels, kernels.examples
        self._everyone = np.arange(len(self._examples))
        self._tuning = self._examples.at_most(MOST_FOR_TUNING)
        self.folds = self._examples.folds(FOLDS)
        numbers = np.unique(self.folds)
        subsets = [self._everyone, *(self._without(self._everyone, fold) for fold in numbers)]
        pairs = itertools.combinations_with_replacement(numbers, 2)
        self._focal = focal_fits(kernels, subsets + [self._without(self._tuning, *pair) for pair in pairs])

    def without(self, *folds: int) -> Dual | FocalFit:
        rows, choice = (
            self._without(self._everyone, *folds),
            self._choose(self._without(self._tuning, *folds)),
        )
        if choice.focal:
            fit = self._focal(rows)
            return FocalFit(fit.index, choice.gain * fit.weights, choice.gain * fit.scores)
        kernel, known = self._kernels.mixed(choice.shares, rows, rows), self._examples[rows]
        dual = solve_dual(kernel, choice.penalty, known.design, choice.targets(known))
        return Dual(choice.shares, rows, choice.gain * dual)

    def _without(self, rows: np.ndarray, *folds: int) -> np.ndarray:
        return rows[np.all(self.folds[rows, None] != folds, axis=1)]

    def _choose(self, rows: np.ndarray) -> _Choice:
        known = self._examples[rows].within_sites
        leaving_out = LeavingOut(known, known.residual_targets)

        def agreement(scores: np.ndarray) -> float:
            return correlation(scores, known.residual_targets)

        alone = [self._kernels.mixed(only, rows, rows) for only in np.eye(len(self._kernels.matrices))]
        shares = np.array([max(agreement(leaving_out.scores(each, BLOCK_PENALTY)), 0.05) for each in alone])
        shares = shares**SHARE_POWER / np.sum(shares**SHARE_POWER)
        kernel = self._kernels.mixed(shares, rows, rows)
        tried = {penalty: leaving_out.scores(kernel, penalty) for penalty in PENALTIES}
        penalty = max(tried, key=lambda penalty: agreement(tried[penalty]))
        focal_scores = np.empty_like(known.targets)
        for fold in np.unique(self.folds[rows]):
            tested = self.folds[rows] == fold
            focal_scores[tested] = self._focal(rows[~tested]).scores[rows[tested]]
        focal_scores = self._examples[rows].less_sites(focal_scores)
        by_ridge, by_focal = (1 - max(agreement(each), 0) ** 2 for each in (tried[penalty], focal_scores))
        focal = by_focal < FOCAL_MUST_LEAVE * by_ridge
        spread = (focal_scores if focal else tried[penalty]).std()
        wanted = known.residual_targets.std()
        if not spread > 1e-6 * wanted > 0:
            return _Choice(shares, penalty, focal, 0.0, 0.0)
        return _Choice(
            shares, penalty, focal, wanted / spread, _follows(self._examples[rows], kernel, penalty)
        )


def _follows(examples: Examples, kernel: np.ndarray, penalty: float) -> float:
    """The slope b at which a regression on `_Choice.targets` follows the label within sites.

    Those targets are linear in b, and so is the slope that they give.
    """
    if examples.within_sites is examples:
        return 0.0
    within = examples.within_sites.residual_targets
    own, per_unit = (
        np.vdot(LeavingOut(examples, targets).scores(kernel, penalty), within) / np.vdot(within, within)
        for targets in (within, examples.residual_targets - within)
    )
    return float(np.clip(own / max(1 - per_unit, 1e-3), 0, 1))
