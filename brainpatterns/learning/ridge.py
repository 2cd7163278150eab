"""A ridge regression on features that come in left and right pairs.

Three things are settled on the training subjects, by how well each person is predicted from the rest:
how much each kind of feature counts, whether the hemispheres change together or apart, and whether a
few features that are significant on their own should lead.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from brainpatterns.learning.folds import deal_folds
from brainpatterns.learning.targets import correlation
from brainpatterns.progress import Progress, silent, steps

# Larger cohorts are learned in shards, whose models are added, which keeps the cost linear.
SHARD = 500
_SPREAD_FLOOR = 0.3  # of a block's mean spread, so that nearly constant features are not blown up
_MINOR_SHARE = 0.2  # of the hemispheres' difference when their sum leads, and the reverse
_SHARPNESS = 100  # the power of their merit that options are blended by; the best alone is noisier
_POWERS = (0, 10, 40)  # of a block's merit, to give its share
_PENALTIES = (0.1, 1.0, 3.0)  # relative to a subject's mean squared length
_FOCAL_GAIN = 3.0
_FOCAL_MUST_LEAVE = 0.7  # of the held-out error, or the focal features are not worth their noise
_FREE_OFFSET = 10.0


class Features(Protocol):
    """Indexing by subjects gives a new array (subjects, 2 hemispheres, features)."""

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Ridge:
    centre: np.ndarray  # (2, features)
    weights: np.ndarray  # (2, features, outputs)
    offset: np.ndarray  # (outputs,)

    def scores(self, features: np.ndarray) -> np.ndarray:
        return np.tensordot(features - self.centre, self.weights, 2) + self.offset


def fit_ridge(
    features: Features,
    rows: np.ndarray,
    blocks: Sequence[int],
    targets: np.ndarray,
    people: np.ndarray,
    progress: Progress = silent,
) -> tuple[Ridge, np.ndarray, np.ndarray]:
    """Learn `targets` from `features[rows]`.

    Parameters
    ----------
    blocks
        The lengths of the consecutive runs of features that are of one kind.
    targets
        A column per class holding 0 or 1, or one column of numbers.
    people
        A code per row. One person's rows are held out together.

    Returns
    -------
    The model, some positions in `rows`, and the scores that those subjects get when held out.
    """
    has_classes = targets.shape[1] > 1
    strata = targets.argmax(axis=1) if has_classes else targets[:, 0]
    shard_of = deal_folds(strata, people, -(-len(rows) // SHARD))
    wanted = (targets - targets.mean(axis=0)) / targets.std(axis=0).mean()
    # Evidence is measured from midway between the classes, whatever their sizes.
    shares = targets @ (1 / targets.sum(axis=0)) if has_classes else np.ones(len(rows))
    for shard in steps(range(shard_of.max() + 1), "Learning", progress):
        members = np.flatnonzero(shard_of == shard)
        values = np.asarray(features[rows[members]], np.float32)
        if shard == 0:
            centre = np.tensordot((shares[members] / shares[members].sum()).astype(np.float32), values, 1)
            weights = np.zeros((*centre.shape, targets.shape[1]), np.float32)
            offset = np.zeros(targets.shape[1])
        values -= centre
        by_earlier_shards = np.tensordot(values, weights, 2) + offset
        more_weights, more_offset, held_out = _Shard(values, blocks, wanted[members], people[members]).solve(
            strata[members]
        )
        weights, offset = weights + more_weights, offset + more_offset
        del values  # before the next shard is read
    return Ridge(centre, weights, offset), members, by_earlier_shards + held_out


class _Shard:
    """The regression on one shard, solved over subjects since features outnumber them."""

    def __init__(
        self, values: np.ndarray, blocks: Sequence[int], wanted: np.ndarray, people: np.ndarray
    ) -> None:
        self._mean = values.mean(axis=0)
        values -= self._mean
        self._values, self._flat = values, values.reshape(len(values), -1)
        self._squares = np.einsum("nf,nf->f", self._flat, self._flat)
        self._wanted = wanted - wanted.mean(axis=0)
        self._people = people
        codes, counts = np.unique(people, return_counts=True)
        self._repeated = [np.flatnonzero(people == code) for code in codes[counts > 1]]

        # The prior variances of the weights on the hemispheres' sum (row 0) and difference (row 1).
        self._prior = np.empty_like(self._mean)
        spans = [slice(end - length, end) for end, length in zip(np.cumsum(blocks), blocks, strict=True)]
        kernels = np.array([[self._block_kernel(row, span) for row in (0, 1)] for span in spans])
        mixes = np.array([[1, _MINOR_SHARE], [_MINOR_SHARE, 1]]) / (1 + _MINOR_SHARE)
        merits = np.array(
            [[self._merit(np.tensordot(mix, pair, 1), 0.3) for mix in mixes] for pair in kernels]
        )
        sided = np.array([_blend(mixes, merit) for merit in merits])
        # Blocks may add to each other or the best may stand alone, so both extremes and the middle are tried.
        options = [np.maximum(merits.max(axis=1, keepdims=True), 0.05) ** power * sided for power in _POWERS]
        options = [option / option.sum() for option in options]
        shares = _blend(options, [self._merit(np.tensordot(option, kernels, 2), 0.3) for option in options])
        for span, share in zip(spans, shares, strict=True):
            self._prior[:, span] *= share[:, None].astype(np.float32)
        kernel = np.tensordot(shares, kernels, 2)
        penalties = list(_PENALTIES)
        if wanted.shape[1] == 1:
            # With so many features, their noise is a penalty already, and too much of one for exact numbers.
            penalties[:2] = [0.01 - np.linalg.eigvalsh(kernel)[1] / 2]
        merits = np.array([self._merit(kernel, penalty) for penalty in penalties])
        self._kernel = _penalised(kernel, float(_blend(penalties, merits)))

    def solve(self, strata: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The weights, the offset, and each subject's held-out scores."""
        held_out, kernel = self._left_out(self._kernel), self._kernel
        focal, focal_prior = self._focal_features(np.ones(len(kernel), bool))
        if len(focal):
            focused = self._held_out_with_focus(deal_folds(strata, self._people, 10))
            if self._unexplained(focused) < _FOCAL_MUST_LEAVE * self._unexplained(held_out):
                held_out, kernel = focused, self._with_focus(focal, focal_prior)
            else:
                focal_prior[:] = 0
        # The size of ridge scores depends on the penalty, but every shard should have an equal say.
        gain = 1 / (held_out.std() or 1)
        dual = gain * np.linalg.solve(kernel, self._wanted)
        pulls = np.tensordot(self._values, dual.astype(np.float32), (0, 0))
        shared = self._prior[0, :, None] * (pulls[0] + pulls[1])
        opposed = self._prior[1, :, None] * (pulls[0] - pulls[1])
        weights = np.stack([shared + opposed, shared - opposed])
        side, feature = np.unravel_index(focal, self._mean.shape)
        weights[side, feature] += focal_prior[:, None] * pulls[side, feature]
        offset = _FREE_OFFSET * dual.sum(axis=0) - np.tensordot(self._mean, weights, 2)
        return weights, offset, gain * held_out

    def _block_kernel(self, row: int, span: slice) -> np.ndarray:
        part = (np.add, np.subtract)[row](self._values[:, 0, span], self._values[:, 1, span])
        spread = np.sqrt(np.einsum("nf,nf->f", part, part) / len(part))
        floor = _SPREAD_FLOOR * spread.sum() / max(np.count_nonzero(spread), 1)
        scale = 1 / (spread + (floor or 1))
        scale /= np.linalg.norm(spread * scale) or 1
        self._prior[row, span] = scale**2
        part *= scale
        return (part @ part.T).astype(float)

    def _left_out(self, kernel: np.ndarray) -> np.ndarray:
        """Each person's scores from everyone else, in closed form."""
        inverse = np.linalg.inv(kernel)
        dual = inverse @ self._wanted
        # Leaving someone out pushes the mean label away from theirs, which says nothing about the features.
        errors = dual / np.diag(inverse)[:, None] - self._wanted / (len(dual) - 1)
        for rows in self._repeated:
            push = self._wanted[rows].sum(axis=0) / (len(dual) - len(rows))
            errors[rows] = np.linalg.solve(inverse[np.ix_(rows, rows)], dual[rows]) - push
        return self._wanted - errors

    def _merit(self, kernel: np.ndarray, penalty: float) -> float:
        """The correlation of held-out scores with the label."""
        return correlation(self._left_out(_penalised(kernel, penalty)), self._wanted)

    def _unexplained(self, scores: np.ndarray) -> float:
        return 1 - max(correlation(scores, self._wanted), 0) ** 2

    def _held_out_with_focus(self, folds: np.ndarray) -> np.ndarray:
        """Choosing features looks at the labels, so it is done again without each fold."""
        scores = np.empty_like(self._wanted)
        for fold in np.unique(folds):
            train = folds != fold
            kernel = self._with_focus(*self._focal_features(train))[:, train]
            scores[~train] = kernel[~train] @ np.linalg.solve(kernel[train], self._wanted[train])
        return scores

    def _with_focus(self, focal: np.ndarray, prior: np.ndarray) -> np.ndarray:
        chosen = self._flat[:, focal].astype(float)
        return self._kernel + (chosen * prior) @ chosen.T

    def _focal_features(self, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The features more correlated with the label than the best of pure noise, and their priors."""
        count, rest = int(train.sum()), self._flat[~train]
        squares = self._squares - np.einsum("nf,nf->f", rest, rest) - rest.sum(axis=0) ** 2 / count
        wanted = np.where(train[:, None], self._wanted - self._wanted[train].mean(axis=0), 0)
        wanted = (wanted / np.maximum(np.linalg.norm(wanted, axis=0), 1e-12)).astype(np.float32)
        varies = squares > 1e-4 * self._squares
        explained = ((wanted.T @ self._flat) ** 2).max(axis=0) / np.where(varies, squares, np.inf)
        chance = min(special.betainccinv(0.5, max(count - 2, 1) / 2, 1 / max(varies.sum(), 2)), 0.99)
        focal = np.flatnonzero(explained > chance)
        excess = (explained[focal] - chance) / (1 - chance)
        share = excess * excess.max(initial=0) / (excess.sum() or 1)
        return focal, (_FOCAL_GAIN * share * count / squares[focal]).astype(np.float32)


def _blend(options: ArrayLike, merits: ArrayLike) -> np.ndarray:
    return np.average(np.asarray(options), axis=0, weights=np.maximum(merits, 0.05) ** _SHARPNESS)


def _penalised(kernel: np.ndarray, penalty: float) -> np.ndarray:
    return kernel + penalty * np.eye(len(kernel)) + _FREE_OFFSET
