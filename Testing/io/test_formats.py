"""The less usual formats and headers."""

import gzip
import os
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.io import netcdf_file

from brainpatterns.errors import InputError
from brainpatterns.io.reading import is_scan, read_volume, scan_id, source_files

ARRAY = np.random.default_rng(0).random((6, 7, 5), np.float32)
AFFINE = np.array([[-2.0, 0, 0, 10], [0, 2, 0, -12], [0, 0, 3, -9], [0, 0, 0, 1]])


def itk_image(array=ARRAY):
    image = sitk.GetImageFromArray(array.T)
    image.SetSpacing((2, 2, 3))
    image.SetOrigin((-10, 12, -9))
    image.SetDirection((1, 0, 0, 0, -1, 0, 0, 0, 1))
    return image


def save_minc(path, array, axes):
    with netcdf_file(path, "w") as file:
        for axis, length in zip(axes, array.shape, strict=True):
            file.createDimension(axis, length)
            variable = file.createVariable(axis, "i", ())
            variable.spacing = "regular__"
            if axis.endswith("space"):
                n = "xyz".index(axis[0])
                variable.step, variable.start = AFFINE[n, n], AFFINE[n, 3]
        file.createVariable("image", "f", axes)[:] = array
        file.createVariable("image-min", "d", ())
        file.createVariable("image-max", "d", ())
    return path


def assert_is_the_scan(source, **options):
    volume = read_volume(source, **options)
    read, true = (
        nib.as_closest_canonical(nib.Nifti1Image(*pair))
        for pair in [(volume.array, volume.affine), (ARRAY, AFFINE)]
    )
    np.testing.assert_allclose(read.affine, true.affine, atol=1e-3)
    np.testing.assert_allclose(read.dataobj, true.dataobj, atol=1e-6)


def assert_refused(path, cause):
    with pytest.raises(InputError, match=f"{path.name} .*{cause}"):
        read_volume(path)


@pytest.mark.parametrize("name", ["a.mha", "a.mhd"])
@pytest.mark.parametrize("compressed", [False, True])
def test_metaimage(tmp_path, name, compressed):
    sitk.WriteImage(itk_image(), tmp_path / name, useCompression=compressed)
    assert_is_the_scan(tmp_path / name)
    assert set(source_files(tmp_path / name)) == set(tmp_path.iterdir())
    assert is_scan(name) and scan_id(name) == "a"
    voxels = source_files(tmp_path / name)[-1]
    voxels.write_bytes(voxels.read_bytes()[:-100])
    assert_refused(tmp_path / name, "truncated")


def test_metaimage_frames_are_averaged_only_on_request(tmp_path):
    sitk.WriteImage(sitk.JoinSeries([itk_image(ARRAY * 0.5), itk_image(ARRAY * 1.5)]), tmp_path / "a.mha")
    assert_refused(tmp_path / "a.mha", "2 frames")
    assert_is_the_scan(tmp_path / "a.mha", average_frames=True)


def test_metaimage_needs_its_matrix_and_its_voxels(tmp_path):
    sitk.WriteImage(itk_image(), path := tmp_path / "a.mhd")
    path.write_text("".join(line for line in path.read_text().splitlines(True) if "Matrix" not in line))
    assert_refused(path, "no orientation")
    (tmp_path / "a.raw").unlink()
    assert_refused(path, "lacks a.raw")


def test_minc_1(tmp_path):
    path = save_minc(tmp_path / "a.mnc", ARRAY.T, ("zspace", "yspace", "xspace"))
    (tmp_path / "a.mnc.gz").write_bytes(gzip.compress(path.read_bytes()))
    for file in (path, tmp_path / "a.mnc.gz"):
        assert_is_the_scan(file)
        assert is_scan(file) and scan_id(file) == "a"


def test_minc_axes_go_by_their_names(tmp_path):
    frames = np.stack([ARRAY * 0.5, ARRAY * 1.5])
    path = save_minc(tmp_path / "a.mnc", frames, ("time", "xspace", "yspace", "zspace"))
    assert_refused(path, "2 frames")
    assert_is_the_scan(path, average_frames=True)
    axes = ("zspace", "yspace", "xspace", "vector_dimension")
    assert_refused(save_minc(tmp_path / "b.mnc", frames.T, axes), "vector")


def test_minc_2_is_named_when_its_package_is_absent(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    sitk.WriteImage(itk_image(), tmp_path / "a.mnc")
    assert_refused(tmp_path / "a.mnc", "MINC 2.*h5py")


@pytest.mark.parametrize("name", ["a.v", "a.img", "a"])
def test_ecat_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"MATRIX72v".ljust(2048, b"\0"))
    assert_refused(tmp_path / name, "ECAT")


@pytest.mark.parametrize(
    "names", [("a.hdr", "a.img"), ("a.h33", "a.i33"), ("a.hv", "a.v"), ("a.i.hdr", "a.i")]
)
def test_interfile_is_named_by_either_of_its_files(tmp_path, names):
    header, voxels = (tmp_path / name for name in names)
    header.write_text(f"!INTERFILE :=\n!name of data file := {voxels.name}\n")
    ARRAY.tofile(voxels)
    assert_refused(header, "Interfile")
    assert_refused(voxels, "Interfile")


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image, nib.Nifti1Pair])
@pytest.mark.parametrize("sform_code", [0, 1])
def test_a_quaternion_may_be_off_by_rounding(tmp_path, kind, sform_code):
    image = kind(ARRAY, AFFINE)
    image.set_qform(AFFINE, 1)
    image.to_filename(path := tmp_path / f"a{kind.valid_exts[0]}")
    with source_files(path)[0].open("r+b") as stream:
        header = kind.header_class.from_fileobj(stream)
        header["quatern_c"], header["sform_code"] = 1.0001, sform_code
        stream.seek(0)
        stream.write(header.binaryblock)
    assert_is_the_scan(path)


def head(size_in_sform, size_in_qform):
    image = nib.Nifti1Image(np.arange(1600, dtype=np.float32).reshape(4, 100, 4), None)
    image.set_qform(np.diag([size_in_qform] * 3 + [1]), 1)
    image.set_sform(np.diag([size_in_sform] * 3 + [1]), 1)
    return nib.Nifti1Image.from_bytes(image.to_bytes())


@pytest.mark.parametrize("size", [1, 0.2, 8])
def test_an_sform_that_gives_a_head_an_impossible_size_is_refused(size):
    with pytest.raises(InputError, match=f"voxel size of {size} x .* sform, but 2 x"):
        read_volume(head(size, 2))


@pytest.mark.parametrize(("sform", "qform"), [(2.4, 2), (1.45, 1.6), (2, 0.2), (2, 4), (7, 1)])
def test_other_rescaled_sforms_are_followed(sform, qform):
    np.testing.assert_allclose(read_volume(head(sform, qform)).grid.spacing, sform, rtol=1e-6)


@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr", "a.mha"])
def test_a_folder_with_an_umlaut_opens_in_a_locale_without_one(tmp_path, name):
    (tmp_path / "plain").mkdir()
    sitk.WriteImage(itk_image(), tmp_path / "plain" / name)
    path = Path(shutil.move(tmp_path / "plain", tmp_path / "Müller мозг"), name)
    code = (
        "import sys; from brainpatterns.io.reading import read_volume as r; print(r(sys.argv[1]).array.shape)"
    )
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert subprocess.check_output([sys.executable, "-c", code, path], env=ascii_only).strip() == b"(6, 7, 5)"
