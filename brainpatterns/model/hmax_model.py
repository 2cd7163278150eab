"""A trained BrainHMAX model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from brainpatterns import options
from brainpatterns.atlas.atlas import Atlas
from brainpatterns.cohort.covariates import Covariates
from brainpatterns.errors import InputError
from brainpatterns.hmax.features import HmaxEvidence, LatticeFeatures, TemplateFeatures
from brainpatterns.hmax.measuring import HmaxMeasurer
from brainpatterns.hmax.space import Space
from brainpatterns.hmax.templates import Templates
from brainpatterns.io.reading import VolumeSource
from brainpatterns.io.storage import Arrays, arrays_of, nest, unnest
from brainpatterns.learning.estimator import Estimator
from brainpatterns.model.controls import Controls
from brainpatterns.model.deviations import Deviations
from brainpatterns.model.maps import MapKind
from brainpatterns.model.model import Model, stored_parts
from brainpatterns.model.result import Prediction, Query
from brainpatterns.preprocess.measuring import placement_of


@dataclass(frozen=True, eq=False)
class HmaxModel(Model):
    """`fingerprints` recognise exact copies of the scans that it was trained on. `controls` give z-scores.

    Examples
    --------
    >>> model.save("demo.bphmax")
    >>> model.card.size
    '32 scans of 32 people'
    """

    kind: ClassVar = "BrainHMAX model"
    features: LatticeFeatures | TemplateFeatures
    fingerprints: frozenset[str]
    controls: Controls | None = None

    @property
    def space(self) -> Space:
        return self.features.space

    @cached_property
    def measurer(self) -> HmaxMeasurer:
        return (
            self.controls.levels.measured_by(self.features.measurer)
            if self.controls
            else self.features.measurer
        )

    @property
    def accepted_covariates(self) -> Covariates:
        return self.controls.covariates if self.controls else super().accepted_covariates

    def with_atlas(self, atlas: VolumeSource | Atlas | None) -> Self:
        if self.controls and atlas is not None:
            raise InputError(
                "This model's z-scores are for the regions that it was trained with, so "
                f"{options.ATLAS} cannot change them. Leave it out, or train again with that atlas."
            )
        return super().with_atlas(atlas)

    def explain(self, measured: Arrays, query: Query) -> Prediction:
        familiar = self.likeness(measured).familiar
        deviations = (
            self.controls.compare(measured["levels"], query.covariates, familiar) if self.controls else None
        )
        prediction = self._judged(measured, query, deviations)
        if deviations:
            comparison = deviations.comparison(self.label.classes[0], placement_of(measured), query.with_map)
            prediction = replace(prediction, comparison=comparison, notes=prediction.notes + deviations.notes)
        if prediction.comparison and prediction.map_kind is MapKind.Z_SCORE:
            prediction = replace(prediction, map=prediction.comparison.map)
        if str(measured["fingerprint"]) not in self.fingerprints:
            return prediction
        note = "The model was trained on this scan, so this result is no test of it."
        return replace(prediction, notes=[*prediction.notes, note], in_training=True)

    def _judged(self, measured: Arrays, query: Query, deviations: Deviations | None) -> Prediction:
        placement = self.admitted(measured, query.name)
        evidence = self.evidence(measured, self.covariates.vector(query.covariates))
        assert isinstance(evidence, HmaxEvidence)
        if deviations and query.with_tables:
            evidence = replace(evidence, compared=deviations.columns())
        return self.prediction(measured, evidence, placement, query)

    def _learned(self) -> dict[str, np.ndarray]:
        norms = nest("controls", self.controls.to_stored()[1]) if self.controls else {}
        return super()._learned() | norms if self.estimator else norms

    def to_stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        manifest, arrays = super().to_stored()
        if isinstance(self.features, TemplateFeatures):
            arrays |= nest("templates", arrays_of(self.features.templates))
        manifest |= {"space": self.space.to_json(), "fingerprints": sorted(self.fingerprints)}
        manifest["controls"] = self.controls and self.controls.to_stored()[0]
        return manifest, arrays | nest("space", self.space.to_arrays())

    @classmethod
    def from_stored(cls, manifest: dict[str, Any], arrays: Arrays) -> "HmaxModel":
        space, stored = Space.from_stored(manifest["space"], unnest("space", arrays)), manifest["controls"]
        return cls(
            *stored_parts(manifest, arrays),
            *cls._steps(space, arrays),
            frozenset(manifest["fingerprints"]),
            stored and Controls.from_stored(space, stored, unnest("controls", arrays)),
        )

    @classmethod
    def _steps(cls, space: Space, arrays: Arrays) -> tuple[Any, Any]:
        templates = unnest("templates", arrays)
        features = TemplateFeatures(space, Templates(**templates)) if templates else LatticeFeatures(space)
        return features, Estimator.from_arrays(unnest("estimator", arrays))
