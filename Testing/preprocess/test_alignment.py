"""The reference, alignment to it and the refusals, on simulated brains and heads."""

import pickle
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from brainpatterns.demo import phantom
from brainpatterns.errors import Cancelled, InputError, MisfitError
from brainpatterns.geometry.resample import blur, resample
from brainpatterns.geometry.volume import Grid, Volume, apply_affine
from brainpatterns.preprocess.alignment import place, read_transform
from brainpatterns.preprocess.reference import Reference, build_reference, check_atlas_fits
from brainpatterns.preprocess.registration import pose

brain = cache(phantom.simulate_scan)
GRID = phantom.GRID
HEAD_GRID = Grid.covering(np.array([[-88.0, -114, -120], [88, 110, 94]]), 2.0)
WHERE = GRID.to_world(np.moveaxis(np.indices(GRID.shape), 0, -1))
X, Y, Z = np.moveaxis(WHERE, -1, 0)
INSIDE = phantom.simulate_atlas().array > 0


def motion(degrees=(0, 0, 0), shift=(0, 0, 0), scale=1.0):
    matrix = pose(degrees, scale, np.array([0.0, -15, 10]))
    matrix[:3, 3] += shift
    return matrix


def moved(scan, matrix):
    return Volume(scan.array, matrix @ scan.affine, scan.name)


def scattered(scans):
    random = np.random.default_rng(1)
    return [moved(scan, motion(random.uniform(-10, 10, 3), random.uniform(-25, 25, 3))) for scan in scans]


def error(found, true):
    points = WHERE[INSIDE][::50]
    return np.linalg.norm(apply_affine(found, points) - apply_affine(true, points), axis=1).mean()


def changed(change):
    array = brain(20).array / np.median(brain(20).array[INSIDE])
    return Volume(change(array).astype(np.float32), GRID.affine, "odd.nii")


@cache
def surroundings():
    """A dark skull, a bright scalp, a neck and a face."""
    distance = 2 * ndimage.distance_transform_edt(
        resample(Volume(INSIDE, GRID.affine), HEAD_GRID).array < 0.5
    )
    x, y, z = np.moveaxis(HEAD_GRID.to_world(np.moveaxis(np.indices(HEAD_GRID.shape), 0, -1)), -1, 0)
    flesh = (np.hypot(x, y + 25) < 52) & (z < -20) | (np.hypot(np.hypot(x, y - 50), z + 55) < 48)
    return np.select([distance == 0, distance < 9, distance < 15, flesh], [0, 0.12, 1.2, 0.7])


@cache
def head(seed):
    array = resample(brain(seed), HEAD_GRID).array / np.median(brain(seed).array[INSIDE])
    return Volume((array + surroundings()).astype(np.float32), HEAD_GRID.affine, f"head {seed}")


@cache
def uptake(seed):
    """Like FDG: cortex bright, white matter dim, and a little everywhere in the head."""
    array = resample(brain(seed), HEAD_GRID).array / np.percentile(brain(seed).array[INSIDE], 90)
    array = np.interp(array, [0, 0.3, 0.6, 0.75, 0.95], [0, 0.1, 1, 1, 0.25]) + 0.15 * surroundings()
    return blur(Volume(array, HEAD_GRID.affine, f"uptake {seed}"), 2.5)


def litres(reference):
    return np.count_nonzero(reference.template.array + reference.edge > 0.4) * 8e-6


@pytest.fixture(scope="module")
def reference():
    return build_reference([brain(seed) for seed in range(6)])


def test_an_aligned_scan_is_left_exactly_alone(reference):
    placement = place(brain(20, 0.4), reference)
    assert not placement.moved and placement.fit > 0.75
    np.testing.assert_array_equal(placement.to_scan, np.eye(4))
    np.testing.assert_array_equal(placement.on_grid(GRID).array, brain(20, 0.4).array)


def test_strong_shading_changes_neither_where_a_head_is_placed_nor_how_it_is_stripped(reference):
    where = HEAD_GRID.to_world(np.moveaxis(np.indices(HEAD_GRID.shape), 0, -1))
    field = 0.4 + 1.2 * np.exp(-np.sum((where - [0, 0, -25]) ** 2, axis=-1) / 5000)
    plain, shaded = (
        place(
            moved(Volume(head(20).array * np.float32(by), HEAD_GRID.affine), motion(shift=(12, -7, 5))),
            reference,
        )
        for by in (1, field)
    )
    assert error(shaded.to_scan, plain.to_scan) < 0.7
    assert shaded.outline.array.sum() == pytest.approx(plain.outline.array.sum(), rel=0.02)


def test_an_aligned_scan_does_not_need_simpleitk():
    code = (
        "import sys; from brainpatterns.demo import phantom;"
        "from brainpatterns.preprocess import alignment, reference;"
        "scans = [phantom.simulate_scan(seed) for seed in range(3)];"
        "alignment.place(scans[0], reference.build_reference(scans)).on_grid(phantom.GRID);"
        "assert 'SimpleITK' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "matrix",
    [
        motion(shift=(0, 5, 0)),
        motion(degrees=(7, 0, 0)),
        motion((15, -10, 12), (30, -20, 10), 0.9),
        motion((-35, 0, 0), (900, -400, 2000)),
    ],
)
def test_a_displaced_scan_is_brought_back(reference, matrix):
    placement = place(moved(brain(20), matrix), reference)
    assert placement.moved and error(placement.to_scan, matrix) < 2.5


def test_a_whole_head_is_aligned_and_loses_its_scalp(reference):
    matrix = motion((15, 5, -8), (10, 30, -20))
    placement = place(moved(head(20), matrix), reference)
    assert error(placement.to_scan, matrix) < 2.5
    placed = placement.on_grid(HEAD_GRID).array
    assert (placed[surroundings() > 0.5] > 0.1).mean() < 0.002
    assert (resample(Volume(placed, HEAD_GRID.affine), GRID).array[INSIDE] > 0.1).mean() > 0.95


def test_storage_order_type_and_unit_do_not_change_the_transform(reference):
    scan = moved(head(20), motion((10, 5, -8), (10, 30, -20)))
    flip = np.diag([1.0, -1, 1, 1])
    flip[1, 3] = scan.array.shape[1] - 1
    array = np.rint(9000 * scan.array[:, ::-1].transpose(1, 2, 0)).astype(np.int16)
    stored = Volume(array, (scan.affine @ flip)[:, [1, 2, 0, 3]].round(4))
    tiny = Volume(scan.array * np.float32(1e-9), scan.affine)
    expected = place(scan, reference).to_scan
    assert error(place(stored, reference).to_scan, expected) < 0.01
    assert error(place(tiny, reference).to_scan, expected) < 0.01


def test_a_map_comes_back_on_the_scan(reference):
    matrix = motion((10, 0, 12), (20, -20, 10))
    scan = moved(head(20), matrix)
    peak = 0.5 + 0.4 * np.exp(-np.sum((WHERE - phantom.LESION_CENTRE) ** 2, axis=-1) / 200)
    back = place(scan, reference).onto_scan(Volume(peak, GRID.affine), background=0.5)
    assert back.grid.matches(scan.grid) and back.array[0, 0, 0] == 0.5
    found = back.grid.to_world(np.unravel_index(back.array.argmax(), back.array.shape))
    assert np.linalg.norm(found - apply_affine(matrix, phantom.LESION_CENTRE)) < 4


DISEASED = {
    "lesion": lambda a: a * (np.linalg.norm(WHERE - (30, -20, 25), axis=-1) > 22),
    "tumour": lambda a: a + 3 * (np.linalg.norm(WHERE - (30, -20, 25), axis=-1) < 20),
    "ventricles": lambda a: np.where(
        np.linalg.norm((WHERE - (0, -12, 18)) / (28, 42, 15), axis=-1) < 1, 0.3, a
    ),
    "regional loss": lambda a: a * np.where((Y < -30) & (Z > 0), 0.6, 1),
    "smooth": lambda a: ndimage.gaussian_filter(a, 2),
    "noisy": lambda a: a + np.random.default_rng(0).normal(0, 0.25, a.shape),
    "offset": lambda a: 500 * a - 1000,
}


@pytest.mark.parametrize("name", DISEASED)
@pytest.mark.parametrize("matrix", [np.eye(4), motion((12, 0, -8), (20, 10, -15))])
def test_disease_and_poor_quality_are_not_misfits(reference, name, matrix):
    assert error(place(moved(changed(DISEASED[name]), matrix), reference).to_scan, matrix) < 3


MISFITS = {
    "half": lambda a: a * (X > 0),
    "inverted": lambda a: INSIDE * (1.6 - a),
    "blob": lambda a: ndimage.gaussian_filter(1.0 * INSIDE, 1),
    "noise": lambda a: np.random.default_rng(0).random(a.shape),
    "blank": np.zeros_like,
    "constant": np.ones_like,
    "speck": lambda a: np.linalg.norm(WHERE, axis=-1) < 3,
    "back to front": lambda a: a[::-1, ::-1],
    "upside down": lambda a: a[:, :, ::-1],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", MISFITS)
def test_a_misfit_is_refused_by_name(reference, name):
    with pytest.raises(MisfitError, match=r"odd\.nii"):
        place(changed(MISFITS[name]), reference)


def test_a_field_of_view_that_cuts_the_brain_is_refused(reference):
    with pytest.raises(MisfitError, match="of the brain is blank or outside"):
        place(Volume(brain(20).array[:, :, :38], GRID.affine), reference)


def test_a_blank_slab_does_not_squeeze_the_brain(reference):
    matrix = motion((8, 0, 0), (0, 15, 10))
    assert error(place(moved(changed(lambda a: a * (Y < 40)), matrix), reference).to_scan, matrix) < 2.5
    with pytest.raises(MisfitError, match="of the brain is blank"):
        place(changed(lambda a: a * (Y < 0)), reference)


@pytest.mark.parametrize("scale", [0.001, 0.5, 2, 1000])
def test_a_wrong_voxel_size_is_refused(reference, scale):
    with pytest.raises(MisfitError):
        place(moved(brain(20), motion(scale=scale)), reference)


def test_modalities_refuse_each_other_and_a_head_of_the_cohorts_kind_is_untouched(reference):
    pet = build_reference([uptake(seed) for seed in range(3)])
    assert litres(pet) < 1.5
    np.testing.assert_array_equal(place(uptake(20), pet).on_grid(HEAD_GRID).array, uptake(20).array)
    matrix = motion((12, 0, -8), (20, 10, -15))
    assert error(place(moved(uptake(20), matrix), pet).to_scan, matrix) < 2.5
    for scan, other in ((uptake(20), reference), (brain(20), pet), (head(20), pet)):
        with pytest.raises(MisfitError, match="modality"):
            place(scan, other)


def test_the_users_transform_is_used_as_it_is_but_checked(reference):
    matrix = motion((0, 0, 170), (20, 0, 0))
    scan = moved(brain(20), matrix)
    np.testing.assert_allclose(place(scan, reference, np.linalg.inv(matrix)).to_scan, matrix, atol=1e-9)
    with pytest.raises(MisfitError, match="is placed"):
        place(scan, reference, np.linalg.inv(matrix @ motion(shift=(0, 12, 0))))
    with pytest.raises(InputError, match="invertible"):
        place(scan, reference, np.diag([1, 1, 0, 1]))


@pytest.mark.parametrize("suffix", [".tfm", ".txt", ".mat", ".h5"])
def test_a_saved_transform_moves_the_scan_as_itk_does(tmp_path, suffix):
    stored = sitk.Euler3DTransform((5, 6, 7), 0.1, 0.2, 0.3, (10, -20, 30))
    sitk.WriteTransform(stored, str(tmp_path / f"t{suffix}"))
    to_ras = np.array([-1, -1, 1])
    in_scan = to_ras * stored.TransformPoint((1, 2, 3))
    np.testing.assert_allclose(apply_affine(read_transform(tmp_path / f"t{suffix}"), in_scan), (-1, -2, 3))


def test_warps_and_other_files_are_not_transforms(tmp_path):
    sitk.WriteTransform(sitk.BSplineTransform(3), str(tmp_path / "warp.tfm"))
    sitk.WriteTransform(sitk.Euler2DTransform(), str(tmp_path / "flat.tfm"))
    (tmp_path / "notes.txt").write_text("hello")
    for name in ("warp.tfm", "flat.tfm", "notes.txt", "absent.tfm"):
        with pytest.raises(InputError, match=name):
            read_transform(tmp_path / name)


def test_a_reference_survives_storage_exactly(reference):
    arrays = reference.to_arrays()
    assert all(array.dtype.kind in "fb" for array in arrays.values())
    scan = moved(brain(20), motion(shift=(9, 0, 0)))
    for copy in (Reference.from_arrays(arrays), pickle.loads(pickle.dumps(reference))):
        np.testing.assert_array_equal(place(scan, copy).to_scan, place(scan, reference).to_scan)
    with pytest.raises(ValueError, match="damaged"):
        Reference.from_arrays({**arrays, "edge": np.zeros(3)})


def test_the_mask_is_the_brain(reference):
    mask = reference.brain_mask(GRID)
    assert 2 * (mask & INSIDE).sum() / (mask.sum() + INSIDE.sum()) > 0.96


def test_bad_scans_do_not_spoil_a_shared_space():
    reads = []
    good = [brain(seed) for seed in range(5)]
    scans = [moved(brain(9), motion(shift=(0, 14, 0))), changed(MISFITS["noise"]), None, *good]

    class Lazy:
        def __len__(self):
            return len(scans)

        def __getitem__(self, index):
            reads.append(index)
            if scans[index] is None:
                raise InputError("cut off")
            return scans[index]

    reference = build_reference(Lazy())
    assert reads == list(range(8)) and reference.in_given_space
    expected = build_reference(good).template
    np.testing.assert_allclose(resample(reference.template, expected.grid).array, expected.array, atol=0.01)


def test_an_aligned_cohort_is_left_in_its_templates_space(reference):
    built = build_reference([brain(seed) for seed in range(6)], blur(brain(30), 3))
    np.testing.assert_array_equal(built.template.array, reference.template.array)


def test_an_aligned_cohort_follows_a_template_that_lies_elsewhere():
    matrix = motion(shift=(0, 20, 0))
    built = build_reference([brain(0), brain(1)], moved(brain(30), matrix))
    assert error(place(brain(20), built).to_scan, np.linalg.inv(matrix)) < 3


@pytest.mark.parametrize("template", [brain, head, uptake])
def test_native_heads_go_to_the_templates_space_without_a_face(template):
    built = build_reference(scattered([head(seed) for seed in range(3)]), template(30))
    assert built.in_given_space and litres(built) < 1.5
    check_atlas_fits(built, phantom.simulate_atlas())
    matrix = motion((5, 0, 0), (0, 20, 0))
    assert error(place(moved(head(20), matrix), built).to_scan, matrix) < 5


@pytest.mark.parametrize("make", [head, uptake])
def test_heads_that_cannot_be_brought_to_mni_space_get_a_space_that_no_atlas_fits(make):
    built = build_reference(scattered([make(0), make(1)]))
    assert not built.in_given_space and litres(built) < 1.5
    assert place(make(20), built).fit > 0.7
    with pytest.raises(InputError, match="template"):
        check_atlas_fits(built, phantom.simulate_atlas())


@pytest.mark.parametrize("alone", [False, True])
def test_aligned_heads_keep_their_scalp_but_the_reference_has_none(alone):
    built = build_reference([], head(0)) if alone else build_reference([head(seed) for seed in range(3)])
    stored = resample(Volume(built.template.array + built.edge, built.template.affine), HEAD_GRID).array
    assert stored[surroundings() > 0.5].max() < 0.05
    np.testing.assert_array_equal(place(head(0), built).on_grid(HEAD_GRID).array, head(0).array)


@pytest.mark.filterwarnings("error")
def test_no_reference_comes_from_nothing_or_from_noise():
    noise = [Volume(np.random.default_rng(seed).random(GRID.shape), GRID.affine) for seed in range(2)]
    for scans, template in (([], None), (noise, None), ([], noise[0]), (noise, brain(0))):
        with pytest.raises(InputError):
            build_reference(scans, template)


def test_building_can_be_cancelled():
    def cancel(stage, done, total):
        raise Cancelled

    with pytest.raises(Cancelled):
        build_reference([brain(0)], progress=cancel)


def test_whole_and_partial_atlases_fit(reference):
    check_atlas_fits(reference, phantom.simulate_atlas())
    check_atlas_fits(reference, Volume(np.linalg.norm(WHERE - (50, -20, 20), axis=-1) < 8, GRID.affine))


@pytest.mark.parametrize("shift", [(20, 0, 0), (0, -20, 0), (0, 0, -20), (300, 0, 0)])
def test_a_shifted_atlas_is_refused(reference, shift):
    with pytest.raises(InputError, match="simulated atlas"):
        check_atlas_fits(reference, moved(phantom.simulate_atlas(), motion(shift=shift)))
