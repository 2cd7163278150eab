"""Training KeypointKDE on a database."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from brainpatterns import options
from brainpatterns.atlas.atlas import Atlas
from brainpatterns.cohort.choice import LabelChoice, choose
from brainpatterns.errors import InputError
from brainpatterns.io.storage import Arrays, unnest
from brainpatterns.keypoints.counts import MemberLists, choose_selection, pool_for, training_bandwidths
from brainpatterns.keypoints.database import Database
from brainpatterns.keypoints.features import CountFeatures, DensityFeatures
from brainpatterns.keypoints.fit import KeypointSample
from brainpatterns.keypoints.significance import Bandwidths
from brainpatterns.learning.estimator import Estimator
from brainpatterns.learning.examples import Examples
from brainpatterns.learning.ridge import RidgeLearner
from brainpatterns.learning.steps import Adjustment, Learned, LinearScorer, two_sided
from brainpatterns.model.card import Card
from brainpatterns.model.keypoint_model import KeypointModel
from brainpatterns.model.model import Model, fitted_parts
from brainpatterns.model.sample import Sample, check_method
from brainpatterns.model.training import train
from brainpatterns.parallel.jobs import Run
from brainpatterns.parallel.spool import Spool
from brainpatterns.progress import Log, Progress, silent, steps

_ANONYMOUS = (
    "The model holds no IDs and nobody's keypoints, so it cannot recognise its training people. "
    "A result for one of them is no test of it."
)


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
    adjust
        Columns such as age. The answer is then a scan's evidence beyond them, and needs their values.

    Examples
    --------
    >>> published = api.KeypointClassifier(database, "group", settings=api.KeypointSettings("paper", kept=20))
    >>> published.method
    'paper'
    """

    method: str = options.METHOD.default
    kept: int = options.KEPT.default
    fdr: float | None = options.FDR.default
    adjust: Sequence[str] = ()

    def __post_init__(self) -> None:
        options.check_fields(self)

    def record(self, label: LabelChoice | str) -> dict[str, Any]:
        return asdict(self) | {"where": list(label.where) if isinstance(label, LabelChoice) else []}


def train_keypoints(
    database: Database,
    label: LabelChoice | str,
    *,
    settings: KeypointSettings | None = None,
    run: Run | None = None,
) -> tuple[KeypointModel, Log]:
    """Learn one label from a database, into a model that can be shared without it.

    Examples
    --------
    >>> shared, log = api.train_keypoints(database, "group")
    >>> shared.save("demo.bpkde")
    >>> api.predict(api.load_model("demo.bpkde"), demo.patient).verdict.predicted
    'patient'
    """
    settings, run, log = settings or KeypointSettings(), run or Run(), Log()
    if settings.method == "paper":
        raise InputError(
            "The published method searches people's own keypoints, which a model does not hold. "
            f"Use the default method ({options.METHOD}), or classify against the database."
        )
    sample = database_sample(database, label, settings, log).adjusted_for(settings.adjust, log)
    sample.check_learnable()
    averages = None if database.space.from_scans else KeypointSample.averaged(database, run.cores)
    trainer = DensityTrainer(database, database.space.from_scans, settings.record(label), averages)
    model = train(trainer.fit, sample, log, run.progress)
    log.notes.append(_ANONYMOUS)
    return replace(model, card=model.card.with_cautions(_ANONYMOUS)), log


def database_sample(
    database: Database, label: LabelChoice | str, settings: KeypointSettings, log: Log
) -> Sample:
    wanted = choose(label, database.ids, database.columns, log)
    check_method(settings.method, wanted)
    return Sample(database.ids, database.columns, wanted, database.people, database.acquisitions)


class DensityTrainer:
    """Each subject's features are computed when first needed, and wait on disk for the next fit."""

    def __init__(
        self,
        database: Database,
        with_weak: bool,
        settings: dict[str, Any],
        averages: KeypointSample | None = None,
        atlas: Atlas | None = None,
    ) -> None:
        self.features = DensityFeatures(database.space, averages, atlas, database.lattice(with_weak))
        self.layout = self.features.lattice.layout
        self._database, self._settings, self._spool = database, settings, Spool()
        self._slots: dict[int, int] = {}
        self._copies, self._copied = Spool(), list[bool]()
        self._qualities: dict[int, np.ndarray] = {}

    def examples(self, sample: Sample, rows: np.ndarray, progress: Progress = silent) -> Examples:
        for row in steps(
            [row for row in rows.tolist() if row not in self._slots], "Gathering keypoints", progress
        ):
            measured = self.measured(row)
            self._spool.append(self._row(measured))
            self._slots[row], self._qualities[row] = len(self._slots), self.features.quality(measured)
            self._copied.append(self.features.is_standardised and "copy/weak" in measured)
            if self._copied[-1]:
                self._copies.append(self._row({**measured, **unnest("copy", measured)}))
        slots = np.array([self._slots[row] for row in rows.tolist()])
        examples = replace(sample.examples(self._spool.joined(), rows), rows=slots)
        return (
            examples.with_copies(self._copies.joined(), np.array(self._copied))
            if any(self._copied)
            else examples
        )

    def every_row(self) -> np.ndarray:
        """All subjects' features in order, mapped from disk."""
        spool = Spool()
        for row in range(len(self._database)):
            spool.append(self._row(self.measured(row)))
        return spool.joined()

    def _row(self, measured: Arrays) -> np.ndarray:
        return self.features.vector(measured)[None].astype(np.float16)

    def fit(self, sample: Sample, rows: np.ndarray, progress: Progress = silent) -> KeypointModel:
        rows, folds = sample.within_limit(rows), list[tuple[np.ndarray, np.ndarray]]()
        examples = self.examples(sample, rows, progress)
        learner = RidgeLearner(
            self.layout, progress, (lambda *fold: folds.append(fold)) if examples.classes else None
        )
        estimator, outputs = Estimator.fit(learner, examples)
        card = Card.of(self.features.module, "default", self._settings, self.features.recipe, sample, rows)
        qualities = np.array([self._qualities[row] for row in rows.tolist()])
        model = KeypointModel(
            *fitted_parts(sample, rows, card.with_held_out(sample, rows, outputs), qualities),
            self.features,
            estimator,
        )
        with threadpool_limits(1):
            return model.with_odds(examples, folds) if folds else model

    def measured(self, row: int) -> Arrays:
        return self._database.measured(row)


@dataclass(frozen=True, eq=False)
class CountTrainer:
    """The published method. Copies with other settings share the last fit's search for bandwidths."""

    members: MemberLists
    settings: dict[str, Any]
    averages: KeypointSample | None = None
    atlas: Atlas | None = None
    _last: dict[bytes, tuple[np.ndarray, list[Bandwidths]]] = field(default_factory=dict)

    def fit(self, sample: Sample, rows: np.ndarray, progress: Progress = silent) -> Model:
        """Learn Γ's threshold and probability. It needs the database, so it cannot be saved."""
        database = self.members.database
        pool = pool_for(database, sample.label, np.isin(np.arange(len(database)), rows))
        if (key := pool.eligible.tobytes() + pool.positive.tobytes()) not in self._last:
            self._last.clear()
            self._last[key] = training_bandwidths(self.members, pool)
        subjects, found = self._last[key]
        selection = choose_selection(self.members, pool, self.settings["kept"], self.settings["fdr"])
        gamma = np.zeros((len(database), 1))
        gamma[subjects, 0] = [selection.score(bandwidths) for bandwidths in found]
        estimator, outputs = Estimator.fit(_as_they_are, sample.examples(gamma, subjects))
        card = Card.of(CountFeatures.module, "paper", self.settings, database.space.recipe, sample, rows)
        card = card.with_held_out(sample, subjects, outputs)
        shared = database.space, self.averages, self.atlas, database.plain_lattice
        features = CountFeatures(*shared, self.members, pool, selection, sample.label)
        qualities = np.array([features.quality(database.measured(row)) for row in subjects.tolist()])
        return Model(*fitted_parts(sample, subjects, card, qualities), features, estimator)

    def measured(self, row: int) -> Arrays:
        return self.members.database.measured(row) | {"member": np.array(row)}


def _as_they_are(examples: Examples) -> Learned:
    """The learner for a feature that is a held-out score already."""
    adjustment, scorer = Adjustment.fit(examples), LinearScorer(two_sided(np.ones(1)), np.zeros(2))
    return Learned(adjustment, scorer, scorer.scores(adjustment.columns(examples)))
