"""DICOM as scanners export it. Every file is written here, from one scan whose world is known."""

import shutil
import tempfile
from itertools import permutations
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid
from pydicom.dataset import Dataset, FileDataset, FileMetaDataset
from pydicom.encaps import encapsulate
from scipy.spatial.transform import Rotation

from brainpatterns.errors import InputError
from brainpatterns.geometry.volume import Volume
from brainpatterns.io.reading import is_scan, read_frames, read_volume, source_files

MARK = (1, 4, 3)  # The brightest voxel, on the patient's left.
ARRAY = np.random.default_rng(0).uniform(10, 100, (6, 7, 5)) * [1, 0.1, 3, 2, 0.5]
ARRAY[MARK] = 1000
SCAN = Volume(ARRAY, np.array([[2.0, 0, 0, -7], [0, 2.5, 0, -12], [0, 0, 3, 20], [0, 0, 0, 1]]))
LOCALIZER = Volume(np.ones((9, 9, 1)), np.array([[0, 0, 1, 0], [3, 0, 0, 0], [0, 3, 0, 0], [0, 0, 0, 1.0]]))


def item(**tags):
    dataset = Dataset()
    dataset.update(tags)
    return dataset


def decimals(numbers):
    return [f"{number:.8g}" for number in numbers]


def write(path, pixels, syntax=uid.ExplicitVRLittleEndian, preamble=bytes(128), **tags):
    meta = FileMetaDataset()
    if preamble:
        meta.TransferSyntaxUID = syntax
        meta.MediaStorageSOPClassUID = tags.get("SOPClassUID", uid.PositronEmissionTomographyImageStorage)
    little, implicit = syntax != uid.ExplicitVRBigEndian, syntax == uid.ImplicitVRLittleEndian
    dataset = FileDataset(path, {}, preamble, meta, is_implicit_VR=implicit, is_little_endian=little)
    dataset.update(
        item(SOPClassUID=uid.PositronEmissionTomographyImageStorage, SOPInstanceUID=uid.generate_uid())
    )
    dataset.Modality, dataset.SeriesInstanceUID = "PT", "1.2.3"
    if pixels is not None:
        dataset.Rows, dataset.Columns = pixels.shape[-2:]
        dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit = 16, 16, 15
        dataset.SamplesPerPixel = dataset.PixelRepresentation = 1
        dataset.PhotometricInterpretation = "MONOCHROME2"
        dataset.add_new("PixelData", "OW", np.rint(pixels).astype("<i2" if little else ">i2").tobytes())
    dataset.update(tags)
    path.parent.mkdir(exist_ok=True)
    dataset.save_as(path)
    return path


def geometry(scan, k=0):
    lps = np.diag([-1, -1, 1, 1]) @ scan.affine
    spacing = np.linalg.norm(lps[:3, :2], axis=0)
    return {
        "ImageOrientationPatient": decimals((lps[:3, :2] / spacing).T.flat),
        "ImagePositionPatient": decimals((lps @ [0, 0, k, 1])[:3]),
        "PixelSpacing": decimals(spacing[::-1]),
    }


def frames_of(scan, seed):
    """Each slice of each time point, shuffled, as its number and its values by row and column."""
    array = scan.array.reshape(*scan.array.shape[:3], -1)
    frames = [(k, array[:, :, k, time].T) for time in range(array.shape[3]) for k in range(array.shape[2])]
    order = range(len(frames)) if seed is None else np.random.default_rng(seed).permutation(len(frames))
    return [frames[n] for n in order]


def packed(plane):
    """As PET is stored: each slice uses the whole range of its integers."""
    slope, intercept = decimals([np.ptp(plane) / 60000 or 1, (plane.max() + plane.min()) / 2])
    return (plane - float(intercept)) / float(slope), {"RescaleSlope": slope, "RescaleIntercept": intercept}


def classic(folder, scan=SCAN, seed=None, name="{}.dcm", **tags):
    files = []
    for n, (k, plane) in enumerate(frames_of(scan, seed)):
        pixels, scale = packed(plane)
        files.append(write(folder / name.format(n), pixels, **geometry(scan, k) | scale | tags))
    return files


def enhanced(folder, scan=SCAN, seed=None, name="a.dcm", frames=slice(None), **tags):
    chosen, groups = frames_of(scan, seed)[frames], []
    for k, plane in chosen:
        place = item(ImagePositionPatient=geometry(scan, k)["ImagePositionPatient"])
        scale = item(**packed(plane)[1])
        groups.append(item(PlanePositionSequence=[place], PixelValueTransformationSequence=[scale]))
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=geometry(scan)["ImageOrientationPatient"])],
        PixelMeasuresSequence=[item(PixelSpacing=geometry(scan)["PixelSpacing"])],
    )
    own = {
        "SOPClassUID": uid.EnhancedPETImageStorage,
        "NumberOfFrames": len(chosen),
        "SharedFunctionalGroupsSequence": [shared],
        "PerFrameFunctionalGroupsSequence": groups,
    }
    return [write(folder / name, np.stack([packed(plane)[0] for _, plane in chosen]), **own | tags)]


def nm(folder, scan=SCAN, seed=None, name="a.dcm", kind="RECON TOMO", **tags):
    frames, detector = frames_of(scan, seed), geometry(scan)
    spacing = np.linalg.norm(scan.affine[:3, 2]) * np.sign(np.linalg.det(scan.affine))
    own = {
        "SOPClassUID": uid.NuclearMedicineImageStorage,
        "Modality": "NM",
        "ImageType": ["ORIGINAL", "PRIMARY", kind, "EMISSION"],
        "NumberOfFrames": len(frames),
        "SliceVector": [k + 1 for k, _ in frames],
        "SpacingBetweenSlices": f"{spacing:.8g}",
        "SliceThickness": 3,
        "PixelSpacing": detector.pop("PixelSpacing"),
        "DetectorInformationSequence": [item(**detector)],
        "RescaleSlope": 0.05,
    }
    return [write(folder / name, np.stack([plane for _, plane in frames]) / 0.05, **own | tags)]


def dynamic(scan=SCAN):
    return Volume(np.stack([scan.array * 0.5, scan.array * 1.5], axis=-1), scan.affine)


def assert_shows(source, scan=SCAN, **options):
    """Every voxel has the value that the scan has at the same place in the world."""
    volume = read_volume(source, **options)
    assert volume.array.size == scan.array.size
    voxels = scan.grid.to_voxels(volume.grid.to_world(np.argwhere(np.ones(volume.array.shape))))
    np.testing.assert_allclose(voxels, voxels.round().clip(0), atol=1e-3)
    np.testing.assert_allclose(volume.array.ravel(), scan.array[*voxels.round().astype(int).T], atol=0.03)
    return volume


def assert_refused(source, cause, **options):
    with pytest.raises(InputError, match=cause) as refusal:
        read_volume(source, **options)
    assert source.name in str(refusal.value)


every_kind = pytest.mark.parametrize("export", [classic, enhanced, nm])


@every_kind
@given(
    axes=st.sampled_from(list(permutations(range(3)))),
    flips=st.sets(st.integers(0, 2)),
    degrees=st.tuples(*[st.integers(-30, 30)] * 3),
    seed=st.none() | st.integers(0, 1000),
    is_dynamic=st.booleans(),
)
def test_a_left_sided_mark_stays_in_place_in_every_storage_order(
    export, axes, flips, degrees, seed, is_dynamic
):
    tilt = np.eye(4)
    tilt[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    scan = Volume(ARRAY, SCAN.affine @ np.diag([1 / 2, 1 / 2.5, 1 / 3, 1]) @ tilt @ np.diag([2, 2.5, 3, 1]))
    affine = scan.affine.copy()
    for axis in flips:
        affine[:, 3] += affine[:, axis] * (ARRAY.shape[axis] - 1)
        affine[:, axis] *= -1
    stored = Volume(np.flip(ARRAY, tuple(flips)).transpose(axes), affine[:, [*axes, 3]])
    with tempfile.TemporaryDirectory() as folder:
        export(Path(folder), dynamic(stored) if is_dynamic else stored, seed)
        volume = assert_shows(Path(folder), scan, average_frames=is_dynamic)
    brightest = np.unravel_index(volume.array.argmax(), volume.array.shape)
    np.testing.assert_allclose(volume.grid.to_world(brightest), scan.grid.to_world(MARK), atol=1e-3)


@pytest.mark.parametrize(("spacing", "height"), [(3, 9), (-3, -9)])
def test_the_tags_mean_what_the_standard_says(tmp_path, spacing, height):
    pixels = np.zeros((5, 4, 6))
    pixels[3, 1, 5] = 7  # Columns run to the patient's left, and rows to the back.
    detector = item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0], ImagePositionPatient=[10, 20, 30])
    tags = {"PixelSpacing": [4, 2], "SpacingBetweenSlices": spacing, "NumberOfFrames": 5, "Modality": "NM"}
    volume = read_volume(write(tmp_path / "a", pixels, DetectorInformationSequence=[detector], **tags))
    assert volume.grid.to_world(np.argwhere(volume.array == 7)).tolist() == [[-20, -24, 30 + height]]


def test_a_tilted_gantry_is_kept_as_shear(tmp_path):
    scan = Volume(ARRAY, SCAN.affine + np.eye(4, k=1) * [0, 0, 0.8, 0])
    classic(tmp_path, scan, seed=1)
    assert_shows(tmp_path, scan)


@every_kind
def test_time_points_are_averaged_only_on_request(tmp_path, export):
    scan = Volume(ARRAY * [0, 1, 1, 1, 1], SCAN.affine)  # The empty slices are alike, but not copies.
    export(tmp_path, dynamic(scan))
    assert_refused(tmp_path, "2 frames.*`average_frames`")
    assert_shows(tmp_path, scan, average_frames=True)


def test_an_enhanced_series_may_be_split_over_files(tmp_path):
    for n, frames in enumerate([slice(0, 3), slice(3, 9), slice(9, 10)]):
        files = enhanced(tmp_path, dynamic(), seed=2, name=f"{n}.dcm", frames=frames)
    assert_refused(files[0], "2 frames")
    assert_shows(files[0], average_frames=True)


def test_nm_volumes_without_a_slice_vector_go_by_the_number_of_slices(tmp_path):
    tags = {"SliceVector": None, "TimeSlotVector": [1] * 5 + [2] * 5, "kind": "RECON GATED TOMO"}
    assert_shows(nm(tmp_path, dynamic(), NumberOfSlices=5, **tags)[0], average_frames=True)
    assert_refused(nm(tmp_path, dynamic(), **tags)[0], "Slice Vector", average_frames=True)


def test_nm_without_a_position_is_only_shifted(tmp_path):
    detector = item(ImageOrientationPatient=[-1, 0, 0, 0, -1, 0], ImagePositionPatient=None)
    nm(tmp_path, DetectorInformationSequence=[detector])
    assert_shows(tmp_path, Volume(ARRAY, np.diag([2, 2.5, 3, 1])))


@every_kind
@pytest.mark.parametrize(
    "form",
    [
        {"syntax": uid.ImplicitVRLittleEndian},
        {"syntax": uid.ExplicitVRBigEndian},
        {"syntax": uid.DeflatedExplicitVRLittleEndian},
        {"syntax": uid.ImplicitVRLittleEndian, "preamble": None, "name": "{}"},
        {"PhotometricInterpretation": "MONOCHROME1"},
    ],
)
def test_any_encoding(tmp_path, export, form):
    export(tmp_path, **form)
    assert_shows(tmp_path)


def compress(path, compressor):
    dataset = pydicom.dcmread(path)
    if compressor == "RLE":
        dataset.compress(uid.RLELossless)
    else:
        frames = []
        for plane in dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns):
            writer = sitk.ImageFileWriter()
            writer.SetImageIO("GDCMImageIO")
            writer.SetFileName(str(path))
            writer.UseCompressionOn()
            writer.SetCompressor(compressor)
            writer.Execute(sitk.GetImageFromArray(plane))
            coded = pydicom.dcmread(path)
            frames.append(coded.PixelData[16 + int.from_bytes(coded.PixelData[4:8], "little") :])
        dataset.file_meta.TransferSyntaxUID = coded.file_meta.TransferSyntaxUID
        dataset.add_new("PixelData", "OB", encapsulate(frames))
        dataset["PixelData"].is_undefined_length = True
    assert dataset.file_meta.TransferSyntaxUID.is_compressed
    dataset.save_as(path)


@every_kind
@pytest.mark.parametrize("compressor", ["RLE", "JPEG", "JPEG2000"])
def test_compressed_slices_keep_their_own_scales(tmp_path, export, compressor):
    scan = Volume(np.tile(ARRAY, (6, 6, 1)), SCAN.affine)  # JPEG 2000 needs 32 pixels a side.
    files = export(tmp_path, scan, seed=3)
    for file in files:
        compress(file, compressor)
    assert_shows(tmp_path, scan)
    files[0].write_bytes(files[0].read_bytes()[:-100])
    assert_refused(tmp_path, "truncated")


def test_a_damaged_fragment_length_is_refused_before_decoding(tmp_path):
    compress(file := nm(tmp_path)[0], "RLE")
    content = bytearray(file.read_bytes())
    content[content.rindex(b"\xfe\xff\x00\xe0") + 7] = 0x7F
    file.write_bytes(content)
    assert_refused(file, "damaged.*lengths")


def test_an_unknown_compression_is_named(tmp_path):
    dataset = pydicom.dcmread(file := nm(tmp_path)[0])
    dataset.compress(uid.RLELossless)
    dataset.file_meta.TransferSyntaxUID = uid.MPEG2MPML
    dataset.save_as(file)
    assert_refused(file, "MPEG2.*without compression")


@pytest.mark.parametrize("name", ["i{}.img", "{}.IMA", "IM{}", "1.2.840.{}", "i1.PTDC.{}", "{}.v", "{}.nii"])
def test_any_file_ending(tmp_path, name):
    files = classic(tmp_path, name=name)
    for source in (tmp_path, files[2]):
        assert is_scan(source)
        assert_shows(source)
        assert source_files(source) == files


@every_kind
def test_a_copied_file_changes_nothing(tmp_path, export):
    shutil.copy(export(tmp_path)[-1], tmp_path / "copy.dcm")
    assert_shows(tmp_path)


def test_a_slice_exported_twice_changes_nothing_unless_it_differs(tmp_path):
    classic(tmp_path)
    pixels, scale = packed(ARRAY[:, :, 2].T)
    write(tmp_path / "again.dcm", pixels, **geometry(SCAN, 2), **scale)
    assert_shows(tmp_path)
    write(tmp_path / "again.dcm", pixels[::-1], **geometry(SCAN, 2), **scale)
    assert_refused(tmp_path, "2 different slices.*again.dcm", average_frames=True)


def test_a_copy_does_not_stand_in_for_a_missing_time_point(tmp_path):
    files = classic(tmp_path, dynamic())
    shutil.copy(files[2], files[7])
    assert_refused(tmp_path, "missing", average_frames=True)


@every_kind
@pytest.mark.parametrize("series", ["1.2.3", "1.2.4"])
@pytest.mark.parametrize(
    "tags",
    [
        {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]},
        {},
        {"SamplesPerPixel": 3, "PhotometricInterpretation": "RGB"},
        {"ImageOrientationPatient": None, "ImagePositionPatient": None},
    ],
)
def test_a_localizer_or_screenshot_is_left_out(tmp_path, export, series, tags):
    export(tmp_path, name="b{}.dcm")
    classic(tmp_path, LOCALIZER, name="a{}.dcm", SeriesInstanceUID=series, **tags)
    assert_shows(tmp_path)


def test_files_that_are_not_images_are_left_out(tmp_path):
    files = classic(tmp_path)
    report = write(tmp_path / "dose.dcm", None, SOPClassUID=uid.EnhancedSRStorage)
    for name in ("notes.dcm", "._0.dcm", "Thumbs.db"):
        (tmp_path / name).write_text("not DICOM" * 50)
    assert_shows(tmp_path)
    assert source_files(tmp_path) == files
    assert_refused(report, "no DICOM image")


@every_kind
@pytest.mark.parametrize("other", [{"SeriesInstanceUID": "1.2.4"}, {"PatientID": "someone else"}])
def test_several_scans_are_listed_and_any_can_be_named(tmp_path, export, other):
    files = export(tmp_path, SeriesDescription="Brain AC")
    classic(tmp_path, Volume(ARRAY[::-1], SCAN.affine), name="ct{}.dcm", Modality="CT", **other)
    assert_refused(tmp_path, r"2 DICOM series: .* Brain AC, 5 images\), ct0.dcm \(CT, 5 images\)")
    assert_shows(files[0])


def test_two_reconstructions_in_one_nm_series_are_two_scans(tmp_path):
    files = nm(tmp_path)
    nm(tmp_path, Volume(ARRAY[::-1], SCAN.affine), name="b.dcm")
    assert_refused(tmp_path, "a.dcm.*b.dcm", average_frames=True)
    assert_shows(files[0])


def test_projections_give_way_to_their_reconstruction_but_not_to_a_ct(tmp_path):
    nm(tmp_path, kind="TOMO", name="raw.dcm")
    reconstruction = nm(tmp_path)[0]
    assert_shows(tmp_path)
    reconstruction.unlink()
    classic(tmp_path, Modality="CT", SeriesInstanceUID="1.2.4")
    assert_refused(tmp_path, "2 DICOM series")


@pytest.mark.parametrize(
    ("export", "tags", "cause"),
    [
        (classic, {"ImageOrientationPatient": None}, "no orientation"),
        (classic, {"ImageOrientationPatient": [0] * 6}, "no orientation"),
        (classic, {"ImageOrientationPatient": [1, 0, 0, 1, 0, 0]}, "no orientation"),
        (classic, {"ImagePositionPatient": None}, "no Image Position"),
        (classic, {"ImagePositionPatient": [0, 0, 0]}, "2D"),
        (classic, {"PixelSpacing": None}, "no Pixel Spacing"),
        (classic, {"SeriesType": ["STATIC", "REPROJECTION"]}, "projections"),
        (classic, {"ImageType": ["ORIGINAL", "PRIMARY", "M", "MOSAIC"]}, "mosaic"),
        (classic, {"SamplesPerPixel": 3}, "RGB"),
        (enhanced, {"SharedFunctionalGroupsSequence": []}, "no orientation"),
        (enhanced, {"PerFrameFunctionalGroupsSequence": []}, "no orientation"),
        (enhanced, {"PerFrameFunctionalGroupsSequence": [item()]}, "1 of its 5 frames"),
        (nm, {"DetectorInformationSequence": [item(ImageOrientationPatient=None)]}, "no orientation"),
        (nm, {"SpacingBetweenSlices": None}, "which way they are stacked"),
        (nm, {"SliceVector": [1, 2, 3, 5, 6]}, "missing"),
        (nm, {"kind": "TOMO"}, r"raw projections \(TOMO\)"),
        (nm, {"kind": "DYNAMIC"}, "planar"),
        (nm, {"NumberOfFrames": 10**8}, "limit"),
    ],
)
def test_what_cannot_be_placed_is_refused_by_name(tmp_path, export, tags, cause):
    export(tmp_path, **tags)
    assert_refused(tmp_path, cause, average_frames=True)


def test_a_gap_is_located(tmp_path):
    classic(tmp_path)[2].unlink()
    assert_refused(tmp_path, r"missing.*1\.dcm")


def test_a_slow_change_of_spacing_is_refused(tmp_path):
    for n, k in enumerate(np.cumsum([1] * 10 + [1.1] * 10)):
        write(tmp_path / f"{n}.dcm", ARRAY[:, :, 0].T, **geometry(SCAN, k))
    assert_refused(tmp_path, "unevenly")


def test_two_stacks_in_one_series_are_refused(tmp_path):
    classic(tmp_path)
    classic(tmp_path, Volume(ARRAY.T, SCAN.affine[:, [2, 1, 0, 3]]), name="sagittal{}.dcm")
    assert_refused(tmp_path, "different size or direction")


@every_kind
def test_a_file_cut_short_anywhere_is_refused_even_if_it_is_the_last_slice(tmp_path, export):
    file = export(tmp_path)[-1]
    content = file.read_bytes()
    for length in range(132, len(content), 7):
        file.write_bytes(content[:length])
        assert_refused(tmp_path, "truncated")


def test_frames_keep_the_order_of_their_files(tmp_path):
    classic(tmp_path, dynamic())
    np.testing.assert_allclose(read_frames(tmp_path, allow_frames=True).array, dynamic().array, atol=0.03)
