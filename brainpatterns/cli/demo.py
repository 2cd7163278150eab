"""`brainpatterns demo`"""

from argparse import Namespace

import numpy as np

from brainpatterns.cli import common
from brainpatterns.demo.cohort import DemoFiles, write_demo_cohort
from brainpatterns.demo.phantom import LESION_CENTRE
from brainpatterns.io.atomic import replacing
from brainpatterns.io.output_folder import OutputFolder, filling
from brainpatterns.io.reading import read_volume
from brainpatterns.io.record import write_record
from brainpatterns.io.writing import write_volume
from brainpatterns.keypoints.building import build_database
from brainpatterns.model.hmax_training import train_hmax
from brainpatterns.model.keypoint_classifier import KeypointClassifier
from brainpatterns.model.model import Predictor
from brainpatterns.model.predicting import predict
from brainpatterns.parallel.jobs import Run
from brainpatterns.progress import Log
from brainpatterns.reports.brains import slices_png
from brainpatterns.reports.scan import write_report

_TASK = "demo"
_OF_EACH_METHOD = ("map.nii.gz", "map.png", "report.html")


def demo(options: Namespace) -> Log:
    run = common.run_of(options)
    with filling(options.out, options.replace) as out:
        results = [f"{name}_{ending}" for name in ("BrainHMAX", "KeypointKDE") for ending in _OF_EACH_METHOD]
        out.claim(_TASK, {}, ["demo.bphmax", "demo.bpkeys", *results])
        files = write_demo_cohort(out.path, progress=run.progress, replace=options.replace)
        print(
            f"Simulated a cohort in {out.path}. "
            f"Its patients lose signal around {_place(LESION_CENTRE)}, on the left."
        )
        _run_both_methods(files, out, run)
    return Log()


def _run_both_methods(files: DemoFiles, out: OutputFolder, run: Run) -> None:
    model, _ = train_hmax(files.table, "group", files.atlas, run=run)
    model.save(out / "demo.bphmax")
    database, _ = build_database(files.table, run=run)
    database.save(out / "demo.bpkeys")
    predictors: dict[str, Predictor] = {
        "BrainHMAX": model,
        "KeypointKDE": KeypointClassifier(database, "group", run=run),
    }
    for name, predictor in predictors.items():
        control, patient = (predict(predictor, scan, run=run) for scan in (files.control, files.patient))
        overlay, page = patient.map, f"{name}_report.html"
        assert overlay is not None
        peak = overlay.grid.to_world(np.unravel_index(overlay.array.argmax(), overlay.array.shape))
        title = f"{name} on a simulated patient. Red is evidence for patient, blue for control."
        write_volume(overlay, out / f"{name}_map.nii.gz")
        with replacing(out / f"{name}_map.png") as stream:
            stream.write(slices_png(overlay, patient.scale, read_volume(files.patient), title))
        write_report(patient, predictor, files.patient, out / page, run=run)
        print(f"\n{name}\n  A new control:", *control.sentences)
        print("  A new patient:", *patient.sentences)
        print(f"  The patient's map peaks at {_place(peak)}: see {out.path / page}")
    write_record(out, _TASK, models={name: predictor.record for name, predictor in predictors.items()})


def _place(point: np.ndarray) -> str:
    return "({:.0f}, {:.0f}, {:.0f}) mm".format(*point)
