"""Applying either method to one scan."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from brainpatterns.errors import InputError
from brainpatterns.geometry.volume import Volume
from brainpatterns.io.checks import working_on
from brainpatterns.io.reading import VolumeSource, scan_id
from brainpatterns.io.storage import Arrays
from brainpatterns.model.model import Predictor
from brainpatterns.model.ready_made import with_advice
from brainpatterns.model.result import Prediction, Query
from brainpatterns.parallel.jobs import Run
from brainpatterns.preprocess.measuring import measure
from brainpatterns.preprocess.recipe import Reading


def predict(
    predictor: Predictor,
    scan: VolumeSource,
    *,
    transform: np.ndarray | None = None,
    covariates: Mapping[str, object] | None = None,
    subject: str = "",
    with_map: bool = True,
    with_tables: bool = True,
    run: Run | None = None,
) -> Prediction:
    """Judge one scan or `.key` file, or raise InputError.

    Parameters
    ----------
    transform
        Takes the scan's RAS millimetres to the reference's, in place of automatic alignment.
    covariates
        Such as `{"age": 71}`, for a model that was adjusted for them, has controls of known age, or
        estimates that very number and can then give the gap.
    subject
        Whose scan it is. A database leaves that person out, as it does a brain that it recognises.

    Examples
    --------
    >>> prediction = api.predict(model, demo.patient)
    >>> prediction.verdict.predicted, prediction.tables["regions"]["region"][0]
    ('patient', 'Upper_Parietal_L')
    """
    known = predictor.accepted_covariates.stated(covariates or {})
    predictor.covariates.vector(known)  # A missing one should cost no measuring.
    (measured,) = measure(predictor.measurer, [scan], run := run or Run(), transform)
    name = scan_id(scan) if isinstance(scan, str | Path) else getattr(scan, "name", "the volume")
    try:
        return explained(predictor, measured, Query(name, [subject], known, with_map, with_tables), name)
    except InputError as error:
        raise with_advice(error, predictor, scan, run) from None


def explained(predictor: Predictor, measured: Arrays | InputError, query: Query, name: str) -> Prediction:
    """The result for what `measure` gave. An error calls the scan by `name`."""
    if isinstance(measured, InputError):
        raise measured
    # The products are small, and BLAS threads spin on a busy machine.
    with threadpool_limits(1), working_on(name):
        return predictor.explain(measured, query)


def aligned_scan(predictor: Predictor, scan: VolumeSource, to_reference: np.ndarray, run: Run) -> Volume:
    """A scan on the grid of the reference's template, to be looked at over it.

    Examples
    --------
    >>> moved = api.predict(model, demo.patient).to_reference
    >>> api.aligned_scan(model, demo.patient, moved, api.Run()).grid.matches(model.reference.template.grid)
    True
    """
    recipe = predictor.recipe
    if recipe.reference is None:
        raise InputError("This database has no reference image to show a scan over.")
    return recipe.prepare(scan, Reading(run.average_frames, to_reference)).on_grid(
        recipe.reference.template.grid
    )
