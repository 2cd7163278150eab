"""What grows with a cohort: adding a subject, answering, and training on 5,000.

Cohorts are perturbed copies of a few measured people, for timing only. Memory includes mapped files.

Usage: python Testing/benchmarks/growth.py DATA [scans] [keys] [hmax] [brains]

`brains` measures 239 real scans, and runs only if it is named.
"""

import os
import shutil
import sys
import timeit
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
from scale import ATLAS, DATA, RANDOM, REFERENCE, WORK, command, python

from brainpatterns import api
from brainpatterns.io.export import write_table
from brainpatterns.keypoints.counts import neighbour_lists
from brainpatterns.keypoints.database import Database, Entry
from brainpatterns.keypoints.survey import FEWEST_SURVEYED, with_brains
from brainpatterns.preprocess import measuring
from brainpatterns.preprocess.scanners import SCANNERS

PEOPLE, FEW, MANY, ADDITIONS = 12, 250, 5000, 300
T1 = api.read_cohort(DATA / "t1_mni.csv")
STRANGER = T1.files[-1]
ALONE = api.Run(workers=1, cache=False)


def row(title, seconds):
    print(f"| {title} | {seconds:.3f} s | |", flush=True)


def quickest(*works):
    """Each one's best of five. They take turns, so that a busy spell slows them alike."""
    return np.min([[timeit.timeit(work, number=1) for work in works] for _ in range(5)], axis=0)


def jostled(array, most):
    return array + RANDOM.integers(-most, most, array.shape, np.int16, endpoint=True)


def perturbed(measured, with_copy):
    """A subject's measurements, changed enough to pass for someone else's."""
    changed = {name: array for name, array in measured.items() if with_copy or not name.startswith("copy/")}
    for name, array in changed.items():
        if name in ("points/position", "points/scale"):
            changed[name] = array * (1 + jostled(0 * array, 100) / 10_000)
        elif name == "points/descriptor":
            changed[name] = array[:, jostled(np.arange(64), 1).argsort()]
        elif name == "thumbnail":
            changed[name] = np.clip(jostled(array, 10), 0, 255).astype(np.uint8)
        elif name == "weak":
            changed[name] = array.copy()
            changed[name]["voxel"] = np.maximum(jostled(array["voxel"], 64), 0)
        elif name in ("features", "levels"):
            changed[name] = array * (1 + jostled(0 * array, 100) / 2000)
        elif name == "fingerprint":
            changed[name] = np.array(RANDOM.bytes(8).hex())
    return changed


def copies_of(people, count):
    entries = list(people.entries(range(len(people))))
    for number in range(count):
        entry = entries[number % len(entries)]
        yield Entry(f"copy{number}", "", entry.cells, perturbed(entry.measured, number < SCANNERS))


def built(space, entries):
    return with_brains(Database.assemble(space, entries, True))


def singly(database, entries):
    for entry in entries:
        database = with_brains(database.extended([entry]))
    return database


def grow(kind, people, newcomer):
    write_table(WORK / "one.csv", {"id": ["one more"], "file": [newcomer]})
    for count in (FEW, MANY):
        title, file = f"{count:,} {kind}", WORK / f"db{count}"
        built(people.space, copies_of(people, count)).save(file)
        command(f"{title}: `keypoints train`", f"keypoints train {file.name} --label sex --out model{count}")
        before = file.stat().st_size
        command(f"{title}: `keypoints add` of one", f"keypoints add {file.name} one.csv --no-cache")
        grown = file.stat().st_size
        print(
            f"| {title}: the file, of {before / 1e6:,.0f} MB, grew by {(grown - before) / 1e6:.2f} MB | | |"
        )
    (WORK / f"db{MANY}").unlink()
    models = {count: WORK / f"model{count}" for count in (FEW, MANY)}
    answers = [partial(api.predict, api.load_model(file), STRANGER, run=ALONE) for file in models.values()]
    for (count, file), seconds in zip(models.items(), quickest(*answers), strict=True):
        title = f"Model of {count:,} {kind}, {file.stat().st_size / 1e6:.1f} MB"
        command(f"{title}: `keypoints predict`", "keypoints predict --no-cache --out out", file, STRANGER)
        row(f"{title}: a scan, once loaded", seconds)


def scans():
    grow("scans", api.build_database(T1.subset(range(PEOPLE)))[0], STRANGER)


def keys():
    shutil.unpack_archive(DATA / "keys.tar.xz", WORK, filter="data")
    cohort = api.read_cohort(shutil.copy(DATA / "keys.csv", WORK))
    people = api.build_database(cohort.subset(range(PEOPLE)), reference=REFERENCE)[0]
    grow("`.key` files", people, cohort.files[-1])

    later = (replace(entry, id=f"later {entry.id}") for entry in copies_of(people, ADDITIONS))
    database = singly(api.open_database(WORK / f"db{FEW}"), later)
    database.save(WORK / "singly")
    api.remove_subjects(database, []).save(WORK / "together")
    for name, how in (("together", "built together"), ("singly", f"{ADDITIONS} of them added singly")):
        title, opened = f"{len(database)} `.key` files, {how}", api.open_database(WORK / name)
        query = f"keypoints predict {name} --label sex --tables --replace --out out"
        shutil.rmtree(WORK / "cache", ignore_errors=True)
        command(f"{title}: first query", query, STRANGER)
        command(f"{title}: later query", query, STRANGER)
        points, everyone = people.points(0), np.ones(len(opened), bool)
        (search,) = quickest(partial(neighbour_lists, opened, points, everyone, 1, local=True))
        row(f"{title}: neighbours of one scan's keypoints", search)
        write_table(WORK / "one.csv", {"id": ["and another"], "file": [cohort.files[-2]]})
        command(f"{title}: `keypoints add` of one", f"keypoints add {name} one.csv")


def brains():
    tables = ("t1_mni", "t1_native", "t1_other", "t1_thick")
    files = [file for name in tables for file in api.read_cohort(DATA / f"{name}.csv").files]
    together = api.build_database(T1)[0]
    others = api.Cohort([f"other{number}" for number in range(len(T1), len(files))], files[len(T1) :])
    together = api.remove_subjects(api.add_subjects(together, others)[0], [])
    first, later = map(together.entries, np.split(np.arange(len(together)), [FEWEST_SURVEYED]))
    grown = singly(built(together.space, first), later)
    same = "the same" if np.array_equal(grown.same_brain, together.same_brain) else "others"
    print(
        f"| {len(together)} real scans show {len(set(together.same_brain))} brains built together, and "
        f"{len(set(grown.same_brain))}, {same}, if all but {FEWEST_SURVEYED} are added singly. The weight of "
        f"geometry is {together.weight:.2f} and {grown.weight:.2f}. | | |"
    )


def hmax():
    python(f"{MANY:,} T1 scans: `hmax train`, less the measuring", __file__, DATA, "train_hmax")


def train_hmax():
    """All of training, but only the first few scans are really measured."""
    measure = measuring.measure

    def copy(measurer, sources, run, scanners):
        people = list(measure(measurer, sources[:PEOPLE], run, scanners={n: n for n in range(PEOPLE)}))
        return (perturbed(people[n % PEOPLE], n in scanners) for n in range(len(sources)))

    people = T1.subset(np.arange(MANY) % PEOPLE)
    ids = [f"copy{number}" for number in range(MANY)]
    groups = ["control", "patient"] * (MANY // 2)
    cohort = api.Cohort(ids, people.files, people.columns | {"group": groups}, subjects=ids)
    with patch.object(measuring, "measure", copy):
        model, _ = api.train_hmax(cohort, "group", ATLAS)
    assert model.card.scans == MANY


if __name__ == "__main__":
    os.environ["BRAINPATTERNS_CACHE"] = str(WORK / "cache")
    sections = {section.__name__: section for section in (scans, keys, hmax, brains)}
    if sys.argv[2:] == ["train_hmax"]:
        train_hmax()
    else:
        print("| Work | Time | Memory |\n|---|---|---|")
        for name in sys.argv[2:] or ("scans", "keys", "hmax"):
            sections[name]()
