"""A database with a label chosen. Unlike a model, it knows its members and can list a keypoint's matches."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from brainpatterns.atlas.atlas import Atlas
from brainpatterns.cohort.choice import LabelChoice
from brainpatterns.cohort.people import person_key
from brainpatterns.io.reading import VolumeSource
from brainpatterns.io.storage import Arrays, arrays_of, nest, unnest
from brainpatterns.keypoints.counts import MemberLists, neighbour_lists, neighbour_table, pool_for
from brainpatterns.keypoints.database import Database
from brainpatterns.keypoints.evidence import KeypointEvidence
from brainpatterns.keypoints.features import CountFeatures, DensityFeatures, fitting_atlas
from brainpatterns.keypoints.fit import KeypointSample
from brainpatterns.keypoints.space import points_in
from brainpatterns.learning.folds import deal_folds
from brainpatterns.model.card import Card
from brainpatterns.model.keypoint_model import KeypointModel
from brainpatterns.model.keypoint_training import (
    CountTrainer,
    DensityTrainer,
    KeypointSettings,
    database_sample,
)
from brainpatterns.model.model import Model
from brainpatterns.model.result import Prediction, Query
from brainpatterns.model.traits import confound_warnings
from brainpatterns.parallel import cache
from brainpatterns.parallel.jobs import Run
from brainpatterns.preprocess.recognition import Brains
from brainpatterns.progress import Log
from brainpatterns.tables import Table

_FOLDS = 10


class KeypointClassifier:
    """Answers for one label column. It learns on first use, and keeps what it learned in the cache.

    `atlas` names the regions in the tables. `log` says how the label was read.

    Examples
    --------
    >>> classifier = api.KeypointClassifier(database, "group")
    >>> api.predict(classifier, demo.control).verdict.predicted
    'control'
    """

    def __init__(
        self,
        database: Database,
        label: LabelChoice | str,
        *,
        settings: KeypointSettings | None = None,
        atlas: VolumeSource | Atlas | None = None,
        run: Run | None = None,
    ) -> None:
        self.database, self.settings, self.run, self.log = (
            database,
            settings or KeypointSettings(),
            run or Run(),
            Log(),
        )
        sample = database_sample(database, label, self.settings, self.log)
        self._sample = sample.adjusted_for(self.settings.adjust, self.log)
        self._sample.check_learnable()
        self.label, self.covariates, self.method = (
            self._sample.label,
            self._sample.covariates,
            self.settings.method,
        )
        self.accepted_covariates = self.covariates.with_actual(self.label)
        self.measurer, self.recipe, self.reference = (
            database.space,
            database.space.recipe,
            database.space.reference,
        )
        self._atlas, self._chosen = fitting_atlas(database.space, atlas), self.settings.record(label)
        self._members = MemberLists(database, self.run)
        self._trainers: dict[bool, DensityTrainer] = {}
        self._signed: dict[bool, Brains] = {}
        self._models: dict[tuple[bytes, bool], Model] = {}
        self.log.notes += self._cautions

    @property
    def card(self) -> Card:
        """Of the model that answers for a new person."""
        return self._for_newcomers.card.with_cautions(*self._cautions)

    @property
    def record(self) -> dict[str, Any]:
        return replace(self._for_newcomers, card=self.card, file=self.database.file).record

    def prepare(self) -> None:
        """Learn now, so that the first scan is answered as quickly as the rest."""
        self._model(self._sample.rows, self.database.space.from_scans)

    def explain(self, measured: Arrays, query: Query) -> Prediction:
        covariates, own = self.covariates.vector(query.covariates), self._own_rows(measured, query)
        model = self._model(self._training_rows(own), "weak" in measured)
        placement, evidence = model.admitted(measured, query.name), model.evidence(measured, covariates)
        if isinstance(model, KeypointModel) and isinstance(evidence, KeypointEvidence):
            focus = model.estimator.calibration.focus(evidence.scores)
            evidence = replace(evidence, neighbours=lambda: self._neighbours(measured, own, focus))
        prediction = model.prediction(measured, evidence, placement, query)
        if own.any():
            prediction.notes.insert(
                0, "This person is in the database, and was left out of their own result."
            )
        return prediction

    @property
    def _for_newcomers(self) -> Model:
        return self._model(self._sample.rows, self.database.space.from_scans)

    @cached_property
    def _cautions(self) -> list[str]:
        key = cache.digest("cautions", self._key)
        return self._cached(key, lambda: {"text": np.array(confound_warnings(self._sample), str)})[
            "text"
        ].tolist()

    @cached_property
    def _key(self) -> str:
        """Of all that decides a model and its card, but for the rows."""
        label, database = self.label, self.database
        return cache.digest(
            database.key, database.columns, database.acquisitions, label.to_json(), label.values, self._chosen
        )

    def _cached(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        return cache.cached(key, compute) if self.run.cache else compute()

    @cached_property
    def _names(self) -> np.ndarray:
        return np.array([[*map(person_key, names)] for names in (self.database.ids, self.database.persons)])

    def _own_rows(self, measured: Arrays, query: Query) -> np.ndarray:
        """The database's scans of the same person: by the brain itself, or by a name that the user gave."""
        named = np.isin(self._names, [person_key(name) for name in query.persons if name]).any(axis=0)
        recognised = self.database.scans_of_brain(measured, self._brains)
        return np.isin(self.database.people, self.database.people[named | recognised])

    def _brains(self, by_thumbnail: bool) -> Brains:
        def sign() -> Arrays:
            parts = arrays_of(self.database.brains(by_thumbnail))
            return {name: np.asarray(part) for name, part in parts.items()}

        if by_thumbnail not in self._signed:
            stored: dict[str, Any] = dict(
                self._cached(cache.digest("brains", self.database.key, by_thumbnail), sign)
            )
            stored["least"] = float(stored["least"])
            self._signed[by_thumbnail] = Brains(**stored)
        return self._signed[by_thumbnail]

    def _training_rows(self, own: np.ndarray) -> np.ndarray:
        """Everyone but the folds that hold the scan's own person, so a batch needs at most ten models."""
        rows = self._sample.rows
        if own[rows].any():
            folds = deal_folds(self.label.values[rows], self.database.people[rows], _FOLDS)
            rows = rows[~np.isin(folds, folds[own[rows]])]
            self._sample.only(rows).check_learnable(least=2)
        return rows

    @cached_property
    def _averages(self) -> KeypointSample:
        def average() -> Arrays:
            return nest(
                "points", arrays_of(KeypointSample.averaged(self.database, self.run.cores).index.points)
            )

        return KeypointSample.of(
            points_in(self._cached(cache.digest("averages", self.database.key), average))
        )

    def _model(self, rows: np.ndarray, with_weak: bool) -> Model:
        key = rows.tobytes(), with_weak
        if key not in self._models:
            if self.method == "paper":
                model = CountTrainer(self._members, self._chosen).fit(self._sample, rows)
            else:
                model = self._density_model(rows, with_weak)
            averages = None if with_weak else self._averages
            assert isinstance(model.features, DensityFeatures | CountFeatures)
            features = replace(model.features, measurer=self.measurer, sample=averages, atlas=self._atlas)
            self._models[key] = replace(model, features=features)
        return self._models[key]

    def _density_model(self, rows: np.ndarray, with_weak: bool) -> KeypointModel:
        def fit() -> Arrays:
            if with_weak not in self._trainers:
                self._trainers[with_weak] = DensityTrainer(self.database, with_weak, self._chosen)
            manifest, arrays = (
                self._trainers[with_weak].fit(self._sample, rows, self.run.progress).to_stored()
            )
            return {"manifest": np.array(json.dumps(manifest))} | nest("model", arrays)

        stored = self._cached(cache.digest("density", self._key, rows, with_weak), fit)
        return KeypointModel.from_stored(json.loads(str(stored["manifest"])), unnest("model", stored))

    def _neighbours(self, measured: Arrays, own: np.ndarray, focus: int) -> Table:
        database, eligible = self.database, ~np.isnan(self.label.values) & ~own
        lists = neighbour_lists(database, points_in(measured), eligible, self.run.cores, local=True)
        return neighbour_table(database, self.label, pool_for(database, self.label, eligible, focus), lists)
