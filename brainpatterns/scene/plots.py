"""Curves as Slicer plots."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from brainpatterns.colours import BLUE, RED
from brainpatterns.scene.nodes import Node, Results, plain
from brainpatterns.scene.tables import put_table

# A name, then the horizontal and vertical coordinates.
Curve: TypeAlias = tuple[str, Sequence[float], Sequence[float]]

# The overlay's two colours, then Okabe and Ito's colour-blind-safe set.
_PALETTE = (BLUE, RED, (0.0, 0.62, 0.45), (0.9, 0.62, 0.0), (0.8, 0.47, 0.65), (0.34, 0.71, 0.91))
_BINS = 14


def put_plot(
    results: Results,
    role: str,
    title: str,
    axes: Sequence[str],
    curves: Sequence[Curve],
    guide: Curve | None = None,
    as_points: bool = False,
) -> Node:
    """Draw curves in colour, as lines or points, and a `guide` as a black line."""
    lines = [*curves, *filter(None, [guide])]
    length = max(len(xs) for _, xs, _ in lines)
    # A table's columns are equally long, and repeating a curve's last point draws nothing more.
    columns = {
        f"{axis}{number}": np.pad(values, (0, length - len(values)), "edge").tolist()
        for number, (_, xs, ys) in enumerate(lines)
        for axis, values in (("x", xs), ("y", ys))
    }
    table = put_table(results, f"{role}.data", f"{title} data", columns, listed=False)
    chart = results.node(role, "vtkMRMLPlotChartNode", title, listed=True)
    chart.RemoveAllPlotSeriesNodeIDs()
    results.remove(*results.numbered(f"{role}.series", len(lines)))
    for number, (name, _, _) in enumerate(lines):
        series = results.node(f"{role}.series{number}", "vtkMRMLPlotSeriesNode", name)
        series.SetName(plain(name))  # The legend shows it.
        series.SetPlotType(series.PlotTypeScatter)
        dotted = as_points and number < len(curves)
        series.SetMarkerStyle(series.MarkerStyleCircle if dotted else series.MarkerStyleNone)
        series.SetLineStyle(series.LineStyleNone if dotted else series.LineStyleSolid)
        series.SetLineWidth(3)
        series.SetColor(_PALETTE[number % len(_PALETTE)] if number < len(curves) else (0, 0, 0))
        series.SetXColumnName(f"x{number}")
        series.SetYColumnName(f"y{number}")
        series.SetAndObserveTableNodeID(table.GetID())
    link_series(results, role)
    chart.SetTitle(title)
    chart.SetTitleFontSize(14)
    chart.SetAxisTitleFontSize(12)
    chart.SetLegendFontSize(12)
    chart.SetXAxisTitle(plain(axes[0]))
    chart.SetYAxisTitle(axes[1])
    chart.SetGridVisibility(False)
    return chart


def link_series(results: Results, role: str) -> None:
    if chart := results.find(role):
        chart.RemoveAllPlotSeriesNodeIDs()
        for series in results.numbered(f"{role}.series"):
            chart.AddAndObservePlotSeriesNodeID(series.GetID())


def histograms(cohort: Mapping[str, Sequence[float]], score: float, name: str) -> tuple[list[Curve], Curve]:
    """The outline of each group's histogram, and an upright line at one scan's score."""
    edges = np.histogram_bin_edges(np.concatenate([*cohort.values(), [score]]), _BINS)
    counts = {group: np.histogram(scores, edges)[0] for group, scores in cohort.items()}
    curves: list[Curve] = [
        (group, np.repeat(edges, 2).tolist(), np.pad(np.repeat(heights, 2), 1).tolist())
        for group, heights in counts.items()
    ]
    return curves, (
        name,
        [score, score],
        [0, 1.4 * max((heights.max() for heights in counts.values()), default=1)],
    )
