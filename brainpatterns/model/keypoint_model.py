"""A KeypointKDE model: what a database has learned for one label, without anyone's keypoints."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from brainpatterns.io.storage import Arrays, arrays_of, nest, unnest
from brainpatterns.keypoints.evidence import KeypointEvidence
from brainpatterns.keypoints.features import DensityFeatures
from brainpatterns.keypoints.fit import KeypointSample
from brainpatterns.keypoints.lattice import Lattice
from brainpatterns.keypoints.space import KeySpace, points_in
from brainpatterns.learning.estimator import Estimator
from brainpatterns.learning.examples import Examples, as_targets
from brainpatterns.learning.local_odds import LocalOdds, mapped_classes
from brainpatterns.model.model import Evidence, Model, stored_parts

_MOST_FOR_ODDS = 600


@dataclass(frozen=True, eq=False)
class KeypointModel(Model):
    """It answers for new people as its database does, and holds only what many people add up to.

    For classes, `odds` turns the evidence around each place into a posterior.

    Examples
    --------
    >>> shared, log = api.train_keypoints(database, "group")
    >>> api.predict(shared.with_atlas(demo.atlas), demo.patient).tables["regions"]["region"][0]
    'Upper_Parietal_L'
    """

    kind: ClassVar = "KeypointKDE model"
    features: DensityFeatures
    odds: LocalOdds | None = None

    def evidence(self, measured: Arrays, covariates: np.ndarray, focus: int | None = None) -> Evidence:
        evidence, odds = super().evidence(measured, covariates, focus), self.odds
        assert isinstance(evidence, KeypointEvidence)
        if odds is None:
            return evidence

        def draw() -> np.ndarray:
            calibration, classes = self.estimator.calibration, mapped_classes(len(self.label.classes))
            shown = classes.index(calibration.focus(evidence.scores) if focus is None else focus)
            tempering = self.calibration_for(measured, evidence.scores).slope / calibration.slope
            local = odds.of(self._nearby(measured, covariates), covariates)[shown]
            return self.features.on_grid(tempering * local, measured)

        return replace(evidence, draw=draw)

    def with_odds(
        self, examples: Examples, folds: Sequence[tuple[np.ndarray, np.ndarray]]
    ) -> "KeypointModel":
        """`folds` has some examples' positions, and the weights that were learned without them."""
        used = examples.at_most(_MOST_FOR_ODDS)
        held_out = {
            row: self._sums(examples.source[examples.rows[row]], examples.covariates[row], weights)
            for rows, weights in folds
            for row in np.intersect1d(rows, used)
        }
        return replace(self, odds=LocalOdds.fit(np.array([held_out[row] for row in used]), examples[used]))

    def with_odds_moved(self, scans: Sequence[Arrays], values: np.ndarray, covariates: np.ndarray) -> Self:
        if self.odds is None:
            return self
        nearby = np.array([self._nearby(*pair) for pair in zip(scans, covariates, strict=True)])
        targets = as_targets(values, len(self.label.classes))
        return replace(self, odds=self.odds.moved_to(nearby, targets, covariates))

    def _nearby(self, measured: Arrays, covariates: np.ndarray) -> np.ndarray:
        return self._sums(self.features.vector(measured), covariates, self.estimator.scorer.weights)

    def _sums(self, vector: np.ndarray, covariates: np.ndarray, weights: np.ndarray) -> np.ndarray:
        difference = np.nan_to_num(vector - self.estimator.adjustment.expected(covariates))
        classes = mapped_classes(len(self.label.classes))
        return np.array([self.features.nearby.sums(difference * weights[:, each]) for each in classes])

    def to_stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        (manifest, arrays), features = super().to_stored(), self.features
        arrays |= nest("reference", features.measurer.to_arrays()) | nest(
            "lattice", features.lattice.to_arrays()
        )
        if self.odds:
            arrays |= nest("odds", arrays_of(self.odds))
        if features.sample:
            arrays |= nest("averages/points", arrays_of(features.sample.index.points))
        return manifest | {"space": features.measurer.to_json()}, arrays

    @classmethod
    def from_stored(cls, manifest: dict[str, Any], arrays: Arrays) -> "KeypointModel":
        space, averages = (
            KeySpace.from_stored(manifest["space"], unnest("reference", arrays)),
            unnest("averages", arrays),
        )
        sample = KeypointSample.of(points_in(averages)) if averages else None
        features = DensityFeatures(
            space, sample, None, Lattice.from_arrays(space.grid, unnest("lattice", arrays))
        )
        estimator, odds = Estimator.from_arrays(unnest("estimator", arrays)), unnest("odds", arrays)
        return cls(*stored_parts(manifest, arrays), features, estimator, LocalOdds(**odds) if odds else None)
