"""Applying either method to one scan, or to a batch with its files written."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from brainpatterns.cohort.choice import people_codes, subject_cells
from brainpatterns.cohort.labels import Label, find_column, has_column
from brainpatterns.cohort.table import Cohort, gather_inputs
from brainpatterns.errors import InputError
from brainpatterns.evaluation.metrics import scored_rows, summarise
from brainpatterns.geometry.volume import Volume
from brainpatterns.io.export import file_stems, write_json, write_table
from brainpatterns.io.reading import VolumeSource, read_volume, scan_id
from brainpatterns.io.writing import write_volume
from brainpatterns.keypoints.space import is_key_file
from brainpatterns.model.result import Prediction, Predictor, Table
from brainpatterns.parallel.jobs import Run
from brainpatterns.preprocess.alignment import place
from brainpatterns.preprocess.measuring import measure
from brainpatterns.progress import Log
from brainpatterns.text import listing


def predict(
    predictor: Predictor,
    scan: VolumeSource,
    *,
    transform: np.ndarray | None = None,
    with_map: bool = True,
    with_tables: bool = True,
    run: Run | None = None,
) -> Prediction:
    """Judge one scan or `.key` file, or raise InputError.

    `transform` takes the scan's RAS millimetres to the reference's, in place of automatic alignment.
    """
    (measured,) = measure(predictor.describer, [scan], run or Run(), transform)
    if isinstance(measured, InputError):
        raise measured
    name = scan_id(scan) if isinstance(scan, str | Path) else getattr(scan, "name", "the volume")
    with threadpool_limits(1):  # The products are small, and BLAS threads spin on a busy machine.
        return predictor.explain(measured, name, "", with_map, with_tables)


def aligned_scan(predictor: Predictor, scan: VolumeSource, to_reference: np.ndarray, run: Run) -> Volume:
    """A scan on the grid of the reference's template, to be looked at over it."""
    if predictor.reference is None:
        raise InputError("This database has no reference image to show a scan over.")
    placement = place(read_volume(scan, average_frames=run.average_frames), predictor.reference, to_reference)
    return placement.on_grid(predictor.reference.template.grid)


@dataclass(frozen=True)
class Batch:
    """`table` is what predictions.csv holds. `metrics` is there if the inputs came with the label."""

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
    maps: bool = True,
    tables: bool = False,
    aligned: bool = False,
    run: Run | None = None,
) -> Batch:
    """Judge scans, `.key` files, folders and tables of them. A bad one is logged while the rest finish.

    Writes predictions.csv to `out`, and for each scan its map, its tables and its aligned copy if asked.
    """
    run, out = run or Run(), Path(out)
    cohort = inputs if isinstance(inputs, Cohort) else gather_inputs(inputs)
    log = Log(
        [predictor.label.description, *cohort.notes] if predictor.label.description else [*cohort.notes]
    )
    stems, subjects = file_stems(cohort.ids), subject_cells(cohort.columns, len(cohort))
    records, sentences, noted = [], [], dict[str, list[str]]()
    outputs = np.full((len(cohort), max(len(predictor.label.classes), 1)), np.nan)
    for row, measured in enumerate(measure(predictor.describer, cohort.files, run, transform)):
        id_, file = cohort.ids[row], cohort.files[row]
        try:
            if isinstance(measured, InputError):
                raise measured
            with threadpool_limits(1):
                prediction = predictor.explain(measured, id_, subjects[row], maps, tables)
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
        records.append({"id": id_} | _record(prediction))
        verdict = prediction.verdict
        sentences.append(verdict.sentence)
        if not prediction.in_training and (verdict.probabilities or verdict.interval):
            outputs[row] = list(verdict.probabilities.values()) or verdict.score
    if not records:
        first = next(iter(log.failures.values()))
        raise InputError(first if len(cohort) == 1 else f"None of the scans can be used. The first: {first}")
    log.notes += [f"{listing(ids)}: {note}" for note, ids in noted.items()]
    if aligned and predictor.reference:
        write_volume(predictor.reference.template, out / "reference.nii.gz")
    table = {name: [record[name] for record in records] for name in records[0]}
    write_table(out / "predictions.csv", table)
    metrics = _test_metrics(predictor.label, cohort, outputs, log)
    if metrics:
        write_json(out / "metrics.json", {"methods": {predictor.method: metrics}})
    return Batch(table, sentences, metrics, log)


def _record(prediction: Prediction) -> dict[str, Any]:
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
    return summarise(truth, outputs, people_codes(cohort.columns, cohort.ids))
