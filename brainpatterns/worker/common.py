"""The tasks of both panels."""

import dataclasses
import glob
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from brainpatterns import api
from brainpatterns.cohort.choice import choose
from brainpatterns.cohort.covariates import read_covariates
from brainpatterns.cohort.people import named_people, scans_of_people
from brainpatterns.io.builtin import aal_kept
from brainpatterns.io.export import file_stems, write_table
from brainpatterns.io.output_file import Saved
from brainpatterns.io.record import write_record
from brainpatterns.model.model import Model, Predictor
from brainpatterns.options import REFERENCE, for_panel
from brainpatterns.parallel import cache
from brainpatterns.preprocess.recipe import Reading
from brainpatterns.text import listing
from brainpatterns.worker.context import Context
from brainpatterns.worker.loading import Values, predictor_of
from brainpatterns.worker.nodes import as_its_file
from brainpatterns.worker.replies import columns_summary, label_summary, map_reply, told

_MOST_COLUMNS = 5
_CORRECTED = "Slicer had not loaded the scan as its file states, so the volume in the scene was corrected."


def demo(context: Context, folder: str, people: int) -> Values:
    with context.staged_folder(folder, replace=True) as staging:
        files = api.write_demo_cohort(staging, people, progress=context.progress)
    return {name: Path(folder) / path.name for name, path in dataclasses.asdict(files).items()} | {
        "message": f"Simulated {people} people. The patients lose signal in the left parietal lobe."
    }


def survey(context: Context, cohort: Values) -> Values:
    found = api.read_cohort(**cohort)
    absent = sum(not file.exists() for file in found.files)
    notes = [f"{absent} of the files do not exist."] * bool(absent) + found.notes
    summary = columns_summary(found.columns)
    lines = [f"{name}: {text}" for name, text in summary["counts"].items()]
    if len(lines) > _MOST_COLUMNS:
        lines[_MOST_COLUMNS:] = [f"Also {listing(list(summary['counts'])[_MOST_COLUMNS:])}."]
    size = scans_of_people(len(found), len(set(named_people(found.persons))))
    return told("\n".join([f"{size} are matched to files.", *lines]), api.Log(notes)) | summary


def classes(context: Context, source: Values, label: Values) -> Values:
    """The classes that a table's or database's label has after its split and filters."""
    rows = api.open_database(source["database"]) if "database" in source else api.read_cohort(**source)
    found = choose(
        dataclasses.replace(api.LabelChoice(**label), control=None), rows.ids, rows.columns, api.Log()
    )
    return {
        "message": label_summary(found),
        "classes": found.classes,
        "obvious_baseline": found.classes[0] if found.has_controls else None,
    }


def classify(
    context: Context,
    predictor: Values,
    scan: api.Volume,
    source: Values | None,
    by_hand: bool,
    covariates: list[str],
    page: str | None,
) -> Values:
    judge, transform = predictor_of(context, predictor), np.eye(4) if by_hand else None
    corrected = _corrected(context, judge, scan, source)
    reply = classified(context, judge, corrected or scan, transform, read_covariates(covariates), page=page)
    reply["remarks"] += [_CORRECTED] if corrected else []
    return reply | {"corrected": corrected}


def _corrected(
    context: Context, judge: Predictor, scan: api.Volume, source: Values | None
) -> api.Volume | None:
    frames = as_its_file(scan, source)
    return frames and judge.recipe.read(frames, Reading.of(context.run))


def classified(
    context: Context,
    judge: Predictor,
    scan: api.Volume,
    transform: np.ndarray | None,
    known: Mapping[str, object],
    subject: str = "",
    page: str | None = None,
) -> Values:
    """Everything that a panel shows of one scan."""
    by_hand = transform is not None
    prediction = api.predict(
        judge, scan, transform=transform, covariates=known, subject=subject, run=context.run
    )
    if page:
        context.progress("Drawing the page")
        with context.staged_file(page) as staged:
            api.write_report(prediction, judge, scan, staged, run=context.run, wording=for_panel)
    template = judge.recipe.reference.template if judge.recipe.reference else None
    how = "by hand" if by_hand else "automatically" if prediction.placement.moved else "already"
    notes = [
        *prediction.notes,
        f"The scan was aligned {how}, and its fit is {prediction.placement.fit:.2f} out of 1.",
        *(judge.log.notes if isinstance(judge, api.KeypointClassifier) else [judge.label.description]),
    ]
    return {
        "verdict": dataclasses.asdict(prediction.verdict),
        "sentences": prediction.sentences,
        "message": f"Saved {page}." if page else "",
        "maps": [map_reply(each, template, prediction.placement.to_scan) for each in prediction.overlays],
        "record": {"model": judge.record, "settings": {"covariates": known, "by_hand": by_hand}},
        "tables": prediction.tables,
        "remarks": list(filter(None, notes)),
    }


def align(
    context: Context, predictor: Values, scan: api.Volume, source: Values | None, by_hand: bool
) -> Values:
    """The reference, and the scan aligned to it. A scan that is refused stays where it lies."""
    judge = predictor_of(context, predictor)
    if (reference := judge.recipe.reference) is None:
        raise api.InputError(f"This database has no reference image. Build it again with one ({REFERENCE}).")
    scan = (corrected := _corrected(context, judge, scan, source)) or scan
    reply = {
        "reference": reference.template,
        "aligned": scan,
        "to_reference": np.eye(4),
        "corrected": corrected,
    }
    try:
        found = judge.recipe.prepare(scan, Reading.of(context.run, np.eye(4) if by_hand else None))
    except api.MisfitError as error:
        return reply | {"failures": [str(error)]}
    return reply | {
        "aligned": found.on_grid(reference.template.grid),
        "to_reference": np.linalg.inv(found.to_scan),
        "message": f"The fit is {found.fit:.2f} out of 1. The yellow outline is the reference brain's.",
    }


def calibrate(context: Context, predictor: Values, cohort: Values, out: str) -> Values:
    model = predictor_of(context, predictor)
    assert isinstance(model, Model)
    with context.staged_file(out, Saved.MODEL, [predictor.get("model"), predictor.get("database")]) as staged:
        local, log = api.calibrate(model, api.read_cohort(**cohort), run=context.run)
        local.save(staged)
    return told(f"Saved {out}, and chose it. It is calibrated on {local.card.calibrated_on}.", log)


def export(
    context: Context,
    out: str,
    name: str,
    scan: api.Volume | None,
    maps: dict[str, api.Volume],
    tables: Values,
    record: Values,
    replace: bool,
) -> Values:
    """One result, in files that begin with its `name`, beside those of other names."""
    (stem,), parts = file_stems([name]), file_stems([*maps, *tables])
    files = [f"{stem}_{part}.{'nii.gz' if n < len(maps) else 'csv'}" for n, part in enumerate(parts)]
    whose = cache.digest(scan.array.T if scan else record)[:16]
    with context.staged_folder(out, replace) as folder:
        folder.claim("export", {name: whose}, map(glob.escape, files), record=f"{stem}_run.json")
        for file, volume in zip(files, maps.values(), strict=False):
            api.write_volume(volume, folder / file)
        for file, table in zip(files[len(maps) :], tables.values(), strict=True):
            write_table(folder / file, table)
        write_record(folder, "export", **record)
    return {"message": f"Wrote {len(files) + 1} files that begin with “{stem}” in {out}."}


def get_aal(context: Context, file: str | None) -> Values:
    api.get_aal(file, progress=context.progress)
    return {"message": aal_kept()}


def clear_cache(context: Context) -> Values:
    size = cache.trim(cache.size_limit())
    return {"message": f"Freed {(size - cache.trim(0)) / 1e6:.0f} MB in {cache.cache_folder()}."}
