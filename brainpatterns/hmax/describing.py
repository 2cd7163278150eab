"""The per-scan work of BrainHMAX."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from brainpatterns.hmax.space import Space
from brainpatterns.io.reading import VolumeSource
from brainpatterns.io.storage import Arrays
from brainpatterns.parallel.cache import digest
from brainpatterns.preprocess.alignment import place
from brainpatterns.preprocess.measuring import Reading, placement_arrays

# Called with a normalised image and a number of threads.
Extractor: TypeAlias = Callable[[np.ndarray, int], np.ndarray]


@dataclass(frozen=True, eq=False)
class HmaxDescriber:
    """Places a scan and runs each extractor on it. `settings` holds whatever else decides their results."""

    space: Space
    extractors: Mapping[str, Extractor]
    settings: str

    @cached_property
    def key(self) -> str:
        return digest(self.space.to_json(), self.space.to_arrays(), sorted(self.extractors), self.settings)

    def describe(self, source: VolumeSource, reading: Reading, threads: int) -> Arrays:
        placement = place(reading.volume(source), self.space.reference, reading.transform)
        image = self.space.image(placement)
        features = {name: extract(image, threads) for name, extract in self.extractors.items()}
        return placement_arrays(placement) | features | {"fingerprint": np.array(digest(image)[:16])}
