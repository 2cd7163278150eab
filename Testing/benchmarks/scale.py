"""Reproduce the times and memory in docs/speed.md. Large cohorts are perturbed copies, for timing only.

Usage: python Testing/benchmarks/scale.py DATA [scans] [keys] [cohorts]
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

from brainpatterns import api
from brainpatterns.geometry.resample import resample
from brainpatterns.geometry.volume import Grid
from brainpatterns.io.export import write_table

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


def scans():
    t1 = api.read_cohort(DATA / "t1_mni.csv")
    api.train_hmax(t1.subset(range(1, 120)), "age_group", ATLAS)[0].save(WORK / "model")
    api.build_database(t1.subset(range(1, 120)))[0].save(WORK / "db")
    command("`--help`", "--help")
    command(
        "First `keypoints predict` for a label, 119 subjects",
        "keypoints predict db --label age_group --replace --out out",
        DATA / "colin27" / "ch2bet.nii.gz",
    )
    scan = api.read_volume(t1.files[0])
    grids = {f"{mm} mm": Grid.covering(scan.grid.corners, mm) for mm in (2.0, 1.0, 0.7)}
    grids["512³"] = Grid(
        (512,) * 3, np.array([[0.5, 0, 0, -128], [0, 0.5, 0, -146], [0, 0, 0.5, -110], [0, 0, 0, 1]])
    )
    files = {"2 mm, native": DATA / "t1_native" / t1.files[0].name}
    for number, (name, grid) in enumerate(grids.items()):
        files[name] = WORK / f"scan{number}.nii.gz"
        api.write_volume(api.Volume(resample(scan, grid).array.astype(np.int16), grid.affine), files[name])
    for name, file in files.items():
        command(f"`hmax predict`, {name}", "hmax predict model --replace --out out", file)
        command(
            f"`keypoints predict`, {name}", "keypoints predict db --label age_group --replace --out out", file
        )
    command("`keypoints extract`, 512³", "keypoints extract --out large.key", files["512³"])


def keys():
    shutil.unpack_archive(DATA / "keys.tar.xz", WORK / "real", filter="data")
    cohort, grid = (
        api.read_cohort(shutil.copy(DATA / "keys.csv", WORK / "real")),
        api.read_volume(REFERENCE).grid,
    )
    real = [api.read_key_file(file).keypoints_on(grid) for file in cohort.files]
    table = copies(cohort, 416, ".whole.key", lambda row, path: shutil.copy(cohort.files[row], path))
    command(
        "Importing 416 `.key` files as featExtract writes them",
        f"keypoints build {table} --out db --reference",
        REFERENCE,
    )

    def write(row, path):
        points = real[row][RANDOM.integers(len(real[row]), size=1000)]
        ranks = (points.descriptor + 6 * RANDOM.standard_normal((1000, 64))).argsort(axis=1).argsort(axis=1)
        position = np.clip(points.position + RANDOM.standard_normal((1000, 3)), *grid.corners[[0, -1]])
        api.write_key_file(path, replace(points, position=position, descriptor=ranks), grid)

    write_table(WORK / "one.csv", {"id": ["one more"], "file": [cohort.files[1]]})
    for count in (20, 416, 4160):
        table = copies(cohort, count, ".key", write)
        command(f"{count} subjects: import", f"keypoints build {table} --out db --reference", REFERENCE)
        start = time.perf_counter()
        size = (WORK / "db").stat().st_size / api.open_database(WORK / "db").keypoint_count
        print(f"| {count} subjects: open ({size:.0f} B a keypoint) | {time.perf_counter() - start:.2f} s | |")
        for title, scan in (("first query of a label", "IXI013-HH-1212"), ("later query", "IXI015-HH-1258")):
            command(
                f"{count} subjects: {title}",
                "keypoints predict db --label sex --tables --replace --out out",
                DATA / "t1_mni" / f"{scan}.nii.gz",
            )
        command(f"{count} subjects: add one", "keypoints add db one.csv")


def cohorts():
    def noisy(cohort):
        def write(row, path):
            scan = api.read_volume(cohort.files[row])
            array = scan.array * (1 + 0.03 * RANDOM.standard_normal(scan.array.shape, np.float32))
            api.write_volume(replace(scan, array=array.astype(np.int16)), path)

        return write

    pet, t1 = (api.read_cohort(DATA / f"{name}.csv") for name in ("pet", "t1_mni"))
    for count in (120, 1200):
        shutil.rmtree(WORK / "cache", ignore_errors=True)
        table = copies(pet, count, ".nii", noisy(pet))
        for name, out in (("train", "model"), ("evaluate", "out --replace")):
            command(
                f"{count} scans: `hmax {name}`",
                f"hmax {name} {table} --label group --out {out} --atlas",
                ATLAS,
            )
        table = copies(t1, count, ".nii", noisy(t1))
        command(f"{count} scans: `keypoints build`", f"keypoints build {table} --out db")
        command(
            f"{count} scans: `keypoints evaluate`",
            "keypoints evaluate db --label age_group --replace --out out",
        )


if __name__ == "__main__":
    sections = {section.__name__: section for section in (scans, keys, cohorts)}
    print("| Work | Time | Memory |\n|---|---|---|")
    for name in sys.argv[2:] or sections:
        sections[name]()
