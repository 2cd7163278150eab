"""Reproduce the times and memory in docs/speed.md. Large cohorts are perturbed copies, for timing only.

Usage: CLINICAL_PET=TABLE python Testing/benchmarks/scale.py DATA [scans] [cohorts]
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from brainpatterns import api
from brainpatterns.io.export import write_table
from brainpatterns.options import FDG_MODEL, T1_MODEL

DATA = Path(sys.argv[1]).absolute()
ATLAS, REFERENCE = DATA / "atlases" / "aal.nii.gz", DATA / "keys_reference.nii.gz"
SCRATCH = tempfile.TemporaryDirectory()
WORK = Path(SCRATCH.name)
RANDOM = np.random.default_rng(0)


def command(title, words, *paths):
    python(title, "-m", "brainpatterns", *words.split(), *paths)


def python(title, *arguments):
    """Print a program's time from a cold start, and the peak memory of all its processes together."""
    line = [sys.executable, *map(str, arguments)]
    environment = os.environ | {"BRAINPATTERNS_CACHE": str(WORK / "cache")}
    start, peak = time.perf_counter(), 0
    with (WORK / "log").open("w") as log:
        process = psutil.Popen(line, cwd=WORK, env=environment, stdout=subprocess.DEVNULL, stderr=log)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(
                    peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)])
                )
            time.sleep(0.03)
    if process.returncode:
        sys.exit((WORK / "log").read_text()[-2000:])
    print(f"| {title} | {time.perf_counter() - start:.1f} s | {peak / 1e9:.2f} GB |", flush=True)


def copies(cohort, count, ending, write):
    """A table of `count` files, each written by `write(row, path)` from a row of the cohort."""
    rows = np.arange(count) % len(cohort)
    names = [f"{cohort.files[0].parent.name}{number}{ending}" for number in range(count)]
    for row, name in zip(rows, names, strict=True):
        if not (WORK / name).exists():
            write(row, WORK / name)
    write_table(WORK / "table.csv", {"id": names, "file": names} | cohort.subset(rows).columns)
    return "table.csv"


def as_dicom(file, folder):
    """A scan as a series of one file a slice."""
    import SimpleITK as sitk

    image = sitk.Cast(sitk.RescaleIntensity(sitk.ReadImage(file, sitk.sitkFloat32), 0, 4000), sitk.sitkInt16)
    writer, directions = sitk.ImageFileWriter(), np.reshape(image.GetDirection(), (3, 3)).T[:2].ravel()
    writer.KeepOriginalImageUIDOn()
    folder.mkdir()
    for number in range(image.GetDepth()):
        plane, place = image[:, :, number], image.TransformIndexToPhysicalPoint((0, 0, number))
        tags = {"0008|0060": ["MR"], "0020|000e": ["2.25.1"], "0020|0032": place, "0020|0037": directions}
        for tag, values in tags.items():
            plane.SetMetaData(tag, "\\".join(f"{each:.8}" for each in values))
        writer.SetFileName(folder / f"{number}.dcm")
        writer.Execute(plane)
    return folder


def scans():
    """One real scan with a ready-made model, its maps written or made."""
    head = next(file for file in api.read_cohort(DATA / "t1_other.csv").files[::-1] if "omega" in file.name)
    cases = {
        "Clinical FDG PET, aligned": ("hmax", FDG_MODEL, clinical().files[0]),
        "T1 at 2 mm, aligned": ("keypoints", T1_MODEL, api.read_cohort(DATA / "t1_mni.csv").files[0]),
        "T1 at 1 mm, whole head": ("keypoints", T1_MODEL, head),
        "The same as DICOM": ("keypoints", T1_MODEL, as_dicom(head, WORK / "dicom")),
    }
    for title, (module, name, file) in cases.items():
        command(f"{title}: the command", f"{module} predict {name} --no-cache --replace --out out", file)
        predict = partial(api.predict, api.load_model(name), file, run=api.Run(cache=False))
        print(f"| {title}: `api.predict` | {min(timeit.repeat(predict, number=1, repeat=3)):.2f} s | |")


def clinical():
    return api.read_cohort(Path(os.environ["CLINICAL_PET"]).absolute())


def cohorts():
    def noisy(cohort):
        def write(row, path):
            scan = api.read_volume(cohort.files[row])
            array = scan.array * (1 + 0.03 * RANDOM.standard_normal(scan.array.shape, np.float32))
            api.write_volume(replace(scan, array=array.astype(np.int16)), path)

        return write

    shutil.copy(ATLAS, WORK)
    pet, t1 = clinical(), api.read_cohort(DATA / "t1_mni.csv")
    for count in (120, 1200):
        table = copies(pet, count, ".nii", noisy(pet))
        for name, words in {
            "hmax train": f"{table} --label group --out model --atlas aal.nii.gz",
            "hmax predict": f"model {table} --replace --out out",
            "hmax evaluate --quick": f"{table} --label group --replace --out out --atlas aal.nii.gz",
        }.items():
            command(f"{count} PET scans: `{name}`", f"{name} {words} --no-cache")
        table = copies(t1, count, ".nii", noisy(t1))
        for name, words in {
            "keypoints build": f"{table} --out db",
            "keypoints evaluate --quick": "db --label age_group --replace --out out",
        }.items():
            command(f"{count} T1 scans: `{name}`", f"{name} {words} --no-cache")


if __name__ == "__main__":
    sections = {section.__name__: section for section in (scans, cohorts)}
    print("| Work | Time | Memory |\n|---|---|---|")
    for name in sys.argv[2:] or sections:
        sections[name]()
