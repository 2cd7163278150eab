"""Measure the z-maps and the posterior maps of held-out people, for docs/validation.md.

Usage: CLINICAL_PET=TABLE python Testing/validation/maps.py DATA [SECTION...]
"""

import sys
from collections import defaultdict
from dataclasses import replace

import numpy as np
from cohorts import ATLAS, DATA, SEEDS, T1, clinical, t1_database

from brainpatterns import api
from brainpatterns.geometry.resample import resample
from brainpatterns.learning.folds import deal_folds

WATCHED = ("Angular_L", "Angular_R", "Putamen_L", "Putamen_R", "Cerebellum_L", "Cerebellum_R")


def splits(cohort, label, seed, count=10):
    classes = np.unique(cohort.columns[label], return_inverse=True)[1]
    folds = deal_folds(classes, np.arange(len(cohort)), count, seed)
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(count)]


def compared(model, cohort, row):
    known = {name: cohort.columns[name][row] for name in model.accepted_covariates.names}
    return api.predict(model, cohort.files[row], covariates=known)


def z_maps(seeds=SEEDS):
    cohort, atlas, found = clinical(), api.read_atlas(ATLAS), defaultdict(lambda: defaultdict(list))
    atlas = atlas.on_grid(api.read_volume(cohort.files[0]).grid)[0]
    masks = {name: np.isin(atlas.labels.array, atlas.select([name])) for name in WATCHED}
    for train, test in (split for seed in seeds for split in splits(cohort, "group", seed)):
        model = api.train_hmax(cohort.subset(train), "group", ATLAS)[0]
        for row in test:
            prediction, own = compared(model, cohort, row), found[cohort.columns["group"][row]]
            comparison, tables = (
                prediction.comparison,
                [prediction.tables[each] for each in ("regions", "lobes")],
            )
            z = {name: z for table in tables for name, z in zip(table["region"], table["z"], strict=True)}
            own["over 2% coloured"].append(comparison.low + comparison.high > 0.02)
            own["within normal limits"].append(comparison.within_limits)
            own["share coloured"].append(comparison.low + comparison.high)
            for name, mask in masks.items():
                own[f"{name}, table and map"].append([z[name], comparison.map.array[mask].mean()])
    for group, own in found.items():
        print(group, {name: np.mean(values, axis=0).round(3).tolist() for name, values in own.items()})
        print("  median share coloured", np.median(own["share coloured"]).round(4))


def z_maps_t1():
    """Healthy people against healthy controls: from the same scanner, and from others."""
    model = api.train_hmax(T1.subset(range(0, len(T1), 2)), None, ATLAS)[0]
    for name, cohort in (
        ("same", T1.subset(range(1, len(T1), 2))),
        ("other", api.read_cohort(DATA / "t1_other.csv")),
    ):
        found = [compared(model, cohort, row).comparison for row in range(len(cohort))]
        coloured, normal = [each.low + each.high for each in found], [each.within_limits for each in found]
        print(
            f"{name} scanner: over 2% coloured", np.mean(np.array(coloured) > 0.02), "normal", np.mean(normal)
        )


def posteriors_of(database, label, train, test):
    """Each tested person's map within the brain, and whether they are of its class."""
    known = api.remove_subjects(database, [T1.ids[row] for row in range(len(T1)) if row not in train])
    model = api.train_keypoints(known, label)[0]
    for row in test:
        volume = api.predict(model, T1.files[row], with_tables=False).map
        brain = resample(model.reference.template, volume.grid).array > 0.2
        yield volume.array[brain], database.columns[label][row] == model.label.classes[1]


def posteriors():
    for label in ("age_group", "sex"):
        maps = [
            each for split in splits(T1, label, 0) for each in posteriors_of(t1_database(), label, *split)
        ]
        print(label, "median reach from 0.5:", np.median([np.abs(p - 0.5).max() for p, _ in maps]).round(3))
        for low in (0.5, 0.6, 0.7, 0.8, 0.9):
            # A place shown at 0.25 is one shown at 0.75 for the other class.
            right, wrong = np.sum(
                [
                    [np.sum((q > low + 1e-3) & (q <= low + 0.1)) for q in (p, 1 - p)[:: 2 * own - 1]]
                    for p, own in maps
                ],
                axis=0,
            )
            print(f"  shown at {low} to {low + 0.1:.1f}: of that class {right / max(right + wrong, 1):.3f}")


def shuffled_posteriors():
    empty, (train, test) = [], splits(T1, "age_group", 0, 20)[0]
    for seed in range(20):
        labels = np.random.default_rng(seed).permutation(T1.columns["age_group"]).tolist()
        database = replace(t1_database(), columns={"shuffled": labels})
        empty += [np.abs(p - 0.5).max() < 1e-4 for p, _ in posteriors_of(database, "shuffled", train, test)]
    print(f"shuffled labels: {np.mean(empty):.2f} of {len(empty)} maps are empty")


if __name__ == "__main__":
    SECTIONS = (z_maps, z_maps_t1, posteriors, shuffled_posteriors)
    for name in sys.argv[2:] or [section.__name__ for section in SECTIONS]:
        globals()[name]()
