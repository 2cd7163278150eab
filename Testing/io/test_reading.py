import gzip
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

from brainpatterns.errors import InputError
from brainpatterns.geometry.resample import resample
from brainpatterns.geometry.volume import Volume
from brainpatterns.io.reading import is_scan, read_volume, scan_id, source_files
from brainpatterns.io.writing import write_volume

ARRAY = np.random.default_rng(0).integers(0, 120, (12, 14, 10)).astype(np.float32)
AFFINE = np.array([[-2.0, 0, 0, 10], [0, 2, 0, -12], [0, 0, 3, -9], [0, 0, 0, 1]])
SCAN = Volume(ARRAY, AFFINE)
FRAMES = np.stack([ARRAY * 0.5, ARRAY * 1.5], axis=-1)


def save(path, array=ARRAY, affine=AFFINE, kind=nib.Nifti1Image):
    kind(array, affine, dtype=array.dtype).to_filename(path)
    return path


def itk_image(array=ARRAY):
    image = sitk.GetImageFromArray(array.swapaxes(0, 2))
    image.SetSpacing((2, 2, 3))
    image.SetOrigin((-10, 12, -9))
    image.SetDirection((1, 0, 0, 0, -1, 0, 0, 0, 1))
    return image


def save_dicom(folder, array=ARRAY, uid="1.2.3", prefix="a", ending=".dcm"):
    folder.mkdir(exist_ok=True)
    image = itk_image(array.astype(np.int16))
    writer = sitk.ImageFileWriter()
    writer.SetImageIO("GDCMImageIO")
    writer.KeepOriginalImageUIDOn()
    files = []
    for k, number in enumerate(np.random.default_rng(1).permutation(image.GetDepth())):
        plane = image[:, :, k]
        plane.SetMetaData("0008|0060", "MR")
        plane.SetMetaData("0020|000e", uid)
        plane.SetMetaData("0020|0032", "\\".join(map(str, image.TransformIndexToPhysicalPoint((0, 0, k)))))
        plane.SetMetaData("0020|0037", "1\\0\\0\\0\\-1\\0")
        files.append(folder / f"{prefix}{number}{ending}")
        writer.SetFileName(str(files[-1]))
        writer.Execute(plane)
    return files


def assert_is_the_scan(source, atol=1e-4, **options):
    volume = read_volume(source, **options)
    assert volume.array.dtype == np.float32
    np.testing.assert_allclose(resample(volume, SCAN.grid).array, ARRAY, atol=atol)


def assert_refused(source, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read_volume(source)
    assert source.name in str(refusal.value)


@pytest.mark.parametrize("name", ["a.nii", "a b.nii.gz", "мозг.nii", "A.NII", "a.hdr", "a.img", "a.mgz"])
def test_nibabel_formats(tmp_path, name):
    nib.save(nib.Nifti1Image(ARRAY, AFFINE), tmp_path / name)
    assert_is_the_scan(tmp_path / name)
    assert read_volume(str(tmp_path / name)).name == name


@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr", "a.nii.gz"])
def test_files_as_slicer_writes_them(tmp_path, name):
    sitk.WriteImage(itk_image(), tmp_path / name, useCompression=True)
    assert_is_the_scan(tmp_path / name)
    assert set(source_files(tmp_path / name)) == set(tmp_path.iterdir())


def test_volumes_and_nibabel_images(tmp_path):
    assert_is_the_scan(Volume(ARRAY.astype(np.int16), AFFINE))
    assert_is_the_scan(nib.Nifti1Image(ARRAY, AFFINE))
    assert_is_the_scan(nib.load(save(tmp_path / "a.nii", kind=nib.Nifti2Image)))
    assert_is_the_scan(nib.Nifti1Image.from_bytes(nib.Nifti1Image(ARRAY, AFFINE).to_bytes()))


@pytest.mark.parametrize("order", [[[0, -1], [1, 1], [2, 1]], [[2, 1], [0, -1], [1, 1]]])
def test_the_stored_axis_order_is_kept(tmp_path, order):
    image = nib.Nifti1Image(ARRAY, AFFINE).as_reoriented(np.array(order))
    image.to_filename(tmp_path / "a.nii")
    assert_is_the_scan(tmp_path / "a.nii")
    np.testing.assert_array_equal(read_volume(tmp_path / "a.nii").array, image.dataobj)


@pytest.mark.parametrize("dtype", ["u1", "i1", ">i2", "u2", "i4", "i8", ">f4", "f8"])
def test_any_type_and_scaling(tmp_path, dtype):
    header = nib.Nifti1Header(endianness=">" if ">" in dtype else "<")
    nib.Nifti1Image(ARRAY, AFFINE, header, dtype=dtype).to_filename(tmp_path / "a.nii.gz")
    assert_is_the_scan(tmp_path / "a.nii.gz", atol=0.3)


@pytest.mark.parametrize(("unit", "millimetres"), [("meter", 1000), ("micron", 0.001)])
def test_spatial_units(tmp_path, unit, millimetres):
    image = nib.Nifti1Image(ARRAY, np.diag([1 / millimetres] * 3 + [1]) @ AFFINE)
    image.header.set_xyzt_units(unit, "sec")
    image.to_filename(tmp_path / "a.nii")
    assert_is_the_scan(tmp_path / "a.nii")


@pytest.mark.parametrize("background", [np.nan, np.inf])
def test_a_non_finite_background_is_zero_and_the_input_is_untouched(background):
    array = np.where(ARRAY == 0, background, ARRAY)
    assert_is_the_scan(Volume(array, AFFINE))
    assert not np.isfinite(array).all()


def test_spm_analyze_is_placed_by_its_mat_or_its_origin(tmp_path):
    image = nib.Spm2AnalyzeImage(ARRAY, AFFINE)
    image.to_filename(tmp_path / "a.img")
    assert set(source_files(tmp_path / "a.img")) == {tmp_path / f"a.{end}" for end in ("hdr", "img", "mat")}
    assert_is_the_scan(tmp_path / "a.img")
    (tmp_path / "a.mat").unlink()
    image.header["origin"][:3] = (6, 7, 4)
    (tmp_path / "a.hdr").write_bytes(image.header.binaryblock)
    assert_is_the_scan(tmp_path / "a.hdr")


def test_frames_are_averaged_only_on_request(tmp_path):
    assert_is_the_scan(save(tmp_path / "one.nii", ARRAY[..., None]))
    sitk.WriteImage(sitk.JoinSeries([itk_image(ARRAY * 0.5), itk_image(ARRAY * 1.5)]), tmp_path / "a.nrrd")
    save_dicom(tmp_path / "series", ARRAY * 0)
    save_dicom(tmp_path / "series", ARRAY * 2, prefix="b")
    for path in (save(tmp_path / "a.nii", FRAMES), tmp_path / "a.nrrd", tmp_path / "series"):
        assert_refused(path, "2 frames.*`average_frames`")
        assert_is_the_scan(path, average_frames=True)


@pytest.mark.parametrize("ending", [".dcm", ""])
def test_a_dicom_series_is_ordered_by_position(tmp_path, ending):
    files = save_dicom(tmp_path / "series", ending=ending)
    (tmp_path / "series" / "notes.txt").write_text("not DICOM")
    for source in (tmp_path / "series", files[3]):
        assert is_scan(source)
        assert_is_the_scan(source)
        assert source_files(source) == sorted(files)


def test_of_several_series_one_must_be_named(tmp_path):
    files = save_dicom(tmp_path / "study")
    save_dicom(tmp_path / "study", ARRAY[::-1], uid="1.2.4", prefix="b")
    assert_refused(tmp_path / "study", "2 DICOM series")
    assert_is_the_scan(files[0])


def test_an_incomplete_series_is_refused(tmp_path):
    files = save_dicom(tmp_path / "series")
    files[4].write_bytes(files[4].read_bytes()[:-100])
    assert_refused(tmp_path / "series", "damaged")
    files[4].unlink()
    assert_refused(tmp_path / "series", "missing")


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (ARRAY[:, :, 0], "2D"),
        (ARRAY[:, :1], "2D"),
        (np.zeros(ARRAY.shape, [("R", "u1"), ("G", "u1"), ("B", "u1")]), "RGB"),
        (FRAMES[:, :, :, None], "vector"),
        (ARRAY.astype(np.complex64), "complex"),
        (ARRAY * 0 + 7, "constant"),
        (ARRAY * np.nan, "all NaN"),
        (ARRAY.astype(float) * 1e300, "Rescale"),
    ],
)
def test_unusable_voxels_are_refused(tmp_path, array, cause):
    assert_refused(save(tmp_path / "a.nii", array), cause)
    assert_refused(Volume(array, AFFINE, "my node"), cause)


def test_an_rgb_nrrd_is_refused(tmp_path):
    sitk.WriteImage(sitk.Compose([itk_image(ARRAY.astype(np.uint8))] * 3), tmp_path / "a.nrrd")
    assert_refused(tmp_path / "a.nrrd", "RGB")


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.mgz"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.9])
def test_a_truncated_file_is_refused(tmp_path, name, kept):
    path = tmp_path / name
    if name == "a.nrrd":
        sitk.WriteImage(itk_image(), path)
    else:
        nib.save(nib.Nifti1Image(ARRAY, AFFINE), path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    assert_refused(path, "truncated")


def test_a_changed_byte_fails_the_checksum(tmp_path):
    packed = bytearray(gzip.compress(nib.Nifti1Image(np.tile(ARRAY, 20), AFFINE).to_bytes(), compresslevel=0))
    packed[-100] ^= 1
    (tmp_path / "a.nii.gz").write_bytes(packed)
    assert_refused(tmp_path / "a.nii.gz", "damaged")


@pytest.mark.parametrize(("side", "cause"), [(30000, "limit"), (900, "too short")])
def test_size_is_checked_from_the_header(tmp_path, side, cause):
    header = nib.Nifti1Image(ARRAY, AFFINE).header
    header.set_data_shape((side,) * 3)
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(100)))
    assert_refused(tmp_path / "a.nii.gz", cause)


@pytest.mark.parametrize("flip", [(-1, 1, 1, 1), (-1, -1, 1, 1)])
def test_forms_that_disagree_on_left_and_right_are_refused(tmp_path, flip):
    image = nib.Nifti1Image(ARRAY, AFFINE)
    image.set_qform(np.diag(flip) @ AFFINE, "scanner")
    image.to_filename(tmp_path / "a.nii")
    assert_refused(tmp_path / "a.nii", "left and right")


def test_forms_that_differ_otherwise_follow_the_sform(tmp_path):
    image = nib.Nifti1Image(ARRAY, AFFINE)
    image.set_qform(np.diag([-1, 1, 1, 1]), "scanner")
    image.to_filename(tmp_path / "a.nii")
    assert_is_the_scan(tmp_path / "a.nii")


def test_files_without_an_orientation_are_refused(tmp_path):
    header = b"NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2 2 2\nencoding: raw\n\n"
    (tmp_path / "a.nrrd").write_bytes(header + bytes(range(8)))
    assert_refused(tmp_path / "a.nrrd", "no orientation")
    assert_refused(save(tmp_path / "a.nii", affine=None), "no orientation")
    assert_refused(save(tmp_path / "a.img", kind=nib.AnalyzeImage), "no orientation")


def test_impossible_geometry_is_refused():
    assert_refused(Volume(ARRAY, np.diag([1, 0, 1, 1])), "matrix")
    assert_refused(Volume(ARRAY, np.diag([1000, 1000, 1000, 1])), "units")


def test_things_that_are_not_scans_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text("id,file")
    assert_refused(tmp_path / "a.csv", "not an image")
    assert_refused(tmp_path / "gone.nii", "does not exist")
    assert_refused(tmp_path, "no DICOM")
    save(tmp_path / "a.img", kind=nib.Nifti1Pair).unlink()
    assert_refused(tmp_path / "a.hdr", "pair")
    assert not is_scan(tmp_path) and not is_scan(tmp_path / "a.csv")


@pytest.mark.parametrize("ending", [".nii.gz", ".NII", ".hdr", ".seg.nrrd", ".key", ".nii.gz.key", ".mgz"])
def test_scan_id(ending):
    assert scan_id(f"folder/sub 1.5T{ending}") == "sub 1.5T"
    assert is_scan(f"sub{ending}")


def test_nifti_does_not_load_simpleitk(tmp_path):
    code = (
        "import sys; from brainpatterns.io.reading import read_volume;"
        "assert 'nibabel' not in sys.modules; read_volume(sys.argv[1]); assert 'SimpleITK' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, save(tmp_path / "a.nii")], check=True)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize(("given", "stored"), [("f8", "f4"), ("i2", "i2"), ("i8", "i8")])
def test_written_volumes_read_back(tmp_path, name, given, stored):
    write_volume(Volume(ARRAY.astype(given), AFFINE), tmp_path / name)
    assert_is_the_scan(tmp_path / name)
    header = nib.load(tmp_path / name).header
    assert header.get_data_dtype() == stored
    np.testing.assert_allclose(header.get_qform(coded=True)[0], header.get_sform(), atol=1e-5)


def test_a_sheared_volume_is_written_without_a_qform(tmp_path):
    sheared = AFFINE + np.eye(4, k=1) * [0, 0.5, 0, 0]
    write_volume(Volume(ARRAY, sheared), tmp_path / "a.nii")
    assert nib.load(tmp_path / "a.nii").header["qform_code"] == 0
    np.testing.assert_allclose(read_volume(tmp_path / "a.nii").affine, sheared)
