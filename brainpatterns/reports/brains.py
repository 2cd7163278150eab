"""Pictures of a brain: slices and surfaces with a map on them, and the alignment. Each marks its sides."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import CenteredNorm, LightSource, ListedColormap
from matplotlib.figure import Figure
from scipy import ndimage

from brainpatterns.colours import Scale
from brainpatterns.geometry.projection import SurfaceView
from brainpatterns.geometry.resample import resample
from brainpatterns.geometry.volume import Grid, Volume
from brainpatterns.reports.figures import new_figure, saved

_ENDS = ("PA", "LR", "LR")  # of a slice across each axis, from its left to its right
_ZOOM = 3


def slices_png(
    volume: Volume, scale: Scale, background: Volume | None, title: str, oriented: bool = True
) -> bytes:
    """Three planes through the map's peak, then four axial slices. The subject's left is on the left."""
    grid = Grid.covering((background or volume).grid.corners, 2.0)
    values = resample(Volume(volume.array - scale.neutral, volume.affine), grid).array * scale.unit
    brain = resample(background, grid).array if background else np.zeros(grid.shape)
    filled = np.nonzero(brain > brain.mean() if background else values)
    quantiles = (
        np.quantile(filled, [0.4, 0.15, 0.4, 0.65, 0.88], axis=1) if len(filled[0]) else np.zeros((5, 3))
    )
    peak = np.unravel_index(np.abs(values).argmax(), values.shape)
    middle = peak if abs(values[peak]) >= scale.floor else quantiles[0].astype(int)
    cuts = [*enumerate(middle), *((2, int(level)) for level in quantiles[1:, 2])]
    with new_figure(13, 2.5 if title else 2.2) as figure:
        panels = _panels(figure, [np.delete(grid.shape, axis) for axis, _ in cuts])
        for axes, (axis, index) in zip(panels, cuts, strict=True):
            _draw_slice(axes, Volume(brain, grid.affine), axis, int(index), oriented)
            colours = scale.painted(_zoomed(values.take(index, axis)) + scale.neutral)
            axes.imshow(colours * [1, 1, 1, 0.9], origin="lower", extent=axes.images[0].get_extent())
        _add_legend(figure, panels, scale)
        if title:
            figure.suptitle(title, x=0.005, ha="left")
        return saved(figure, "png")


def surfaces_png(views: Sequence[SurfaceView], scale: Scale) -> bytes:
    with new_figure(13, 2.5) as figure:
        panels = _panels(figure, [view.cover.shape for view in views])
        for axes, view in zip(panels, views, strict=True):
            cover, height, values, anatomy = map(
                _zoomed, (view.cover, view.height, view.values, view.anatomy)
            )
            step = view.spacing / _ZOOM
            light = LightSource(180, 70).hillshade(ndimage.gaussian_filter(height, _ZOOM), dx=step, dy=step)
            picture = scale.over_anatomy(values, anatomy) * (0.55 + 0.45 * light[..., None])
            axes.imshow(np.dstack([picture, np.clip((cover - 0.5) * 12 + 0.5, 0, 1)]), origin="lower")
            axes.set(xticks=[], yticks=[], xlabel=view.title, frame_on=False)
            _mark_ends(axes, view.ends, "black")
        _add_legend(figure, panels, scale)
        return saved(figure, "png")


def alignment_png(aligned: Volume, brain: np.ndarray) -> bytes:
    """The outline of the reference's `brain` over a scan on its grid."""
    middle = np.quantile(np.nonzero(brain), 0.45, axis=1).astype(int)
    with new_figure(6, 2.1) as figure:
        for axis, axes in enumerate(_panels(figure, [np.delete(brain.shape, axis) for axis in range(3)])):
            _draw_slice(axes, aligned, axis, middle[axis], True)
            outline = ndimage.gaussian_filter(brain.take(middle[axis], axis).T.astype(float), 0.8)
            axes.contour(outline, [0.5], colors="#F0E442", linewidths=1)
        return saved(figure, "png")


def _panels(figure: Figure, shapes: Sequence[Sequence[int] | np.ndarray]) -> list[Axes]:
    """Side by side and equally high."""
    return list(figure.subplots(1, len(shapes), width_ratios=[width / height for width, height in shapes]))


def _zoomed(plane: np.ndarray) -> np.ndarray:
    return ndimage.zoom(plane.T, _ZOOM, order=1, mode="nearest", grid_mode=True)


def _draw_slice(axes: Axes, scan: Volume, axis: int, index: int, oriented: bool) -> None:
    white = 1.1 * np.quantile(scan.array[::2, ::2, ::2], 0.995) or 1
    plane = scan.array.take(index, axis).T
    axes.imshow(plane, "gray", origin="lower", vmin=0, vmax=white, interpolation="bilinear")
    millimetres = scan.affine[axis, axis] * index + scan.affine[axis, 3]
    axes.set(xticks=[], yticks=[], xlabel=f"{'xyz'[axis]} = {millimetres:.0f} mm")
    if oriented:
        _mark_ends(axes, _ENDS[axis], "white")
    if oriented and axis == 0:
        midline = np.nonzero(scan.array > scan.array.mean())[0].mean() if scan.array.any() else 0
        axes.set_xlabel(f"{axes.get_xlabel()}, {'left' if index < midline else 'right'}")


def _mark_ends(axes: Axes, ends: str, colour: str) -> None:
    for letter, x, side in zip(ends, (0.02, 0.98), ("left", "right"), strict=True):
        axes.text(x, 0.98, letter, color=colour, ha=side, va="top", weight="bold", transform=axes.transAxes)


def _add_legend(figure: Figure, panels: list[Axes], scale: Scale) -> None:
    colours = ScalarMappable(CenteredNorm(scale.neutral, scale.reach), ListedColormap(scale.colours))
    ticks = scale.neutral + scale.reach * np.linspace(-1, 1, 5)
    figure.colorbar(colours, ax=panels, shrink=0.85, pad=0.01, ticks=ticks, label=scale.legend, aspect=14)
