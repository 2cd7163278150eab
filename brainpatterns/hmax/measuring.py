"""The per-scan work of BrainHMAX."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from brainpatterns.geometry.volume import Volume
from brainpatterns.hmax.space import Space
from brainpatterns.io.reading import VolumeSource
from brainpatterns.io.storage import Arrays
from brainpatterns.parallel.cache import digest
from brainpatterns.preprocess.alignment import Placement
from brainpatterns.preprocess.measuring import placement_arrays
from brainpatterns.preprocess.recipe import Reading
from brainpatterns.preprocess.thumbnail import Thumbnails
from brainpatterns.preprocess.warp import Warp

# Called with a normalised image and a number of threads.
Extractor: TypeAlias = Callable[[np.ndarray, int], np.ndarray]


class OnLattice(NamedTuple):
    """`extract` takes what `Lattice.features` does. `voxels` are the places of its features."""

    extract: Callable[[np.ndarray, np.ndarray | None], np.ndarray]
    voxels: np.ndarray


@dataclass(frozen=True, eq=False)
class HmaxMeasurer:
    """Prepares a scan and takes each kind of features. `settings` holds whatever else decides them.

    Those `on_lattice` are of the standardised scan, and NaN where it does not show the brain. The
    `published` ones are of the scan as it came.
    """

    space: Space
    settings: str
    on_lattice: Mapping[str, OnLattice] = field(default_factory=dict)
    published: Mapping[str, Extractor] = field(default_factory=dict)

    @cached_property
    def key(self) -> str:
        names = sorted([*self.on_lattice, *self.published])
        return digest(self.space.to_json(), self.space.to_arrays(), names, self.settings)

    @cached_property
    def thumbnails(self) -> Thumbnails:
        return Thumbnails(self.space.reference)

    def measure(self, source: VolumeSource, reading: Reading, threads: int) -> Arrays:
        space, recipe = self.space, self.space.recipe
        placement = recipe.prepare(source, reading)
        image = space.image(placement)
        arrays = placement_arrays(placement) | {
            "thumbnail": self.thumbnails.of(Volume(image, space.grid.affine)),
            "fingerprint": np.array(digest(image)[:16]),
        }
        arrays |= {name: extract(image, threads) for name, extract in self.published.items()}
        if recipe.standard is None:
            return arrays | self._lattice_features(image, None, placement)
        own, copy = recipe.standardised(placement, reading)
        for prefix, each in (("", own), ("copy/", copy)):
            if each and self.on_lattice:
                warped = each.warp.applied(each.image, space.reference.shown) if each.warp else each.image
                features = self._lattice_features(space.image(placement, warped), each.warp, placement)
                arrays |= {prefix + name: array for name, array in features.items()}
        return arrays | own.to_arrays()

    def _lattice_features(
        self, image: np.ndarray, warp: Warp | None, placement: Placement
    ) -> dict[str, np.ndarray]:
        grid, unseen = self.space.grid, placement.unseen
        shifts, features = warp.on(grid) if warp else None, {}
        for name, (extract, voxels) in self.on_lattice.items():
            found = extract(image, shifts)
            features[name] = unseen.blanked(found, grid.to_world(voxels)) if unseen.share else found
        return features
