"""The formats read through nibabel: NIfTI, SPM Analyze, MGZ and MINC."""

import math
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip
from nibabel.arrayproxy import ArrayProxy
from nibabel.openers import ImageOpener
from nibabel.volumeutils import array_from_file

from brainpatterns.errors import InputError
from brainpatterns.geometry.volume import Volume
from brainpatterns.io.checks import check_header, damaged, machine_fault, no_orientation, not_scalar
from brainpatterns.io.nifti_forms import check_forms, load, mm_per_unit
from brainpatterns.io.scan_files import is_scan

_BEST_DEFLATE_RATIO = 1032


def read_file(path: Path, allow_frames: bool) -> Volume:
    try:
        image = load(path)
    except ImportError as error:  # nibabel needs no other package for any other format
        raise InputError(
            f"{path.name} is in the MINC 2 format, which is read only with the h5py package. "
            "Install that, or convert the scan to NIfTI with mnc2nii."
        ) from error
    except Exception as error:  # nibabel lets through whatever its parsers raise
        if is_scan(path) and path.suffix.lower() != ".key":
            raise _unreadable(path.name, error) from error
        raise _not_an_image(path.name) from error
    return read_image(image, allow_frames, path.name)


def read_image(image: Any, allow_frames: bool, name: str = "") -> Volume:
    if not hasattr(image, "get_filename"):
        raise InputError(
            f"A {type(image).__name__} has no place in the world. Pass a path, a Volume or a nibabel image."
        )
    name = name or Path(image.get_filename() or "the image").name
    if not isinstance(image, nibabel.spatialimages.SpatialImage):
        raise _not_an_image(name)
    try:
        affine = _affine(image, name)
        if isinstance(image, nibabel.Minc1Image):
            return _read_minc(image, affine, allow_frames, name)
        proxy: Any = image.dataobj
        check_header(name, [int(n) for n in image.shape], proxy.dtype, affine, allow_frames)
        return Volume(_voxels(proxy), affine, name)
    except InputError:
        raise
    except Exception as error:
        raise _unreadable(name, error) from error


def _read_minc(image: Any, affine: np.ndarray, allow_frames: bool, name: str) -> Volume:
    """MINC names its axes, and usually has time first. nibabel's affine is for the spatial ones."""
    axes = image.dataobj.minc_file._dim_names if image.ndim > 3 else ["space"] * 3
    if "vector_dimension" in axes:
        raise not_scalar(name)
    order = sorted(range(image.ndim), key=lambda n: not axes[n].endswith("space"))
    check_header(name, [int(image.shape[n]) for n in order], image.get_data_dtype(), affine, allow_frames)
    return Volume(np.asarray(image.dataobj).transpose(order), affine, name)


def _not_an_image(name: str) -> InputError:
    return InputError(
        f"{name} is not an image that can be read. "
        "Use NIfTI, .hdr/.img, NRRD, MGZ, MINC, MetaImage or a DICOM series."
    )


def _unreadable(name: str, error: Exception) -> InputError:
    if isinstance(error, FileNotFoundError):
        return InputError(f"{name} lacks the other half of its pair. Keep the .hdr and .img files together.")
    return machine_fault(name, error) or damaged(name, error)


def _affine(image: Any, name: str) -> np.ndarray:
    if image.affine is None:
        raise no_orientation(name, "it has no affine")
    affine = np.array(image.affine, dtype=np.float64)
    header = image.header
    if isinstance(header, nibabel.Nifti1Header):
        check_forms(header, name)
        affine[:3] *= mm_per_unit(header)
    elif isinstance(header, nibabel.Spm99AnalyzeHeader) and image.get_filename() and not _from_spm(image):
        raise no_orientation(name, "Analyze with neither an SPM origin nor a .mat file")
    return affine


def _from_spm(image: Any) -> bool:
    """SPM marks its files with an origin or a .mat. Other programs store Analyze either way round."""
    return image.header["origin"][:3].any() or Path(image.file_map["mat"].filename).exists()


def _voxels(proxy: Any) -> np.ndarray:
    if type(proxy) is not ArrayProxy or not isinstance(proxy.file_like, str):
        return np.asarray(proxy)
    path = Path(proxy.file_like)
    gzipped = path.suffix.lower() in (".gz", ".mgz")
    room = path.stat().st_size * (_BEST_DEFLATE_RATIO if gzipped else 1)
    if room < math.prod(map(int, proxy.shape)) * proxy.dtype.itemsize:
        raise EOFError("it is too short for the voxels in its header")
    # ISA-L inflates two to three times as fast as nibabel's zlib.
    opener: Any = igzip.open if gzipped else ImageOpener
    with opener(proxy.file_like) as stream:
        stored = array_from_file(proxy.shape, proxy.dtype, stream, proxy.offset, mmap=False)
        stream.read(1 << 20)  # gzip verifies its checksum only on reaching the end
    if proxy.slope == 1 and proxy.inter == 0:
        return stored
    # nibabel would scale in float64, at twice the memory and time.
    scaled = np.multiply(stored, proxy.slope, dtype=np.result_type(stored.dtype, np.float32))
    scaled += proxy.inter
    return scaled
