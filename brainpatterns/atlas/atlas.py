"""An atlas: a labelmap with the names of its regions."""

import difflib
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from brainpatterns import options
from brainpatterns.atlas import aal
from brainpatterns.atlas.labelmaps import read_labelmap
from brainpatterns.atlas.name_tables import read_names, tables_beside
from brainpatterns.atlas.naming import lobe_of, readable, side_and_stem
from brainpatterns.atlas.presets import PRESETS
from brainpatterns.errors import InputError
from brainpatterns.geometry.resample import ROUNDING_VOXELS, resample
from brainpatterns.geometry.volume import Grid, Volume
from brainpatterns.io.reading import VolumeSource
from brainpatterns.text import listing

if TYPE_CHECKING:
    from scipy.spatial import KDTree

__all__ = ["PRESETS", "Atlas", "read_atlas"]

_NEAR_MM = 10.0
_PLACEHOLDER = re.compile(r"((segment|label|region)[ _]?)?\d*|\(none\)", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Atlas:
    """Integer `labels` with 0 as background, a name for each label present, and which AAL it is, if any.

    Examples
    --------
    >>> api.read_atlas(demo.atlas).region_at([-34, -48, 30])
    ['Upper_Parietal_L']
    """

    labels: Volume
    names: dict[int, str]
    scheme: str | None = None

    def on_grid(self, grid: Grid) -> tuple["Atlas", list[str]]:
        """The atlas resampled in world space, and the names of the regions that this loses."""
        labels = resample(self.labels, grid, nearest=True)
        present = set(np.unique(labels.array).tolist())
        kept = {label: name for label, name in self.names.items() if label in present}
        if not kept:
            raise InputError(
                f"The atlas {self.labels.name} misses the brain: none of its regions lies within the scans. "
                "Use an atlas in the scans' space, or give a template in the atlas's space "
                f"({options.REFERENCE})."
            )
        lost = [name for label, name in self.names.items() if label not in kept]
        return Atlas(labels, kept, self.scheme), lost

    def select(self, regions: Sequence[str]) -> list[int]:
        """The sorted labels for some names (without _L or _R for both sides), numbers, lobes or presets."""
        return sorted({label for region in regions for label in self._find(str(region).strip())})

    @cached_property
    def lobes(self) -> dict[str, list[int]]:
        """The labels of each lobe on each side, as far as the regions' names tell."""
        lobes: dict[str, list[int]] = {}
        for label, name in (self._aal_names() or self.names).items():
            lobes.setdefault(lobe_of(name), []).append(label)
        return {lobe: labels for lobe, labels in lobes.items() if lobe}

    def summary(self, labels: Collection[int]) -> str:
        """Some regions in a few words, such as "the cerebellum"."""
        present = self.names.keys() & labels
        for lobe in dict.fromkeys(side_and_stem(lobe)[1] for lobe in self.lobes):
            if present == set(self._lobe(lobe)):
                return f"the {readable(lobe).lower()}"
        return listing([readable(self.names[label]) for label in sorted(present)], 4)

    def _lobe(self, name: str) -> list[int]:
        wanted = {_key(name), f"{_key(name)}_lobe", *["vermis"] * (_key(name) == "cerebellum")}
        return [
            label
            for lobe, labels in self.lobes.items()
            if wanted & {_key(lobe), _key(side_and_stem(lobe)[1])}
            for label in labels
        ]

    def region_at(self, points_ras: ArrayLike) -> list[str]:
        """The name of the region at each point, or "" outside every region."""
        return [self.names.get(label, "") for label in self.label_at(points_ras).tolist()]

    def label_at(self, points_ras: ArrayLike) -> np.ndarray:
        voxels = np.floor(self.labels.grid.to_voxels(np.reshape(points_ras, (-1, 3))) + 0.5 + ROUNDING_VOXELS)
        inside = ((voxels >= 0) & (voxels < self.labels.array.shape)).all(axis=1)
        labels = np.zeros(len(voxels), int)
        labels[inside] = self.labels.array[tuple(voxels[inside].astype(int).T)]
        return labels

    def label_near(self, points_ras: np.ndarray) -> np.ndarray:
        """As `label_at`, but a point near a region, as in the white matter under it, counts for it."""
        labels, (tree, known) = self.label_at(points_ras), self._coarse
        outside = labels == 0
        labels[outside] = known[tree.query(points_ras[outside], distance_upper_bound=_NEAR_MM)[1]]
        return labels

    @cached_property
    def _coarse(self) -> tuple["KDTree", np.ndarray]:
        from scipy.spatial import KDTree  # slow to import, and BrainHMAX seldom needs it

        coarse = resample(self.labels, Grid.covering(self.labels.grid.corners, _NEAR_MM / 3), nearest=True)
        used = coarse.array != 0
        return KDTree(coarse.grid.to_world(np.argwhere(used))), np.append(coarse.array[used], 0)

    def _find(self, region: str) -> list[int]:
        if labels := _named(self.names, region):
            return labels
        if region.isdecimal() and int(region) in self.names:
            return [int(region)]
        if region.lower() in PRESETS:
            return self._preset(region.lower())
        if labels := _named(self._aal_names(), region) or self._lobe(region):
            return labels
        if "," in region and (parts := [part for part in region.split(",") if part.strip()]):
            return self.select(parts)
        spellings = {_key(name): name for name in self.names.values()}
        near = [key for key in spellings if _key(region) in key][:6]
        near = near or difflib.get_close_matches(_key(region), spellings, n=4)
        hint = "Did you mean" if near else "Give a name or label number, such as"
        examples = ", ".join(spellings[key] for key in near or list(spellings)[:4])
        raise InputError(
            f'{self.labels.name} has no region "{region}". {hint} {examples}{"?" if near else "."}'
        )

    def _preset(self, preset: str) -> list[int]:
        names = self._aal_names()
        if labels := [label for region in PRESETS[preset] for label in _named(names, region)]:
            return labels
        raise InputError(
            f'The preset "{preset}" lists regions of the AAL atlas, which {self.labels.name} does not have. '
            "Use AAL, or choose regions by name or label number."
        )

    def _aal_names(self) -> dict[int, str]:
        """AAL's own names for the labels, whatever a table has called them. Empty for other atlases."""
        for numbering in aal.NUMBERINGS:
            if self.names.keys() <= numbering.names.keys() and (
                numbering.scheme == self.scheme or self.names.items() <= numbering.names.items()
            ):
                return {label: numbering.names[label] for label in self.names}
        return {}


def read_atlas(source: VolumeSource | Atlas, names: str | Path | Mapping[int, str] | None = None) -> Atlas:
    """Read a labelmap, a scalar volume of whole numbers or a Slicer segmentation.

    Names come from `names` (a table or a mapping), else from the segmentation or a table beside the
    file, else from AAL if the regions lie where AAL's do.

    Examples
    --------
    >>> len(api.read_atlas(demo.atlas).names)
    16
    """
    if isinstance(source, Atlas):
        return source if names is None else read_atlas(source.labels, names)
    labels, given = read_labelmap(source)
    centres = aal.region_centres(labels)
    if names is not None:
        given = dict(names) if isinstance(names, Mapping) else read_names(Path(names), centres)
        if aal.misnames(given, centres):
            table = "The list of names" if isinstance(names, Mapping) else Path(names).name
            raise InputError(
                f"{table} is for an AAL atlas, but the regions of {labels.name} do not lie where it says: "
                "this is another atlas or version, or it is mirrored. Use the atlas's own table, or none."
            )
    elif isinstance(source, str | Path):
        given = given or _names_beside(Path(source), centres)
        if aal.misnames(given, centres):
            given = {}
    numbering = aal.recognise(labels, centres)
    known = {label: f"Region {label}" for label in centres} | (numbering.names if numbering else {})
    known |= {label: name for label, name in given.items() if not _PLACEHOLDER.fullmatch(name)}
    return Atlas(labels, {label: known[label] for label in centres}, numbering.scheme if numbering else None)


def _names_beside(atlas: Path, labels: Collection[int]) -> dict[int, str]:
    for table in tables_beside(atlas):
        with suppress(InputError):  # Nobody asked for this file, and it may be something else.
            names = read_names(table, labels)
            if len(names) > len(labels) / 2:
                return names
    return {}


def _key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def _named(names: Mapping[int, str], region: str) -> list[int]:
    key = _key(region)
    sided = {f"{key}_l", f"{key}_r", f"{key}_left", f"{key}_right", f"left_{key}", f"right_{key}"}
    exact = [label for label, name in names.items() if _key(name) == key]
    return exact or [label for label, name in names.items() if _key(name) in sided]
