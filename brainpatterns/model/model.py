"""A fitted model, and what the two methods must each supply to it."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from brainpatterns.atlas.atlas import Atlas
from brainpatterns.atlas.lobes import APPROXIMATE
from brainpatterns.cohort.covariates import Covariates
from brainpatterns.cohort.labels import Label
from brainpatterns.colours import Scale
from brainpatterns.errors import MisfitError
from brainpatterns.geometry.volume import Grid
from brainpatterns.io import storage
from brainpatterns.io.output_file import Saved, check_target
from brainpatterns.io.reading import VolumeSource
from brainpatterns.io.storage import Arrays
from brainpatterns.learning.calibration import Calibration
from brainpatterns.learning.estimator import Estimator, Terms
from brainpatterns.learning.examples import Examples, Layout
from brainpatterns.model.card import Card
from brainpatterns.model.familiarity import Familiarity, Likeness
from brainpatterns.model.maps import MapKind
from brainpatterns.model.result import Prediction, Query, Verdict
from brainpatterns.model.sample import Sample
from brainpatterns.parallel.cache import digest
from brainpatterns.preprocess.alignment import Placement
from brainpatterns.preprocess.measuring import Measurer
from brainpatterns.preprocess.recipe import Recipe
from brainpatterns.preprocess.reference import Reference
from brainpatterns.progress import Progress, silent
from brainpatterns.tables import Table

_NO_BETTER = "The model is too close to chance on its own people to show where any evidence lies."
_ROUGH_LOBES = "The lobes are approximate, since no atlas was used."


class Evidence(Protocol):
    """One scan's raw `scores`, and `terms` that add up to its final score with `baseline`.

    `field` lays the terms on the features' grid, and `by_region` sums them. Both can be averaged over scans.
    """

    @property
    def scores(self) -> np.ndarray: ...
    @property
    def terms(self) -> np.ndarray: ...
    @property
    def baseline(self) -> float: ...
    @property
    def field(self) -> np.ndarray: ...
    @property
    def by_region(self) -> np.ndarray: ...
    def tables(self, placement: Placement) -> dict[str, Table]: ...


class Features(Protocol):
    """All that differs between the methods: how a scan is measured, and how its evidence is drawn."""

    module: ClassVar[str]
    is_amount: ClassVar[bool]  # whether the field adds up to the score

    @property
    def recipe(self) -> Recipe: ...
    @property
    def is_standardised(self) -> bool: ...
    @property
    def measurer(self) -> Measurer: ...
    @property
    def grid(self) -> Grid: ...
    @property
    def regions(self) -> Atlas: ...
    def with_atlas(self, source: VolumeSource | Atlas | None) -> Self: ...
    def placement(self, measured: Arrays, name: str) -> Placement: ...
    def quality(self, measured: Arrays) -> np.ndarray: ...
    def evidence(self, measured: Arrays, take_apart: Callable[[np.ndarray], Terms]) -> Evidence: ...
    def region_table(self, by_region: np.ndarray, field: np.ndarray) -> Table: ...


class Predictor(Protocol):
    """A model, or a KeypointKDE database with a label chosen."""

    @property
    def label(self) -> Label: ...
    @property
    def covariates(self) -> Covariates: ...
    @property
    def accepted_covariates(self) -> Covariates: ...
    @property
    def card(self) -> Card: ...
    @property
    def recipe(self) -> Recipe: ...
    @property
    def measurer(self) -> Measurer: ...
    @property
    def record(self) -> dict[str, Any]: ...
    def explain(self, measured: Arrays, query: Query) -> Prediction: ...


@dataclass(frozen=True, eq=False)
class Model:
    """Every step from a scan to its result. Training saves it, a study tests it and a prediction runs it.

    `file` is the name of the file that it was read from, if it was.
    """

    kind: ClassVar[str]
    label: Label
    covariates: Covariates
    card: Card
    familiarity: Familiarity
    features: Features
    estimator: Estimator
    file: str | None = field(default=None, kw_only=True)

    @property
    def method(self) -> str:
        return self.card.method

    @property
    def settings(self) -> dict[str, Any]:
        """How it was trained, and on how many "scans"."""
        return self.card.settings | {"scans": self.card.scans}

    @property
    def recipe(self) -> Recipe:
        return self.features.recipe

    @property
    def reference(self) -> Reference | None:
        return self.recipe.reference

    @property
    def measurer(self) -> Measurer:
        return self.features.measurer

    @property
    def map_kind(self) -> MapKind:
        if self.features.is_amount:
            return MapKind.AMOUNT
        return MapKind.POSTERIOR if self.label.classes else MapKind.NEARBY

    @property
    def accepted_covariates(self) -> Covariates:
        """Those that it needs, and any that it uses only if they are known."""
        return self.covariates.with_actual(self.label)

    def with_atlas(self, atlas: VolumeSource | Atlas | None) -> Self:
        """A copy that names regions by an atlas. That changes no score, and is not saved."""
        return replace(self, features=self.features.with_atlas(atlas))

    def scale(self, grid: Grid) -> Scale:
        """For its maps on a grid."""
        usual = self.map_kind.scale(self.label.name, self.estimator.calibration, grid)
        floor = self.card.map_floor or usual.floor
        return replace(usual, floor=floor, reach=usual.reach * floor / usual.floor)

    @property
    def record(self) -> dict[str, Any]:
        """What an output folder says of the model that filled it."""
        return {
            "file": self.file,
            "digest": digest(self._learned())[:16],
            "card": asdict(self.card),
        }

    def likeness(self, measured: Arrays) -> Likeness:
        return self.familiarity.of(self.features.quality(measured))

    def calibration_for(self, measured: Arrays, scores: np.ndarray) -> Calibration:
        """As unsure as this scan calls for."""
        return self.estimator.calibration.doubting(scores, self.likeness(measured).doubt)

    def evidence(self, measured: Arrays, covariates: np.ndarray, focus: int | None = None) -> Evidence:
        """For the output `focus`, or else the positive or likeliest class."""
        return self.features.evidence(
            measured,
            partial(
                self.estimator.terms, covariates=covariates, focus=focus, doubt=self.likeness(measured).doubt
            ),
        )

    def admitted(self, measured: Arrays, name: str) -> Placement:
        """Where the scan lies. Raises MisfitError if it is out of place, or of another tracer."""
        placement = self.features.placement(measured, name)
        if cause := self.likeness(measured).refusal:
            raise MisfitError(
                f"{name} seems to be of another tracer or modality than the training scans. {cause} "
                "Use a model of its own kind of scan."
            )
        return placement

    def explain(self, measured: Arrays, query: Query) -> Prediction:
        placement = self.admitted(measured, query.name)
        evidence = self.evidence(measured, self.covariates.vector(query.covariates))
        return self.prediction(measured, evidence, placement, query)

    def prediction(
        self, measured: Arrays, evidence: Evidence, placement: Placement, query: Query
    ) -> Prediction:
        calibration, likeness = self.calibration_for(measured, evidence.scores), self.likeness(measured)
        verdict = Verdict.of(self.label, calibration, evidence.scores, self.covariates.names, likeness.doubt)
        return Prediction(
            query.name,
            verdict.against_actual(self.label, query.covariates.get(self.label.name, "")),
            evidence.terms,
            evidence.baseline,
            self.map_kind.onto_scan(
                evidence.field * (self.features.is_amount or self.card.can_locate),
                self.features.grid,
                placement,
            )
            if query.with_map
            else None,
            self.map_kind,
            self.scale(placement.scan.grid),
            evidence.tables(placement) if query.with_tables else {},
            placement,
            self._notes_on(placement, likeness, query),
            likeness.familiar,
        )

    def _notes_on(self, placement: Placement, likeness: Likeness, query: Query) -> list[str]:
        luck = [_NO_BETTER] * (not self.card.can_locate)
        rough = [_ROUGH_LOBES] * (query.with_tables and self.features.regions.scheme == APPROXIMATE)
        notes = [*likeness.notes, *placement.unseen.notes, *luck, *self.recipe.cautions, *rough]
        return [self.card.notice, *notes] if self.card.notice else notes

    def to_stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """A manifest and arrays. Each kind of model adds its features."""
        manifest = {
            "label": self.label.to_json(),
            "covariates": self.covariates.to_json(),
            "card": asdict(self.card),
        }
        return manifest, self._learned() | storage.nest("familiarity", storage.arrays_of(self.familiarity))

    def _learned(self) -> dict[str, np.ndarray]:
        return storage.nest("estimator", self.estimator.to_arrays())

    def save(self, path: str | Path) -> None:
        check_target(path, Saved.MODEL)
        storage.save(path, self.kind, *self.to_stored())


def stored_parts(manifest: dict[str, Any], arrays: Arrays) -> tuple[Label, Covariates, Card, Familiarity]:
    return (
        Label.from_json(manifest["label"]),
        Covariates.from_json(manifest["covariates"]),
        Card(**manifest["card"]),
        Familiarity(**storage.unnest("familiarity", arrays)),
    )


class Trainer(Protocol):
    """One method with a cohort's measurements. Training fits it once, and a study once a fold."""

    def fit(self, sample: Sample, rows: np.ndarray, progress: Progress = silent) -> Model: ...
    def measured(self, row: int) -> Arrays: ...


class DefaultTrainer(Trainer, Protocol):
    """A default method also shows its features, for a permutation test."""

    @property
    def layout(self) -> Layout: ...
    def examples(self, sample: Sample, rows: np.ndarray) -> Examples: ...


def fitted_parts(
    sample: Sample, rows: np.ndarray, card: Card, qualities: np.ndarray
) -> tuple[Label, Covariates, Card, Familiarity]:
    """What a model keeps of these rows, which is nobody's values. `qualities` has one for each of them."""
    familiarity = Familiarity.fit(qualities, sample.sites[rows])
    return Label.from_json(sample.label.to_json()), sample.covariates, card, familiarity
