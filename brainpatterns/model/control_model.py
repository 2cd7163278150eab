"""A BrainHMAX model of controls alone, which gives z-scores in place of a probability."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from brainpatterns.hmax.features import InSpace, place_tables
from brainpatterns.hmax.space import Space
from brainpatterns.io.storage import Arrays
from brainpatterns.model.deviations import Deviations
from brainpatterns.model.hmax_model import HmaxModel
from brainpatterns.model.maps import Z_SCALE, MapKind
from brainpatterns.model.result import Prediction, Query, Verdict
from brainpatterns.tables import Table


@dataclass(frozen=True, eq=False)
class ControlModel(HmaxModel):
    """It is prepared, saved and applied as the others are, but has no score to take apart."""

    features: InSpace  # type: ignore[assignment]
    estimator: None  # type: ignore[assignment]

    def _judged(self, measured: Arrays, query: Query, deviations: Deviations | None) -> Prediction:
        assert deviations
        space, placement, likeness = self.space, self.admitted(measured, query.name), self.likeness(measured)
        z, nodes = deviations.by_region[0], deviations.levels.lattice.voxels.reshape(-1, 3)
        worst, parts = int(np.abs(z).argmax()), deviations.levels.split(np.nan_to_num(deviations.z))
        columns: dict[str, Table] = {
            name: {"deviation": part[0].tolist(), "texture": part[1].tolist()}
            for name, part in zip(("templates", "regions", "lobes"), parts, strict=True)
        }
        if query.with_tables:
            columns |= {name: own | columns[name] for name, own in deviations.columns().items()}
            tables = place_tables(space, placement, deviations.field, nodes, columns, "deviation")
        else:  # A model of controls has no other result than its regions.
            tables = {"regions": {"region": space.region_names} | columns["regions"]}
        return Prediction(
            query.name,
            _verdict_on(space.region_names[worst], float(z[worst]), deviations),
            z[worst, None],
            0.0,
            None,  # Its map is the comparison's.
            MapKind.Z_SCORE,
            Z_SCALE,
            tables,
            placement,
            self._notes_on(placement, likeness, query),
            likeness.familiar,
        )

    @classmethod
    def _steps(cls, space: Space, arrays: Arrays) -> tuple[Any, Any]:
        return InSpace(space), None


def _verdict_on(region: str, score: float, deviations: Deviations) -> Verdict:
    extremes = deviations.extremes
    sentence = f"The region furthest from the controls is {region}, with z = {score:.1f}. "
    if deviations.widened:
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
