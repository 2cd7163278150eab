"""Applying either method to one scan, or to a batch with its files written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from brainpatterns import options
from brainpatterns.cohort.labels import Label, find_column, has_column
from brainpatterns.cohort.people import named_people
from brainpatterns.cohort.table import Cohort, gather_inputs
from brainpatterns.errors import InputError
from brainpatterns.geometry.volume import Volume
from brainpatterns.io.export import file_stems, write_json, write_table
from brainpatterns.io.reading import VolumeSource, scan_id
from brainpatterns.io.record import write_record
from brainpatterns.io.writing import write_volume
from brainpatterns.keypoints.space import is_key_file
from brainpatterns.model.metrics import scored_rows, summarise
from brainpatterns.model.model import Predictor
from brainpatterns.model.result import Prediction, Query
from brainpatterns.parallel.jobs import Run
from brainpatterns.preprocess.measuring import measure
from brainpatterns.preprocess.recipe import Reading
from brainpatterns.progress import Log
from brainpatterns.tables import Table
from brainpatterns.text import caseless, listing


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
        Such as `{"age": 71}`, for a model that was adjusted for them.
    subject
        Whose scan it is. A database leaves that person out, as it does a brain that it recognises.

    Examples
    --------
    >>> prediction = api.predict(model, demo.patient)
    >>> prediction.verdict.predicted, prediction.tables["regions"]["region"][0]
    ('patient', 'Upper_Parietal_L')
    """
    known = predictor.covariates.stated(covariates or {})
    predictor.covariates.vector(known)  # A missing one should cost no measuring.
    (measured,) = measure(predictor.measurer, [scan], run or Run(), transform)
    if isinstance(measured, InputError):
        raise measured
    name = scan_id(scan) if isinstance(scan, str | Path) else getattr(scan, "name", "the volume")
    with threadpool_limits(1):  # The products are small, and BLAS threads spin on a busy machine.
        return predictor.explain(measured, Query(name, [subject], known, with_map, with_tables))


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


@dataclass(frozen=True)
class Batch:
    """`table` is what predictions.csv holds. `metrics` is there if the inputs came with the label.

    Examples
    --------
    >>> list(api.predict_batch(model, [demo.patient], "out").table)[:4]
    ['id', 'predicted', 'p_control', 'p_patient']
    """

    table: Table
    sentences: list[str]
    metrics: dict[str, Any] | None
    log: Log


def predict_batch(
    predictor: Predictor,
    inputs: Sequence[str | Path] | Cohort,
    out: str | Path,
    *,
    transform: np.ndarray | None = None,
    covariates: Mapping[str, object] | None = None,
    maps: bool = options.MAPS.default,
    tables: bool = options.TABLES.default,
    aligned: bool = options.ALIGNED.default,
    run: Run | None = None,
) -> Batch:
    """Judge scans, `.key` files, folders and tables of them. A bad one is logged while the rest finish.

    Writes predictions.csv and run.json to `out`, and for each scan its map, its tables and its aligned
    copy if asked. `covariates` fills in those that a table does not give.

    Examples
    --------
    >>> api.predict_batch(model, [demo.control, demo.patient], "out").table["predicted"]
    ['control', 'patient']
    """
    run, out = run or Run(), Path(out)
    cohort = inputs if isinstance(inputs, Cohort) else gather_inputs(inputs)
    log = Log(
        [predictor.label.description, *cohort.notes] if predictor.label.description else [*cohort.notes]
    )
    stems, stated = file_stems(cohort.ids), predictor.covariates.stated(covariates or {})
    queries = _queries(predictor, cohort, stated, Query(with_map=maps, with_tables=tables))
    records, sentences, noted = [], [], dict[str, list[str]]()
    outputs = np.full((len(cohort), max(len(predictor.label.classes), 1)), np.nan)
    for row, measured in enumerate(measure(predictor.measurer, cohort.files, run, transform)):
        id_, file = cohort.ids[row], cohort.files[row]
        try:
            if isinstance(measured, InputError):
                raise measured
            with threadpool_limits(1):
                prediction = predictor.explain(measured, queries[row])
        except InputError as error:
            log.failures[id_] = str(error)
            continue
        if prediction.map is not None:
            write_volume(prediction.map, out / f"{stems[row]}_map.nii.gz")
        for name, table in prediction.tables.items() if tables else ():
            write_table(out / f"{stems[row]}_{name}.csv", table)
        if aligned and not is_key_file(file):
            copy = aligned_scan(predictor, file, prediction.to_reference, run)
            write_volume(copy, out / f"{stems[row]}_aligned.nii.gz")
        for note in prediction.notes:
            noted.setdefault(note, []).append(id_)
        records.append({"id": id_} | _row(prediction))
        verdict = prediction.verdict
        sentences.append(verdict.sentence)
        if not prediction.in_training and (verdict.probabilities or verdict.interval):
            outputs[row] = list(verdict.probabilities.values()) or verdict.score
    if not records:
        first = next(iter(log.failures.values()))
        raise InputError(first if len(cohort) == 1 else f"None of the scans can be used. The first: {first}")
    log.notes += [f"{listing(ids)}: {note}" for note, ids in noted.items()]
    if aligned and predictor.recipe.reference:
        write_volume(predictor.recipe.reference.template, out / "reference.nii.gz")
    table = {name: [record[name] for record in records] for name in records[0]}
    write_table(out / "predictions.csv", table)
    metrics = _test_metrics(predictor.label, cohort, outputs, log)
    if metrics:
        write_json(out / "metrics.json", {"methods": {predictor.card.method: metrics}})
    asked = {"covariates": stated, "transform": None if transform is None else np.asarray(transform).tolist()}
    asked |= {"maps": maps, "tables": tables, "aligned": aligned, "average_frames": run.average_frames}
    write_record(out, "predict", model=predictor.record, settings=asked)
    return Batch(table, sentences, metrics, log)


def _queries(predictor: Predictor, cohort: Cohort, stated: Mapping[str, str], wanted: Query) -> list[Query]:
    """Refuses at once if no scan has the model's covariates."""
    names = [name for name in predictor.covariates.names if has_column(cohort.columns, name)]
    columns = {name: cohort.columns[find_column(cohort.columns, name)] for name in names}
    for covariate in predictor.covariates.each:
        if not any(columns.get(covariate.name, ())):
            covariate.encode_new(stated.get(covariate.name, ""))
    queries = []
    for row, (id_, file) in enumerate(zip(cohort.ids, cohort.files, strict=True)):
        known = {**stated, **{name: cells[row] for name, cells in columns.items() if cells[row]}}
        # Strangers share file names, so an ID that only repeats the file's says nothing of whose it is.
        persons = [cohort.subjects[row], "" if caseless(id_).startswith(caseless(scan_id(file))) else id_]
        queries.append(replace(wanted, name=id_, persons=persons, covariates=known))
    return queries


def _row(prediction: Prediction) -> dict[str, Any]:
    verdict = prediction.verdict
    record: dict[str, Any] = {"predicted": verdict.predicted}
    record |= {f"p_{name}": p for name, p in verdict.probabilities.items()}
    if verdict.interval:
        record |= dict(zip(("low", "high"), verdict.interval, strict=True))
    record |= {
        "score": verdict.score,
        "fit": round(prediction.placement.fit, 3),
        "moved": "yes" if prediction.placement.moved else "no",
    }
    regions = prediction.tables.get("regions", {})
    if "deviation" in regions:
        record |= {f"z_{name}": z for name, z in zip(regions["region"], regions["deviation"], strict=True)}
    return record


def _test_metrics(label: Label, cohort: Cohort, outputs: np.ndarray, log: Log) -> dict[str, Any] | None:
    if np.isnan(outputs).all() or not has_column(cohort.columns, label.name):
        return None
    truth = replace(label, values=label.encode(cohort.columns[find_column(cohort.columns, label.name)]))
    if unknown := [cohort.ids[row] for row in np.flatnonzero(np.isnan(truth.values))]:
        log.notes.append(f'Not in the test metrics, with no known "{label.name}": {listing(unknown)}.')
    if not len(scored_rows(truth, outputs)):
        return None
    return summarise(truth, outputs, named_people(cohort.persons), cross_validated=False)
