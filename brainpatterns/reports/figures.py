"""The plots on the pages."""

import io
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from brainpatterns.cohort.labels import Label
from brainpatterns.model.metrics import scored_rows
from brainpatterns.model.result import Verdict
from brainpatterns.tables import Table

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
def new_figure(width: float, height: float) -> Iterator[Figure]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width, height), layout="constrained")


def saved(figure: Figure, kind: str) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format=kind, dpi=110, metadata={"Date": None} if kind == "svg" else None)
    return stream.getvalue()


def _diagonal(axes: Axes) -> None:
    axes.axline((0, 0), slope=1, color="0.7", linestyle=":", linewidth=1)


def roc_svg(curves: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> bytes:
    with new_figure(4, 3.6) as figure:
        axes = figure.subplots()
        for number, (name, curve) in enumerate(curves.items()):
            axes.plot(*curve, label=name, linewidth=1.2 if number else 2.4)
        _diagonal(axes)
        axes.set(xlabel="False positive rate", ylabel="True positive rate", title="ROC")
        axes.legend(loc="lower right")
        return saved(figure, "svg")


def histogram_svg(label: Label, outputs: np.ndarray) -> bytes:
    rows = scored_rows(label, outputs)
    two = len(label.classes) == 2
    with new_figure(4, 3.6) as figure:
        axes = figure.subplots()
        samples = [outputs[rows[label.values[rows] == n], 1 if two else n] for n in range(len(label.classes))]
        bars = axes.hist(samples, np.linspace(0, 1, 11).tolist())[2]
        of = f'"{label.classes[1]}"' if two else "the true class"
        axes.set(xlabel=f"Probability of {of}", ylabel="Scans", title="Scores")
        axes.legend(bars, label.classes)  # type: ignore[arg-type]
        return saved(figure, "svg")


def calibration_svg(label: Label, outputs: np.ndarray) -> bytes:
    """Classes count equally, as they do in the probabilities."""
    rows = scored_rows(label, outputs)
    member = label.values[rows, None] == np.arange(len(label.classes))
    weights = np.broadcast_to((1 / (member @ member.sum(axis=0)))[:, None], member.shape)
    shown = slice(1, 2) if len(label.classes) == 2 else slice(None)
    stated, happened, weights = (array[:, shown].ravel() for array in (outputs[rows], member, weights))
    bins = np.array_split(np.argsort(stated), min(max(len(stated) // 15, 2), 10, len(stated)))
    with new_figure(4, 3.6) as figure:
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
        return saved(figure, "svg")


def scatter_svg(label: Label, outputs: np.ndarray) -> bytes:
    with new_figure(4.4, 4) as figure:
        axes = figure.subplots()
        axes.plot(label.values, outputs[:, 0], "o", markersize=3, rasterized=len(outputs) > 1000)
        middle = float(np.nanmean(label.values))
        axes.axline((middle, middle), slope=1, color="0.7", linestyle=":", linewidth=1)
        axes.set(xlabel=f"Actual {label.name}", ylabel=f"Predicted {label.name}", title="Calibration")
        return saved(figure, "svg")


def curve_svg(table: Table, title: str) -> bytes:
    (x_name, x), (y_name, y) = table.items()
    with new_figure(4, 3.6) as figure:
        axes = figure.subplots()
        axes.plot(x, y, "o-")
        axes.set(xlabel=x_name.capitalize(), ylabel=y_name.capitalize(), title=title)
        return saved(figure, "svg")


def cohort_svg(verdict: Verdict) -> bytes:
    """The scan's score among those that the cohort's people got while held out."""
    with new_figure(4.6, 1.1 + 0.3 * len(verdict.cohort)) as figure:
        axes, random = figure.subplots(), np.random.default_rng(0)
        for row, scores in enumerate(verdict.cohort.values()):
            heights = row + random.uniform(-0.25, 0.25, len(scores))
            axes.plot(scores, heights, "o", markersize=3, alpha=0.6, rasterized=len(scores) > 1000)
        axes.axvline(verdict.score, color="black")
        axes.annotate("this scan", (verdict.score, 1.02), xycoords=("data", "axes fraction"), ha="center")
        axes.set_yticks(range(len(verdict.cohort)), list(verdict.cohort))
        axes.set(
            xlabel=f"Score (higher: {verdict.towards})",
            ylim=(-0.5, len(verdict.cohort) - 0.5),
        )
        return saved(figure, "svg")
