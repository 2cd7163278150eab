"""Reproduce the figures on other scanners in docs/validation.md from a folder of the validation data.

Usage: python Testing/validation/scanners.py DATA [SECTION...]

The sections are listed at the end. Those on the clinical PET need its table in the variable CLINICAL_PET.
Every changed scan is a simulation.
"""

import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from cohorts import ATLAS, DATA, PET, SCRATCH, T1, clinical, t1_database
from scipy import ndimage

from brainpatterns import api

OTHER, THICK, NATIVE, PBR28 = (
    api.read_cohort(DATA / f"{name}.csv") for name in ("t1_other", "t1_thick", "t1_native", "pet_pbr28")
)
ALONE = api.Run(workers=1)
FWHM = 4.71  # of a Gaussian whose σ is one 2 mm voxel


@cache
def models(label, everyone=True):
    """Of both modules, from all of `t1_mni` or from the half that has no native scan."""
    left_out = [] if everyone else NATIVE.ids
    cohort = T1.subset(row for row, id_ in enumerate(T1.ids) if id_ not in left_out)
    database = t1_database() if everyone else half_database(tuple(cohort.ids))
    return api.train_hmax(cohort, label, ATLAS)[0], api.train_keypoints(database, label)[0]


@cache
def half_database(ids):
    return api.build_database(T1.subset(map(T1.ids.index, ids)))[0]


def batch(model, cohort, **options):
    done = api.predict_batch(model, cohort, SCRATCH.name, maps=False, replace=True, **options)
    assert not done.log.failures, done.log.failures
    return done


def changed(cohort, change):
    """A cohort of changed copies."""
    files = [Path(SCRATCH.name) / f"{change.__name__} {file.stem}.nii" for file in cohort.files]
    for source, file in zip(cohort.files, files, strict=True):
        if not file.exists():
            scan = api.read_volume(source)
            api.write_volume(replace(scan, array=change(scan.array).astype(np.float32)), file)
    return replace(cohort, files=files)


def unfamiliar(done):
    return f"{done.table['familiar'].count(False)} of {len(done.table['id'])}"


def elsewhere():
    sites = np.array(OTHER.columns["site"])
    for model in models("age"):
        done = batch(model, OTHER)
        gaps, widths = np.array(done.table["gap"]), np.subtract(done.table["high"], done.table["low"])
        print(f"{model.card.module}: {done.summary} They are {widths.mean():.1f} wide.")
        for site in np.unique(sites):
            print(
                f"  {site}: {np.abs(gaps[sites == site]).mean():.1f} off, bias "
                f"{gaps[sites == site].mean():+.1f}"
            )
    for model in models("sex"):
        print(f"{model.card.module}, sex: {batch(model, OTHER).summary}")


def calibrated():
    """Calibrating moves every estimate alike, so the other people need predicting only once."""
    local = OTHER.subset(np.flatnonzero(np.array(OTHER.columns["site"]) == "Novosibirsk"))
    for model in models("age"):
        random, gaps, figures = np.random.default_rng(0), np.array(batch(model, local).table["gap"]), []
        for drawn in (random.permutation(len(local)) for _ in range(200)):
            after = api.calibrate(model, local.subset(drawn[:10]), run=ALONE)[0].estimator.calibration
            errors = gaps[drawn[10:]] + after.intercept - model.estimator.calibration.intercept
            figures.append(
                [abs(errors.mean()), np.abs(errors).mean(), np.mean(np.abs(errors) <= after.half_interval)]
            )
        print(model.card.module, "absolute bias, error and coverage:", np.mean(figures, axis=0).round(2))


def familiarity():
    unseen = T1.subset(map(T1.ids.index, NATIVE.ids))
    for model in models("age", everyone=False):
        for name, cohort in {
            "t1_mni": unseen,
            "t1_native": NATIVE,
            "t1_other": OTHER,
            "t1_thick": THICK,
        }.items():
            print(model.card.module, name, "unfamiliar:", unfamiliar(batch(model, cohort)))
    for name, cohort in {"t1_other": OTHER, "t1_thick": THICK}.items():
        batch(model, cohort, aligned=True)
        copies = replace(cohort, files=[Path(SCRATCH.name) / f"{id_}_aligned.nii.gz" for id_ in cohort.ids])
        print("aligned copies of", name, "unfamiliar:", unfamiliar(batch(model, copies)))


def t1_changes():
    def blur(array):
        return ndimage.gaussian_filter(array, 4 / FWHM)

    def gamma_07(array):
        return np.maximum(array, 0) ** 0.7

    def gamma_14(array):
        return np.maximum(array, 0) ** 1.4

    def shading(array):
        offsets = np.moveaxis(np.indices(array.shape), 0, -1) - ndimage.center_of_mass(array > array.mean())
        return array * (0.4 + 1.2 * np.exp(-(offsets**2).sum(axis=-1) / 1250))

    def thick_slices(array):
        return ndimage.uniform_filter1d(array, 3, axis=2)

    unseen = T1.subset(map(T1.ids.index, NATIVE.ids[::3]))
    for model in models("age", everyone=False):
        plain = batch(model, unseen).table["score"]
        cohorts = {
            each.__name__: changed(unseen, each) for each in (blur, gamma_07, gamma_14, shading, thick_slices)
        }
        for name, cohort in (cohorts | {"native": NATIVE.subset(range(0, len(NATIVE), 3))}).items():
            done = batch(model, cohort)
            shift = np.mean(np.subtract(done.table["score"], plain))
            print(f"{model.card.module}, {name}: {shift:+.1f} years, unfamiliar {unfamiliar(done)}")


def pet_changes():
    def blur(array):
        return ndimage.gaussian_filter(array, 6 / FWHM)

    def sharpening(array):
        return np.maximum(2 * array - blur(array), 0)

    cohort, called, flagged = clinical(), {}, []
    ill, quarter = np.array(cohort.columns["group"]) == "AD", np.arange(len(cohort)) % 4
    for fold in range(4):
        model = api.train_hmax(cohort.subset(np.flatnonzero(quarter != fold)), "group", ATLAS)[0]
        controls, patients = (cohort.subset(np.flatnonzero((quarter == fold) & own)) for own in (~ill, ill))
        flagged.append([batch(model, own).table["familiar"].count(False) for own in (controls, patients)])
        for change in (None, blur, sharpening):
            found = batch(model, changed(controls, change) if change else controls).table["predicted"]
            called.setdefault(change.__name__ if change else "as they are", []).extend(found)
    print(
        "clinical controls called patients:",
        {name: round(own.count("AD") / len(own), 2) for name, own in called.items()},
    )
    print(f"unfamiliar of {sum(~ill)} controls and {sum(ill)} patients:", np.sum(flagged, axis=0))


def tracers():
    for name, cohort in (("clinical PET", clinical()), ("simulated pet", PET)):
        model, refused = api.train_hmax(cohort, "group", ATLAS)[0], 0
        for file in PBR28.files:
            try:
                api.predict(model, file, with_map=False, with_tables=False)
            except api.MisfitError:
                refused += 1
        print(f"A model of the {name} refuses {refused} of {len(PBR28)} PBR28 scans.")


if __name__ == "__main__":
    SECTIONS = (elsewhere, calibrated, familiarity, t1_changes, pet_changes, tracers)
    for name in sys.argv[2:] or [section.__name__ for section in SECTIONS]:
        globals()[name]()
