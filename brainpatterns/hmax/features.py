"""The features that BrainHMAX models learn from, and where their evidence lies."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from brainpatterns.geometry.volume import Grid
from brainpatterns.hmax.measuring import HmaxMeasurer, OnLattice
from brainpatterns.hmax.space import Space
from brainpatterns.hmax.templates import Templates, spread_around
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

    `templates` has columns for the templates or lattice nodes at `voxels`.
    """

    space: Space
    scores: np.ndarray
    terms: np.ndarray
    baseline: float
    draw: Callable[[], np.ndarray]
    voxels: np.ndarray
    templates: dict[str, np.ndarray]

    @cached_property
    def field(self) -> np.ndarray:
        return self.draw()

    @property
    def by_region(self) -> np.ndarray:
        return self.space.region_sums(self.field)

    def tables(self, placement: Placement) -> dict[str, Table]:
        regions = {"evidence": self.by_region}
        return place_tables(self.space, placement, self.field, regions, self.voxels, self.templates)


def place_tables(
    space: Space,
    placement: Placement,
    image: np.ndarray,
    by_region: dict[str, np.ndarray],
    voxels: np.ndarray,
    by_template: dict[str, np.ndarray],
) -> dict[str, Table]:
    """The tables of regions and of templates, with their places in the scan, by their first columns."""

    def table(names: list[str], columns: dict[str, np.ndarray], places: np.ndarray) -> Table:
        listed = {name: column.tolist() for name, column in columns.items()}
        return strongest_first(
            {"region": names} | listed | coordinates(placement.scan_points(places)), next(iter(columns))
        )

    places = space.grid.to_world(voxels)
    return {
        "regions": table(space.region_names, by_region, space.region_peaks(image)),
        "templates": table(space.atlas.region_at(places), by_template, places),
    }


@dataclass(frozen=True, eq=False)
class InSpace:
    """What every kind of BrainHMAX features has."""

    module: ClassVar = "BrainHMAX"
    is_amount: ClassVar = True
    space: Space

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
        terms = lattice.by_block(whole.weights * difference)
        templates = {
            "evidence": terms.sum(axis=0).ravel(),
            "score": lattice.by_node(difference)[:, 0].ravel(),
        }
        draw, voxels = partial(lattice.spread, terms), lattice.voxels.reshape(-1, 3)
        return HmaxEvidence(self.space, whole.scores, terms.ravel(), whole.baseline, draw, voxels, templates)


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
        return HmaxEvidence(self.space, whole.scores, terms, whole.baseline, draw, centres, templates)


@dataclass(frozen=True, eq=False)
class LevelFeatures(InSpace):
    """What a model of controls compares: intensity and texture at every node of the lattice."""

    @cached_property
    def measurer(self) -> HmaxMeasurer:
        lattice = self.space.lattice
        return HmaxMeasurer(
            self.space, "levels", {"features": OnLattice(lattice.levels, lattice.level_voxels)}
        )
