"""What either method says about one scan."""

from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

import numpy as np

from brainpatterns.cohort.labels import Label
from brainpatterns.errors import InputError
from brainpatterns.geometry.volume import Volume
from brainpatterns.io.storage import Arrays
from brainpatterns.learning.calibration import INTERVAL, Calibration
from brainpatterns.preprocess.alignment import Placement
from brainpatterns.preprocess.measuring import Describer
from brainpatterns.preprocess.reference import Reference

# Equally long columns, by heading.
Table: TypeAlias = dict[str, list[Any]]

METHODS = ("default", "paper")


def check_method(method: str, label: Label, of_controls: bool = False) -> None:
    if method not in METHODS:
        raise InputError(f'There is no method "{method}". Choose "default" or "paper".')
    if method == "paper" and (of_controls or len(label.classes) != 2):
        raise InputError(
            "The published method tells two classes apart. Use the default method, or make two classes "
            "with a threshold (--threshold) or a filter (--where)."
        )


def coordinates(points: np.ndarray) -> Table:
    return {
        axis: column.tolist() for axis, column in zip("RAS", points.astype(float).round(1).T, strict=True)
    }


def strongest_first(table: Table, by: str) -> Table:
    return _in_order(table, np.argsort(-np.abs(table[by]), kind="stable").tolist())


def descending(table: Table, by: str) -> Table:
    return _in_order(table, np.argsort(np.negative(table[by]), kind="stable").tolist())


def _in_order(table: Table, order: list[int]) -> Table:
    return {name: [column[row] for row in order] for name, column in table.items()}


@dataclass(frozen=True, eq=False)
class Verdict:
    """The answer, apart from where its evidence lies.

    Attributes
    ----------
    predicted
        A class, a number, or for a model of controls the region that deviates most.
    probabilities
        By class, with equal priors. Empty unless the label has classes.
    interval
        The 90% interval of a number.
    score
        The log-odds of `towards` against `against`, or the number, or that region's z-score.
    towards, against
        What positive and negative evidence speak for.
    cohort
        The scores that training subjects got while held out, by class.
    """

    predicted: str | float
    score: float
    sentence: str
    towards: str
    against: str
    cohort: dict[str, list[float]]
    probabilities: dict[str, float] = field(default_factory=dict)
    interval: tuple[float, float] | None = None

    @classmethod
    def of(cls, label: Label, calibration: Calibration, scores: np.ndarray) -> "Verdict":
        outputs, focus = calibration.outputs(scores), calibration.focus(scores)
        score = float(calibration.final_score(scores, focus))
        cohort = calibration.final_score(calibration.cohort_scores, focus)
        if not label.classes:
            low, high = score - calibration.half_interval, score + calibration.half_interval
            return cls(
                score,
                score,
                f"The estimated {label.name} is {score:.3g} "
                f"({INTERVAL:.0%} interval {low:.3g} to {high:.3g}).",
                f"higher {label.name}",
                f"lower {label.name}",
                {"cohort": cohort.tolist()},
                interval=(low, high),
            )
        best = int(outputs.argmax())
        chance = "over 99%" if outputs[best] > 0.99 else f"{outputs[best]:.0%}"
        return cls(
            label.classes[best],
            score,
            f'This scan most resembles the "{label.classes[best]}" group, with a probability of {chance}.',
            label.classes[focus],
            label.classes[0] if len(label.classes) == 2 else "the rest",
            {name: cohort[calibration.cohort_values == n].tolist() for n, name in enumerate(label.classes)},
            dict(zip(label.classes, outputs.tolist(), strict=True)),
        )


@dataclass(frozen=True, eq=False)
class Prediction:
    """A verdict on one scan, with its evidence.

    Attributes
    ----------
    evidence, baseline
        The terms that the map is drawn from, and what is left: they add up to `verdict.score`.
    map, neutral
        The evidence on the scan's own grid, if asked for, and its value where there is none.
    tables
        "regions" and "templates" for BrainHMAX, "keypoints" for KeypointKDE, if asked for.
    placement
        Its `fit` (0 to 1), and whether the scan had to be `moved`.
    in_training
        Whether the model learned from this very scan, which makes the verdict no test of it.
    """

    verdict: Verdict
    evidence: np.ndarray
    baseline: float
    map: Volume | None
    neutral: float
    tables: dict[str, Table]
    placement: Placement
    notes: list[str]
    in_training: bool = False

    @property
    def to_reference(self) -> np.ndarray:
        """The matrix that takes the scan's RAS millimetres to the reference's."""
        return np.linalg.inv(self.placement.to_scan)


class Predictor(Protocol):
    """A BrainHMAX model, or a KeypointKDE database with a label chosen."""

    @property
    def label(self) -> Label: ...

    @property
    def method(self) -> str: ...

    @property
    def reference(self) -> Reference | None: ...

    @property
    def describer(self) -> Describer: ...

    def explain(
        self, measured: Arrays, name: str, subject: str, with_map: bool, with_tables: bool
    ) -> Prediction:
        """Judge a measured scan. `name` is its ID, and `subject` who it is of, if known."""
