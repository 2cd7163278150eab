"""What a study found, and the files that it leaves."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from brainpatterns import __version__
from brainpatterns.evaluation.covariates import demographics
from brainpatterns.evaluation.metrics import delong, roc_curve, scored_rows, summarise
from brainpatterns.evaluation.study import Study
from brainpatterns.geometry.volume import Volume
from brainpatterns.io.atomic import replacing
from brainpatterns.io.export import file_stems, write_json, write_table
from brainpatterns.io.writing import write_volume
from brainpatterns.model.result import Table
from brainpatterns.progress import Log

DIFFERENCE = "difference"


@dataclass(eq=False)
class Findings:
    """
    Attributes
    ----------
    method
        The chosen one, which the predictions, maps and region ranking are of.
    outputs
        Each method's held-out probabilities or numbers, with NaN for the rows that it never tested.
    half_intervals
        For a numeric label, half of each row's 90% interval.
    maps, neutral, background
        The mean held-out evidence of each group, then their `DIFFERENCE`; its value where there is
        none; and the brain to show it on.
    oriented
        Whether the maps' axes are known to be R, A and S.
    tables
        Each is saved as a CSV file of that name.
    curves
        Tables whose first column is the horizontal axis.
    features
        Each subject's features, by kind, when they are to be exported.
    """

    module: str
    method: str
    study: Study
    log: Log
    outputs: dict[str, np.ndarray] = field(default_factory=dict)
    half_intervals: np.ndarray | None = None
    maps: list[tuple[str, Volume]] = field(default_factory=list)
    neutral: float = 0.0
    background: Volume | None = None
    oriented: bool = True
    tables: dict[str, Table] = field(default_factory=dict)
    curves: dict[str, Table] = field(default_factory=dict)
    features: dict[str, np.ndarray] = field(default_factory=dict)
    metrics: dict[str, Any] = field(default_factory=dict)

    def conclude(self) -> None:
        """Work out `metrics` and the table of groups from the outputs."""
        study, label = self.study, self.study.label
        chosen = self.outputs[self.method]
        methods = {}
        for name in sorted(self.outputs, key=lambda name: name != self.method):
            outputs = self.outputs[name]
            methods[name] = summarise(label, outputs, study.people, study.options.seed)
            both = scored_rows(label, outputs, chosen)
            if len(label.classes) == 2 and name != self.method and len(np.unique(label.values[both])) == 2:
                methods[name]["delong"] = delong(
                    outputs[both, 1], chosen[both, 1], label.values[both] == 1, study.people[both]
                )
        if self.half_intervals is not None:
            rows = scored_rows(label, chosen)
            covered = np.abs(chosen[rows, 0] - label.values[rows]) <= self.half_intervals[rows]
            methods[self.method]["interval_coverage"] = float(covered.mean())
        self.tables["groups"], warnings = demographics(study.columns, label, *study.groups)
        self.metrics = {
            "software": __version__,
            "module": self.module,
            "method": self.method,
            "label": label.to_json(),
            "design": study.design,
            "methods": methods,
            **self.metrics,
            "curves": self.curves,
            "warnings": warnings,
            "notes": self.log.notes,
            "failed": list(self.log.failures),
        }

    def roc(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """A method's false and true positive rates. With more than two classes, all of them pooled."""
        label, outputs = self.study.label, self.outputs[name]
        rows = scored_rows(label, outputs)
        classes = [1] if len(label.classes) == 2 else list(range(len(label.classes)))
        return roc_curve(outputs[rows][:, classes].ravel(), (label.values[rows, None] == classes).ravel())

    def predictions(self) -> Table:
        study, label, outputs = self.study, self.study.label, self.outputs[self.method]
        rows = scored_rows(label, outputs)
        folds = np.zeros(len(study.ids), int)
        for number, (_, test) in enumerate(study.splits, start=1):
            folds[test] = number
        table: Table = {"id": [study.ids[row] for row in rows]}
        if label.classes:
            table["predicted"] = [label.classes[n] for n in outputs[rows].argmax(axis=1)]
            table |= {f"p_{name}": outputs[rows, n].tolist() for n, name in enumerate(label.classes)}
            table["actual"] = [label.classes[int(n)] for n in label.values[rows]]
        else:
            table["predicted"] = outputs[rows, 0].tolist()
            if self.half_intervals is not None:
                table["low"], table["high"] = (
                    (outputs[:, 0] + s * self.half_intervals)[rows].tolist() for s in (-1, 1)
                )
            table["actual"] = label.values[rows].tolist()
        table["fold"] = folds[rows].tolist()
        if len(label.classes) <= 2:
            table |= {
                f"by {name}": other[rows, -1].tolist()
                for name, other in self.outputs.items()
                if name != self.method
            }
        return table

    def save(self, out: str | Path) -> None:
        """Write report.html, metrics.json, predictions.csv, the maps and the tables."""
        from brainpatterns.reports.study import render_report  # It is written from this class.

        out, page = Path(out), render_report(self)
        for stem, (_, volume) in zip(file_stems([name for name, _ in self.maps]), self.maps, strict=True):
            write_volume(volume, out / f"group_{stem}_map.nii.gz")
        for name, table in (self.tables | {"predictions": self.predictions()}).items():
            write_table(out / f"{name}.csv", table)
        if self.features:
            with replacing(out / "features.npz") as stream:
                np.savez(stream, ids=np.array(self.study.ids), **self.features)  # type: ignore[arg-type]
        write_json(out / "metrics.json", self.metrics)
        with replacing(out / "report.html") as stream:
            stream.write(page.encode(errors="replace"))


class GroupMeans:
    """The running mean of each group's held-out evidence."""

    def __init__(self, study: Study) -> None:
        self._names, self._groups = study.groups
        self._sums: dict[int, np.ndarray] = {}
        self._counts = np.zeros(len(self._names))

    def add(self, row: int, evidence: np.ndarray) -> None:
        group = int(self._groups[row])
        self._sums[group] = self._sums.get(group, 0) + evidence
        self._counts[group] += 1

    def means(self) -> list[tuple[str, np.ndarray]]:
        return [(self._names[group], self._sums[group] / self._counts[group]) for group in sorted(self._sums)]

    def difference(self) -> np.ndarray:
        """Positive where groups are told apart: the second less the first, or each for its own."""
        signs = (
            np.array([-1, 1]) if len(self._names) == 2 else np.full(len(self._names), 1 / len(self._names))
        )
        return np.sum(
            [signs[group] * self._sums[group] / self._counts[group] for group in self._sums], axis=0
        )
