"""A database with a label chosen: judging a scan against it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from brainpatterns.atlas.atlas import Atlas, read_atlas
from brainpatterns.cohort.choice import LabelChoice, check_learnable, choose, only_rows, subject_cells
from brainpatterns.cohort.labels import Label
from brainpatterns.errors import InputError
from brainpatterns.geometry.volume import Grid, Volume, apply_affine
from brainpatterns.io.reading import VolumeSource
from brainpatterns.io.storage import Arrays
from brainpatterns.keypoints.counts import (
    KEPT,
    CountModel,
    MemberLists,
    choose_selection,
    neighbour_lists,
    training_bandwidths,
)
from brainpatterns.keypoints.database import Database
from brainpatterns.keypoints.density import DatabaseFeatures, DensityModel, Lattice
from brainpatterns.keypoints.evidence import Evidence
from brainpatterns.keypoints.neighbours import Points
from brainpatterns.keypoints.recognition import Panel, same_scans
from brainpatterns.keypoints.sift.points import voxel_size
from brainpatterns.keypoints.significance import NeighbourPool, false_discovery_rates
from brainpatterns.keypoints.space import KeySpace, points_in
from brainpatterns.learning.folds import deal_folds
from brainpatterns.learning.linear import LinearModel
from brainpatterns.model.result import (
    Prediction,
    Table,
    Verdict,
    check_method,
    coordinates,
    strongest_first,
)
from brainpatterns.parallel import cache
from brainpatterns.parallel.jobs import Run
from brainpatterns.preprocess.measuring import placement_of
from brainpatterns.preprocess.reference import Reference, check_atlas_fits
from brainpatterns.progress import Log
from brainpatterns.text import caseless

_MAP_MM = 2.0
_FOLDS = 10


@dataclass(frozen=True)
class KeypointSettings:
    """
    Attributes
    ----------
    method
        "default", or "paper" for the published one.
    kept, fdr
        For the published method: how many of a scan's keypoints count, or else the false discovery
        rate that they must pass.
    """

    method: str = "default"
    kept: int = KEPT
    fdr: float | None = None

    def __post_init__(self) -> None:
        if self.kept < 1 or not (self.fdr is None or 0 < self.fdr < 1):
            raise InputError("Keep at least one keypoint, and give a false discovery rate between 0 and 1.")


class KeypointClassifier:
    """Answers for one label column. It learns on first use, and keeps what it learned in the cache.

    `atlas` names the regions in the table of keypoints. `log` says how the label was read.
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
        self.label = choose(label, database.ids, database.columns, self.log)
        check_method(self.settings.method, self.label)
        check_learnable(self.label, database.people)
        self._atlas = fitting_atlas(database, atlas)
        self._labelled = ~np.isnan(self.label.values)
        self._lists = MemberLists(database, self.run)
        self._models: dict[tuple[bytes, bool], DensityModel | CountModel] = {}

    @property
    def method(self) -> str:
        return self.settings.method

    @property
    def reference(self) -> Reference | None:
        return self.database.space.reference

    @property
    def describer(self) -> KeySpace:
        return self.database.space

    def explain(
        self, measured: Arrays, name: str, subject: str, with_map: bool, with_tables: bool
    ) -> Prediction:
        points, placement, notes = points_in(measured), placement_of(measured), []
        if "weak" not in measured:
            # Without the scan, or against another program's keypoints, only they can show a misfit.
            fit = self._panel.check(points, name)
            if "key_space" in measured or not self.reference:
                placement = placement_of({**measured, "fit": np.array(fit)})
        elif voxel_size(placement.scan.grid) > 1.5 * max(self.database.space.scan_spacing, 1):
            notes.append("This scan is coarser than the database's. Its fewer keypoints may bias the result.")
        own = self._own_rows(points, name, subject)
        if own.any():
            notes.append("This person is in the database, and was left out of their own result.")
        eligible = self._labelled & ~own
        model = self._model(self._training_rows(own), "weak" in measured)
        if isinstance(model, CountModel):
            lists = neighbour_lists(self.database, points, model.pool.eligible, self.run.cores)
            evidence, calibration = model.evidence(points, model.pool.bandwidths(lists)), model.calibration
        else:
            compact = self.database.space.compact(points)
            compact = np.concatenate([compact, measured.get("weak", compact[:0])])
            evidence, calibration = model.evidence(compact), model.linear.calibration
        tables = {}
        if with_tables:
            if isinstance(model, CountModel):
                pool = model.pool
            else:
                pool = pool_for(self.database, self.label, eligible, calibration.focus(evidence.scores))
                lists = neighbour_lists(self.database, points, eligible, self.run.cores, local=True)
            tables["keypoints"] = self._keypoint_table(points, evidence, pool, lists, placement.to_scan)
        neutral, overlay = 0.5 if self.label.classes else 0.0, None
        if with_map:
            posterior = Volume(model.posterior(evidence.spread(self._map_grid)), self._map_grid.affine)
            overlay = placement.onto_scan(posterior, neutral)
        verdict = Verdict.of(self.label, calibration, evidence.scores)
        return Prediction(
            verdict, evidence.terms, evidence.baseline, overlay, neutral, tables, placement, notes
        )

    def prepare(self) -> None:
        """Learn now, so that the first scan is answered as quickly as the rest."""
        self._model(self._labelled, self.database.space.from_scans)

    @cached_property
    def _panel(self) -> Panel:
        return Panel.of(self.database)

    @cached_property
    def _map_grid(self) -> Grid:
        return map_grid(self.database)

    @cached_property
    def _names(self) -> tuple[np.ndarray, np.ndarray]:
        database = self.database
        return np.array([caseless(id_) for id_ in database.ids]), np.array(
            subject_cells(database.columns, len(database))
        )

    def _own_rows(self, points: Points, name: str, subject: str) -> np.ndarray:
        """The database's scans of the same person: by content, by ID or by the subject column."""
        ids, subjects = self._names
        same = np.isin(ids, [caseless(name), subject]) | (
            np.isin(subjects, [caseless(name), subject]) & (subjects != "")
        )
        same[same_scans(self.database, points, self.run.cores)] = True
        return np.isin(self.database.people, self.database.people[same])

    def _training_rows(self, own: np.ndarray) -> np.ndarray:
        """Everyone but the folds that hold the scan's own person, so a batch needs at most ten models."""
        rows = np.flatnonzero(self._labelled)
        training = self._labelled.copy()
        if own[rows].any():
            folds = deal_folds(self.label.values[rows], self.database.people[rows], _FOLDS)
            training[rows[np.isin(folds, folds[own[rows]])]] = False
            check_learnable(only_rows(self.label, np.flatnonzero(training)), self.database.people, least=2)
        return training

    def _model(self, training: np.ndarray, with_weak: bool) -> DensityModel | CountModel:
        key = training.tobytes(), with_weak
        if key not in self._models:
            paper = self.settings.method == "paper"
            self._models[key] = (
                self._fit_counts(training) if paper else self._fit_density(training, with_weak)
            )
        return self._models[key]

    def _fit_counts(self, training: np.ndarray) -> CountModel:
        pool = pool_for(self.database, self.label, training)
        selection = choose_selection(self._lists, pool, self.settings.kept, self.settings.fdr)
        return CountModel.fit(pool, selection, *training_bandwidths(self._lists, pool))

    def _fit_density(self, training: np.ndarray, with_weak: bool) -> DensityModel:
        database = self.database

        def fit() -> Arrays:
            lattice = Lattice.over(database, with_weak)
            features, rows = DatabaseFeatures(database, lattice), np.flatnonzero(training)
            linear = LinearModel.fit(
                features, lattice.blocks, self.label, rows, database.people, self.run.progress
            )
            return DensityModel(lattice, linear).to_arrays()

        key = cache.digest(
            "density", database.key, self.label.values, len(self.label.classes), training, with_weak
        )
        return DensityModel.from_arrays(
            database.space.grid, cache.cached(key, fit) if self.run.cache else fit()
        )

    def _keypoint_table(
        self, points: Points, evidence: Evidence, pool: NeighbourPool, lists: np.ndarray, to_scan: np.ndarray
    ) -> Table:
        found, ids = pool.bandwidths(lists), self.database.ids
        table: Table = {
            "evidence": evidence.terms[: len(points)].tolist(),
            "p": found.p.tolist(),
            "q": false_discovery_rates(found.p, pool.chance_minima(lists, self.database.people)).tolist(),
            "k": found.k.tolist(),
            "positives": found.positives.tolist(),
            "region": self._atlas.region_at(points.position) if self._atlas else [""] * len(points),
            **coordinates(apply_affine(to_scan, points.position)),
            "scale": points.scale.astype(float).round(1).tolist(),
            "matches": [
                "; ".join(ids[subject] for subject in dict.fromkeys(row[:k]))
                for row, k in zip(lists.tolist(), found.k.tolist(), strict=True)
            ],
        }
        return strongest_first(table, "evidence")


def pool_for(database: Database, label: Label, eligible: np.ndarray, focus: int = 1) -> NeighbourPool:
    """Fisher's test needs two groups: one class against the rest, or a number above its median."""
    values = label.values
    positive = values == focus if label.classes else values > np.median(values[eligible])
    return NeighbourPool(eligible, positive, database.sizes)


def map_grid(database: Database) -> Grid:
    boxes = database.index.boxes
    return Grid.covering(boxes.reshape(-1, 3), _MAP_MM, margin=20)


def fitting_atlas(database: Database, source: VolumeSource | Atlas | None) -> Atlas | None:
    """The atlas, once it is known to lie on the database's brain."""
    if source is None:
        return None
    atlas = read_atlas(source)
    if database.space.reference is None:
        raise InputError(
            f"This database has no reference image, so nothing shows that {atlas.labels.name} fits it. "
            "Build it again with one (--reference), or leave the atlas out."
        )
    check_atlas_fits(database.space.reference, atlas.labels)
    return atlas
