"""A trained BrainHMAX model."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from brainpatterns.hmax.features import LatticeFeatures, TemplateFeatures
from brainpatterns.hmax.space import Space
from brainpatterns.hmax.templates import Templates
from brainpatterns.io.storage import Arrays, arrays_of, nest, unnest
from brainpatterns.learning.estimator import Estimator
from brainpatterns.model.model import Model, stored_parts
from brainpatterns.model.result import Prediction, Query


@dataclass(frozen=True, eq=False)
class HmaxModel(Model):
    """`fingerprints` recognise exact copies of the scans that it was trained on.

    Examples
    --------
    >>> model.save("demo.bphmax")
    >>> model.card.size
    '32 scans of 32 people'
    """

    kind: ClassVar = "BrainHMAX model"
    features: LatticeFeatures | TemplateFeatures
    fingerprints: frozenset[str]

    @property
    def space(self) -> Space:
        return self.features.space

    def explain(self, measured: Arrays, query: Query) -> Prediction:
        prediction = self._judged(measured, query)
        if str(measured["fingerprint"]) not in self.fingerprints:
            return prediction
        note = "The model was trained on this scan, so this result is no test of it."
        return replace(prediction, notes=[*prediction.notes, note], in_training=True)

    def _judged(self, measured: Arrays, query: Query) -> Prediction:
        return super().explain(measured, query)

    def to_stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        manifest, arrays = super().to_stored()
        if isinstance(self.features, TemplateFeatures):
            arrays |= nest("templates", arrays_of(self.features.templates))
        manifest |= {"space": self.space.to_json(), "fingerprints": sorted(self.fingerprints)}
        return manifest, arrays | nest("space", self.space.to_arrays())

    @classmethod
    def from_stored(cls, manifest: dict[str, Any], arrays: Arrays) -> "HmaxModel":
        features, estimator = cls._steps(
            Space.from_stored(manifest["space"], unnest("space", arrays)), arrays
        )
        return cls(*stored_parts(manifest, arrays), features, estimator, frozenset(manifest["fingerprints"]))

    @classmethod
    def _steps(cls, space: Space, arrays: Arrays) -> tuple[Any, Any]:
        templates = unnest("templates", arrays)
        features = TemplateFeatures(space, Templates(**templates)) if templates else LatticeFeatures(space)
        return features, Estimator.from_arrays(unnest("estimator", arrays))
