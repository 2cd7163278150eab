"""Reproduce the ratios in docs/speed.md. Both sides of each row run here, on all cores.

Usage: CLINICAL_PET=TABLE python Testing/benchmarks/speed.py DATA FEATEXTRACT [SECTION...]

The sections are listed at the end.
"""

# ruff: noqa: B023 (each timed function is called before its loop moves on)
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from extraction import run_featextract
from scipy import ndimage, signal
from threadpoolctl import threadpool_limits

from brainpatterns import api
from brainpatterns.geometry.resample import resample
from brainpatterns.hmax.gabor import BANDS, wave_direction
from brainpatterns.hmax.layers import for_each_band
from brainpatterns.io.export import write_table
from brainpatterns.keypoints.neighbours import Index, Points
from brainpatterns.preprocess.recipe import Reading
from brainpatterns.preprocess.registration import quick_copy

DATA, FEATEXTRACT = map(Path, sys.argv[1:3])
ATLAS = DATA / "atlases" / "aal.nii.gz"
CORES = api.Run().cores
SCRATCH = tempfile.TemporaryDirectory()
WORK = Path(SCRATCH.name)
TRAINING = """
import sys
from brainpatterns import api
table, atlas, tested, out = sys.argv[1:]
api.predict_batch(api.train_hmax(table, "group", atlas)[0], [tested], out, maps=False)
"""


def best_time(work, repeats=5):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def row(work, ours, theirs):
    print(f"| {work} | {ours:.3g} s | {theirs:.3g} s | {theirs / ours:.1f}× |", flush=True)


def commands(*lines, repeats=3):
    return cold(*(("-m", "brainpatterns", *words) for words in lines), repeats=repeats)


def cold(*lines, repeats=3):
    """Time Python with each line of arguments in turn, from a cold start with an empty cache."""

    def run():
        environment = os.environ | {"BRAINPATTERNS_CACHE": tempfile.mkdtemp(dir=WORK)}
        for words in lines:
            line = [sys.executable, *map(str, words)]
            subprocess.run(line, check=True, capture_output=True, env=environment)

    return best_time(run, repeats)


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


def training():
    table = Path(os.environ["CLINICAL_PET"]).absolute()
    half = api.read_cohort(table).subset(range(0, 128, 2))
    write_table(WORK / "half.csv", {"id": half.ids, "file": [*map(str, half.files)]} | half.columns)
    peer = [sys.executable, Path(__file__).with_name("decoder.py"), table, WORK / "half.csv"]
    theirs = best_time(lambda: subprocess.run(peer, check=True, capture_output=True), 3)
    train = ("hmax", "train", table, "--label", "group", "--atlas", ATLAS, "--out", WORK / "model")
    predict = ("hmax", "predict", WORK / "model", WORK / "half.csv", "--out", WORK / "half")
    script = ("-c", TRAINING, table, ATLAS, WORK / "half.csv", WORK / "scripted")
    row("Train on 128 clinical PET scans and predict 64, in one script", cold(script), theirs)
    row("The same as two commands, with two maps of each scan", commands(train, predict), theirs)


def alignment():
    import ants

    recipe = api.load_model("builtin:t1-age").recipe
    reference, (ours, theirs, fits) = recipe.reference, ([], [], [])
    api.write_volume(reference.target.mean, WORK / "reference.nii")
    fixed = ants.image_read(str(WORK / "reference.nii"))

    def standardised(scan):
        with threadpool_limits(1):  # as in every command
            placement = recipe.prepare(scan, Reading())
            recipe.standardised(placement, Reading())
        return placement

    for file in api.read_cohort(DATA / "t1_other.csv").files:
        if (placement := standardised(scan := api.read_volume(file))).has_head:
            ours.append(best_time(lambda: standardised(scan), 3))
            moving, start = ants.image_read(str(file)), time.perf_counter()
            corrected = ants.n4_bias_field_correction(moving)
            found = ants.registration(fixed, corrected, "Affine", outprefix=str(WORK / file.name))
            theirs.append(time.perf_counter() - start)
            to_scan = np.linalg.inv(api.read_transform(found["fwdtransforms"][0]))
            fits.append([placement.fit, reference.fit_measure.measure(quick_copy(scan), to_scan).pattern])
    own, peer = np.median(fits, axis=0)
    work = f"Align and standardise a 1 mm whole head, mean of {len(fits)}; median fit {own:.2f} to {peer:.2f}"
    row(work, np.mean(ours), np.mean(theirs))


def published():
    pet = api.read_cohort(DATA / "pet.csv")
    image = np.ascontiguousarray(api.read_volume(pet.files[0]).array)
    theirs = best_time(lambda: plain_layers(image), 3)
    ours = best_time(lambda: for_each_band(lambda layers, band: list(layers.c1(band)), image, BANDS, CORES))
    row("S1 and C1 of one 79×95×68 scan", ours, theirs)
    model = api.train_hmax(pet.subset(range(60)), "group", ATLAS, settings=api.HmaxSettings("paper"))[0]
    model.save(WORK / "model")
    seconds = commands(("hmax", "predict", WORK / "model", *pet.files[60:], "--out", WORK / "predicted"))
    row("`hmax predict` of 60 scans with a published-method model, per scan", seconds / 60, theirs)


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
        commands(("keypoints", "build", WORK / "fine.csv", "--out", WORK / "db"), repeats=1),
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
    sections = {
        section.__name__: section for section in (training, alignment, published, keypoints, neighbours)
    }
    print("| Work | BrainPatterns | Peer | Ratio |\n|---|---|---|---|")
    for name in sys.argv[3:] or sections:
        sections[name]()
