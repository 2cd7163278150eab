"""Classifying many scans, and opening one of them afterwards."""

import json

import numpy as np

from brainpatterns import api
from brainpatterns.cohort.covariates import read_covariates
from brainpatterns.evaluation.batch import _queries
from brainpatterns.keypoints.space import is_key_file
from brainpatterns.model.result import Query
from brainpatterns.options import for_panel
from brainpatterns.worker.common import classified
from brainpatterns.worker.context import Context
from brainpatterns.worker.loading import Values, predictor_of
from brainpatterns.worker.replies import told


def classify(context: Context, predictor: Values, inputs: Values, out: str, options: Values) -> Values:
    """The reply's `sources` hold what `open_row` needs to judge each row's scan in the same way again."""
    judge, cohort = predictor_of(context, predictor), api.gather_inputs(**inputs)
    options = options | {"covariates": read_covariates(options["covariates"])}
    with context.staged_folder(out) as staging:
        done = api.predict_batch(judge, cohort, staging, run=context.run, wording=for_panel, **options)
    message = f"Classified {len(done.sentences)} of {len(cohort)} into {out}. {done.summary}".strip()
    own = judge.log.notes if isinstance(judge, api.KeypointClassifier) else []
    queries = _queries(judge, cohort, judge.accepted_covariates.stated(options["covariates"]), Query())
    rows = {
        query.name: {
            "file": file,
            "covariates": query.covariates,
            "subject": next(filter(None, query.persons), ""),
        }
        for query, file in zip(queries, cohort.files, strict=True)
    }
    transform = options["transform"]
    return told(message, api.Log(own + done.log.notes, done.log.failures)) | {
        "table": done.table,
        "record": {"model": judge.record, "settings": {"covariates": options["covariates"]}},
        "sources": {
            "predictor": {name: value for name, value in predictor.items() if name != "atlas"},
            "transform": None if transform is None else transform.tolist(),
            "rows": rows,
        },
    }


def open_row(
    context: Context, predictor: Values, row: Values, transform: list[list[float]] | None, model: Values
) -> Values:
    """The scan as the engine reads it, since Slicer's readers place some files otherwise, and its result."""
    if is_key_file(row["file"]):
        raise api.InputError(
            f"{row['file']} holds no image to show. Classify the scan that it was made from."
        )
    judge = predictor_of(context, predictor)
    scan = api.read_volume(row["file"], average_frames=context.run.average_frames)
    matrix = None if transform is None else np.array(transform)
    reply = classified(context, judge, scan, matrix, row["covariates"], row["subject"])
    if json.loads(json.dumps(judge.record)) != model:
        reply["remarks"].insert(0, "The model has changed since the batch, so this may differ from its row.")
    return reply | {"scan": scan}
