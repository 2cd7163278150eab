"""A DICOM file's stored numbers, unpacked but not scaled."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pydicom.dataset import FileDataset
from pydicom.uid import (
    ExplicitVRBigEndian,
    ExplicitVRLittleEndian,
    ImplicitVRLittleEndian,
    MultiFrameGrayscaleWordSecondaryCaptureImageStorage,
)

from brainpatterns.errors import InputError
from brainpatterns.io.checks import machine_fault
from brainpatterns.io.dicom_series import Header

_ITEM_TAG = b"\xfe\xff\x00\xe0"
_PIXEL_TAGS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_NEEDED_TO_DECODE = {
    "SOPInstanceUID",
    "SamplesPerPixel",
    "NumberOfFrames",
    "Rows",
    "Columns",
    "BitsAllocated",
    "BitsStored",
    "HighBit",
    "PixelRepresentation",
    "PixelData",
}


def stored_pixels(tags: FileDataset, header: Header) -> np.ndarray:
    """The pixels, by frame, row and column."""
    if not any(keyword in tags for keyword in _PIXEL_TAGS):
        raise EOFError("its pixels are missing or cut short")
    if not tags.file_meta.get("TransferSyntaxUID"):  # Old exports start straight with the tags.
        explicit = ExplicitVRLittleEndian if tags.is_little_endian else ExplicitVRBigEndian
        tags.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian if tags.is_implicit_VR else explicit
    syntax = tags.file_meta.TransferSyntaxUID
    try:
        is_plain = syntax.is_transfer_syntax and not syntax.is_compressed
        pixels = tags.pixel_array if is_plain else _decompressed(tags)
    except RuntimeError as error:
        raise machine_fault(str(header.path), error) or InputError(
            f"{header.path} has pixels that cannot be decoded ({syntax.name}). "
            "Export the series again without compression."
        ) from error
    return pixels.reshape(header.count, *header.size[::-1])


def _decompressed(tags: FileDataset) -> np.ndarray:
    """Decode with SimpleITK's GDCM, since pydicom needs a further package for most kinds of JPEG.

    ITK gives every frame the first one's slope, so it gets a copy that has nothing but the pixels.
    """
    import SimpleITK as sitk  # Slow to load.

    from brainpatterns.io.itk import reader_for

    _check_fragments(tags.PixelData)
    bare = FileDataset("", {}, bytes(128), tags.file_meta, is_implicit_VR=False, is_little_endian=True)
    for keyword in _NEEDED_TO_DECODE:
        if keyword in tags:
            bare.add(tags[keyword])
    bare.SOPClassUID = MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    bare.file_meta.MediaStorageSOPClassUID = bare.SOPClassUID
    bare.PhotometricInterpretation = "MONOCHROME2"
    with TemporaryDirectory() as folder:
        path = Path(folder, "pixels.dcm")
        bare.save_as(path)
        return sitk.GetArrayFromImage(reader_for(path, "GDCMImageIO").Execute())


def _check_fragments(data: bytes) -> None:
    """GDCM trusts each fragment's length, and would fill gigabytes for a damaged one."""
    end = 0
    while data[end : end + 4] == _ITEM_TAG:
        end += 8 + int.from_bytes(data[end + 4 : end + 8], "little")
    if not 0 <= len(data) - end <= 1:  # An odd length is padded.
        raise ValueError("its compressed pixels do not have the lengths that they state")
