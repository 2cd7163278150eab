"""What either method says about one scan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from brainpatterns.cohort.labels import Label
from brainpatterns.colours import Scale
from brainpatterns.geometry.volume import Volume
from brainpatterns.learning.calibration import INTERVAL, Calibration, Doubt
from brainpatterns.model.maps import Z_SCALE, MapKind, Overlay
from brainpatterns.preprocess.alignment import Placement
from brainpatterns.tables import Table
from brainpatterns.text import listing


@dataclass(frozen=True)
class Query:
    """What is known of a scan besides its voxels, and what is wanted of it.

    `persons` are the names that the user gave for whose it is. A file's name is not one of them.
    """

    name: str = "the volume"
    persons: Sequence[str] = ()
    covariates: Mapping[str, str] = field(default_factory=dict)
    with_map: bool = True
    with_tables: bool = True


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
    lean
        The value that a number's estimates lean towards, and the slope at which they follow the truth.
    actual
        The number's true value, if it was given.

    Examples
    --------
    >>> verdict = api.predict(model, demo.patient).verdict
    >>> verdict.predicted, verdict.probabilities["patient"] > 0.8
    ('patient', True)
    """

    predicted: str | float
    score: float
    sentence: str
    towards: str
    against: str
    cohort: dict[str, list[float]]
    probabilities: dict[str, float] = field(default_factory=dict)
    interval: tuple[float, float] | None = None
    lean: tuple[float, float] | None = None
    actual: float | None = None

    @property
    def gaps(self) -> tuple[float, float]:
        """The estimate less the actual value; and that less its lean, by which the young read old.

        The lean is the training cohort's, since one fitted to a batch would remove its patients' gap.
        """
        if self.actual is None or self.lean is None:
            return np.nan, np.nan
        gap, (middle, follows) = self.score - self.actual, self.lean
        return gap, gap + (1 - follows) * (self.actual - middle)

    def against_actual(self, label: Label, cell: str) -> "Verdict":
        """With the gap to a number's true value, if `cell` gives one."""
        if label.classes or not cell:
            return self
        actual = float(label.encode([cell])[0])
        if np.isnan(actual):
            return replace(self, sentence=f'{self.sentence} There is no gap, since "{cell}" is no number.')
        gap, corrected = replace(self, actual=actual).gaps
        # To about a hundredth of the interval's width, whatever the unit.
        digits = max(2 - int(np.floor(np.log10(np.ptp(self.interval or 0) or 1))), 0)
        words = (
            f"The gap to the actual {label.name} of {actual:.3g} is {gap:+z.{digits}f}, or "
            f"{corrected:+z.{digits}f} once the estimates' lean towards the mean is taken out."
        )
        return replace(self, actual=actual, sentence=f"{self.sentence} {words}")

    @classmethod
    def of(
        cls,
        label: Label,
        calibration: Calibration,
        scores: np.ndarray,
        adjusted_for: Sequence[str],
        doubt: Doubt,
    ) -> "Verdict":
        outputs, focus = calibration.outputs(scores), calibration.focus(scores)
        score = float(calibration.final_score(scores, focus))
        cohort = calibration.final_score(calibration.cohort_scores, focus)
        beyond = f"Allowing for {listing(adjusted_for)}, t" if adjusted_for else "T"
        unsure = "" if doubt is Doubt.NONE else " The scan is unfamiliar, so this is less sure than usual."
        if not label.classes:
            low, high = score - float(calibration.half_interval), score + float(calibration.half_interval)
            return cls(
                score,
                score,
                f"{beyond}he estimated {label.name} is {score:.3g} "
                f"({INTERVAL:.0%} interval {low:.3g} to {high:.3g}).{unsure}",
                f"higher {label.name}",
                f"lower {label.name}",
                {"cohort": cohort.tolist()},
                interval=(low, high),
                lean=(float(calibration.lean[0]), float(calibration.lean[1])),
            )
        by_class = np.split(cohort, np.cumsum(calibration.class_sizes)[:-1])
        best = int(outputs.argmax())
        chance = "over 99%" if outputs[best] > 0.99 else f"{outputs[best]:.0%}"
        return cls(
            label.classes[best],
            score,
            f'{beyond}his scan most resembles the "{label.classes[best]}" group, with a probability of '
            f"{chance}.{unsure}",
            label.classes[focus],
            label.classes[0] if len(label.classes) == 2 else "the rest",
            {name: own.tolist() for name, own in zip(label.classes, by_class, strict=True)},
            dict(zip(label.classes, outputs.tolist(), strict=True)),
        )


@dataclass(frozen=True, eq=False)
class Comparison:
    """A scan against the model's controls.

    Attributes
    ----------
    within_limits
        Whether under 2% of the brain lies beyond z = ±3, and no single place or region stands out.
    low, high
        The shares of the brain below −3 and above 3.
    reference, allowed_for
        What the intensity is relative to, and the covariates that the controls were matched on.
    map
        The z-scores on the scan's own grid, if a map was asked for.

    Examples
    --------
    >>> [api.predict(model, scan).comparison.within_limits for scan in (demo.control, demo.patient)]
    [True, False]
    """

    within_limits: bool
    low: float
    high: float
    sentence: str
    reference: str
    allowed_for: list[str]
    map: Volume | None


@dataclass(frozen=True, eq=False)
class Prediction:
    """A verdict on the scan called `name`, with its evidence.

    Attributes
    ----------
    evidence, baseline
        The terms that the map is drawn from, and what is left: they add up to `verdict.score`.
    map, map_kind, scale
        The evidence on the scan's own grid, if asked for; what its values are; and how to colour them.
    tables
        If asked for: "regions", then BrainHMAX's "lobes" and "templates", or KeypointKDE's "keypoints".
    placement
        Its `fit` (0 to 1), and whether the scan had to be `moved`.
    familiar
        Whether its image quality is like the training scans'. `notes` say what differs. None if the model
        cannot tell, as one of format 1 cannot.
    in_training
        Whether the model learned from this very scan, which makes the verdict no test of it.
    comparison
        What is abnormal, for a BrainHMAX model that had five controls or more.

    Examples
    --------
    >>> prediction = api.predict(model, demo.patient)
    >>> bool(abs(prediction.evidence.sum() + prediction.baseline - prediction.verdict.score) < 0.001)
    True
    """

    name: str
    verdict: Verdict
    evidence: np.ndarray
    baseline: float
    map: Volume | None
    map_kind: MapKind
    scale: Scale
    tables: dict[str, Table]
    placement: Placement
    notes: list[str]
    familiar: bool | None
    in_training: bool = False
    comparison: Comparison | None = None

    @property
    def sentences(self) -> list[str]:
        """The answer in words."""
        return [self.verdict.sentence, *([self.comparison.sentence] if self.comparison else [])]

    @property
    def overlays(self) -> list[Overlay]:
        """The maps that were asked for, in the order in which a reader wants them."""
        overlays, verdict = [], self.verdict
        if self.comparison and self.comparison.map:
            overlays.append(Overlay("zmap", "z-map", self.comparison.map, Z_SCALE, "low", "high"))
        if self.map and self.map_kind is not MapKind.Z_SCORE:
            overlays.append(
                Overlay("map", "evidence", self.map, self.scale, verdict.against, verdict.towards)
            )
        return overlays

    @property
    def neutral(self) -> float:
        """The map's value where there is no evidence."""
        return self.map_kind.neutral

    @property
    def to_reference(self) -> np.ndarray:
        """The matrix that takes the scan's RAS millimetres to the reference's."""
        return np.linalg.inv(self.placement.to_scan)
