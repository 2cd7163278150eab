"""What a study found, and the files that it leaves."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from brainpatterns import __version__
from brainpatterns.cohort.labels import Label, find_column
from brainpatterns.colours import Scale
from brainpatterns.evaluation.study import Study
from brainpatterns.evaluation.study_folder import TASK, claim_for_study
from brainpatterns.evaluation.subgroups import by_subgroup, subgroup_table
from brainpatterns.geometry.volume import Volume
from brainpatterns.io.atomic import replacing
from brainpatterns.io.export import file_stems, write_json, write_table
from brainpatterns.io.output_folder import Out, OutputFolder, Scans, filling
from brainpatterns.io.record import write_record
from brainpatterns.io.writing import write_volume
from brainpatterns.model.maps import MapKind
from brainpatterns.model.metrics import delong, scored_rows, summarise
from brainpatterns.model.traits import confound_warnings, group_table
from brainpatterns.preprocess.standards import Standard
from brainpatterns.progress import Log
from brainpatterns.reports.paragraph import methods_paragraph
from brainpatterns.tables import Table

DIFFERENCE = "difference"
_ALPHA = 0.05
# The tables that say where a difference lies, and the method that each one rests on, if not the chosen.
_LOCATING = {"regions": None, "keypoints": None, "paper_weights": "paper"}


@dataclass(eq=False)
class Findings:
    """
    Attributes
    ----------
    settings
        Of the module. The predictions, maps and region ranking are those of its "method".
    outputs
        Each method's held-out probabilities or numbers, with NaN for the rows that it never tested.
    titles
        Of the methods and baselines. The other outputs are the paper's feature sets.
    half_intervals
        For a numeric label, half of each row's 90% interval.
    standard
        How scanners were made to look alike for the chosen method, if they were.
    familiar
        For each tested row, whether its image quality was like that of its fold's training scans.
    maps, map_kind, scale, background
        The mean held-out evidence of each group, then their `DIFFERENCE`; what its values are; how to colour
        them; and the brain to show them on. If the method is no better than chance, the maps are blank.
    oriented
        Whether the maps' axes are known to be R, A and S.
    tables
        Each is saved as a CSV file of that name.
    curves
        Tables whose first column is the horizontal axis.
    features
        Each subject's features, by kind, when they are to be exported.
    scans
        What the study was given, by which its folder tells a rerun from another study.

    Examples
    --------
    >>> findings = api.evaluate_hmax(demo.table, "group", options=api.StudyOptions(folds=4, quick=True))
    >>> findings.better_than_chance, findings.metrics["sample"]["people"]
    (True, 32)
    >>> findings.save("study")
    """

    module: str
    settings: dict[str, Any]
    modality: str
    study: Study
    log: Log
    map_kind: MapKind
    scale: Scale
    outputs: dict[str, np.ndarray] = field(default_factory=dict)
    titles: dict[str, str] = field(default_factory=dict)
    half_intervals: np.ndarray | None = None
    standard: Standard | None = None
    familiar: dict[int, bool | None] = field(default_factory=dict)
    permutation_p: float | None = None
    maps: list[tuple[str, Volume]] = field(default_factory=list)
    background: Volume | None = None
    oriented: bool = True
    tables: dict[str, Table] = field(default_factory=dict)
    curves: dict[str, Table] = field(default_factory=dict)
    features: dict[str, np.ndarray] = field(default_factory=dict)
    metrics: dict[str, Any] = field(default_factory=dict)
    scans: Scans = field(default_factory=dict)

    @property
    def method(self) -> str:
        return self.settings["method"]

    @property
    def label(self) -> Label:
        return self.study.label

    @property
    def neutral(self) -> float:
        """The maps' value where there is no evidence."""
        return self.map_kind.neutral

    @property
    def better_than_chance(self) -> bool:
        return self.metrics["methods"][self.method].get("better_than_chance", False)

    @property
    def record(self) -> dict[str, Any]:
        """What the output folder says of how it was made."""
        model = {"module": self.module, "label": self.label.to_json(), "settings": self.settings}
        return {"model": model, "settings": self.study.options.record()}

    def conclude(self) -> None:
        """Work out `metrics` and the tables of groups, and drop what chance would explain."""
        study, sample = self.study, self.study.sample
        subgroups, options = by_subgroup(study, self.outputs[self.method]), study.options
        dealt_with = [
            find_column(sample.columns, name) for name in (*options.match, options.hold_out) if name
        ]
        self.tables |= {"groups": group_table(sample)} | (
            {"subgroups": subgroup_table(subgroups)} if subgroups else {}
        )
        self.metrics = {
            "software": __version__,
            "module": self.module,
            "method": self.method,
            "label": self.label.to_json(),
            "design": study.design,
            "within": sample.site_column if len(np.unique(sample.sites[sample.rows])) > 1 else None,
            "sample": {"scans": len(sample.rows), "people": len(np.unique(sample.people[sample.rows]))},
            "methods": self._method_metrics(),
            "subgroups": subgroups,
            **self.metrics,
            "curves": self.curves,
            "warnings": confound_warnings(sample, dealt_with, in_study=True),
            "notes": self.log.notes,
            "failed": list(self.log.failures),
        }
        self.log.notes.append(f"The study has {sample.size(sample.rows)}.")
        self.metrics["methods_paragraph"] = methods_paragraph(
            self.metrics, self.settings, options.record(), self.modality, self.standard
        )
        self._drop_noise()

    def _method_metrics(self) -> dict[str, dict[str, Any]]:
        study, label, people, chosen = (
            self.study,
            self.label,
            self.study.sample.people,
            self.outputs[self.method],
        )
        methods = {}
        for name, outputs in self.outputs.items():
            methods[name] = summarise(label, outputs, people, study.options.seed, study.is_cross_validated)
            both = scored_rows(label, outputs, chosen)
            if len(label.classes) == 2 and name != self.method and len(np.unique(label.values[both])) == 2:
                methods[name]["delong"] = delong(
                    outputs[both, 1], chosen[both, 1], label.values[both] == 1, people[both]
                )
        default = methods["default"]
        if self.half_intervals is not None:
            rows = scored_rows(label, chosen)
            covered = np.abs(chosen[rows, 0] - label.values[rows]) <= self.half_intervals[rows]
            default["interval_coverage"] = float(covered.mean())
            default["better_than_chance"] = (
                self.permutation_p is not None and default["mae"] < methods["mean"]["mae"]
            )
        if self.permutation_p is not None:
            default["permutation_p"] = self.permutation_p
            default["better_than_chance"] &= self.permutation_p <= _ALPHA
        return methods

    def _drop_noise(self) -> None:
        """A model of noise has leading regions too, and they look like a finding."""
        for name, method in _LOCATING.items():
            if name in self.tables and not self.metrics["methods"][method or self.method].get(
                "better_than_chance"
            ):
                self.tables[name] = {heading: [] for heading in self.tables[name]}
        if not self.better_than_chance:
            self.maps = [
                (name, replace(map_, array=np.full_like(map_.array, self.neutral)))
                for name, map_ in self.maps
            ]
            self.log.notes.append(
                "The method was not shown to be better than chance, so no map or region is given."
            )

    def predictions(self) -> Table:
        study, label, outputs = self.study, self.label, self.outputs[self.method]
        rows, folds = scored_rows(label, outputs), np.zeros(len(outputs), int)
        for number, (_, test) in enumerate(study.splits, start=1):
            folds[test] = number
        table: Table = {"id": [study.sample.ids[row] for row in rows]}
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
        return table | {
            "person": (study.sample.people[rows] + 1).tolist(),
            "familiar": [self.familiar[row] for row in rows.tolist()],
        }

    def save(self, out: Out, wording: Callable[[str], str] = str, *, replace: bool = False) -> None:
        """Write report.html, metrics.json, predictions.csv, run.json, the maps, tables and figures.

        `wording` renames the options that notes and warnings mention, for another interface than Python.
        An earlier study of the same scans in `out` is replaced whole. Another is refused, unless `replace`.
        """
        with filling(out, replace) as folder:
            claim_for_study(folder, self.scans, self.study.options)
            folder.failed = self.log.failures
            self._write(folder, wording)

    def _write(self, out: OutputFolder, wording: Callable[[str], str]) -> None:
        from brainpatterns.reports.study import write_study  # It brings matplotlib, which is slow to load.

        metrics = self.metrics | {name: [*map(wording, self.metrics[name])] for name in ("warnings", "notes")}
        for stem, (_, volume) in zip(file_stems([name for name, _ in self.maps]), self.maps, strict=True):
            write_volume(volume, out / f"group_{stem}_map.nii.gz")
        for name, table in (self.tables | {"predictions": self.predictions()}).items():
            write_table(out / f"{name}.csv", table)
        if self.features:
            with replacing(out / "features.npz") as stream:
                np.savez(stream, ids=np.array(self.study.sample.ids), **self.features)  # type: ignore[arg-type]
        write_json(out / "metrics.json", metrics)
        write_record(out, TASK, **self.record)
        write_study(out.staging, self, metrics, {id_: wording(why) for id_, why in self.log.failures.items()})
