"""Refusals shared by every image format. None of them needs the voxels."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from brainpatterns import options
from brainpatterns.errors import InputError

MAX_VOXELS = 2_000_000_000
MAX_EXTENT_MM = 3000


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


def cannot_read(path: Path, error: OSError) -> InputError:
    return InputError(f"Cannot read {path}: {error.strerror}. Check the name and permissions.")


def damaged(name: str, cause: object) -> InputError:
    # ITK puts source paths on the first lines of a message, and the cause on the last.
    last_line = str(cause).strip().rpartition("\n")[2]
    return InputError(f"{name} is truncated or damaged ({last_line}). Copy or export it again.")
