"""The Python API: `from brainpatterns import api`. The panels and the command line call these too."""

from brainpatterns.atlas.atlas import Atlas, read_atlas
from brainpatterns.cohort.choice import LabelChoice
from brainpatterns.cohort.table import Cohort, gather_inputs, read_cohort
from brainpatterns.demo.cohort import write_demo_cohort
from brainpatterns.errors import Cancelled, InputError, MisfitError
from brainpatterns.evaluation.findings import Findings
from brainpatterns.evaluation.hmax import evaluate_hmax
from brainpatterns.evaluation.keypoints import evaluate_keypoints
from brainpatterns.evaluation.study import StudyOptions
from brainpatterns.geometry.volume import Volume
from brainpatterns.hmax.model import HmaxModel, load_model
from brainpatterns.hmax.training import HmaxSettings, train_hmax
from brainpatterns.hmax.viewing import hmax_layer
from brainpatterns.io.reading import read_volume
from brainpatterns.io.writing import write_volume
from brainpatterns.keypoints.building import add_subjects, build_database, remove_subjects
from brainpatterns.keypoints.classifier import KeypointClassifier, KeypointSettings
from brainpatterns.keypoints.database import Database, open_database
from brainpatterns.keypoints.keyfile import read_key_file, write_key_file
from brainpatterns.keypoints.sift.extraction import extract_keypoints
from brainpatterns.model.predicting import Batch, aligned_scan, predict, predict_batch
from brainpatterns.model.result import Prediction, Verdict
from brainpatterns.parallel.jobs import Run
from brainpatterns.preprocess.alignment import read_transform
from brainpatterns.progress import Log

__all__ = [
    "Atlas",
    "Batch",
    "Cancelled",
    "Cohort",
    "Database",
    "Findings",
    "HmaxModel",
    "HmaxSettings",
    "InputError",
    "KeypointClassifier",
    "KeypointSettings",
    "LabelChoice",
    "Log",
    "MisfitError",
    "Prediction",
    "Run",
    "StudyOptions",
    "Verdict",
    "Volume",
    "add_subjects",
    "aligned_scan",
    "build_database",
    "evaluate_hmax",
    "evaluate_keypoints",
    "extract_keypoints",
    "gather_inputs",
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
    "train_hmax",
    "write_demo_cohort",
    "write_key_file",
    "write_volume",
]
