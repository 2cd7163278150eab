"""A trained BrainHMAX model: saving, loading, and judging a scan."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from brainpatterns.cohort.labels import Label
from brainpatterns.geometry.volume import Volume, apply_affine
from brainpatterns.hmax.describing import HmaxDescriber
from brainpatterns.hmax.scorers import SCORERS, ControlScorer, Judgement, Scorer
from brainpatterns.hmax.space import Space
from brainpatterns.io import storage
from brainpatterns.io.storage import Arrays
from brainpatterns.model.result import Prediction, Table, coordinates, strongest_first
from brainpatterns.preprocess.alignment import Placement
from brainpatterns.preprocess.measuring import placement_of
from brainpatterns.preprocess.reference import Reference

_KIND = "BrainHMAX model"


@dataclass(frozen=True, eq=False)
class HmaxModel:
    """`settings` records how it was trained, and `fingerprints` recognise the scans it was trained on."""

    label: Label
    scorer: Scorer
    settings: dict[str, Any]
    fingerprints: frozenset[str]

    @property
    def method(self) -> str:
        return self.scorer.kind

    @property
    def space(self) -> Space:
        return self.scorer.space

    @property
    def reference(self) -> Reference:
        return self.space.reference

    @property
    def describer(self) -> HmaxDescriber:
        return self.scorer.describer

    def explain(
        self, measured: Arrays, name: str, subject: str, with_map: bool, with_tables: bool
    ) -> Prediction:
        judgement, placement = self.scorer.judge(measured["features"], self.label), placement_of(measured)
        in_training = str(measured["fingerprint"]) in self.fingerprints
        return Prediction(
            judgement.verdict,
            judgement.evidence,
            judgement.baseline,
            self._map(judgement, placement) if with_map else None,
            neutral=0.0,
            tables=self._tables(judgement, placement, with_tables),
            placement=placement,
            notes=["The model was trained on this scan, so this result is no test of it."] * in_training,
            in_training=in_training,
        )

    def _map(self, judgement: Judgement, placement: Placement) -> Volume:
        image = judgement.image
        if not isinstance(self.scorer, ControlScorer):
            # Evidence is an amount, so smaller voxels each hold less of it.
            to_model = np.linalg.inv(placement.to_scan @ self.space.grid.affine) @ placement.scan.affine
            image = image * np.float32(abs(np.linalg.det(to_model)))
        return placement.onto_scan(Volume(image, self.space.grid.affine))

    def _tables(self, judgement: Judgement, placement: Placement, in_full: bool) -> dict[str, Table]:
        regions = {"region": self.space.region_names} | {
            name: column.tolist() for name, column in judgement.regions.items()
        }
        if not in_full:
            # A model of controls has no other result than its regions.
            return {"regions": regions} if isinstance(self.scorer, ControlScorer) else {}
        peaks = apply_affine(placement.to_scan, self.space.region_peaks(judgement.image))
        places = self.space.grid.to_world(judgement.voxels)
        templates = (
            {"region": self.space.atlas.region_at(places)}
            | {name: column.tolist() for name, column in judgement.templates.items()}
            | coordinates(apply_affine(placement.to_scan, places))
        )
        by = next(iter(judgement.regions))
        return {
            "regions": strongest_first(regions | coordinates(peaks), by),
            "templates": strongest_first(templates, by),
        }

    def save(self, path: str | Path) -> None:
        manifest = {
            "scorer": self.scorer.kind,
            "label": self.label.to_json(),
            "space": self.space.to_json(),
            "settings": self.settings,
            "fingerprints": sorted(self.fingerprints),
        }
        arrays = storage.nest("space", self.space.to_arrays()) | storage.nest(
            "scorer", self.scorer.to_arrays()
        )
        storage.save(path, _KIND, manifest, arrays)


def load_model(path: str | Path) -> HmaxModel:
    """Read a model that `HmaxModel.save` wrote."""
    with storage.opened(path, _KIND) as (manifest, arrays):
        space = Space.from_stored(manifest["space"], storage.unnest("space", arrays))
        scorer = SCORERS[manifest["scorer"]].from_arrays(space, storage.unnest("scorer", arrays))
        label = Label.from_json(manifest["label"])
        return HmaxModel(label, scorer, manifest["settings"], frozenset(manifest["fingerprints"]))
