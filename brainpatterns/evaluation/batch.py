"""Applying a predictor to many scans, with its files written, and testing it on those with a label."""

import glob
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from brainpatterns import options
from brainpatterns.cohort.labels import Label, find_column, has_column
from brainpatterns.cohort.people import named_people
from brainpatterns.cohort.table import Cohort, gather_inputs
from brainpatterns.errors import InputError
from brainpatterns.io.atomic import replacing
from brainpatterns.io.checks import too_large
from brainpatterns.io.export import file_stems, write_json, write_table
from brainpatterns.io.output_folder import Out, OutputFolder, filling
from brainpatterns.io.reading import scan_id
from brainpatterns.io.record import write_record
from brainpatterns.io.writing import write_volume
from brainpatterns.keypoints.space import is_key_file
from brainpatterns.learning.calibration import INTERVAL
from brainpatterns.model.metrics import headline, scored_rows, summarise
from brainpatterns.model.model import Predictor
from brainpatterns.model.predicting import aligned_scan, explained
from brainpatterns.model.ready_made import with_advice
from brainpatterns.model.result import Prediction, Query, Verdict
from brainpatterns.parallel.jobs import Run
from brainpatterns.preprocess.measuring import measure
from brainpatterns.progress import Log
from brainpatterns.tables import SCAN_TABLES, Table
from brainpatterns.text import caseless, listing

_TASK = "predict"
_MOST_ADVISED = 3  # refusals; advice takes a second each


@dataclass(frozen=True)
class Batch:
    """`table` is what predictions.csv holds. `metrics` is there if the inputs came with the label.

    Examples
    --------
    >>> list(api.predict_batch(model, [demo.patient], "patient").table)[:4]
    ['id', 'predicted', 'p_control', 'p_patient']
    """

    table: Table
    sentences: list[str]
    metrics: dict[str, Any] | None
    log: Log

    @property
    def summary(self) -> str:
        """The metrics in words, or "" if there are none."""
        if not (own := self.metrics):
            return ""
        text = f"On the {own['scans']} labelled scans: {headline(own)}"
        if "bias" in own:
            text += (
                f" The bias is {own['bias']:+.3g}, and the {INTERVAL:.0%} intervals hold "
                f"{own['interval_coverage']:.0%} of them."
            )
        return text


def predict_batch(
    predictor: Predictor,
    inputs: Sequence[str | Path] | Cohort,
    out: Out,
    *,
    transform: np.ndarray | None = None,
    covariates: Mapping[str, object] | None = None,
    maps: bool = options.MAPS.default,
    tables: bool = options.TABLES.default,
    aligned: bool = options.ALIGNED.default,
    report: bool = options.REPORT.default,
    replace: bool = options.REPLACE.default,
    run: Run | None = None,
    wording: Callable[[str], str] = str,
) -> Batch:
    """Judge scans, `.key` files, folders and tables of them. A bad one is logged while the rest finish.

    Writes predictions.csv and run.json to `out`, and for each scan its maps, tables, aligned copy and page
    if asked. `covariates` fills in those that a table does not give. `wording` is as for `write_report`.
    The same scans' earlier results in `out` are replaced whole. Other scans' are refused, unless `replace`.

    Examples
    --------
    >>> api.predict_batch(model, [demo.control, demo.patient], "out").table["predicted"]
    ['control', 'patient']
    """
    cohort, given = (inputs, []) if isinstance(inputs, Cohort) else (gather_inputs(inputs), inputs)
    files = _ScanFiles(predictor, maps, tables, aligned, report, run or Run(), wording)
    with filling(out, replace) as folder:
        scans = dict(zip(cohort.ids, map(Path, cohort.files), strict=True))
        folder.claim(_TASK, scans, files.patterns(cohort), given)
        return _predict_into(folder, files, cohort, transform, covariates or {})


def _predict_into(
    out: OutputFolder,
    files: "_ScanFiles",
    cohort: Cohort,
    transform: np.ndarray | None,
    covariates: Mapping[str, object],
) -> Batch:
    predictor, run = files.predictor, files.run
    log = Log(
        [predictor.label.description, *cohort.notes] if predictor.label.description else [*cohort.notes]
    )
    stems, stated = file_stems(cohort.ids), predictor.accepted_covariates.stated(covariates)
    queries = queries_for(
        predictor,
        cohort,
        stated,
        Query(with_map=files.maps or files.report, with_tables=files.tables or files.report),
    )
    records, verdicts, sentences, noted = {}, [], [], dict[str, list[str]]()
    outputs = np.full((len(cohort), max(len(predictor.label.classes), 1)), np.nan)
    for row, measured in enumerate(measure(predictor.measurer, cohort.files, run, transform)):
        id_, file = cohort.ids[row], cohort.files[row]
        try:
            prediction = explained(predictor, measured, queries[row], str(file))
        except InputError as error:
            is_early = len(log.failures) < _MOST_ADVISED
            log.failures[id_] = str(with_advice(error, predictor, file, run) if is_early else error)
            continue
        try:
            files.write(prediction, file, out / stems[row])
        except MemoryError:  # Its maps are as large as the scan.
            log.failures[id_] = str(too_large(str(file)))
            continue
        for note in prediction.notes:
            noted.setdefault(note, []).append(id_)
        records[row] = {"id": id_} | _row(prediction)
        sentences.append(" ".join(prediction.sentences))
        verdicts.append(verdict := prediction.verdict)
        if not prediction.in_training and (verdict.probabilities or verdict.interval):
            outputs[row] = list(verdict.probabilities.values()) or verdict.score
    if not records:
        first = next(iter(log.failures.values()))
        raise InputError(first if len(cohort) == 1 else f"None of the scans can be used. The first: {first}")
    log.notes += [f"{listing(ids)}: {note}" for note, ids in noted.items()]
    if files.aligned and predictor.recipe.reference:
        write_volume(predictor.recipe.reference.template, out / "reference.nii.gz")
    rows, metrics = list(records), None
    table = {name: [records[row][name] for row in rows] for name in records[rows[0]]}
    if any(verdict.actual is not None for verdict in verdicts):
        table |= _gaps(verdicts, np.isnan(outputs[rows, 0]))
    if truth := _truth(predictor.label, cohort, outputs, log):
        metrics = summarise(truth, outputs, named_people(cohort.persons), cross_validated=False)
        if not truth.classes:
            metrics["interval_coverage"] = _coverage(table)
            _plot_estimates(truth, outputs, out / "estimates.svg")
        write_json(out / "metrics.json", {"methods": {predictor.card.method: metrics}})
    write_table(out / "predictions.csv", table)
    asked = {"covariates": stated, "transform": None if transform is None else np.asarray(transform).tolist()}
    asked |= {
        "maps": files.maps,
        "tables": files.tables,
        "aligned": files.aligned,
        "report": files.report,
        "average_frames": run.average_frames,
    }
    out.failed = log.failures
    write_record(out, _TASK, model=predictor.record, settings=asked)
    return Batch(table, sentences, metrics, log)


@dataclass(frozen=True, eq=False)
class _ScanFiles:
    """Which files each scan gets."""

    predictor: Predictor
    maps: bool
    tables: bool
    aligned: bool
    report: bool
    run: Run
    wording: Callable[[str], str]

    def patterns(self, cohort: Cohort) -> Iterator[str]:
        """Of every file that the batch may write."""
        yield "predictions.csv"
        if has_column(cohort.columns, self.predictor.label.name):
            yield from ["metrics.json"] + ["estimates.svg"] * (not self.predictor.label.classes)
        yield from ["reference.nii.gz"] * self.aligned
        endings = ["map.nii.gz", "zmap.nii.gz"] * self.maps + [
            f"{name}.csv" for name in SCAN_TABLES
        ] * self.tables
        endings += ["aligned.nii.gz"] * self.aligned + ["report.html"] * self.report
        for stem in map(glob.escape, file_stems(cohort.ids)):
            yield from (f"{stem}_{ending}" for ending in endings)

    def write(self, prediction: Prediction, scan: Path, stem: Path) -> None:
        volumes = {"map": prediction.map} | {each.name: each.volume for each in prediction.overlays}
        for name, volume in volumes.items():
            if volume and self.maps:
                write_volume(volume, f"{stem}_{name}.nii.gz")
        for name, table in prediction.tables.items() if self.tables else ():
            write_table(f"{stem}_{name}.csv", table)
        if self.aligned and not is_key_file(scan):
            copy = aligned_scan(self.predictor, scan, prediction.to_reference, self.run)
            write_volume(copy, f"{stem}_aligned.nii.gz")
        if self.report:
            from brainpatterns.reports.scan import (
                write_report,
            )  # It brings matplotlib, which is slow to load.

            write_report(
                prediction, self.predictor, scan, f"{stem}_report.html", run=self.run, wording=self.wording
            )


def queries_for(
    predictor: Predictor, cohort: Cohort, stated: Mapping[str, str], wanted: Query
) -> list[Query]:
    """Refuses at once if no scan has the model's covariates."""
    cells = predictor.accepted_covariates.cells(cohort.columns, len(cohort))
    for covariate in predictor.covariates.each:
        if not any(covariate.name in own for own in cells):
            covariate.encode_new(stated.get(covariate.name, ""))
    queries = []
    for row, (id_, file) in enumerate(zip(cohort.ids, cohort.files, strict=True)):
        # Strangers share file names, so an ID that only repeats the file's says nothing of whose it is.
        persons = [cohort.subjects[row], "" if caseless(id_).startswith(caseless(scan_id(file))) else id_]
        queries.append(replace(wanted, name=id_, persons=persons, covariates={**stated, **cells[row]}))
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
        "familiar": prediction.familiar,
    }
    if comparison := prediction.comparison:
        record |= {
            "within_limits": comparison.within_limits,
            "percent_low": round(100 * comparison.low, 2),
            "percent_high": round(100 * comparison.high, 2),
            "relative_to": comparison.reference,
        }
    regions = prediction.tables.get("regions", {})
    if "deviation" in regions:
        record |= {f"z_{name}": z for name, z in zip(regions["region"], regions["deviation"], strict=True)}
    return record


def _truth(label: Label, cohort: Cohort, outputs: np.ndarray, log: Log) -> Label | None:
    """The inputs' own labels, if any can be compared with an output."""
    if np.isnan(outputs).all() or not has_column(cohort.columns, label.name):
        return None
    truth = replace(label, values=label.encode(cohort.columns[find_column(cohort.columns, label.name)]))
    if unknown := [cohort.ids[row] for row in np.flatnonzero(np.isnan(truth.values))]:
        log.notes.append(f'Not in the test metrics, with no known "{label.name}": {listing(unknown)}.')
    return truth if len(scored_rows(truth, outputs)) else None


def _gaps(verdicts: list[Verdict], in_training: np.ndarray) -> Table:
    gaps, corrected = np.where(in_training, np.nan, np.transpose([verdict.gaps for verdict in verdicts]))
    actual = np.array([verdict.actual for verdict in verdicts], float)
    return {"actual": actual.tolist(), "gap": gaps.tolist(), "gap_corrected": corrected.tolist()}


def _coverage(table: Table) -> float:
    low, actual, high, gaps = (np.array(table[name]) for name in ("low", "actual", "high", "gap"))
    return float(((low <= actual) & (actual <= high))[~np.isnan(gaps)].mean())


def _plot_estimates(truth: Label, outputs: np.ndarray, path: Path) -> None:
    from brainpatterns.reports.figures import scatter_svg  # It brings matplotlib, which is slow to load.

    with replacing(path) as stream:
        stream.write(scatter_svg(truth, outputs))
