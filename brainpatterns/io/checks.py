"""Refusals shared by every image format. None of them needs the voxels."""

import errno
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from brainpatterns import options
from brainpatterns.errors import InputError

MAX_VOXELS = 2_000_000_000
MAX_EXTENT_MM = 3000
USE_LESS_MEMORY = "Crop the scan or resample it to about 1 mm, or use a computer with more memory."

# SimpleITK raises RuntimeError for everything. These are the words of ITK, of C++ and of the NRRD library.
_ITK_OUT_OF_MEMORY = re.compile(r"Failed to allocate memory|bad[_ ]alloc|calloc\(.*\) failed")
_BAD_NAME_OR_RIGHTS = (
    errno.ENOENT,
    errno.ENOTDIR,
    errno.EISDIR,
    errno.ENAMETOOLONG,
    errno.ELOOP,
    errno.EACCES,
    errno.EPERM,
    errno.EINVAL,
)


def check_header(
    name: str, shape: Sequence[int], dtype: np.dtype, affine: np.ndarray, allow_frames: bool
) -> None:
    """Refuse anything but a 3D scalar image of sane size and geometry. Axis 3 counts frames."""
    if dtype.names or math.prod(shape[4:]) > 1:
        raise not_scalar(name)
    if dtype.kind not in "buif":
        raise InputError(f"{name} holds {dtype.name} values, not real numbers. Use the magnitude image.")
    if len(shape) < 3 or min(shape[:3]) < 2:
        raise InputError(f"{name} is a 2D image ({_size(shape)}), not a volume. Use the whole 3D scan.")
    check_size(name, shape)
    if math.prod(shape[3:]) > 1 and not allow_frames:
        raise InputError(
            f"{name} is 4D, with {shape[3]} frames. Save the frame you want as a 3D volume or, "
            f"for PET, ask for the frames to be averaged ({options.AVERAGE_FRAMES})."
        )
    _check_geometry(name, shape, affine)


def check_size(name: str, shape: Sequence[int]) -> None:
    if not 0 < math.prod(shape) <= MAX_VOXELS:
        raise InputError(
            f"{name} claims {_size(shape)} voxels, outside the limit of {MAX_VOXELS:,}. "
            "If it really is that large, crop it or resample it to about 1 mm; otherwise export it again."
        )


def _size(shape: Sequence[int]) -> str:
    return " x ".join(map(str, shape))


def _check_geometry(name: str, shape: Sequence[int], affine: np.ndarray) -> None:
    if affine.shape != (4, 4) or not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise InputError(
            f"{name} has an unusable voxel-to-world matrix (zero voxel size, or not finite). "
            "Convert it again from the original scan."
        )
    extent = (np.linalg.norm(affine[:3, :3], axis=0) * shape[:3]).max()
    if not 1 <= extent <= MAX_EXTENT_MM:
        raise InputError(
            f"{name} measures {extent:.6g} mm across, which no head scan does. "
            "Correct the voxel size or the spatial units in its header."
        )


def not_scalar(name: str) -> InputError:
    return InputError(
        f"{name} is an RGB or vector image, with several values per voxel. Use the greyscale scan."
    )


def no_orientation(name: str, cause: str) -> InputError:
    return InputError(
        f"{name} states no orientation ({cause}), so left cannot be told from right. Convert it again from "
        "the original scan, or load it in Slicer, check left and right, and save it as NIfTI or NRRD."
    )


def cannot_read(path: Path | str, error: OSError) -> InputError:
    remedy = (
        "Check the name and permissions."
        if error.errno in _BAD_NAME_OR_RIGHTS
        else "Check its disk or network drive, and try again."
    )
    return InputError(f"Cannot read {path}: {error.strerror or str(error) or 'no answer'}. {remedy}")


def damaged(name: str, cause: object) -> InputError:
    # ITK puts source paths on the first lines of a message, and the cause on the last.
    last_line = str(cause).strip().rpartition("\n")[2]
    return InputError(f"{name} is truncated or damaged ({last_line}). Copy or export it again.")


def too_large(name: str) -> InputError:
    return InputError(f"{name} is too large for the memory that is free. {USE_LESS_MEMORY}")


def machine_fault(name: str, error: Exception) -> InputError | None:
    """The refusal for an error that is the fault of the memory or the drive, and not of the file."""
    if (
        isinstance(error, MemoryError)
        or (isinstance(error, OSError) and error.errno == errno.ENOMEM)
        or (isinstance(error, RuntimeError) and _ITK_OUT_OF_MEMORY.search(str(error)))
    ):
        return too_large(name)
    # Parsers raise OSError too: with no number, or with EINVAL for seeking where a damaged header points.
    if isinstance(error, TimeoutError) or (
        isinstance(error, OSError) and error.errno not in (None, errno.EINVAL)
    ):
        return cannot_read(name, error)
    return None


@contextmanager
def working_on(name: str) -> Iterator[None]:
    """Let a lack of memory or a failing drive cost only the scan at hand."""
    try:
        yield
    except Exception as error:
        if refusal := machine_fault(name, error):
            raise refusal from error
        raise
