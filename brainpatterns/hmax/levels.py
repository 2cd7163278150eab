"""What a scan is compared with controls on: its level at every node, in every region and in every lobe."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from brainpatterns.hmax.lattice import Lattice, local_peaks
from brainpatterns.hmax.measuring import HmaxMeasurer, OnLattice
from brainpatterns.hmax.space import Space
from brainpatterns.parallel.cache import digest
from brainpatterns.preprocess.brain import has_bright_core

_SPARED_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Levels:
    """A row of levels has the intensity of the nodes, the regions and the lobes, then any texture alike.

    A model of format 1 has no lobes, and weights each region's nodes by `node_weights` (2, nodes).
    """

    space: Space
    with_texture: bool
    node_weights: np.ndarray = field(default_factory=lambda: np.empty(0))

    @cached_property
    def lattice(self) -> Lattice:
        """Over the whole brain, whichever regions are chosen, so that the map has no holes."""
        lattice = self.space.lattice
        return lattice if self.node_weights.size else replace(lattice, mask=self.space.brain)

    @cached_property
    def lobes(self) -> dict[str, list[int]]:
        return {} if self.node_weights.size else self.space.atlas.lobes

    def measured_by(self, measurer: HmaxMeasurer) -> HmaxMeasurer:
        """The measurer, with "levels" added to what it takes."""
        nodes, voxels = self.lattice.voxels.reshape(-1, 3), np.indices(self.space.grid.shape)
        places = np.vstack([nodes, np.column_stack([self._means(axis) for axis in voxels])])
        return replace(
            measurer,
            settings=digest(measurer.settings, self.with_texture, self.node_weights),
            on_lattice={
                **measurer.on_lattice,
                "levels": OnLattice(self.of, np.tile(places, (self._count, 1))),
            },
        )

    def of(self, image: np.ndarray, shifts: np.ndarray | None = None) -> np.ndarray:
        lattice = self.lattice
        nodes = [lattice.means(image if lattice.usual is None else local_peaks(image))]
        nodes += [lattice.texture(image)] if self.with_texture else []
        if self.node_weights.size:
            means = [self.weighted_means(own, kind) for kind, own in enumerate(nodes)]
        else:
            means = [self._means(each) for each in (image, *map(lattice.interpolate, nodes[1:]))]
        return np.hstack([nodes, means]).astype(np.float32).ravel()

    def weighted_means(self, nodes: np.ndarray, kind: int) -> np.ndarray:
        return (
            self._means(self.lattice.interpolate(nodes * self.node_weights[kind])) / self.total_weights[kind]
        )

    @cached_property
    def total_weights(self) -> np.ndarray:
        return np.array([self._means(self.lattice.interpolate(each)) for each in self.node_weights])

    def split(self, rows: np.ndarray) -> list[np.ndarray]:
        """Views of the nodes, the regions and the lobes, each as (…, intensity or texture, places)."""
        return np.split(
            rows.reshape(*rows.shape[:-1], self._count, -1), np.cumsum(self._lengths)[:-1], axis=-1
        )

    def furthest(self, z: np.ndarray) -> np.ndarray:
        """Each row's largest |z| of intensity at a node that is mostly brain, and in a region."""
        nodes, regions, _ = (np.abs(np.nan_to_num(part[..., 0, :])) for part in self.split(z))
        return np.stack([(nodes * (self.lattice.filled > 0.5)).max(axis=-1), regions.max(axis=-1)], axis=-1)

    @property
    def kinds(self) -> np.ndarray:
        """A number that the places of one part of `split` share."""
        return np.repeat(np.arange(3 * self._count), self._lengths * self._count)

    @property
    def _count(self) -> int:
        return 1 + self.with_texture

    @cached_property
    def _lengths(self) -> list[int]:
        return [self.lattice.voxels.size // 3, len(self.space.regions), len(self.lobes)]

    def _means(self, image: np.ndarray) -> np.ndarray:
        groups = [*([label] for label in self.space.regions), *self.lobes.values()]
        return self.space.sums(image, groups) / self._sizes

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.r_[
            self.space.region_sizes, self.space.sums(self.space.atlas.labels.array != 0, self.lobes.values())
        ]

    @property
    def is_scaled_to_spared(self) -> bool:
        return self.lattice.usual is not None and not self.space.normalisers

    @property
    def reference(self) -> str:
        """What the levels are relative to, in words."""
        if self.space.normalisers:
            return self.space.atlas.summary(self.space.normalisers)
        return "spared tissue" if self.is_scaled_to_spared else "the whole brain"

    def spared(self, rows: np.ndarray, usual: np.ndarray) -> np.ndarray:
        """The level of the tissue that disease has spared, relative to the `usual` nodes, for each row.

        Scaled to its mean, a brain that has lost uptake in some regions seems to have gained it in the rest.
        The level is no further from the median than the other tail, so a hot spot does not pass for it.
        """
        bright = self.lattice.bright_nodes.ravel()
        ratios = self.split(rows)[0][..., 0, bright] / usual[..., bright]
        low, middle, high = np.nanquantile(ratios, [_SPARED_SHARE, 0.5, 1 - _SPARED_SHARE], axis=-1)
        return middle + np.minimum(high - middle, middle - low) * (-1 if self._disease_raises else 1)

    @cached_property
    def _disease_raises(self) -> bool:
        """As it does the tracers that a healthy cortex leaves dark, such as amyloid's."""
        target = self.space.reference.target
        return has_bright_core(target.mean, target.brain)
