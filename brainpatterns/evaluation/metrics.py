"""How good predictions are, and how sure that is. People, not scans, are the independent units."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from brainpatterns.cohort.labels import Label

RESAMPLES = 2000
_RESAMPLES_AT_ONCE = 100


def summarise(label: Label, outputs: np.ndarray, people: np.ndarray, seed: int = 0) -> dict[str, Any]:
    """The metrics of the rows that have a label and `outputs` (a probability per class, or the number)."""
    rows = scored_rows(label, outputs)
    values, outputs, people = label.values[rows], outputs[rows], people[rows]
    if not label.classes:
        errors = np.abs(outputs[:, 0] - values)
        resampled = [
            weights @ errors / weights.sum(axis=1) for weights in _resamples(values * 0, people, seed)
        ]
        varies = np.ptp(values) > 0 and np.ptp(outputs) > 0
        return {
            "scans": len(rows),
            "mae": float(errors.mean()),
            "mae_interval": _interval(resampled),
            "correlation": float(np.corrcoef(outputs[:, 0], values)[0, 1]) if varies else None,
        }
    member, called = (
        codes[:, None] == np.arange(len(label.classes)) for codes in (values, outputs.argmax(axis=1))
    )
    rates = {
        name: {
            "recall": _share(called[:, n], member[:, n]),
            "precision": _share(member[:, n], called[:, n]),
            "false_positive_rate": _share(called[:, n], ~member[:, n]),
        }
        for n, name in enumerate(label.classes)
    }
    present = np.flatnonzero(member.any(axis=0))
    metrics: dict[str, Any] = {"scans": len(rows), "auc": None}
    if len(present) > 1:
        # With more than two classes, the mean of each class against the rest.
        def areas(weights: np.ndarray) -> np.ndarray:
            chosen = present[-1:] if len(label.classes) == 2 else present
            return np.mean([weighted_auc(outputs[:, n], member[:, n], weights) for n in chosen], axis=0)

        metrics["auc"] = float(areas(np.ones((1, len(rows))))[0])
        metrics["auc_interval"] = _interval([areas(weights) for weights in _resamples(values, people, seed)])
    metrics["accuracy"] = float((member & called).sum() / len(rows))
    metrics["balanced_accuracy"] = float(np.mean([called[member[:, n], n].mean() for n in present]))
    metrics["brier"] = float(((outputs - member) ** 2).sum(axis=1).mean() / 2)
    if len(label.classes) == 2:
        metrics |= rates[label.classes[1]] | {"true_positive_rate": rates[label.classes[1]]["recall"]}
    return metrics | {"classes": rates}


def headline(own: dict[str, Any]) -> str:
    """One method's metrics in a sentence."""
    if "mae" in own:
        low, high = own["mae_interval"]
        return f"The mean absolute error is {own['mae']:.3g} (95% interval {low:.3g} to {high:.3g})."
    if own["auc"] is None:
        return f"The accuracy is {own['accuracy']:.0%}. Only one class was tested, so there is no AUC."
    low, high = own["auc_interval"]
    accuracy = f"and the accuracy {own['accuracy']:.0%}"
    chance = " That is no better than chance." if low <= 0.5 else ""
    return f"The AUC is {own['auc']:.2f} (95% interval {low:.2f} to {high:.2f}), {accuracy}.{chance}"


def scored_rows(label: Label, *outputs: np.ndarray) -> np.ndarray:
    return np.flatnonzero(~np.isnan(np.column_stack([label.values, *outputs])).any(axis=1))


def weighted_auc(scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The area under the ROC curve for each row of `weights`, with ties counting half."""
    order = np.argsort(scores[~positive])
    negatives = scores[~positive][order]
    below = np.pad(np.cumsum(weights[:, ~positive][:, order], axis=1), ((0, 0), (1, 0)))
    beaten = below[:, np.searchsorted(negatives, scores[positive], "left")]
    beaten += below[:, np.searchsorted(negatives, scores[positive], "right")]
    pairs = 2 * below[:, -1] * weights[:, positive].sum(axis=1)
    return (beaten * weights[:, positive]).sum(axis=1) / np.where(pairs > 0, pairs, np.nan)


def roc_curve(scores: np.ndarray, positive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates."""
    thresholds = np.r_[np.inf, np.unique(scores)[::-1]]
    below = [np.searchsorted(np.sort(scores[own]), thresholds) / own.sum() for own in (~positive, positive)]
    return 1 - np.asarray(below[0]), 1 - np.asarray(below[1])


def delong(
    first: np.ndarray, second: np.ndarray, positive: np.ndarray, people: np.ndarray
) -> dict[str, float]:
    """The paired test of DeLong et al. (1988) for `first`'s AUC less `second`'s.

    One person's scans are summed before squaring, which changes nothing when each has one scan.
    """
    gaps = _placements(first, positive) - _placements(second, positive)
    difference = gaps[positive].mean()
    sizes = np.where(positive, positive.sum(), (~positive).sum())
    parts = (gaps - difference) / np.sqrt(sizes * np.maximum(sizes - 1, 1))
    error = np.linalg.norm(np.bincount(people, parts))
    z = difference / error if error > 1e-12 else 0.0
    return {"difference": float(difference), "z": float(z), "p": float(2 * special.ndtr(-abs(z)))}


def _placements(scores: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """The share of the other class that each scan is correctly ordered against."""
    shares = np.empty(len(scores))
    for own, signed in ((positive, scores), (~positive, -scores)):
        others = np.sort(signed[~own])
        beaten = np.searchsorted(others, signed[own], "left") + np.searchsorted(others, signed[own], "right")
        shares[own] = beaten / (2 * len(others))
    return shares


def _resamples(strata: np.ndarray, people: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """Yield how often each row is drawn, for batches of resamples of people within their strata."""
    random = np.random.default_rng(seed)
    _, first, person = np.unique(people, return_index=True, return_inverse=True)
    groups = [np.flatnonzero(strata[first] == stratum) for stratum in np.unique(strata[first])]
    for _ in range(RESAMPLES // _RESAMPLES_AT_ONCE):
        counts = np.empty((_RESAMPLES_AT_ONCE, len(first)))
        for group in groups:
            counts[:, group] = random.multinomial(
                len(group), np.full(len(group), 1 / len(group)), len(counts)
            )
        yield counts[:, person]


def _interval(batches: list[np.ndarray]) -> list[float]:
    return np.nanpercentile(np.concatenate(batches), [2.5, 97.5]).tolist()


def _share(hits: np.ndarray, among: np.ndarray) -> float | None:
    return float(hits[among].mean()) if among.any() else None
