"""The features that BrainHMAX models learn from, and where their evidence lies."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import ClassVar, Self

import numpy as np

from brainpatterns.atlas.atlas import Atlas, read_atlas
from brainpatterns.atlas.naming import readable
from brainpatterns.geometry.volume import Grid
from brainpatterns.hmax.measuring import HmaxMeasurer, OnLattice
from brainpatterns.hmax.space import Space
from brainpatterns.hmax.templates import Templates, spread_around
from brainpatterns.io.reading import VolumeSource
from brainpatterns.io.storage import Arrays, arrays_of
from brainpatterns.learning.estimator import Terms
from brainpatterns.parallel.cache import digest
from brainpatterns.preprocess.alignment import Placement
from brainpatterns.preprocess.measuring import placement_of
from brainpatterns.preprocess.quality import quality_row
from brainpatterns.preprocess.recipe import Recipe
from brainpatterns.tables import Table, coordinates, descending, strongest_first


@dataclass(frozen=True, eq=False)
class HmaxEvidence:
    """`terms` and `baseline` add up to the score. `draw` shares the terms among the voxels.

    `templates` has columns for the templates or lattice nodes at `voxels`. `compared` has more for the tables
    of regions and lobes, if the model has controls.
    """

    space: Space
    scores: np.ndarray
    terms: np.ndarray
    baseline: float
    draw: Callable[[], np.ndarray]
    voxels: np.ndarray
    templates: dict[str, np.ndarray]
    compared: dict[str, Table] = field(default_factory=dict)

    @cached_property
    def field(self) -> np.ndarray:
        return self.draw()

    @property
    def by_region(self) -> np.ndarray:
        return self.space.region_sums(self.field)

    def tables(self, placement: Placement) -> dict[str, Table]:
        space, lobes = self.space, self.space.atlas.lobes
        evidence = {"regions": self.by_region, "lobes": space.sums(self.field, lobes.values())}
        tables = {
            name: self.compared.get(name, {}) | {"evidence": each.tolist()} for name, each in evidence.items()
        }
        tables["templates"] = {name: column.tolist() for name, column in self.templates.items()}
        return place_tables(space, placement, self.field, self.voxels, tables, "evidence")


def place_tables(
    space: Space,
    placement: Placement,
    image: np.ndarray,
    voxels: np.ndarray,
    columns: dict[str, Table],
    by: str,
) -> dict[str, Table]:
    """Add names and places in the scan to the `columns` of regions, lobes, and templates at `voxels`."""

    def named(regions: list[str]) -> Table:
        return {"region": regions, "name": [*map(readable, regions)]}

    places, lobes = space.grid.to_world(voxels), list(space.atlas.lobes)
    peaks, centres = (
        coordinates(placement.scan_points(each)) for each in (space.region_peaks(image), places)
    )
    tables = {
        "regions": named(space.region_names) | columns["regions"] | peaks,
        "lobes": named(lobes) | columns["lobes"],
        "templates": {"region": space.atlas.region_at(places)} | columns["templates"] | centres,
    }
    return {name: strongest_first(table, by) for name, table in tables.items() if table[by]}


@dataclass(frozen=True, eq=False)
class InSpace:
    """What every kind of BrainHMAX features has, and all that a model of controls needs.

    `renamed` is the space under another atlas, for a scan's tables.
    """

    module: ClassVar = "BrainHMAX"
    is_amount: ClassVar = True
    space: Space
    renamed: Space | None = field(default=None, kw_only=True)

    @cached_property
    def measurer(self) -> HmaxMeasurer:
        return HmaxMeasurer(self.space, "")

    @property
    def named(self) -> Space:
        return self.renamed or self.space

    @property
    def regions(self) -> Atlas:
        return self.named.atlas

    def with_atlas(self, source: VolumeSource | Atlas | None) -> Self:
        return replace(self, renamed=None if source is None else self.space.named_by(read_atlas(source)))

    @property
    def recipe(self) -> Recipe:
        return self.space.recipe

    @property
    def is_standardised(self) -> bool:
        return self.recipe.standard is not None

    @property
    def grid(self) -> Grid:
        return self.space.grid

    def placement(self, measured: Arrays, name: str) -> Placement:
        return placement_of(measured, self.is_standardised)

    def quality(self, measured: Arrays) -> np.ndarray:
        return measured["quality"] if self.recipe.standard else quality_row({})

    def region_table(self, by_region: np.ndarray, field: np.ndarray) -> Table:
        millilitres = self.space.region_sizes * self.grid.spacing.prod() / 1000
        table: Table = {
            "region": self.space.region_names,
            "name": [*map(readable, self.space.region_names)],
            "evidence": by_region.tolist(),
            "per mL": (by_region / millilitres).tolist(),
        }
        return descending(table | coordinates(self.space.region_peaks(field)), "evidence")


@dataclass(frozen=True, eq=False)
class LatticeFeatures(InSpace):
    """The default: the signed match with the cohort's mean at every node of the lattice."""

    @cached_property
    def measurer(self) -> HmaxMeasurer:
        lattice = self.space.lattice
        return HmaxMeasurer(
            self.space, "lattice", {"features": OnLattice(lattice.features, lattice.feature_voxels)}
        )

    def evidence(self, measured: Arrays, take_apart: Callable[[np.ndarray], Terms]) -> HmaxEvidence:
        lattice, whole = self.space.lattice, take_apart(measured["features"])
        difference = np.nan_to_num(measured["features"] - whole.expected)
        terms = lattice.by_block(whole.weights * difference, measured["features"])
        templates = {
            "evidence": terms.sum(axis=0).ravel(),
            "score": lattice.by_node(difference)[:, 0].ravel(),
        }
        draw, voxels = partial(lattice.spread, terms), lattice.voxels.reshape(-1, 3)
        return HmaxEvidence(self.named, whole.scores, terms.ravel(), whole.baseline, draw, voxels, templates)


@dataclass(frozen=True, eq=False)
class TemplateFeatures(InSpace):
    """As published: each template's C2 score."""

    templates: Templates

    @property
    def is_standardised(self) -> bool:
        return False

    @cached_property
    def measurer(self) -> HmaxMeasurer:
        return HmaxMeasurer(
            self.space, digest(arrays_of(self.templates)), published={"features": self.templates.c2}
        )

    def evidence(self, measured: Arrays, take_apart: Callable[[np.ndarray], Terms]) -> HmaxEvidence:
        whole, centres = take_apart(measured["features"]), self.templates.centres
        terms = whole.weights * (measured["features"] - whole.expected)
        draw = partial(spread_around, centres, terms, self.space.atlas.labels.array)
        templates = {"evidence": terms, "score": measured["features"]}
        return HmaxEvidence(self.named, whole.scores, terms, whole.baseline, draw, centres, templates)
