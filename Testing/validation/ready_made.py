"""What the ready-made models do with other scans than those on their cards.

Usage: CLINICAL_PET=TABLE python Testing/validation/ready_made.py DATA [refusals] [unaligned] [maps] [lobes]
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from cohorts import ATLAS, DATA, PET, clinical

from brainpatterns import api
from brainpatterns.atlas.lobes import lobe_atlas
from brainpatterns.atlas.naming import lobe_of
from brainpatterns.geometry.resample import resample
from brainpatterns.geometry.volume import Grid
from brainpatterns.model.metrics import headline
from brainpatterns.options import FDG_MODEL, T1_MODEL
from brainpatterns.preprocess.measuring import measure
from brainpatterns.preprocess.registration import pose


def with_pattern(cohort, files=None):
    pattern = ["no AD pattern" if group == "control" else "AD pattern" for group in cohort.columns["group"]]
    return api.Cohort(cohort.ids, files or cohort.files, {"pattern": pattern})


def judge(title, name, cohort):
    with tempfile.TemporaryDirectory() as folder:
        batch = api.predict_batch(api.load_model(name), cohort, folder, maps=False)
    familiar = f"{sum(batch.table['familiar'])} of {len(cohort)} familiar"
    print(
        f"{title}: {len(batch.log.failures)} refused, {familiar}.", batch.metrics and headline(batch.metrics)
    )
    return np.array(batch.table["score"])


def study(title, cohort, label):
    findings = api.evaluate_hmax(cohort, label, ATLAS, options=api.StudyOptions(quick=True))
    leading = findings.tables["regions"]["region"][:5]
    print(
        f"{title}: {len(findings.log.failures)} refused.",
        headline(findings.metrics["methods"]["default"]),
        leading,
    )


def refusals():
    sets = {
        name: api.read_cohort(DATA / f"{name}.csv").files for name in ("t1_native", "t1_other", "t1_thick")
    }
    sets["t1_mni"] = api.read_cohort(DATA / "t1_mni.csv").files[::4]
    pets = {"clinical PET": clinical().files[::4], "simulated pet": PET.files[::4]}
    other_tracer = {"pet_pbr28": api.read_cohort(DATA / "pet_pbr28.csv").files}
    for name, wrong in ((FDG_MODEL, sets), (T1_MODEL, pets)):
        model = api.load_model(name)
        for title, files in (other_tracer | wrong).items():
            results = measure(model.measurer, files, api.Run())
            count = sum(
                isinstance(each, api.InputError) or bool(model.likeness(each).refusal) for each in results
            )
            print(f"{name} refuses {count} of {len(files)} of {title}", flush=True)


def unaligned():
    """The clinical scans, turned, shrunk and put on a scanner's kind of grid."""
    cohort, random = clinical(), np.random.default_rng(0)
    grid = Grid(
        (128, 128, 64), np.array([[-2.1, 0, 0, 133], [0, -2.1, 0, 120], [0, 0, 3.3, -95], [0, 0, 0, 1]])
    )
    before = judge("Clinical PET", FDG_MODEL, with_pattern(cohort))
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder) / f"{id_}.nii" for id_ in cohort.ids]
        for source, file in zip(cohort.files, files, strict=True):
            motion = pose(random.uniform(-15, 15, 3), random.uniform(1, 1.15), np.array([0.0, -18, 10]))
            motion[:3, 3] += random.uniform(-15, 15, 3)
            api.write_volume(resample(api.read_volume(source), grid, motion), file)
        after = judge("The same, unaligned", FDG_MODEL, with_pattern(cohort, files))
        study("The same as a cohort with no template", replace(cohort, files=files), "group")
    if len(before) == len(after):
        print(f"The log-odds change by {np.mean(after - before):+.2f} ± {np.std(after - before):.2f}")
    judge("Simulated pet", FDG_MODEL, with_pattern(PET))
    study("t1_native as a cohort with no template", api.read_cohort(DATA / "t1_native.csv"), "age_group")
    judge("t1_thick", T1_MODEL, api.read_cohort(DATA / "t1_thick.csv"))


def maps():
    cohort, model = clinical(), api.load_model(FDG_MODEL).with_atlas(ATLAS)
    shares, totals = {"control": [], "AD": []}, {}
    for file, group in zip(cohort.files, cohort.columns["group"], strict=True):
        prediction = api.predict(model, file)
        shown = prediction.map.array[prediction.map.array != 0] * prediction.scale.unit
        shares[group].append([np.mean(sign * shown > prediction.scale.floor) for sign in (1, -1)])
        regions = prediction.tables["regions"]
        for name, evidence in zip(regions["region"], regions["evidence"], strict=True):
            totals[name] = totals.get(name, 0) + evidence * (1 if group == "AD" else -1)
    for group, own in shares.items():
        print(f"{group}: median share of the brain that is red, and blue", np.median(own, axis=0).round(3))
    print("Leading regions:", sorted(totals, key=totals.get, reverse=True)[:8])


def lobes():
    aal = api.read_atlas(ATLAS)
    inside = aal.labels.array != 0
    ours = lobe_atlas(api.Volume(inside, aal.labels.affine))
    pairs, counts = np.unique(
        [aal.labels.array[inside], ours.labels.array[inside]], axis=1, return_counts=True
    )
    theirs, own = np.array([(lobe_of(aal.names[first]), ours.names[second]) for first, second in pairs.T]).T
    shared = np.isin(theirs, list(ours.names.values()))
    print(f"AAL's lobe in {np.average((theirs == own)[shared], weights=counts[shared]):.0%} of its voxels")


if __name__ == "__main__":
    for section in sys.argv[2:] or ("refusals", "unaligned", "maps", "lobes"):
        globals()[section]()
