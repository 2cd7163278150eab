"""Reading and writing the `.key` text files of featExtract."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from brainpatterns import __version__
from brainpatterns.errors import InputError
from brainpatterns.geometry.volume import Grid, apply_affine
from brainpatterns.io.atomic import replacing
from brainpatterns.io.output_file import KEY_SIGNATURE, Saved, check_target
from brainpatterns.keypoints.keyformat import (
    COLUMN_NAMES,
    MAXIMUM_FLAG,
    REORIENTED_FLAG,
    ROW_FORMAT,
    parse_key_file,
)
from brainpatterns.keypoints.sift.points import Keypoints, voxel_size

# featExtract finds no keypoint of a smaller scale, in the voxels that it works on.
_LEAST_SCALE = 3.6
# Voxel sizes that differ by less than this fraction are the same, but for rounding.
_SPACING_TOLERANCE = 1e-3
_REMEDY = (
    "Give the image that it was made from as the reference, or extract it again on the reference's grid."
)


@dataclass(frozen=True, eq=False)
class KeyFile:
    """The upright rows of a `.key` file, and what its header tells about the image behind them.

    With `-w`, featExtract first resamples an anisotropic image to its smallest voxel size. The header
    then describes that copy, and so do `shape`, `spacing` and `grid`.

    Attributes
    ----------
    space : "voxels" or "millimetres"
        What the file's coordinates are in.
    zoom : float
        2 after `-2+`, 0.5 after `-2-`, otherwise 1.
    shape, spacing : optional
        The image's size, and its voxel size in millimetres. `-2-` rounds odd lengths down.
    grid : Grid, optional
        The image's grid, if the header places it in the world.
    """

    name: str
    space: str
    zoom: float
    shape: tuple[int, ...] | None
    spacing: np.ndarray | None
    grid: Grid | None
    # As featExtract would have written them without `-w`.
    _rows: np.ndarray

    def __len__(self) -> int:
        return len(self._rows)

    def keypoints_on(self, grid: Grid) -> Keypoints:
        """The keypoints in true RAS millimetres, given the grid of the image that they came from."""
        rows, worked_on = self._rows, self.extraction_grid(grid)
        return Keypoints(
            position=worked_on.to_world(rows["position"] * self.zoom - 0.5).astype(np.float32),
            scale=rows["scale"] * np.float32(self.zoom * voxel_size(worked_on)),
            is_maximum=rows["flag"] & MAXIMUM_FLAG > 0,
            descriptor=rows["descriptor"].astype(np.uint8),
            eigenvalues=rows["eigenvalues"].copy(),
            orientation=rows["orientation"].copy(),
        )

    def extraction_grid(self, grid: Grid) -> Grid:
        """The voxels that featExtract worked on, given the image's grid. Extract queries on these.

        They differ from the image's own after `-2+` or `-2-`, or `-w` on anisotropic voxels. After
        `-2+` or `-2-`, our keypoints on them are of the same scales as the file's but not identical.
        """
        if self.space == "millimetres":
            grid = _isotropic(grid, self.shape)
        self._check_against(grid)
        # Doubling interpolates from the first voxel's centre on, while halving averages pairs.
        to_image = np.diag([1 / self.zoom] * 3 + [1])
        to_image[:3, 3] = 0.5 if self.zoom < 1 else 0
        return Grid(_zoomed(grid.shape, self.zoom), grid.affine @ to_image)

    def _check_against(self, grid: Grid) -> None:
        if self.shape is not None and _zoomed(self.shape, self.zoom) != _zoomed(grid.shape, self.zoom):
            problem = (
                f"comes from an image of {_by(self.shape)} voxels, but the reference has {_by(grid.shape)}"
            )
        elif self.spacing is not None and not np.allclose(self.spacing, grid.spacing, _SPACING_TOLERANCE):
            problem = (
                f"comes from {_by(self.spacing)} mm voxels, but the reference has {_by(grid.spacing)} mm"
            )
        elif self.grid is not None and _axis_codes(self.grid) != _axis_codes(grid):
            problem = (
                f"comes from an image stored in {_axis_codes(self.grid)} order, but the reference is "
                f"stored in {_axis_codes(grid)} order, and descriptors depend on it"
            )
        elif self.grid is not None and (gap := _gap(self.grid, grid)) > 2 * grid.spacing.max():
            problem = f"comes from an image that lies up to {gap:.1f} mm away from the reference"
        elif _outside(self._rows, grid.shape).any():
            problem = f"has keypoints outside the reference's {_by(grid.shape)} voxels"
        else:
            return
        raise InputError(f"{self.name} {problem}. {_REMEDY}")


def read_key_file(path: str | Path) -> KeyFile:
    """Read and check every row of a `.key` file, and keep the upright ones.

    Examples
    --------
    >>> scan = api.read_volume(demo.patient)
    >>> api.write_key_file("patient.key", api.extract_keypoints(scan), scan.grid)
    >>> api.read_key_file("patient.key").space
    'voxels'
    """
    header, rows, line_numbers = parse_key_file(Path(path))
    matrix, spacing = header.matrix, header.spacing
    if matrix is not None:
        spacing = np.linalg.norm(matrix[:3, :3], axis=0)
        rows["position"] = apply_affine(np.linalg.inv(matrix), rows["position"])
        rows["scale"] /= spacing.mean()
        rows["orientation"] = rows["orientation"] @ (matrix[:3, :3] / spacing)

    zoom, shape, grid = 1.0, None, None
    if header.shape is not None:
        zoom = _infer_zoom(rows, header.shape)
        shape = _zoomed(header.shape, 1 / zoom)
        if (outside := _outside(rows, shape)).any():
            raise InputError(
                f"{path}, line {line_numbers[outside.argmax()]}: the keypoint lies outside the "
                f"{_by(header.shape)} voxels that the header states. Extract the keypoints again."
            )
        # For an image without a qform, featExtract's "millimetres" are just voxels times their size.
        if matrix is not None and not np.allclose(matrix[:3], np.eye(3, 4) * np.abs(matrix[:3])):
            grid = Grid(shape, matrix)
    space = "voxels" if matrix is None else "millimetres"
    return KeyFile(str(path), space, zoom, shape, spacing, grid, rows[rows["flag"] & REORIENTED_FLAG == 0])


def write_key_file(path: str | Path, keypoints: Keypoints, grid: Grid) -> None:
    """Write keypoints in the voxel coordinates of `grid`, whose voxel centres are at index + 0.5.

    Examples
    --------
    >>> scan = api.read_volume(demo.patient)
    >>> api.write_key_file("patient.key", api.extract_keypoints(scan), scan.grid)
    """
    rows = np.column_stack(
        [
            grid.to_voxels(keypoints.position) + 0.5,
            keypoints.scale / voxel_size(grid),
            keypoints.orientation.reshape(-1, 9),
            keypoints.eigenvalues,
            keypoints.is_maximum * MAXIMUM_FLAG,
            keypoints.descriptor,
        ]
    )
    header = (
        f"{KEY_SIGNATURE} {__version__}",
        "# Extraction Voxel Resolution (ijk) : " + " ".join(str(length) for length in grid.shape),
        "# Extraction Voxel Size (mm)  (ijk) : " + " ".join(f"{size:f}" for size in grid.spacing),
        "# Feature Coordinate Space: voxels: " + " ".join(str(value) for value in np.eye(4).flat),
        f"Features: {len(rows)}",
        COLUMN_NAMES,
    )
    check_target(path, Saved.KEY_FILE)
    with replacing(path, costly=True) as stream:
        np.savetxt(stream, rows, ROW_FORMAT, header="\n".join(header), comments="")


def _infer_zoom(rows: np.ndarray, stated_shape: tuple[int, ...]) -> float:
    """The header does not mention `-2+` or `-2-`, but they double or halve the size that it states."""
    least_scale = rows["scale"].min(initial=np.inf)
    halved = _zoomed(stated_shape, 0.5)
    if least_scale < _LEAST_SCALE and _zoomed(halved, 2) == stated_shape and not _outside(rows, halved).any():
        return 2.0
    if least_scale > 2 * _LEAST_SCALE and _outside(rows, stated_shape).any():
        return 0.5
    return 1.0


def _isotropic(grid: Grid, stated_shape: tuple[int, ...] | None) -> Grid:
    """The grid that `-w` resamples to: the same first voxel, and the smallest voxel size on every axis."""
    stretch = grid.spacing / grid.spacing.min()
    lengths = grid.shape * stretch
    # Lengths are rounded down, so one that is whole but for rounding may have gone either way.
    least, most = np.maximum(np.floor(lengths - 1e-3), grid.shape), np.floor(lengths + 1e-3)
    lengths = np.clip(stated_shape or most, least, most)
    return Grid(tuple(int(length) for length in lengths), grid.affine / [*stretch, 1])


def _zoomed(shape: tuple[int, ...], zoom: float) -> tuple[int, ...]:
    return tuple(int(length * zoom) for length in shape)


def _outside(rows: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    position: np.ndarray = rows["position"]
    return np.any((position < 0) | (position > shape), axis=1)


def _gap(first: Grid, second: Grid) -> float:
    """The furthest that a voxel of the first grid lies from the same voxel of the second."""
    return np.linalg.norm(second.to_world(first.to_voxels(first.corners)) - first.corners, axis=1).max()


def _axis_codes(grid: Grid) -> str:
    """The direction in which each voxel axis runs, such as RAS or PSL."""
    directions = grid.affine[:3, :3]
    return "".join("RASLPI"[index] for index in np.vstack([directions, -directions]).argmax(axis=0))


def _by(lengths: tuple[int, ...] | np.ndarray) -> str:
    return "×".join(f"{length:.4g}" for length in lengths)
