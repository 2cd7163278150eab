"""The Python API: `from brainpatterns import api`. The panels and the command line call these too.

The examples in the docstrings go on from this one.

Examples
--------
>>> import numpy as np
>>> demo = api.write_demo_cohort("brainpatterns-demo")
>>> cohort = api.read_cohort(demo.table)
>>> model, log = api.train_hmax(cohort, "group", demo.atlas)
>>> database, log = api.build_database(cohort)
>>> api.predict(model, demo.patient).verdict.predicted
'patient'
"""

import importlib
from typing import TYPE_CHECKING, Any

from brainpatterns.atlas.atlas import Atlas, read_atlas
from brainpatterns.cohort.choice import LabelChoice
from brainpatterns.cohort.table import Cohort, gather_inputs, read_cohort
from brainpatterns.demo.cohort import write_demo_cohort
from brainpatterns.demo.phantom import simulate_atlas, simulate_scan
from brainpatterns.errors import Cancelled, InputError, MisfitError
from brainpatterns.evaluation.batch import Batch, predict_batch
from brainpatterns.evaluation.findings import Findings
from brainpatterns.evaluation.study import StudyOptions
from brainpatterns.geometry.volume import Volume
from brainpatterns.hmax.viewing import hmax_layer
from brainpatterns.io.reading import read_volume
from brainpatterns.io.writing import write_volume
from brainpatterns.keypoints.building import add_subjects, build_database, remove_subjects
from brainpatterns.keypoints.database import Database, open_database
from brainpatterns.keypoints.keyfile import read_key_file, write_key_file
from brainpatterns.keypoints.sift.extraction import extract_keypoints
from brainpatterns.learning.examples import Layout
from brainpatterns.model.calibrating import calibrate
from brainpatterns.model.card import Card
from brainpatterns.model.hmax_model import HmaxModel
from brainpatterns.model.hmax_training import HmaxSettings, train_hmax
from brainpatterns.model.keypoint_classifier import KeypointClassifier
from brainpatterns.model.keypoint_model import KeypointModel
from brainpatterns.model.keypoint_training import KeypointSettings, train_keypoints
from brainpatterns.model.loading import load_model
from brainpatterns.model.predicting import aligned_scan, predict
from brainpatterns.model.result import Comparison, Prediction, Verdict
from brainpatterns.parallel.jobs import Run
from brainpatterns.preprocess.alignment import read_transform
from brainpatterns.progress import Log

if TYPE_CHECKING:
    from brainpatterns.atlas.getting import get_aal
    from brainpatterns.evaluation.hmax import evaluate_hmax
    from brainpatterns.evaluation.keypoints import evaluate_keypoints
    from brainpatterns.model.scikit import HmaxFeatures, KeypointFeatures, PatternClassifier, PatternRegressor
    from brainpatterns.reports.scan import write_report

# These bring libraries such as scikit-learn, which are slow to load and which a prediction never needs.
_ON_FIRST_USE = {
    "evaluate_hmax": "evaluation.hmax",
    "evaluate_keypoints": "evaluation.keypoints",
    "get_aal": "atlas.getting",
    "write_report": "reports.scan",
    **dict.fromkeys(
        ("HmaxFeatures", "KeypointFeatures", "PatternClassifier", "PatternRegressor"), "model.scikit"
    ),
}

__all__ = [
    "Atlas",
    "Batch",
    "Cancelled",
    "Card",
    "Cohort",
    "Comparison",
    "Database",
    "Findings",
    "HmaxFeatures",
    "HmaxModel",
    "HmaxSettings",
    "InputError",
    "KeypointClassifier",
    "KeypointFeatures",
    "KeypointModel",
    "KeypointSettings",
    "LabelChoice",
    "Layout",
    "Log",
    "MisfitError",
    "PatternClassifier",
    "PatternRegressor",
    "Prediction",
    "Run",
    "StudyOptions",
    "Verdict",
    "Volume",
    "add_subjects",
    "aligned_scan",
    "build_database",
    "calibrate",
    "evaluate_hmax",
    "evaluate_keypoints",
    "extract_keypoints",
    "gather_inputs",
    "get_aal",
    "hmax_layer",
    "load_model",
    "open_database",
    "predict",
    "predict_batch",
    "read_atlas",
    "read_cohort",
    "read_key_file",
    "read_transform",
    "read_volume",
    "remove_subjects",
    "simulate_atlas",
    "simulate_scan",
    "train_hmax",
    "train_keypoints",
    "write_demo_cohort",
    "write_key_file",
    "write_report",
    "write_volume",
]


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"brainpatterns.{_ON_FIRST_USE[name]}"), name)


def __dir__() -> list[str]:
    return __all__
