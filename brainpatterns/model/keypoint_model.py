"""A KeypointKDE model: what a database has learned for one label, without anyone's keypoints."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from brainpatterns.atlas.atlas import Atlas
from brainpatterns.io.reading import VolumeSource
from brainpatterns.io.storage import Arrays, arrays_of, nest, unnest
from brainpatterns.keypoints.features import DensityFeatures, fitting_atlas
from brainpatterns.keypoints.fit import KeypointSample
from brainpatterns.keypoints.lattice import Lattice
from brainpatterns.keypoints.space import KeySpace, points_in
from brainpatterns.learning.estimator import Estimator
from brainpatterns.model.model import Model, stored_parts


@dataclass(frozen=True, eq=False)
class KeypointModel(Model):
    """It answers for new people as its database does, and holds only what many people add up to.

    Examples
    --------
    >>> shared, log = api.train_keypoints(database, "group")
    >>> api.predict(shared.with_atlas(demo.atlas), demo.patient).tables["keypoints"]["region"][0]
    'Upper_Parietal_L'
    """

    kind: ClassVar = "KeypointKDE model"
    features: DensityFeatures

    def with_atlas(self, atlas: VolumeSource | Atlas | None) -> "KeypointModel":
        """A copy that names the regions of keypoints. The atlas is not saved."""
        return replace(
            self, features=replace(self.features, atlas=fitting_atlas(self.features.measurer, atlas))
        )

    def to_stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        (manifest, arrays), features = super().to_stored(), self.features
        arrays |= nest("reference", features.measurer.to_arrays()) | nest(
            "lattice", features.lattice.to_arrays()
        )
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
        return cls(
            *stored_parts(manifest, arrays), features, Estimator.from_arrays(unnest("estimator", arrays))
        )
