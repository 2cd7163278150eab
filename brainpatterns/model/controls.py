"""A cohort's controls, kept as norms, and how one scan compares with them."""

import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from brainpatterns.cohort.covariates import Covariate, Covariates
from brainpatterns.errors import InputError
from brainpatterns.hmax.levels import Levels
from brainpatterns.hmax.space import Space
from brainpatterns.io.storage import Arrays, arrays_of, nest, unnest
from brainpatterns.learning.norms import Norms
from brainpatterns.model.deviations import Deviations
from brainpatterns.model.sample import Sample
from brainpatterns.model.traits import traits_of
from brainpatterns.preprocess.measuring import evenly

FEWEST_CONTROLS = 5
_MOST_CONTROLS = 1000
_PEOPLE_PER_COEFFICIENT = 6
_LEAST_FOCAL_LIMITS = (5.0, 4.0)
_BELOW_FOCAL_LIMIT = 0.95  # of the controls, whose anatomy has longer tails than a normal variable


@dataclass(frozen=True, eq=False)
class _Option:
    """Norms for some `covariates`. `extremes` is each control's furthest region, judged without them.

    One node or one region alone makes a scan abnormal if it passes its own of the two `focal_limits`.
    """

    covariates: Covariates
    people: int
    norms: Norms
    extremes: np.ndarray
    focal_limits: Sequence[float] = _LEAST_FOCAL_LIMITS

    @classmethod
    def fit(cls, levels: Levels, covariates: Covariates, rows: np.ndarray, values: np.ndarray) -> "_Option":
        norms, z = Norms.fit(rows, values, levels.kinds)
        limits = np.maximum(np.quantile(levels.furthest(z), _BELOW_FOCAL_LIMIT, axis=0), _LEAST_FOCAL_LIMITS)
        regions = np.nan_to_num(levels.split(z)[1][:, 0])
        extremes = regions[np.arange(len(z)), np.abs(regions).argmax(axis=1)]
        return cls(covariates, len(z), norms, np.sort(extremes), limits.tolist())


@dataclass(frozen=True, eq=False)
class Controls:
    """
    Attributes
    ----------
    options
        A scan takes the first whose covariates it has. The last has only those that the model needs anyway.
    usual
        The controls' mean at the nodes, against which spared tissue is found.
    scanner_spread
        How far simulated scanners move each level.
    local
        Whether they are from the model's own site. After calibrating on patients alone they are not.
    """

    levels: Levels
    options: list[_Option]
    usual: np.ndarray
    scanner_spread: np.ndarray
    local: bool = True

    @classmethod
    def fit(cls, levels: Levels, arrays: Arrays, sample: Sample, rows: np.ndarray) -> "Controls | None":
        """From one scan of each control among `rows`, if there are enough. `arrays` has every scan's."""
        rows = rows[sample.label.values[rows] == 0]
        # In an order of their own, so that the order of a table's rows changes nothing.
        rows = rows[np.argsort(arrays["fingerprint"][rows], kind="stable")]
        rows = rows[np.sort(np.unique(sample.people[rows], return_index=True)[1])]
        rows = rows[evenly(len(rows), _MOST_CONTROLS)]
        if len(rows) < FEWEST_CONTROLS + sample.covariate_values.shape[1]:
            return None
        own, usual = _scaled_among_themselves(levels, arrays["levels"][rows].astype(float))
        options = []
        for covariates in _choices(sample, rows):
            values = covariates.matrix(sample.columns, len(sample.ids))[rows]
            known = ~np.isnan(values).any(axis=1)
            enough = known.sum() >= _PEOPLE_PER_COEFFICIENT * (1 + values.shape[1])
            if enough or covariates == sample.covariates:
                options.append(_Option.fit(levels, covariates, own[known], values[known]))
        controls = cls(levels, options, usual, np.zeros(own.shape[1], np.float32))
        if "copy/levels" not in arrays:
            return controls
        changes = controls._scaled(arrays["copy/levels"]) - controls._scaled(
            arrays["levels"][arrays["copied"]]
        )
        return replace(controls, scanner_spread=np.sqrt(np.mean(np.nan_to_num(changes) ** 2, axis=0)))

    @property
    def covariates(self) -> Covariates:
        """All that it can allow for."""
        by_name = {each.name: each for option in self.options for each in option.covariates.each}
        return Covariates(tuple(by_name.values()))

    def compare(self, row: np.ndarray, cells: Mapping[str, str], familiar: bool | None) -> Deviations:
        """One scan's levels, for as many covariates as `cells` gives."""
        notes, cells = [], dict(cells)
        for covariate in self.covariates.each:
            if covariate not in self.options[-1].covariates.each and cells.get(covariate.name):
                try:
                    covariate.encode_new(cells[covariate.name])
                except InputError as error:
                    notes.append(f'The z-scores do not allow for "{covariate.name}". {error}')
                    del cells[covariate.name]
        option = next(
            (each for each in self.options if all(map(cells.get, each.covariates.names))), self.options[-1]
        )
        covariates, row = option.covariates.vector(cells), self._scaled(row)
        widened = familiar is False or not self.local
        return Deviations(
            self.levels,
            row,
            option.norms.expected(covariates),
            option.norms.z(row, covariates, self.scanner_spread * widened),
            option.people,
            option.covariates.names,
            option.extremes,
            option.focal_limits,
            widened,
            notes,
        )

    def moved_to(self, rows: np.ndarray, cells: Sequence[Mapping[str, str]]) -> "Controls":
        """For another site, from one scan each of its controls, of whom there may be none."""
        options = []
        for option in self.options:
            known = {}
            for row, own in enumerate(cells):
                with suppress(InputError):
                    known[row] = option.covariates.vector(own)
            if len(known) >= min(len(cells), FEWEST_CONTROLS) > 2:
                norms = option.norms.moved_to(self._scaled(rows[list(known)]), np.array([*known.values()]))
                options.append(replace(option, norms=norms))
        return replace(self, options=options or self.options, local=bool(options))

    def _scaled(self, rows: np.ndarray) -> np.ndarray:
        return _scaled(self.levels, rows, self.usual)

    def to_stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        options = [
            {
                "covariates": each.covariates.to_json(),
                "people": each.people,
                "focal_limits": each.focal_limits,
            }
            for each in self.options
        ]
        arrays = {"usual": self.usual, "scanner_spread": self.scanner_spread}
        for number, each in enumerate(self.options):
            arrays |= nest(f"norms/{number}", arrays_of(each.norms)) | {f"extremes/{number}": each.extremes}
        manifest = {"options": options, "with_texture": self.levels.with_texture, "local": self.local}
        return manifest, arrays | {"node_weights": self.levels.node_weights}

    @classmethod
    def from_stored(cls, space: Space, manifest: Mapping[str, Any], arrays: Arrays) -> "Controls":
        options = [
            _Option(
                Covariates.from_json(each["covariates"]),
                each["people"],
                Norms(**unnest(f"norms/{number}", arrays)),
                arrays[f"extremes/{number}"],
                each["focal_limits"],
            )
            for number, each in enumerate(manifest["options"])
        ]
        levels = Levels(space, manifest["with_texture"], arrays["node_weights"])
        return cls(levels, options, arrays["usual"], arrays["scanner_spread"], manifest["local"])

    @classmethod
    def of_norms(cls, levels: Levels, norms: Norms, people: int) -> "Controls":
        """With no covariates, and nothing known of other scanners or of the controls' own extremes."""
        return cls(levels, [_Option(Covariates(), people, norms, np.empty(0))], np.empty(0), 0 * norms.spread)


def _scaled(levels: Levels, rows: np.ndarray, usual: np.ndarray) -> np.ndarray:
    rows = np.array(rows)
    if levels.is_scaled_to_spared:
        spared = levels.spared(rows, usual)
        for part in levels.split(rows):
            part[..., 0, :] /= spared[..., None]
    return rows


def _scaled_among_themselves(levels: Levels, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The controls' rows, each scaled against the others as a newcomer will be; and their `usual`."""
    if not levels.is_scaled_to_spared:
        return rows, np.empty(0)
    nodes = np.ma.masked_invalid(levels.split(rows)[0][:, 0])
    others = ((nodes.sum(axis=0) - nodes) / (nodes.count(axis=0) - 1)).filled(np.nan)
    typical = levels.spared(rows, others).mean()  # so that a healthy brain's mean stays near 1
    usual = nodes.mean(axis=0).filled(np.nan) * typical
    return _scaled(levels, rows, others * typical), usual.astype(np.float32)


def _choices(sample: Sample, rows: np.ndarray) -> list[Covariates]:
    """The model's own covariates with age and sex, with each alone, and with neither."""
    traits, optional = traits_of(sample), list[Covariate]()
    for trait in (traits[kind] for kind in ("age", "sex") if kind in traits):
        counts = np.unique(trait.values[rows][~np.isnan(trait.values[rows])], return_counts=True)[1]
        # The norm of a category with few controls would be those very people's scans.
        varies = len(counts) > 1 and not (trait.categories and counts.min() < FEWEST_CONTROLS)
        if varies and trait.column not in (sample.label.name, *sample.covariates.names):
            with suppress(InputError):
                optional += Covariates.of(sample.columns, [str(trait.column)], rows).each
    subsets = (each for size in (2, 1, 0) for each in itertools.combinations(optional, size))
    return [Covariates(sample.covariates.each + each) for each in subsets]
