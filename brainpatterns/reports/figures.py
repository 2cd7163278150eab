"""The pictures of a report or of the demo."""

import io
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from brainpatterns.cohort.labels import Label
from brainpatterns.geometry.resample import resample
from brainpatterns.geometry.volume import Grid, Volume
from brainpatterns.model.metrics import scored_rows
from brainpatterns.model.result import Table

_STYLE: dict[Any, Any] = {
    # Users' class names are text, not formulas, and the browser has the fonts for their scripts.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "brainpatterns",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "axes.prop_cycle": cycler(color=["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"]),
}


@contextmanager
def _figure(width: float, height: float) -> Iterator[Figure]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width, height), layout="constrained")


def _saved(figure: Figure, kind: str) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format=kind, dpi=110, metadata={"Date": None} if kind == "svg" else None)
    return stream.getvalue()


def _diagonal(axes: Axes) -> None:
    axes.axline((0, 0), slope=1, color="0.7", linestyle=":", linewidth=1)


def roc_svg(curves: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> bytes:
    with _figure(4, 3.6) as figure:
        axes = figure.subplots()
        for number, (name, curve) in enumerate(curves.items()):
            axes.plot(*curve, label=name, linewidth=1.2 if number else 2.4)
        _diagonal(axes)
        axes.set(xlabel="False positive rate", ylabel="True positive rate", title="ROC")
        axes.legend(loc="lower right")
        return _saved(figure, "svg")


def histogram_svg(label: Label, outputs: np.ndarray) -> bytes:
    rows = scored_rows(label, outputs)
    two = len(label.classes) == 2
    with _figure(4, 3.6) as figure:
        axes = figure.subplots()
        samples = [outputs[rows[label.values[rows] == n], 1 if two else n] for n in range(len(label.classes))]
        bars = axes.hist(samples, np.linspace(0, 1, 11).tolist())[2]
        of = f'"{label.classes[1]}"' if two else "the true class"
        axes.set(xlabel=f"Probability of {of}", ylabel="Scans", title="Scores")
        axes.legend(bars, label.classes)  # type: ignore[arg-type]
        return _saved(figure, "svg")


def calibration_svg(label: Label, outputs: np.ndarray) -> bytes:
    """Classes count equally, as they do in the probabilities."""
    rows = scored_rows(label, outputs)
    member = label.values[rows, None] == np.arange(len(label.classes))
    weights = np.broadcast_to((1 / (member @ member.sum(axis=0)))[:, None], member.shape)
    shown = slice(1, 2) if len(label.classes) == 2 else slice(None)
    stated, happened, weights = (array[:, shown].ravel() for array in (outputs[rows], member, weights))
    bins = np.array_split(np.argsort(stated), min(max(len(stated) // 15, 2), 10, len(stated)))
    with _figure(4, 3.6) as figure:
        axes = figure.subplots()
        axes.plot(
            *([np.average(a[part], weights=weights[part]) for part in bins] for a in (stated, happened)), "o-"
        )
        _diagonal(axes)
        axes.set(
            xlabel="Stated probability",
            ylabel="Observed share",
            title="Calibration",
            xlim=(0, 1),
            ylim=(-0.03, 1.03),
        )
        return _saved(figure, "svg")


def scatter_svg(label: Label, outputs: np.ndarray) -> bytes:
    with _figure(4.4, 4) as figure:
        axes = figure.subplots()
        axes.plot(label.values, outputs[:, 0], "o", markersize=3, rasterized=len(outputs) > 1000)
        middle = float(np.nanmean(label.values))
        axes.axline((middle, middle), slope=1, color="0.7", linestyle=":", linewidth=1)
        axes.set(xlabel=f"Actual {label.name}", ylabel=f"Predicted {label.name}", title="Calibration")
        return _saved(figure, "svg")


def curve_svg(table: Table, title: str) -> bytes:
    (x_name, x), (y_name, y) = table.items()
    with _figure(4, 3.6) as figure:
        axes = figure.subplots()
        axes.plot(x, y, "o-")
        axes.set(xlabel=x_name.capitalize(), ylabel=y_name.capitalize(), title=title)
        return _saved(figure, "svg")


def reach_of(overlay: Volume, neutral: float) -> float:
    """How far from neutral the colour scale should go."""
    return float(np.abs(overlay.array - neutral).max()) or 1.0


def slices_png(
    overlay: Volume,
    neutral: float,
    background: Volume | None,
    title: str,
    reach: float,
    oriented: bool = True,
) -> bytes:
    """Three planes through the map's peak, then four axial slices. The subject's left is on the left."""
    grid = Grid.covering((background or overlay).grid.corners, 2.0)
    values = resample(Volume(overlay.array - neutral, overlay.affine), grid).array
    brain = resample(background, grid).array if background else np.zeros(grid.shape)
    middle = np.array(values.shape) // 2
    peak = np.unravel_index(np.abs(values).argmax(), values.shape) if values.any() else tuple(middle)
    filled = np.flatnonzero((brain if background else values).any(axis=(0, 1)))
    levels = np.percentile(filled, [25, 42, 59, 76]).astype(int) if len(filled) else np.full(4, peak[2])
    cuts = [*enumerate(peak), *((2, level) for level in levels)]
    with _figure(13, 2.7) as figure:
        panels = figure.subplots(1, len(cuts))
        for axes, (axis, index) in zip(panels, cuts, strict=True):
            plane = values.take(index, axis).T
            axes.imshow(
                brain.take(index, axis).T, "gray", origin="lower", vmin=0, vmax=1.25 * brain.max() or 1
            )
            alpha = np.clip(np.abs(plane) / reach * 4 - 0.4, 0, 0.95)
            shown = axes.imshow(
                plane + neutral, "RdBu_r", CenteredNorm(neutral, reach), origin="lower", alpha=alpha
            )
            millimetres = grid.affine[axis, axis] * index + grid.affine[axis, 3]
            axes.set(xticks=[], yticks=[], xlabel=f"{'xyz'[axis]} = {millimetres:.0f} mm")
            if oriented:
                axes.text(0.03, 0.97, "L" if axis else "P", color="white", va="top", transform=axes.transAxes)
        figure.colorbar(shown, ax=panels, shrink=0.75, pad=0.01)
        figure.suptitle(title, x=0.005, ha="left")
        return _saved(figure, "png")
