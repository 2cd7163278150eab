"""Reproduce the ratios in docs/speed.md. Both sides of each row run here, on all cores.

Usage: python Testing/benchmarks/speed.py DATA FEATEXTRACT [hmax] [keypoints] [neighbours]
"""

# ruff: noqa: B023 (each timed function is called before its loop moves on)
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from extraction import run_featextract
from scipy import ndimage, signal

from brainpatterns import api
from brainpatterns.geometry.resample import resample
from brainpatterns.hmax.gabor import BANDS, wave_direction
from brainpatterns.hmax.layers import for_each_band
from brainpatterns.io.export import write_table
from brainpatterns.keypoints.neighbours import Index, Points
from brainpatterns.preprocess.alignment import place

DATA, FEATEXTRACT = map(Path, sys.argv[1:3])
CORES = api.Run().cores
SCRATCH = tempfile.TemporaryDirectory()
WORK = Path(SCRATCH.name)


def best_time(work, repeats=5):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def row(work, ours, theirs):
    print(f"| {work} | {ours:.3g} s | {theirs:.3g} s | {theirs / ours:.1f}× |", flush=True)


def command(*arguments):
    """Time a whole command from a cold start, with an empty cache."""
    environment = os.environ | {"BRAINPATTERNS_CACHE": tempfile.mkdtemp(dir=WORK)}
    line = [sys.executable, "-m", "brainpatterns", *map(str, arguments)]
    return best_time(lambda: subprocess.run(line, check=True, capture_output=True, env=environment), 1)


def plain_layers(image):
    """S1 and C1 as one would write them with SciPy, with the bands shared among the cores."""

    def kernel(gabor, theta, phi):
        x, y, z = (gabor.factor(share) for share in wave_direction(theta, phi))
        return np.einsum("i,j,k->ijk", x, y, z).real.astype(np.float32)

    def one_band(band):
        for theta in (0, 45, 90, 135):
            for phi in (0, 45, 90, 135):
                small, large = (
                    signal.fftconvolve(image, kernel(g, theta, phi), "same") for g in band.filters
                )
                ndimage.maximum_filter(np.maximum(small, large), band.max_grid)

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(one_band, BANDS[::-1]))


def hmax():
    pet, atlas = api.read_cohort(DATA / "pet.csv"), DATA / "atlases" / "aal.nii.gz"
    scan = api.read_volume(pet.files[0])
    image = np.ascontiguousarray(scan.array)
    theirs = best_time(lambda: plain_layers(image), 3)
    ours = best_time(lambda: for_each_band(lambda layers, band: list(layers.c1(band)), image, BANDS, CORES))
    row("S1 and C1 of one 79×95×68 scan", ours, theirs)
    for method in ("default", "paper"):
        model = api.train_hmax(pet.subset(range(60)), "group", atlas, settings=api.HmaxSettings(method))[0]
        model.save(WORK / "model")
        normalised, published = model.space.image(place(scan, model.reference)), model.measurer.published
        extract = partial(published["features"], threads=CORES) if published else model.space.lattice.features
        row(f"BrainHMAX features of one scan, {method}", best_time(lambda: extract(normalised)), theirs)
        seconds = command("hmax", "predict", WORK / "model", *pet.files[60:], "--out", WORK / "predicted")
        row(f"`hmax predict` of 60 scans with maps, per scan, {method}", seconds / 60, theirs)


def keypoints():
    def extract(path):
        return api.extract_keypoints(api.read_volume(path), threads=CORES)

    colin = DATA / "colin27" / "ch2bet.nii.gz"
    theirs = best_time(lambda: run_featextract(FEATEXTRACT, colin, WORK / "colin.key"), 3)
    row("Keypoints of one 1 mm brain, reading included", best_time(lambda: extract(colin)), theirs)

    t1, grid = api.read_cohort(DATA / "t1_mni.csv"), api.read_volume(DATA / "keys_reference.nii.gz").grid
    files = [WORK / file.name for file in t1.files]
    for source, file in zip(t1.files, files, strict=True):
        fine = resample(api.read_volume(source), grid)
        api.write_volume(api.Volume(fine.array.round().astype(np.int16), fine.affine), file)
    write_table(WORK / "fine.csv", {"id": t1.ids, "file": [file.name for file in files]})
    with ThreadPoolExecutor(CORES) as pool:
        theirs = best_time(
            lambda: list(pool.map(lambda f: run_featextract(FEATEXTRACT, f, f.with_suffix(".out")), files)), 1
        )
    row(
        "`keypoints build` of 120 scans at 1 mm",
        command("keypoints", "build", WORK / "fine.csv", "--out", WORK / "db"),
        theirs,
    )


def neighbours():
    import faiss

    shutil.unpack_archive(DATA / "keys.tar.xz", WORK, filter="data")
    database = api.build_database(shutil.copy(DATA / "keys.csv", WORK))[0]
    random, index = np.random.default_rng(0), database.index

    def perturbed(rows):
        """Copies of real keypoints, moved by about 2 mm and with their ranks jostled."""
        points = index.points[rows]
        ranks = (points.descriptor + 3 * random.standard_normal(points.descriptor.shape, np.float32)).argsort(
            axis=1
        )
        position = points.position + 2 * random.standard_normal(points.position.shape, np.float32)
        return Points(position, points.scale, points.is_maximum, ranks.argsort(axis=1).astype(np.uint8))

    queries = perturbed(random.choice(np.flatnonzero(index.subject < 2), 1000, replace=False))
    times = []
    for count in (416_000, 4_160_000):
        points = perturbed(random.choice(np.flatnonzero(index.subject >= 2), count))
        search = Index.build(points, np.zeros(count, np.int32)).search
        times.append(best_time(lambda: search(queries, database.weight, threads=CORES)))
        if len(times) == 1:
            flat = faiss.IndexFlatL2(64)
            flat.add(points.descriptor.astype(np.float32))
            theirs = best_time(lambda: flat.search(queries.descriptor.astype(np.float32), 100))
            row("100 neighbours of 1,000 keypoints among 416,000", times[0], theirs)
            everywhere = best_time(lambda: search(queries, database.weight, local=False, threads=CORES), 3)
            row("The same with no 20 mm limit, as the published method searches", everywhere, theirs)
    print(f"| The same among 4,160,000 | {times[1]:.3g} s | | {times[1] / times[0]:.1f}× our time above |")


if __name__ == "__main__":
    sections = {section.__name__: section for section in (hmax, keypoints, neighbours)}
    print("| Work | BrainPatterns | Peer | Ratio |\n|---|---|---|---|")
    for name in sys.argv[3:] or sections:
        sections[name]()
