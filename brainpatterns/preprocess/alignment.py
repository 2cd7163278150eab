"""Placing a scan in a reference's space, or refusing it."""

from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np

from brainpatterns import options
from brainpatterns.errors import InputError, MisfitError
from brainpatterns.geometry.resample import resample
from brainpatterns.geometry.volume import Grid, Volume, apply_affine
from brainpatterns.preprocess.fit import LOWEST_FIT, MOST_MISSING, Fit
from brainpatterns.preprocess.reference import Reference
from brainpatterns.preprocess.registration import Target, check_extent, quick_copy, working_copy
from brainpatterns.preprocess.unseen import Unseen, filled
from brainpatterns.preprocess.warp import Warp

# In mm. An alignment by hand is allowed to be rougher than one that passes unasked.
LARGEST_USER_OFFSET = 7.0
_AUTOMATIC = f"have it aligned automatically, with neither {options.TRANSFORM} nor {options.ALREADY_ALIGNED}"
_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


@dataclass(frozen=True, eq=False)
class Placement:
    """Where a scan lies in a reference's space.

    Attributes
    ----------
    to_scan
        Takes the reference's millimetres to the scan's.
    fit
        How well the scan's anatomy matches the reference's, from 0 to 1.
    moved
        False when the scan was aligned already.
    has_head
        Whether the scan shows tissue around the brain, if that is known.
    outline
        Weights in the reference's space that keep the brain, if the scan shows tissue around it.
    stripped
        Whether `on_grid` applies them, because the cohort's scans lack that tissue.
    unseen
        The part of the brain that the scan does not show, if any.
    warp
        What standardising added to `to_scan`, if the scan's features were taken after it.
    """

    scan: Volume
    to_scan: np.ndarray
    fit: float
    moved: bool
    has_head: bool | None = None
    outline: Volume | None = None
    stripped: bool = False
    unseen: Unseen = field(default_factory=Unseen)
    warp: Warp | None = None

    def on_grid(self, grid: Grid) -> Volume:
        """The scan on a grid in the reference's space, looking as the cohort's scans do."""
        # On a grid like its own an aligned scan is not interpolated, so a moved one must not be smoother.
        # A whole head is the exception: the cohort's brains were interpolated from such scans too.
        alike = np.allclose(np.log(self.scan.grid.spacing / grid.spacing.mean()), 0, atol=0.3)
        placed = resample(self.scan, grid, self.to_scan, sharp=self.moved and alike and not self.stripped)
        if not (self.stripped and self.outline):
            return placed
        return Volume(
            np.multiply(placed.array, resample(self.outline, grid).array, order="F"),
            grid.affine,
            placed.name,
        )

    def whole_on(self, grid: Grid, reference: Reference) -> tuple[Volume, np.ndarray]:
        """`on_grid`, with the mean brain where the scan does not show the brain; and where it does."""
        placed, hidden = self.on_grid(grid), self.unseen.on(grid)
        # In the memory order of the reference's arrays. Arithmetic between the two orders is slow.
        placed = replace(placed, array=np.ascontiguousarray(placed.array))
        to_voxels = np.linalg.inv(self.scan.affine) @ self.to_scan @ grid.affine
        brain = reference.brain_voxels(grid)
        for row, length in zip(to_voxels[:3].astype(np.float32), self.scan.array.shape, strict=True):
            voxels = row[:3] @ brain
            if voxels.min() <= (low := -0.25 - row[3]) or voxels.max() >= low + length - 0.5:
                hidden[tuple(brain[:, (voxels <= low) | (voxels >= low + length - 0.5)].astype(int))] = True
        return filled(placed, hidden, reference.target), ~hidden

    def onto_scan(self, volume: Volume, background: float = 0.0, is_amount: bool = False) -> Volume:
        """A map in the reference's space on the scan's own grid, with `background` beyond the map.

        An amount keeps its total, so smaller voxels each hold less.
        """
        relative = Volume(volume.array - np.float32(background), volume.affine)
        if is_amount:
            relative.array[:] *= abs(
                np.linalg.det(np.linalg.inv(self.to_scan @ volume.affine) @ self.scan.affine)
            )
        relative = self.warp.undone(relative, is_amount) if self.warp else relative
        array = resample(relative, self.scan.grid, np.linalg.inv(self.to_scan)).array
        array += np.float32(background)
        return Volume(array, self.scan.affine, volume.name)

    def scan_points(self, points: np.ndarray) -> np.ndarray:
        """Where points of the reference's space lie in the scan's."""
        return apply_affine(self.to_scan, points + self.warp.at(points) if self.warp else points)


def place(scan: Volume, reference: Reference, transform: np.ndarray | None = None) -> Placement:
    """Align a scan to a reference unless it is aligned already. Raises MisfitError if it does not fit.

    `transform` takes the scan's RAS millimetres to the reference's, and replaces the alignment.
    """
    check_extent(scan)
    target, quick = reference.target, quick_copy(scan)
    working = cache(lambda: working_copy(scan))
    to_scan = np.eye(4) if transform is None else _inverse(transform)
    fit, unseen = reference.fit_measure.measure(quick, to_scan), reference.cut_finder.find(scan, to_scan)
    if transform is None and not (
        fit.acceptable and _offset(quick, to_scan, unseen, target) <= reference.tolerance
    ):
        registered = reference.fit_measure.best_transform(working(), quick)
        # Half a brain that lies in place must not be squeezed until it looks whole.
        if fit.missing <= MOST_MISSING or fit.score < max(registered[1].score, LOWEST_FIT):
            to_scan, fit = registered
            unseen = reference.cut_finder.find(scan, to_scan)
    if reference.fit_measure.fits_better_turned(quick, to_scan, fit):
        # Not turned for the user, because left and right may be wrong too and no fit can tell.
        raise MisfitError(
            f"{scan.name} lies upside down, back to front or on its side, so its orientation is recorded "
            "wrongly. Its left and right may be wrong too, so do not just turn it: convert it again from the "
            "scanner's own files."
        )
    if not fit.acceptable:
        raise MisfitError(_explain(scan.name, fit, by_user=transform is not None))
    if transform is not None:
        offset = _offset(quick, to_scan, unseen, target)
        if offset > LARGEST_USER_OFFSET:
            raise MisfitError(
                f"As it is placed, {scan.name} lies {offset:.0f} mm or more off the model's reference. "
                f"Correct its position and size, or {_AUTOMATIC}."
            )
    has_head = target.shows_head(quick, to_scan)
    moved, stripped = not np.array_equal(to_scan, np.eye(4)), has_head and not reference.whole_head
    outline = None
    if stripped or (has_head and target.is_t1):
        outline = target.outline(target.shaded_alike(working(), to_scan), to_scan)
    return Placement(scan, to_scan, fit.pattern, moved, has_head, outline, stripped, unseen)


def _offset(quick: Volume, to_scan: np.ndarray, unseen: Unseen, target: Target) -> float:
    """How far a placed scan is from its best position. A cut must not pass for the brain's surface."""
    placed = Volume(quick.array, np.linalg.inv(to_scan) @ quick.affine)
    return target.offset(filled(placed, unseen.on(placed.grid), target))


def _inverse(transform: np.ndarray) -> np.ndarray:
    matrix = np.asarray(transform, float)
    affine = matrix.shape == (4, 4) and np.isfinite(matrix).all() and np.allclose(matrix[3], [0, 0, 0, 1])
    if not affine or np.linalg.cond(matrix[:3, :3]) > 1e6:
        raise InputError("The transform is not an invertible 4×4 affine matrix. Give a linear transform.")
    return np.linalg.inv(matrix)


def _explain(name: str, fit: Fit, by_user: bool) -> str:
    if fit.missing > MOST_MISSING and fit.score >= LOWEST_FIT:
        cause = f"{fit.missing:.0%} of the brain is blank or outside the scan"
        remedy = "Use a scan of the whole brain."
    else:
        cause = f"its fit is {fit.score:.2f} and {LOWEST_FIT:.2f} is needed"
        remedy = "Check that it shows a whole brain, in the modality that the model was trained on."
    if by_user:
        return (
            f"{name} does not fit the model's reference as it is placed: {cause}. {remedy} "
            f"Check too that it lies on the reference, or {_AUTOMATIC}."
        )
    return (
        f"{name} does not fit the model's reference: {cause}. {remedy} "
        "If it does, align it by hand and give that transform."
    )


def read_transform(path: str | Path) -> np.ndarray:
    """A linear transform saved by Slicer or ITK, as the RAS matrix that Slicer shows for it.

    Examples
    --------
    >>> import SimpleITK as sitk
    >>> sitk.WriteTransform(sitk.TranslationTransform(3, (0, 0, -5)), "up.tfm")
    >>> float(api.read_transform("up.tfm")[2, 3])
    5.0
    """
    import SimpleITK as sitk  # slow to import, and aligned scans never need it

    from brainpatterns.io.itk import itk_name

    path = Path(path)
    if not path.is_file():
        raise InputError(f"The transform {path} does not exist. Check the path.")
    try:
        transform = sitk.ReadTransform(itk_name(path))
    except RuntimeError as error:
        raise InputError(
            f"{path.name} is not a transform file that can be read. Save a linear transform from Slicer "
            "as .tfm or .h5."
        ) from error
    if transform.GetDimension() != 3 or not transform.IsLinear():
        raise InputError(
            f"{path.name} is not a linear 3D transform. Apply it to the scan first (in Slicer, harden it), "
            "and give the result."
        )
    # ITK stores the way back, from the reference to the scan, in LPS.
    origin, *ends = (np.array(transform.TransformPoint(point)) for point in np.eye(4, 3, -1).tolist())
    stored = np.eye(4)
    stored[:3] = np.column_stack([*(end - origin for end in ends), origin])
    try:
        return _inverse(_LPS_TO_RAS @ stored @ _LPS_TO_RAS)
    except InputError as error:
        raise InputError(f"{path.name} flattens the scan, so it cannot be used. Save it again.") from error
