"""Studies of simulated feature matrices through the real driver, which take no scans and little time."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from brainpatterns import api
from brainpatterns.cohort.labels import read_label
from brainpatterns.evaluation.driver import run_study
from brainpatterns.evaluation.study import Study
from brainpatterns.geometry.volume import Grid
from brainpatterns.learning.estimator import Estimator
from brainpatterns.learning.ridge import RidgeLearner
from brainpatterns.model.card import Card
from brainpatterns.model.model import Model, fitted_parts
from brainpatterns.model.sample import Sample
from brainpatterns.preprocess.quality import quality_row
from brainpatterns.preprocess.recipe import Recipe
from brainpatterns.progress import silent

LAYOUT = api.Layout((100, 100, 100), mirrored=True)
PATTERNS = np.random.default_rng(0).standard_normal((7, LAYOUT.width))
DISEASE, AGEING = PATTERNS[:2]


def brains(random, count):
    """Independent noise, and five ways in which people differ as a whole."""
    return (
        random.standard_normal((count, LAYOUT.width))
        + 0.5 * random.standard_normal((count, 5)) @ PATTERNS[2:]
    )


class PlainFeatures:
    module, is_amount, recipe, grid = "BrainHMAX", True, Recipe(None), Grid((6, 10, 10), np.eye(4))
    is_standardised = False

    def quality(self, measured):
        return quality_row({})

    def evidence(self, measured, take_apart):
        whole = take_apart(measured)
        terms = whole.weights * (measured - whole.expected)
        return SimpleNamespace(scores=whole.scores, field=terms.reshape(self.grid.shape), by_region=terms[:1])

    def region_table(self, by_region, field):
        return {"region": ["the first"], "evidence": by_region.tolist()}


@dataclass
class ArrayTrainer:
    matrix: np.ndarray
    layout: api.Layout = LAYOUT

    def examples(self, sample, rows):
        return sample.examples(self.matrix, rows)

    def fit(self, sample, rows):
        estimator, _ = Estimator.fit(RidgeLearner(self.layout), self.examples(sample, rows))
        unknown = np.array([quality_row({})] * len(rows))
        card = Card.of(PlainFeatures.module, "default", {}, PlainFeatures.recipe, sample, rows)
        return Model(*fitted_parts(sample, rows, card, unknown), PlainFeatures(), estimator)

    def measured(self, row):
        return self.matrix[row]


def sample_of(columns):
    """The label is the first column."""
    columns = {name: [str(cell) for cell in cells] for name, cells in columns.items()}
    ids = [f"scan {row}" for row in range(len(next(iter(columns.values()))))]
    return Sample.unmeasured(api.Cohort(ids, ids, columns), read_label(columns, next(iter(columns))))


def study(features, columns, external=None, **options):
    sample, log = sample_of(columns), api.Log()
    external = np.zeros(len(features), bool) if external is None else external
    plan = Study.plan(sample, external, api.StudyOptions(quick=True, **options), log)
    trainer, settings = ArrayTrainer(features.astype(np.float32)), api.HmaxSettings().record(None)
    return run_study(plan, trainer, {}, settings, None, lambda findings: None, log, silent)
