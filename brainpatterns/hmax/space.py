"""Where BrainHMAX works: a 2 mm grid over the reference, with the atlas and the chosen regions on it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from brainpatterns.atlas.atlas import Atlas
from brainpatterns.atlas.blocks import stand_in_atlas
from brainpatterns.atlas.naming import ELSEWHERE
from brainpatterns.errors import InputError, MisfitError
from brainpatterns.geometry.resample import resample
from brainpatterns.geometry.volume import Grid, Volume
from brainpatterns.hmax.gabor import VOXEL_MM
from brainpatterns.hmax.lattice import Lattice, local_peaks
from brainpatterns.io.storage import Arrays, nest, unnest
from brainpatterns.preprocess.alignment import Placement
from brainpatterns.preprocess.recipe import Recipe
from brainpatterns.preprocess.reference import Reference, check_atlas_fits
from brainpatterns.preprocess.standards import EmissionStandard
from brainpatterns.tables import peaks_of
from brainpatterns.text import listing


@dataclass(frozen=True, eq=False)
class Space:
    """`regions` are the labels to look in, and `normalisers` those whose mean is 1 (none: the brain's)."""

    recipe: Recipe
    atlas: Atlas
    regions: list[int]
    normalisers: list[int]

    @classmethod
    def fit(
        cls,
        recipe: Recipe,
        atlas: Atlas | None,
        regions: Sequence[str] = (),
        normalise_to: Sequence[str] = (),
    ) -> tuple["Space", list[str]]:
        """Lay an atlas on the reference, or else lobes or blocks. Also returns notes on the regions lost."""
        reference = recipe.reference
        assert reference is not None
        shown = Volume(reference.shown, reference.template.affine)
        grid = Grid.covering(shown.grid.to_world(np.argwhere(shown.array)), VOXEL_MM)
        if atlas is None:
            atlas = stand_in_atlas(Volume(reference.brain_mask(grid), grid.affine))
        else:
            check_atlas_fits(reference, atlas.labels)
        labels = atlas.on_grid(grid)[0].labels.array * (resample(shown, grid).array > 0.5)
        present = set(np.unique(labels).tolist())
        names = {label: name for label, name in atlas.names.items() if label in present}
        wanted = atlas.select(regions) if regions else list(atlas.names)
        normalisers = atlas.select(normalise_to)
        for asked in (wanted, normalisers):
            if asked and not present.intersection(asked):
                missed = listing([atlas.names[label] for label in asked])
                raise InputError(f"The scans do not cover {missed}. Choose other regions.")
        lost = [atlas.names[label] for label in wanted if label not in present]
        placed = Atlas(Volume(labels.astype(np.int32), grid.affine, "the atlas"), names, atlas.scheme)
        space = cls(recipe, placed, sorted(present.intersection(wanted)), normalisers)
        return space, [f"Regions lost at 2 mm or outside the scans: {listing(lost, 50)}."] if lost else []

    def named_by(self, atlas: Atlas) -> "Space":
        """The same voxels under another atlas's names. Each counts for the region that it is in or near."""
        check_atlas_fits(self.reference, atlas.labels)
        labels, elsewhere = np.zeros(self.grid.shape, np.int32), max(atlas.names) + 1
        near = atlas.label_near(self.grid.to_world(np.argwhere(self.mask)))
        labels[self.mask] = np.where(near, near, elsewhere)
        present, names = np.unique(labels[self.mask]).tolist(), atlas.names | {elsewhere: ELSEWHERE}
        placed = Volume(labels, self.grid.affine, atlas.labels.name)
        return Space(self.recipe, Atlas(placed, {n: names[n] for n in present}, atlas.scheme), present, [])

    @property
    def reference(self) -> Reference:
        assert self.recipe.reference is not None
        return self.recipe.reference

    @property
    def grid(self) -> Grid:
        return self.atlas.labels.grid

    @cached_property
    def brain(self) -> np.ndarray:
        return self.reference.brain_mask(self.grid)

    @cached_property
    def mask(self) -> np.ndarray:
        return np.ascontiguousarray(np.isin(self.atlas.labels.array, self.regions))

    @cached_property
    def lattice(self) -> Lattice:
        midline, standard = round(np.nonzero(self.brain)[0].mean()), self.recipe.standard
        warped = standard is not None and standard.warps
        levelling = self._on_grid(self.reference.middle_depth) > 0.5 if warped else self.brain
        return Lattice(self.mask, midline, None if self.normalisers else levelling, warped, self._usual)

    @property
    def _usual(self) -> np.ndarray | None:
        if not isinstance(self.recipe.standard, EmissionStandard):
            return None
        mean = self._on_grid(self.reference.target.mean.array)
        return local_peaks(mean / mean[self._normalising].mean())

    def _on_grid(self, of_reference: np.ndarray) -> np.ndarray:
        return resample(Volume(of_reference, self.reference.template.affine), self.grid).array

    @property
    def region_names(self) -> list[str]:
        return [self.atlas.names[label] for label in self.regions]

    @cached_property
    def _region_of(self) -> np.ndarray:
        return np.searchsorted(self.regions, self.atlas.labels.array[self.mask])

    @cached_property
    def region_sizes(self) -> np.ndarray:
        return np.bincount(self._region_of)

    def sums(self, image: np.ndarray, groups: Iterable[list[int]]) -> np.ndarray:
        """An image's sum over each group of the atlas's labels, whether or not they are chosen."""
        voxels, labels, index = self._labelled
        by_label = dict(zip(labels, np.bincount(index, image.take(voxels)).tolist(), strict=True))
        return np.array([sum(map(by_label.__getitem__, group)) for group in groups])

    @cached_property
    def _labelled(self) -> tuple[np.ndarray, list[int], np.ndarray]:
        voxels = np.flatnonzero(self.atlas.labels.array)
        labels, index = np.unique(self.atlas.labels.array.take(voxels), return_inverse=True)
        return voxels, labels.tolist(), index

    def region_sums(self, image: np.ndarray) -> np.ndarray:
        return self.sums(image, ([label] for label in self.regions))

    def region_peaks(self, image: np.ndarray) -> np.ndarray:
        """Where each region's strongest value of its own overall sign lies, in millimetres."""
        peaks = np.flatnonzero(self.mask)[peaks_of(image[self.mask], self._region_of)]
        return self.grid.to_world(np.column_stack(np.unravel_index(peaks, self.grid.shape)))

    def image(self, placement: Placement, standardised: Volume | None = None) -> np.ndarray:
        """A scan on the grid, as it came or standardised: normalised, and blank beyond the brain's edge."""
        if standardised is None:
            placed, seen = placement.whole_on(self.grid, self.reference)
        else:
            placed, seen = resample(standardised, self.grid), ~placement.unseen.on(self.grid)
        level = placed.array[self._normalising].mean(dtype=float) if np.any(seen & self._normalising) else 0.0
        if not level > 0:
            raise MisfitError(
                f"{placement.scan.name} has no positive signal where its intensity is normalised. "
                "Use a scan in intensity units that covers that region."
            )
        return np.ascontiguousarray(placed.array * (self._shown / np.float32(level)))

    @cached_property
    def _shown(self) -> np.ndarray:
        return (self._on_grid(self.reference.shown) > 0.5).astype(np.float32)

    @cached_property
    def _normalising(self) -> np.ndarray:
        return np.isin(self.atlas.labels.array, self.normalisers) if self.normalisers else self.brain

    def to_json(self) -> dict[str, Any]:
        return {
            "names": list(self.atlas.names.items()),
            "scheme": self.atlas.scheme,
            "regions": self.regions,
            "normalisers": self.normalisers,
            "recipe": self.recipe.to_json(),
        }

    def to_arrays(self) -> dict[str, np.ndarray]:
        atlas = {"atlas": self.atlas.labels.array, "affine": self.grid.affine}
        return atlas | nest("reference", self.recipe.to_arrays())

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any], arrays: Arrays) -> "Space":
        atlas = Atlas(
            Volume(arrays["atlas"], arrays["affine"], "the atlas"), dict(stored["names"]), stored["scheme"]
        )
        recipe = Recipe.from_stored(stored["recipe"], unnest("reference", arrays))
        return cls(recipe, atlas, stored["regions"], stored["normalisers"])
