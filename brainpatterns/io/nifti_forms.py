"""A NIfTI header's two placements, the qform and the sform, and whether they can be trusted."""

from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from brainpatterns.errors import InputError
from brainpatterns.io.checks import no_orientation

_MM_PER_UNIT_CODE = {1: 1000.0, 3: 0.001}
_HEAD_FIELD_OF_VIEW_MM = (150, 400)
_CHOOSE_A_FORM = (
    "Find out which is correct and copy it over the other (fslorient -copysform2qform or -copyqform2sform), "
    "or convert the scan again."
)


class _Header1(nibabel.Nifti1Header):
    def get_qform_quaternion(self) -> np.ndarray:
        """A half turn written with few digits comes out a little too long, which nibabel refuses."""
        vector = np.array([self[f"quatern_{part}"] for part in "bcd"], dtype=np.float64)
        length = np.linalg.norm(vector)
        return np.r_[0, vector / length] if 1 < length < 1.01 else super().get_qform_quaternion()


class _Header2(_Header1, nibabel.Nifti2Header):
    pass


_IMAGE_CLASSES: list[Any] = [
    type(kind.__name__, (kind,), {"header_class": header})
    for kind, header in [
        (nibabel.Nifti1Pair, _Header1),
        (nibabel.Nifti1Image, _Header1),
        (nibabel.Nifti2Pair, _Header2),
        (nibabel.Nifti2Image, _Header2),
    ]
]


def load(path: Path) -> Any:
    """`nibabel.load`, but a NIfTI's quaternion may be off by rounding."""
    kind = next((kind for kind in _IMAGE_CLASSES if kind.path_maybe_image(path)[0]), None)
    return kind.from_filename(path) if kind else nibabel.load(path)


def mm_per_unit(header: Any) -> float:
    return _MM_PER_UNIT_CODE.get(int(header["xyzt_units"]) & 7, 1.0)


def check_forms(header: Any, name: str) -> None:
    if not header["qform_code"] and not header["sform_code"]:
        raise no_orientation(name, "neither its qform nor its sform is set")
    if header["qform_code"] and header["sform_code"]:
        qform, sform = _Header1.from_header(header).get_qform()[:3, :3], header.get_sform()[:3, :3]
        mirrored = np.linalg.det(qform) * np.linalg.det(sform) < 0
        turned_round = qform[0] @ sform[0] < -0.5 * np.linalg.norm(qform[0]) * np.linalg.norm(sform[0])
        if mirrored or turned_round:
            raise InputError(
                f"{name} has a qform and an sform that disagree on left and right. {_CHOOSE_A_FORM}"
            )
    if header["sform_code"] and header["dim"][0] >= 3:
        _check_voxel_size(header, name)


def _check_voxel_size(header: Any, name: str) -> None:
    """Registration may rescale an sform, but not from the size of a head to one that no head has."""
    stated = np.abs(header["pixdim"][1:4]) * mm_per_unit(header)
    placed = np.linalg.norm(header.get_sform()[:3, :3], axis=0) * mm_per_unit(header)
    stated_mm, placed_mm = ((size * header["dim"][1:4]).max() for size in (stated, placed))
    low, high = _HEAD_FIELD_OF_VIEW_MM
    shrunk = placed_mm < min(low, stated_mm / 1.5) and stated_mm >= low
    # A scanner's field may be wide, and a size of 1 is what a header has when nobody set it.
    swollen = placed_mm > max(high, stated_mm * 1.5) and low <= stated_mm <= high and (stated != 1).any()
    if shrunk or swollen:
        raise InputError(
            f"{name} has a voxel size of {_millimetres(placed)} in its sform, but {_millimetres(stated)} "
            f"in its pixdim and qform. {_CHOOSE_A_FORM}"
        )


def _millimetres(size: np.ndarray) -> str:
    return " x ".join(f"{side:.3g}" for side in size) + " mm"
