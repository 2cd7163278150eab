"""A trained BrainHMAX model."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from brainpatterns.hmax.features import LatticeFeatures, LevelFeatures, TemplateFeatures, place_tables
from brainpatterns.hmax.space import Space
from brainpatterns.hmax.templates import Templates
from brainpatterns.io.storage import Arrays, arrays_of, nest, unnest
from brainpatterns.learning.estimator import Estimator
from brainpatterns.learning.norms import Norms
from brainpatterns.model.model import Model, stored_parts
from brainpatterns.model.result import MapKind, Prediction, Query, Verdict
from brainpatterns.preprocess.measuring import placement_of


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
    fingerprints: frozenset[str]

    @property
    def space(self) -> Space:
        return self.features.space

    def explain(self, measured: Arrays, query: Query) -> Prediction:
        of_controls = isinstance(self.estimator, Norms)
        prediction = (
            self._against_controls(measured, query) if of_controls else super().explain(measured, query)
        )
        if str(measured["fingerprint"]) not in self.fingerprints:
            return prediction
        note = "The model was trained on this scan, so this result is no test of it."
        return replace(prediction, notes=[*prediction.notes, note], in_training=True)

    def _against_controls(self, measured: Arrays, query: Query) -> Prediction:
        space, norms, placement = self.space, self.estimator, placement_of(measured)
        z = norms.z(measured["features"], self.covariates.vector(query.covariates))
        deviation, texture = norms.deviations(z, space.region_averaging)
        image, worst = space.lattice.interpolate(z.reshape(2, -1)[0]), int(np.abs(deviation).argmax())
        inside = image[space.atlas.labels.array == space.regions[worst]]
        by_region = {"deviation": deviation, "texture": texture}
        if query.with_tables:
            by_node, nodes = (
                dict(zip(by_region, z.reshape(2, -1), strict=True)),
                space.lattice.voxels.reshape(-1, 3),
            )
            tables = place_tables(space, placement, image, by_region, nodes, by_node)
        else:  # A model of controls has no other result than its regions.
            listed = {name: column.tolist() for name, column in by_region.items()}
            tables = {"regions": {"region": space.region_names} | listed}
        return Prediction(
            _verdict_on(space.region_names[worst], float(deviation[worst]), norms.extremes),
            inside / (len(inside) * norms.region_spread[0, worst]),
            0.0,
            MapKind.Z_SCORE.onto_scan(image, space.grid, placement) if query.with_map else None,
            MapKind.Z_SCORE,
            tables,
            placement,
            [],
        )

    def to_stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        manifest, arrays = super().to_stored()
        if isinstance(self.features, TemplateFeatures):
            arrays |= nest("templates", arrays_of(self.features.templates))
        manifest |= {"space": self.space.to_json(), "fingerprints": sorted(self.fingerprints)}
        return manifest, arrays | nest("space", self.space.to_arrays())

    @classmethod
    def from_stored(cls, manifest: dict[str, Any], arrays: Arrays) -> "HmaxModel":
        label, covariates, card = stored_parts(manifest)
        space, fitted = (
            Space.from_stored(manifest["space"], unnest("space", arrays)),
            unnest("estimator", arrays),
        )
        parts: tuple[object, object]
        if card.method == "controls":
            parts = LevelFeatures(space), Norms.from_arrays(fitted)
        elif card.method == "paper":
            parts = (
                TemplateFeatures(space, Templates(**unnest("templates", arrays))),
                Estimator.from_arrays(fitted),
            )
        else:
            parts = LatticeFeatures(space), Estimator.from_arrays(fitted)
        return cls(label, covariates, card, parts[0], parts[1], frozenset(manifest["fingerprints"]))


def _verdict_on(region: str, score: float, extremes: np.ndarray) -> Verdict:
    sentence = f"The region furthest from the controls is {region}, with z = {score:.1f}. "
    if len(extremes):
        as_far = np.count_nonzero(np.abs(extremes) >= abs(score))
        sentence += (
            f"{as_far} of the {len(extremes)} controls have a region as far out, so about "
            f"{(as_far + 1) / (len(extremes) + 1):.0%} of healthy people would."
        )
    else:
        sentence += (
            "This model does not know how often healthy people lie as far out: train it again to learn that."
        )
    cohort = {"controls": extremes.tolist()} if len(extremes) else {}
    return Verdict(region, score, sentence, "above controls", "below controls", cohort)
