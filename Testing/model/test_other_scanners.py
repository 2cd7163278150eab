"""Simulated brains from other scanners and with other tracers, through both modules."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from brainpatterns import api
from brainpatterns.cli.main import main
from brainpatterns.hmax.measuring import HmaxMeasurer
from brainpatterns.io.export import write_table
from brainpatterns.preprocess.recipe import Reading

GRID = api.simulate_atlas().grid
WHERE = GRID.to_world(np.moveaxis(np.indices(GRID.shape), 0, -1))


def changed(scan, array):
    return replace(scan, array=array.astype(np.float32))


def elsewhere(scan):
    return changed(scan, ndimage.gaussian_filter(scan.array, 0.6) ** 1.5 * np.exp(WHERE[..., 2] / 250))


def judged(predictor, scan, **options):
    return api.predict(predictor, scan, with_map=False, with_tables=False, **options)


def written(folder, scans, **columns):
    ids = [f"scan{n:02}" for n in range(len(scans))]
    for id_, scan in zip(ids, scans, strict=True):
        api.write_volume(scan, folder / f"{id_}.nii")
    write_table(folder / "table.csv", {"id": ids, "file": [f"{id_}.nii" for id_ in ids], **columns})
    return folder / "table.csv"


@pytest.mark.parametrize(("loss", "group"), [(0, "control"), (0.5, "patient")])
def test_another_scanner_gets_the_same_answer_but_is_called_unfamiliar(predictor, loss, group):
    scan = api.simulate_scan(601, loss)
    own, other = judged(predictor, scan), judged(predictor, elsewhere(scan))
    assert (own.verdict.predicted, own.familiar, own.notes) == (group, True, [])
    assert (other.verdict.predicted, other.familiar) == (group, False)
    assert "more shading" in other.notes[0] and "more blur" in other.notes[0]
    assert "unfamiliar" in other.verdict.sentence
    assert other.evidence.sum() + other.baseline == pytest.approx(other.verdict.score, abs=1e-3)


def test_a_large_resection_is_flagged_and_gets_no_confident_answer(predictor):
    scan = api.simulate_scan(602)
    cavity = np.linalg.norm(WHERE - [-45, -40, 35], axis=-1) < 28
    result = judged(predictor, changed(scan, np.where(cavity, 0.2, 1) * scan.array))
    assert result.familiar is False and "unlike any class" in result.notes[0]
    assert max(result.verdict.probabilities.values()) < 0.84


def test_the_published_methods_see_the_scan_as_it_came(model, database):
    def without_standard(space):
        return replace(space, recipe=replace(space.recipe, standard=None))

    scan, published = elsewhere(api.simulate_scan(603)), {"image": lambda image, threads: image}
    for name, measurers in {
        "points/descriptor": (database.space, without_standard(database.space)),
        "image": [
            HmaxMeasurer(each, "", {}, published) for each in (model.space, without_standard(model.space))
        ],
    }.items():
        np.testing.assert_array_equal(*(each.measure(scan, Reading(), 1)[name] for each in measurers))


def test_a_persons_copy_leaves_the_database_with_them(database):
    assert database.copy_sizes.all()
    fewer = api.remove_subjects(database, database.ids[:1])
    np.testing.assert_array_equal(fewer.joined("copies"), database.joined("copies")[database.copy_sizes[0] :])


@pytest.mark.parametrize("module", ["hmax", "keypoints"])
def test_local_controls_calibrate_a_model_from_the_command_line(module, model, database, tmp_path, capsys):
    def at_site(seed, loss):
        """Its coil is blind just where the disease is, which no standardising can know."""
        scan = elsewhere(api.simulate_scan(seed, loss))
        return changed(
            scan,
            scan.array * (1 - 0.55 * np.exp(-(np.sum((WHERE - [-34, -48, 30]) ** 2, axis=-1) ** 2) / 11**4)),
        )

    (model if module == "hmax" else api.train_keypoints(database, "group")[0]).save(tmp_path / "shared")
    table = written(tmp_path, [at_site(seed, 0) for seed in range(610, 614)], group=["control"] * 4)
    api.write_volume(at_site(620, 0), tmp_path / "new.nii")
    assert main(["calibrate", str(tmp_path / "shared"), str(table), "--out", str(tmp_path / "local")]) == 0
    assert "Calibrated on: 4 scans of 4 people" in capsys.readouterr().out
    found = []
    for name in ("shared", "local"):
        main(
            [
                module,
                "predict",
                str(tmp_path / name),
                str(tmp_path / "new.nii"),
                "--no-maps",
                "--out",
                str(tmp_path),
            ]
        )
        (row,) = csv.DictReader((tmp_path / "predictions.csv").read_text("utf-8-sig").splitlines())
        found.append((row["predicted"], row["familiar"]))
    assert found == [("patient", "False"), ("control", "True")]
    assert judged(api.load_model(tmp_path / "local"), api.simulate_scan(621)).familiar is False


def test_calibrating_needs_three_people_with_the_label(model, cohort):
    with pytest.raises(api.InputError, match="at least 3 people"):
        api.calibrate(model, cohort.subset([0, 1]))
    with pytest.raises(api.InputError, match="group"):
        api.calibrate(model, replace(cohort, columns={"loss": cohort.columns["loss"]}))


def tracer(seed, grey, white, striatum=0.0):
    """A smooth, noisy scan with these uptakes, on the simulated anatomy."""
    scan = api.simulate_scan(seed)
    level = scan.array / np.percentile(scan.array, 95)
    uptake = np.interp(level, [0, 0.3, 0.65, 0.75, 0.95], [0, 0.1 * grey, grey, grey, white])
    uptake += striatum * (np.linalg.norm((np.abs(WHERE) - [24, 0, 2]) / [9, 16, 10], axis=-1) < 1)
    return changed(
        scan, ndimage.gaussian_filter(uptake * np.random.default_rng(seed).normal(1, 0.3, GRID.shape), 1.5)
    )


@pytest.mark.parametrize(
    ("control", "patient"),
    [((1.1, 1.9), (2.8, 1.9)), ((1, 1, 7), (1, 1, 3)), ((1, 0), (0.8, 0.2))],
    ids=["amyloid", "DaT", "grey matter"],
)
def test_other_tracers_train_with_no_class_dropped_and_refuse_an_mri(control, patient, tmp_path):
    scans = [tracer(seed, *(patient if seed % 2 else control)) for seed in range(10)]
    model, log = api.train_hmax(written(tmp_path, scans, group=["control", "patient"] * 5), "group")
    assert not log.failures and model.card.modality != "T1 MRI"
    results = [judged(model, tracer(50, *uptakes)) for uptakes in (control, patient)]
    assert [(each.verdict.predicted, each.familiar) for each in results] == [
        ("control", True),
        ("patient", True),
    ]
    with pytest.raises(api.MisfitError):
        judged(model, api.simulate_scan(51))


def test_scans_that_are_said_to_be_aligned_stay_where_they_lie_unless_far_off(model):
    def shifted(by):
        scan = api.simulate_scan(630)
        return replace(scan, affine=scan.affine + np.outer([by, 0, 0, 0], [0, 0, 0, 1]))

    as_they_lie = api.Run(already_aligned=True)
    assert [judged(model, shifted(3), run=run).placement.moved for run in (None, as_they_lie)] == [
        True,
        False,
    ]
    with pytest.raises(api.MisfitError, match="already_aligned"):
        judged(model, shifted(15), run=as_they_lie)
