"""How good predictions are, and how sure that is. People, not scans, are the independent units."""

from typing import Any

import numpy as np
from scipy import optimize, special

from brainpatterns.cohort.labels import Label

RESAMPLES = 2000
_Z_95 = float(special.ndtri(0.975))


def summarise(
    label: Label, outputs: np.ndarray, people: np.ndarray, seed: int = 0, cross_validated: bool = True
) -> dict[str, Any]:
    """The metrics of the rows that have a label and `outputs` (a probability per class, or the number)."""
    rows = scored_rows(label, outputs)
    values, outputs, people = label.values[rows], outputs[rows], people[rows]
    if not label.classes:
        errors = np.abs(outputs[:, 0] - values)
        varies = np.ptp(values) > 0 and np.ptp(outputs) > 0
        return {
            "scans": len(rows),
            "mae": float(errors.mean()),
            "mae_interval": _mean_interval(errors, people, seed),
            "bias": float(np.mean(outputs[:, 0] - values)),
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
        chosen = present[-1:] if len(label.classes) == 2 else present
        auc = float(np.mean([_placements(outputs[:, n], member[:, n])[member[:, n]].mean() for n in chosen]))
        sizes = np.array(
            [[_effective_people(people[own]) for own in (member[:, n], ~member[:, n])] for n in chosen]
        )
        metrics |= {"auc": auc, "auc_interval": auc_interval(auc, sizes, cross_validated)}
        metrics["better_than_chance"] = metrics["auc_interval"][0] > 0.5
    metrics["accuracy"] = float((member & called).sum() / len(rows))
    metrics["balanced_accuracy"] = float(np.mean([called[member[:, n], n].mean() for n in present]))
    metrics["brier"] = float(((outputs - member) ** 2).sum(axis=1).mean() / 2)
    if len(label.classes) == 2:
        specificity, sensitivity = (rates[name]["recall"] for name in label.classes)
        metrics |= rates[label.classes[1]] | {"true_positive_rate": sensitivity}
        metrics |= {"sensitivity": sensitivity, "specificity": specificity}
    confusion = {
        name: dict(zip(label.classes, called[own].sum(axis=0).tolist(), strict=True))
        for name, own in zip(label.classes, member.T, strict=True)
    }
    return metrics | {"classes": rates, "confusion": confusion}


def headline(own: dict[str, Any]) -> str:
    """One method's metrics in a sentence."""
    chance = f" The permutation p is {own['permutation_p']:.2g}." if "permutation_p" in own else ""
    chance += "" if own.get("better_than_chance", True) else " That is no better than chance."
    if "mae" in own:
        low, high = own["mae_interval"]
        return f"The mean absolute error is {own['mae']:.3g} (95% interval {low:.3g} to {high:.3g}).{chance}"
    if own["auc"] is None:
        return f"The accuracy is {own['accuracy']:.0%}. Only one class was tested, so there is no AUC."
    low, high = own["auc_interval"]
    accuracy = f"and the accuracy {own['accuracy']:.0%}"
    return f"The AUC is {own['auc']:.2f} (95% interval {low:.2f} to {high:.2f}), {accuracy}.{chance}"


def scored_rows(label: Label, *outputs: np.ndarray) -> np.ndarray:
    return np.flatnonzero(~np.isnan(np.column_stack([label.values, *outputs])).any(axis=1))


def auc_interval(auc: float, sizes: np.ndarray, cross_validated: bool) -> list[float]:
    """The true AUCs that would give this one within 1.96 standard errors (Newcombe's score interval).

    `sizes` has a row of positive and negative people for each class that the AUC averages over. In
    cross-validation every pair of people counts twice, each trained on and each tested, which doubles
    the variance at chance. That fades as the signal grows and the folds' models agree.
    """

    def excess(true: float) -> float:
        pairs = (1 - true) / (2 - true) + true / (1 + true)
        variance = true * (1 - true) * np.mean((1 + (sizes.mean(axis=1) - 1) * pairs) / sizes.prod(axis=1))
        variance *= 1 + cross_validated * (4 * true * (1 - true)) ** 2
        return float((auc - true) ** 2 - _Z_95**2 * variance)

    inside = float(np.clip(auc, 1e-9, 1 - 1e-9))
    return [float(end if auc == end else optimize.brentq(excess, inside, end)) for end in (0.0, 1.0)]


def _effective_people(people: np.ndarray) -> float:
    """Fewer than their number, if some have more scans than others."""
    scans = np.unique(people, return_counts=True)[1]
    return float(scans.sum() ** 2 / (scans @ scans))


def pooled_roc(label: Label, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A method's ROC curve. With more than two classes, all of them pooled."""
    rows, classes = (
        scored_rows(label, outputs),
        [1] if len(label.classes) == 2 else list(range(len(label.classes))),
    )
    return roc_curve(outputs[rows][:, classes].ravel(), (label.values[rows, None] == classes).ravel())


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


def _mean_interval(errors: np.ndarray, people: np.ndarray, seed: int) -> list[float]:
    """Percentiles of the mean over resamples of people."""
    random, person = np.random.default_rng(seed), np.unique(people, return_inverse=True)[1]
    sums, scans = np.bincount(person, errors), np.bincount(person)
    draws = (random.integers(len(sums), size=len(sums)) for _ in range(RESAMPLES))
    return np.percentile([sums[drawn].sum() / scans[drawn].sum() for drawn in draws], [2.5, 97.5]).tolist()


def _share(hits: np.ndarray, among: np.ndarray) -> float | None:
    return float(hits[among].mean()) if among.any() else None
