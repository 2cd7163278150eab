"""A model's card: what it predicts, from whom it learned, and how well it did on people held out."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from brainpatterns import __version__
from brainpatterns.cohort.people import scans_of_people
from brainpatterns.model.metrics import headline, summarise
from brainpatterns.model.sample import Sample
from brainpatterns.model.traits import SKULL_STRIPPING, VOXEL_SIZE, traits_of
from brainpatterns.options import OPTIONS
from brainpatterns.preprocess.recipe import Recipe
from brainpatterns.text import listing

_LEAST_AUC_FOR_MAPS = 0.6  # at its interval's low end; shuffled labels pass 0.5 too often
_UNKNOWN = "not recorded"
_METHODS = {"default": "default method", "paper": "published method", "controls": "z-scores against controls"}
_HELD_OUT = (
    "auc",
    "auc_interval",
    "accuracy",
    "balanced_accuracy",
    "better_than_chance",
    "mae",
    "mae_interval",
    "correlation",
)


@dataclass(frozen=True)
class Card:
    """It names nobody. `print` shows it, and what is not known is None.

    Attributes
    ----------
    method
        "default", "paper" or "controls".
    classes
        The number of people in each.
    ages
        The youngest's and the oldest's, in whole years.
    held_out
        Metrics from cross-validation among the training people, with everything tuned inside the folds.
    calibrated_on
        The local scans that it was last calibrated on, in words, if any.
    title, notice, about
        Of a ready-made model: its name, what each of its results says, and more entries by heading.
    map_floor
        The evidence under which its map stays clear, if it is noisier than maps usually are.

    Examples
    --------
    >>> model.card.people, model.card.classes
    (32, {'control': 16, 'patient': 16})
    """

    module: str
    method: str
    label: str
    version: str
    scans: int
    settings: dict[str, Any]
    modality: str
    people: int | None = None
    classes: dict[str, int | None] = field(default_factory=dict)
    ages: list[int] | None = None
    voxel_size: str | None = None
    skull_stripping: str | None = None
    adjusted_for: list[str] = field(default_factory=list)
    held_out: dict[str, Any] | None = None
    cautions: list[str] = field(default_factory=list)
    calibrated_on: str | None = None
    title: str | None = None
    notice: str | None = None
    about: dict[str, str] = field(default_factory=dict)
    map_floor: float | None = None

    @classmethod
    def of(
        cls,
        module: str,
        method: str,
        settings: Mapping[str, Any],
        recipe: Recipe,
        sample: Sample,
        rows: np.ndarray,
    ) -> "Card":
        """For a model of these rows."""
        label, people, traits = sample.label.subset(rows), sample.people[rows], traits_of(sample)
        age = traits.get("age")
        ages = age.values[rows][~np.isnan(age.values[rows])] if age and not age.categories else ()
        return cls(
            module,
            method,
            label.name,
            __version__,
            len(rows),
            dict(settings),
            recipe.modality,
            len(np.unique(people)),
            {name: len(np.unique(people[label.values == n])) for n, name in enumerate(label.classes)},
            [math.floor(min(ages)), math.ceil(max(ages))] if len(ages) else None,
            traits[VOXEL_SIZE].summary(rows) if VOXEL_SIZE in traits else None,
            traits[SKULL_STRIPPING].summary(rows) if SKULL_STRIPPING in traits else None,
            sample.covariates.names,
            cautions=recipe.cautions,
        )

    def with_held_out(self, sample: Sample, rows: np.ndarray, outputs: np.ndarray) -> "Card":
        metrics = summarise(sample.label.subset(rows), outputs, sample.people[rows])
        return replace(self, held_out={name: metrics[name] for name in _HELD_OUT if name in metrics})

    def with_cautions(self, *cautions: str) -> "Card":
        return replace(self, cautions=[*self.cautions, *cautions])

    @property
    def can_locate(self) -> bool:
        """False if it told its held-out classes apart too poorly for a map to mean anything."""
        return (self.held_out or {}).get("auc_interval", [1])[0] > _LEAST_AUC_FOR_MAPS

    @property
    def size(self) -> str:
        return f"{self.scans} scans" if self.people is None else scans_of_people(self.scans, self.people)

    def entries(self) -> dict[str, str]:
        """The card in words, by heading."""
        if self.method == "controls":
            predicts = "how far each region lies from the controls"
        else:
            predicts = f'"{self.label}": {listing(list(self.classes), 20) or "a number"}'
        counts = [f"{count} {name}" for name, count in self.classes.items() if count is not None]
        scans = [self.modality, self.voxel_size or f"voxel size {_UNKNOWN}", self.skull_stripping]
        settings = [
            f"{name}: {listing(list(value), 20) if isinstance(value, list | tuple) else value}"
            for name, value in self.settings.items()
            if name in OPTIONS
            and name not in ("method", "controls_only", "adjust")
            and value
            and value != OPTIONS[name].default
        ]
        no_figure = "Each control was judged without themselves." if self.method == "controls" else _UNKNOWN
        return {
            **({"Name": self.title} if self.title else {}),
            "Predicts": predicts + (f", beyond {listing(self.adjusted_for)}" if self.adjusted_for else ""),
            "Trained on": self.size + (f" ({listing(counts, 20)})" if counts else ""),
            "Ages": "{} to {}".format(*self.ages) if self.ages else _UNKNOWN,
            "Scans": "; ".join(filter(None, scans)),
            "Held out": headline(self.held_out) if self.held_out else no_figure if self.people else _UNKNOWN,
            "Method": "; ".join(
                [f"{self.module}, {_METHODS[self.method]}", *(settings or ["default settings"])]
            ),
            **self.about,
            **({"Calibrated on": self.calibrated_on} if self.calibrated_on else {}),
            "Version": f"BrainPatterns {self.version}",
        }

    def __str__(self) -> str:
        return "\n".join(
            [*(f"{heading}: {text}" for heading, text in self.entries().items()), *self.cautions]
        )
