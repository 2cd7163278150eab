"""Any scan as one float32 volume in RAS millimetres, or a refusal that says why."""

from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Union

import numpy as np

from brainpatterns.errors import InputError
from brainpatterns.geometry.volume import Volume
from brainpatterns.io.builtin import located
from brainpatterns.io.checks import cannot_read, check_header, working_on
from brainpatterns.io.other_formats import check_format
from brainpatterns.io.scan_files import is_dicom, is_metaimage, is_nrrd, is_scan, scan_id, with_partners

if TYPE_CHECKING:
    from nibabel.filebasedimages import FileBasedImage

__all__ = ["VolumeSource", "is_scan", "read_frames", "read_volume", "scan_id", "source_files", "source_name"]

VolumeSource: TypeAlias = Union[str, Path, Volume, "FileBasedImage"]


def read_volume(source: VolumeSource, *, average_frames: bool = False) -> Volume:
    """Read a scan as float32 in its stored axis order, with NaN and infinity as 0.

    Parameters
    ----------
    source
        A NIfTI, Analyze, NRRD, MGZ, MINC or MetaImage file, a DICOM folder or one file of a series,
        a `Volume` or a nibabel image. An array that needs no change is shared, not copied.
    average_frames
        Average the frames of a 4D scan instead of refusing it.

    Examples
    --------
    >>> api.read_volume(demo.patient).array.shape
    (73, 87, 67)
    """
    with working_on(source_name(source)):
        return _mean_frame(read_frames(source, allow_frames=average_frames))


def source_name(source: VolumeSource) -> str:
    """What a message calls a scan that may not have been read."""
    return str(source) if isinstance(source, str | Path) else getattr(source, "name", "the image")


def _mean_frame(stored: Volume) -> Volume:
    frames = np.moveaxis(stored.array, 3, 0)
    array = _finite_float32(frames[0], stored.name)
    if len(frames) > 1:
        array = array / len(frames)
        for frame in frames[1:]:
            array += _finite_float32(frame, stored.name) / len(frames)
    if array.min() == array.max():
        fault = "is constant" if np.isfinite(stored.array).any() else "is all NaN"
        raise InputError(f"{stored.name} {fault}: it shows nothing. Check the step that produced it.")
    return Volume(array, stored.affine, stored.name)


def read_frames(source: VolumeSource, *, allow_frames: bool) -> Volume:
    """The values as stored, on four axes, the last of which counts frames."""
    # Each reader is imported on need: Slicer starts without nibabel, and SimpleITK is slow to load.
    if isinstance(source, Volume):
        volume = Volume(np.asarray(source.array), np.array(source.affine, dtype=np.float64), source.name)
        check_header(volume.name, volume.array.shape, volume.array.dtype, volume.affine, allow_frames)
    elif isinstance(source, str | Path):
        with working_on(str(source)):
            volume = _read_path(located(source), allow_frames)
    else:
        from brainpatterns.io.nifti import read_image

        volume = read_image(source, allow_frames)
    return Volume(volume.array.reshape(*volume.array.shape[:3], -1), volume.affine, volume.name)


def source_files(path: str | Path) -> list[Path]:
    """Every file whose content decides the volume at `path`."""
    path = Path(path)
    if not path.exists():
        return [path]
    _check_ordinary(path)
    # The readers are imported on need: they bring pydicom or SimpleITK, which are slow to load.
    if is_dicom(path):
        from brainpatterns.io.dicom import series_files

        return series_files(path)
    if path.suffix.lower() == ".nhdr":
        from brainpatterns.io import nrrd

        return [path, *nrrd.data_files(path)]
    if is_metaimage(path):
        from brainpatterns.io import metaimage

        return [path, *metaimage.data_files(path)]
    return with_partners(path)


def _check_ordinary(path: Path) -> None:
    """Reading a pipe or a device might never end."""
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is a pipe or a device. Save the scan as a file, and name that.")


def _read_path(path: Path, allow_frames: bool) -> Volume:
    try:
        path.stat()
        # Later, a failure to read would pass for damage, or for a folder with no scan.
        if path.is_dir():
            next(path.iterdir(), None)
        elif path.is_file():
            with path.open("rb") as stream:
                stream.read(1)
    except (FileNotFoundError, NotADirectoryError, ValueError) as error:
        raise InputError(f"{path} does not exist. Check the name and the folder.") from error
    except OSError as error:
        raise cannot_read(path, error) from error
    _check_ordinary(path)
    if is_dicom(path):
        from brainpatterns.io.dicom import read_series

        return read_series(path, allow_frames)
    if path.is_dir():
        raise InputError(f"{path} is a folder with no DICOM files. Name an image, or a series' own folder.")
    if is_nrrd(path):
        from brainpatterns.io.nrrd import read_nrrd

        return read_nrrd(path, allow_frames)
    if is_metaimage(path):
        from brainpatterns.io.metaimage import read_metaimage

        return read_metaimage(path, allow_frames)
    check_format(path)
    from brainpatterns.io.nifti import read_file

    return read_file(path, allow_frames)


def _finite_float32(array: np.ndarray, name: str) -> np.ndarray:
    if array.dtype.kind == "f" and not (finite := np.isfinite(array)).all():
        array = np.where(finite, array, 0)
    try:
        with np.errstate(over="raise"):
            return array.astype(np.float32, copy=False)
    except FloatingPointError as error:
        raise InputError(f"{name} has values beyond 3e38. Rescale it, or export it again.") from error
