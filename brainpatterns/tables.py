"""Tables of results, as equally long columns by heading."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

Table: TypeAlias = dict[str, list[Any]]

SCAN_TABLES = ("regions", "lobes", "templates", "keypoints")  # all that a prediction may have

# The columns of a table of regions that a reader is shown, with their headings and formats.
READABLE = {
    "name": ("Region", ""),
    "finding": ("Finding", ""),
    "ratio": ("Ratio", ".2f"),
    "percent_of_normal": ("% of normal", ".0f"),
    "z": ("z", "+z.1f"),
    "asymmetry": ("L−R %", "+z.0f"),
    "evidence": ("Evidence", "+z.2f"),
}


def coordinates(points: np.ndarray) -> Table:
    return {
        axis: column.tolist() for axis, column in zip("RAS", points.astype(float).round(1).T, strict=True)
    }


def peaks_of(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each group from 0 up, the position of its strongest value of its own overall sign."""
    sums = np.bincount(groups, values)
    strength, most, peaks = (
        values * np.sign(sums)[groups],
        np.full(len(sums), -np.inf),
        np.zeros(len(sums), int),
    )
    np.maximum.at(most, groups, strength)
    found = np.flatnonzero(strength == most[groups])
    peaks[groups[found]] = found
    return peaks


def strongest_first(table: Table, by: str) -> Table:
    return picked(table, np.argsort(-np.abs(table[by]), kind="stable").tolist())


def descending(table: Table, by: str) -> Table:
    return picked(table, np.argsort(np.negative(table[by]), kind="stable").tolist())


def picked(table: Table, rows: Sequence[int]) -> Table:
    """These rows, in this order."""
    return {name: [column[row] for row in rows] for name, column in table.items()}


def from_rows(rows: list[dict[str, Any]]) -> Table:
    """The columns that any row has a value in."""
    columns = {heading: [row[heading] for row in rows] for heading in (rows[0] if rows else ())}
    return {heading: cells for heading, cells in columns.items() if any(cell is not None for cell in cells)}
