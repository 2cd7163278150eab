"""The per-scan work of BrainHMAX."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np

from brainpatterns.geometry.volume import Volume
from brainpatterns.hmax.space import Space
from brainpatterns.io.reading import VolumeSource
from brainpatterns.io.storage import Arrays
from brainpatterns.parallel.cache import digest
from brainpatterns.preprocess.measuring import placement_arrays
from brainpatterns.preprocess.recipe import Reading
from brainpatterns.preprocess.thumbnail import Thumbnails

# Called with a normalised image and a number of threads.
Extractor: TypeAlias = Callable[[np.ndarray, int], np.ndarray]


@dataclass(frozen=True, eq=False)
class HmaxMeasurer:
    """Prepares a scan and runs each extractor on it. `settings` holds whatever else decides their results.

    An extractor that has its features' `voxels` gives NaN where the scan does not show the brain.
    """

    space: Space
    extractors: Mapping[str, Extractor]
    settings: str = ""
    voxels: Mapping[str, np.ndarray] = field(default_factory=dict)

    @cached_property
    def key(self) -> str:
        return digest(self.space.to_json(), self.space.to_arrays(), sorted(self.extractors), self.settings)

    @cached_property
    def thumbnails(self) -> Thumbnails:
        return Thumbnails(self.space.reference)

    def measure(self, source: VolumeSource, reading: Reading, threads: int) -> Arrays:
        placement = self.space.recipe.prepare(source, reading)
        image = self.space.image(placement)
        features = {name: extract(image, threads) for name, extract in self.extractors.items()}
        for name, voxels in self.voxels.items() if placement.unseen.share else ():
            features[name] = placement.unseen.blanked(features[name], self.space.grid.to_world(voxels))
        thumbnail = self.thumbnails.of(Volume(image, self.space.grid.affine))
        return (
            placement_arrays(placement)
            | features
            | {"thumbnail": thumbnail, "fingerprint": np.array(digest(image)[:16])}
        )
