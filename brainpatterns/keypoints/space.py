"""Where a database's keypoints are found, and the per-scan work of finding them."""

import operator
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from brainpatterns import options
from brainpatterns.errors import InputError, MisfitError
from brainpatterns.geometry.resample import resample, sample
from brainpatterns.geometry.volume import Grid, Volume
from brainpatterns.io.reading import VolumeSource
from brainpatterns.io.storage import Arrays, arrays_of, nest, unnest
from brainpatterns.keypoints.keyfile import KeyFile, read_key_file
from brainpatterns.keypoints.neighbours import Points
from brainpatterns.keypoints.sift.compact import COMPACT, compact_described, voxels_of
from brainpatterns.keypoints.sift.extraction import extract_all, extract_keypoints
from brainpatterns.keypoints.sift.points import Keypoints
from brainpatterns.keypoints.weak import weak_keypoints
from brainpatterns.parallel.cache import digest
from brainpatterns.preprocess.alignment import Placement
from brainpatterns.preprocess.measuring import placement_arrays
from brainpatterns.preprocess.recipe import Reading, Recipe
from brainpatterns.preprocess.reference import Reference
from brainpatterns.preprocess.thumbnail import Thumbnails
from brainpatterns.preprocess.unseen import Unseen, filled

FEWEST_KEYPOINTS = 20
_SURFACE = 0.45  # the reference's depth, half a millimetre outside its brain


def is_key_file(source: object) -> bool:
    return isinstance(source, str | Path) and Path(source).suffix.lower() == ".key"


def points_in(measured: Arrays) -> Points:
    return Points(**unnest("points", measured))


@dataclass(frozen=True, eq=False)
class KeySpace:
    """
    Attributes
    ----------
    grid
        The voxels that scans are resampled to and searched on.
    key_grid
        The grid of the images behind the `.key` files that it takes, if it takes any.
    key_kind
        The coordinate space and zoom of the `.key` files that it was imported from, if it was.
    placed
        Whether `grid` is known to lie in the scans' world. Voxel coordinates alone do not tell.
    scan_spacing
        The voxel size of the scans that it was built from, or 0. Finer scans are brought down to it.
    """

    grid: Grid
    key_grid: Grid | None
    recipe: Recipe
    key_kind: tuple[str, float] | None = None
    placed: bool = True
    scan_spacing: float = 0.0

    @property
    def reference(self) -> Reference | None:
        return self.recipe.reference

    @property
    def from_scans(self) -> bool:
        """Only then does each subject have weak keypoints and a thumbnail."""
        return self.key_kind is None

    @cached_property
    def thumbnails(self) -> Thumbnails | None:
        return Thumbnails(self.reference) if self.reference and self.from_scans else None

    @cached_property
    def key(self) -> str:
        return digest(self.to_json(), self.to_arrays())

    def measure(self, source: VolumeSource, reading: Reading, threads: int) -> Arrays:
        """The arrays "points/…" of the scan as it came. A space made from scans adds "weak" and more."""
        if is_key_file(source):
            if reading.transform is not None:
                raise InputError(f"A transform cannot be applied to {source}. Give the scan itself.")
            return self._measure_keys(read_key_file(str(source)))
        if not self.placed:
            raise InputError(
                f"{self.recipe.read(source, reading).name} cannot be placed: the database has only "
                "voxel coordinates. "
                f"Build it again with a reference image ({options.REFERENCE}) on the grid of its .key files."
            )
        placement = self.recipe.prepare(source, reading)
        parts = [
            partial(self._as_it_came, placement, threads),
            partial(self._standardised, placement, reading),
        ]
        with ThreadPoolExecutor(min(threads, 2)) as pool:
            plain, standardised = pool.map(operator.call, parts)
        return plain | standardised

    def _as_it_came(self, placement: Placement, threads: int) -> dict[str, np.ndarray]:
        placed, unseen = self.at_own_resolution(placement), placement.unseen
        if self.reference:
            placed = filled(placed, unseen.on(placed.grid), self.reference.target)
        searched, arrays = resample(placed, self.grid), {}
        if (
            self.recipe.outdated
        ):  # A format 1 database's weak keypoints are those along edges, and faint ones.
            every, faint = extract_all(searched, threads)
            edges = every[~every.is_blob & self._in_brain(every.position, unseen)]
            described = self._compacted(
                Points(edges.position, edges.scale, edges.is_maximum, edges.descriptor)
            )
            arrays["weak"] = np.concatenate([described, self._of_brain(faint, unseen)], dtype=COMPACT)
        else:
            every = extract_keypoints(searched, threads=threads)
        if self.thumbnails:
            arrays["thumbnail"] = self.thumbnails.of(placed)
        return arrays | _arrays(every[every.is_blob & self._in_brain(every.position, unseen)], placement)

    def _standardised(self, placement: Placement, reading: Reading) -> dict[str, np.ndarray]:
        if not self.recipe.standard:
            return {}
        own, copy = self.recipe.standardised(placement, reading)
        scans = (("weak", own), ("copy/weak", copy))
        weak = {name: weak_keypoints(scan, self.grid) for name, scan in scans if scan}
        return own.to_arrays() | {
            name: self._of_brain(found, placement.unseen) for name, found in weak.items()
        }

    def at_own_resolution(self, placement: Placement) -> Volume:
        """The scan in this space, with no more detail than the database's: detail makes keypoints."""
        finer = placement.scan.grid.spacing.min() < 0.85 * self.scan_spacing
        if self.scan_spacing > 1.3 and (finer or placement.moved or placement.stripped):
            return placement.on_grid(Grid.covering(self.grid.corners, self.scan_spacing))
        if placement.moved or placement.stripped or not self.reference:
            return placement.on_grid(self.grid)
        return placement.scan

    def compact(self, measured: Arrays, with_weak: bool) -> np.ndarray:
        """A measured scan's keypoints as the lattice takes them."""
        if with_weak and self.recipe.standard:
            return measured["weak"]
        compact = self._compacted(points_in(measured))
        return np.concatenate([compact, measured["weak"]]) if with_weak else compact

    def _compacted(self, points: Points) -> np.ndarray:
        voxels = self.grid.to_voxels(points.position)
        return compact_described(voxels, points.scale, points.is_maximum, points.descriptor)

    def _measure_keys(self, file: KeyFile) -> Arrays:
        if self.key_grid is None:
            raise InputError(
                f"{file.name} cannot be compared with this database, whose scans were resampled or reordered "
                "before their keypoints were found. Give the scan itself."
            )
        if file.zoom != (self.key_kind or ("", 1.0))[1]:
            raise InputError(
                f"{file.name} was made at another resolution (featExtract -2+ or -2-) than the database. "
                "Extract it again as the others were."
            )
        blank = Volume(np.broadcast_to(np.float32(0), self.key_grid.shape), self.key_grid.affine, file.name)
        keypoints = file.keypoints_on(self.key_grid)
        arrays = _arrays(
            keypoints[self._in_brain(keypoints.position, Unseen())], Placement(blank, np.eye(4), 1.0, False)
        )
        # The header gives the voxels that featExtract worked on, which may not be the scan's.
        return arrays | {"key_space": np.array(file.space), "acquisition": np.full(4, np.nan)}

    def _of_brain(self, compact: np.ndarray, unseen: Unseen) -> np.ndarray:
        return compact[self._in_brain(self.grid.to_world(voxels_of(compact)), unseen)]

    def _in_brain(self, position: np.ndarray, unseen: Unseen) -> np.ndarray:
        """Keypoints beyond the brain's surface show a face, or how the skull was stripped."""
        if self.reference is None:
            return np.ones(len(position), bool)
        depth = Volume(self.reference.target.depth, self.reference.template.affine)
        return (sample(depth, position)[0] > _SURFACE) & ~unseen.holds(position)

    def to_json(self) -> dict[str, Any]:
        grids = {"grid": self.grid, "key_grid": self.key_grid}
        return {
            name: grid and [list(map(int, grid.shape)), grid.affine.tolist()] for name, grid in grids.items()
        } | {
            "key_kind": self.key_kind and list(self.key_kind),
            "recipe": self.recipe.to_json(),
            "placed": self.placed,
            "scan_spacing": self.scan_spacing,
        }

    def to_arrays(self) -> dict[str, np.ndarray]:
        return self.recipe.to_arrays()

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any], arrays: Arrays) -> "KeySpace":
        grid, key_grid = (
            stored[n] and Grid(tuple(stored[n][0]), np.array(stored[n][1])) for n in ("grid", "key_grid")
        )
        recipe = Recipe.from_stored(stored["recipe"], arrays)
        key_kind = stored["key_kind"] and tuple(stored["key_kind"])
        return cls(grid, key_grid, recipe, key_kind, stored["placed"], stored["scan_spacing"])


def _arrays(keypoints: Keypoints, placement: Placement) -> dict[str, np.ndarray]:
    if len(keypoints) < FEWEST_KEYPOINTS:
        raise MisfitError(
            f"{placement.scan.name} has {len(keypoints)} keypoints in the brain, and "
            f"{FEWEST_KEYPOINTS} are needed. Use a whole brain with visible structure."
        )
    points = Points(keypoints.position, keypoints.scale, keypoints.is_maximum, keypoints.descriptor)
    return placement_arrays(placement) | nest("points", arrays_of(points))
