"""A BrainHMAX model of controls alone, which gives z-scores in place of a probability."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from brainpatterns.hmax.features import LevelFeatures, place_tables
from brainpatterns.hmax.space import Space
from brainpatterns.io.storage import Arrays, unnest
from brainpatterns.learning.norms import Norms
from brainpatterns.model.familiarity import Likeness
from brainpatterns.model.hmax_model import HmaxModel
from brainpatterns.model.result import MapKind, Prediction, Query, Verdict


@dataclass(frozen=True, eq=False)
class ControlModel(HmaxModel):
    """It is prepared, saved and applied as the others are, but has no score to take apart."""

    features: LevelFeatures  # type: ignore[assignment]
    estimator: Norms  # type: ignore[assignment]

    def _judged(self, measured: Arrays, query: Query) -> Prediction:
        space, norms, placement = self.space, self.estimator, self.admitted(measured, query.name)
        likeness = self.likeness(measured)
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
            _verdict_on(space.region_names[worst], float(deviation[worst]), norms.extremes, likeness),
            inside / (len(inside) * norms.region_spread[0, worst]),
            0.0,
            MapKind.Z_SCORE.onto_scan(image, space.grid, placement) if query.with_map else None,
            MapKind.Z_SCORE,
            tables,
            placement,
            self._notes_on(placement, likeness),
            likeness.familiar,
        )

    @classmethod
    def _steps(cls, space: Space, arrays: Arrays) -> tuple[Any, Any]:
        return LevelFeatures(space), Norms.from_arrays(unnest("estimator", arrays))


def _verdict_on(region: str, score: float, extremes: np.ndarray, likeness: Likeness) -> Verdict:
    sentence = f"The region furthest from the controls is {region}, with z = {score:.1f}. "
    if likeness.familiar is False:
        sentence += (
            "The scan is unfamiliar, so that may be its scanner. Calibrate the model to local controls."
        )
    elif len(extremes):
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
