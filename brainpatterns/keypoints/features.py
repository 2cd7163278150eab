"""The features that KeypointKDE models learn from, and where their evidence lies."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import ClassVar, Self

import numpy as np
from scipy import ndimage

from brainpatterns import options
from brainpatterns.atlas.atlas import Atlas, read_atlas
from brainpatterns.atlas.blocks import stand_in_atlas
from brainpatterns.cohort.labels import Label
from brainpatterns.errors import InputError
from brainpatterns.geometry.resample import resample
from brainpatterns.geometry.volume import Grid, Volume
from brainpatterns.io.reading import VolumeSource
from brainpatterns.io.storage import Arrays
from brainpatterns.keypoints.counts import MemberLists, Selection, neighbour_lists, neighbour_table
from brainpatterns.keypoints.evidence import KeypointEvidence, region_columns, spread
from brainpatterns.keypoints.fit import KeypointSample
from brainpatterns.keypoints.lattice import Lattice
from brainpatterns.keypoints.nearby import Nearby
from brainpatterns.keypoints.significance import NeighbourPool
from brainpatterns.keypoints.space import KeySpace, points_in
from brainpatterns.learning.estimator import Terms
from brainpatterns.preprocess.alignment import Placement
from brainpatterns.preprocess.measuring import placement_of
from brainpatterns.preprocess.quality import quality_row
from brainpatterns.preprocess.recipe import Recipe
from brainpatterns.preprocess.reference import check_atlas_fits
from brainpatterns.preprocess.unseen import Unseen
from brainpatterns.tables import Table, descending

_FINE_MM = 5.0
_MAP_MM = 2.0
_MAP_MARGIN_MM = 10.0
_PRIOR_NEIGHBOURS = 5.0  # of each class at every voxel, which pulls weak evidence back to 0.5


@dataclass(frozen=True, eq=False)
class InKeySpace:
    """What both kinds of KeypointKDE features have.

    `sample` checks the position of whatever comes with no scan to check. `atlas` names regions, which
    are otherwise lobes or blocks. `lattice` is the default method's, and shows where keypoints lie.
    """

    module: ClassVar = "KeypointKDE"
    is_amount: ClassVar = False
    measurer: KeySpace
    sample: KeypointSample | None
    atlas: Atlas | None
    lattice: Lattice

    @cached_property
    def grid(self) -> Grid:
        return Grid.covering(self.lattice.positions, _MAP_MM, _MAP_MARGIN_MM)

    @cached_property
    def brain(self) -> np.ndarray:
        if self.recipe.reference:
            return self.recipe.reference.brain_mask(self.grid)
        nodes = np.zeros(self.grid.shape, bool)
        nodes[tuple(self.grid.to_voxels(self.lattice.positions).round().astype(int).T)] = True
        return ndimage.maximum_filter(nodes, 5)

    @cached_property
    def regions(self) -> Atlas:
        return self.atlas or stand_in_atlas(Volume(self.brain, self.grid.affine), self.measurer.placed)

    def with_atlas(self, source: VolumeSource | Atlas | None) -> Self:
        return replace(self, atlas=fitting_atlas(self.measurer, source))

    @property
    def recipe(self) -> Recipe:
        return self.measurer.recipe

    @property
    def is_standardised(self) -> bool:
        return False

    def placement(self, measured: Arrays, name: str) -> Placement:
        """Where the scan lies. Raises MisfitError if its keypoints are out of place."""
        placement = placement_of(measured, self.is_standardised)
        if "weak" in measured:
            return placement
        if self.sample is None:
            raise InputError(
                f"{name} is a .key file, but this model was trained on scans, which have about ten times as "
                "many keypoints. Give the scan itself, or use the database."
            )
        # Without the scan, or against another program's keypoints, only they can show a misfit.
        fit = self.sample.check(points_in(measured), name)
        if "key_space" in measured or not self.recipe.reference:
            return placement_of({**measured, "fit": np.array(fit)})
        return placement

    def quality(self, measured: Arrays) -> np.ndarray:
        """Of the image, if that is standardised. Otherwise all that matters is what its keypoints show."""
        if self.is_standardised:
            return measured["quality"]
        points = points_in(measured)
        shown = np.log(len(points) / (1 - Unseen(measured["cuts"]).share))
        fine, bright = (points.scale < _FINE_MM).mean(), points.is_maximum.mean()
        return quality_row({"keypoints": shown, "fine_keypoints": fine, "bright_keypoints": bright})

    def region_table(self, by_region: np.ndarray, field: np.ndarray) -> Table:
        table = region_columns(self.regions) | {"evidence": by_region.tolist()}
        return descending(
            {name: cells if by_region[-1] else cells[:-1] for name, cells in table.items()}, "evidence"
        )


@dataclass(frozen=True, eq=False)
class DensityFeatures(InKeySpace):
    """The default: the density of keypoints and their shapes on a lattice."""

    @property
    def is_standardised(self) -> bool:
        return self.lattice.with_weak and self.recipe.standard is not None

    @cached_property
    def nearby(self) -> Nearby:
        return Nearby(self.lattice)

    def on_grid(self, nearby: np.ndarray, measured: Arrays) -> np.ndarray:
        """Values on `nearby`'s grid as a field, which is 0 beyond the brain that the scan shows."""
        coarse = Volume(nearby.reshape(self.nearby.grid.shape), self.nearby.grid.affine)
        return resample(coarse, self.grid).array * (self.brain & ~Unseen(measured["cuts"]).on(self.grid))

    def vector(self, measured: Arrays) -> np.ndarray:
        compact = self.measurer.compact(measured, self.lattice.with_weak)
        return self.lattice.features(compact, Unseen(measured["cuts"]))

    def evidence(self, measured: Arrays, take_apart: Callable[[np.ndarray], Terms]) -> KeypointEvidence:
        """Its field is the part of the score around each voxel. A model of classes makes odds of that."""
        vector, compact = self.vector(measured), self.measurer.compact(measured, self.lattice.with_weak)
        whole = take_apart(vector)
        terms, position = self.lattice.attribute(compact, whole.weights, whole.expected)

        def draw() -> np.ndarray:
            return self.on_grid(
                self.nearby.sums(whole.weights * np.nan_to_num(vector - whole.expected)), measured
            )

        return KeypointEvidence(
            whole.scores, terms, whole.baseline, position, points_in(measured), draw, self.regions
        )


@dataclass(frozen=True, eq=False)
class CountFeatures(InKeySpace):
    """As published: the one feature Γ, from the neighbours of a scan's keypoints in a database."""

    members: MemberLists
    pool: NeighbourPool
    selection: Selection
    label: Label

    def evidence(self, measured: Arrays, take_apart: Callable[[np.ndarray], Terms]) -> KeypointEvidence:
        """A database's own scan comes with its row as "member", which spares a search."""
        database, points = self.members.database, points_in(measured)
        if "member" in measured:
            lists = self.members.of(int(measured["member"]), self.pool.eligible)
        else:
            lists = neighbour_lists(database, points, self.pool.eligible, self.members.run.cores)
        found = self.pool.bandwidths(lists)
        chosen, whole = self.selection.mask(found), take_apart(np.array([self.selection.score(found)]))
        # Sharing the threshold among the keypoints takes the lean towards the larger class out of each.
        threshold = whole.baseline - float(whole.weights @ whole.expected)
        terms = chosen * (whole.weights[0] * found.margin + threshold / max(chosen.sum(), 1))

        def draw() -> np.ndarray:
            """The log-odds of p(C | F, x), the positive share of the counted neighbours around each voxel."""
            totals, counts = (
                np.array(self.pool.totals),
                np.column_stack([found.k - found.positives, found.positives]),
            )
            masses = chosen[:, None] * counts * (totals.mean() / totals)
            negative, positive = spread(masses, points.position, points.scale, self.grid) + _PRIOR_NEIGHBOURS
            return np.log(positive / negative)

        baseline, table = (
            0.0 if chosen.any() else threshold,
            partial(neighbour_table, database, self.label, self.pool, lists),
        )
        return KeypointEvidence(
            whole.scores, terms, baseline, points.position, points, draw, self.regions, table
        )


def fitting_atlas(space: KeySpace, source: VolumeSource | Atlas | None) -> Atlas | None:
    """The atlas, once it is known to lie on the cohort's brain."""
    if source is None:
        return None
    atlas = read_atlas(source)
    if space.reference is None:
        raise InputError(
            f"The database has no reference image, so nothing shows that {atlas.labels.name} fits it. "
            f"Build it again with one ({options.REFERENCE}), or leave the atlas out."
        )
    check_atlas_fits(space.reference, atlas.labels)
    return atlas
