"""The leaves of a k-d tree, and how far their boxes are from a point."""

import numpy as np


def k_d_leaves(
    columns: np.ndarray, groups: list[np.ndarray], size: int
) -> tuple[list[np.ndarray], np.ndarray]:
    """Halve each group of points along its widest axis until no part exceeds `size`.

    `columns` is (axes, points). Returns each leaf's points, and the leaves' least and greatest corners
    as (leaves, 2, axes).
    """
    waiting = [rows for rows in groups if len(rows)]
    leaves, boxes = [], []
    while waiting:
        rows = waiting.pop()
        values = columns.take(rows, axis=1)
        box = values.min(axis=1), values.max(axis=1)
        if len(rows) <= size:
            leaves.append(np.sort(rows))
            boxes.append(box)
        else:
            order = np.argpartition(values[(box[1] - box[0]).argmax()], len(rows) // 2)
            waiting += [rows[order[len(rows) // 2 :]], rows[order[: len(rows) // 2]]]
    return leaves, np.array(boxes)


def squared_gaps(boxes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The squared distance from each box to each point."""
    gaps = np.zeros((len(boxes), len(points)), np.float32)
    for x, (low, high) in zip(np.ascontiguousarray(points.T), boxes.T, strict=True):
        gaps += (np.minimum(np.maximum(x, low[:, None]), high[:, None]) - x) ** 2
    return gaps
