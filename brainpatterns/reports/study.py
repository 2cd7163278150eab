"""A study as one self-contained page, with its figures also as files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from brainpatterns.cohort.labels import Label
from brainpatterns.cohort.people import scans_of_people
from brainpatterns.colours import Scale
from brainpatterns.geometry.volume import Volume
from brainpatterns.io.atomic import replacing
from brainpatterns.io.export import file_stems
from brainpatterns.model.maps import MapKind
from brainpatterns.model.metrics import headline, pooled_roc
from brainpatterns.reports import brains, figures
from brainpatterns.reports.methods import method_table
from brainpatterns.reports.pages import rendered
from brainpatterns.tables import Table

_SHOWN_ROWS = 20
_CURVE_TITLES = {"keypoints_kept": "Published method by keypoints kept", "database_size": "By database size"}


class Shown(Protocol):
    """The part of a study's findings that is drawn or listed."""

    outputs: dict[str, np.ndarray]
    titles: dict[str, str]
    maps: list[tuple[str, Volume]]
    map_kind: MapKind
    scale: Scale
    background: Volume | None
    oriented: bool
    tables: dict[str, Table]
    curves: dict[str, Table]

    @property
    def label(self) -> Label: ...
    @property
    def better_than_chance(self) -> bool: ...


def write_study(out: Path, shown: Shown, metrics: dict[str, Any], failures: Mapping[str, str]) -> None:
    """Write report.html, and each of its figures in the folder "figures"."""
    methods, own = metrics["methods"], metrics["methods"][metrics["method"]]
    plots, maps = _plots(shown, metrics), _maps(shown)
    page = rendered(
        "study",
        metrics=metrics,
        headline=headline(own),
        size=scans_of_people(**metrics["sample"]),
        failures=failures,
        results=method_table(methods, {name: shown.titles[name] for name in methods if name in shown.titles}),
        feature_sets=method_table(methods, {name: name for name in methods if name not in shown.titles}),
        classes=_class_table(own),
        plots=plots.values(),
        maps=maps.values() if shown.better_than_chance else [],
        is_posterior=shown.map_kind is MapKind.POSTERIOR,
        **{name: shown.tables.get(name) for name in ("groups", "subgroups")},
        **{name: _head(shown.tables.get(name, {})) for name in ("regions", "paper_weights", "keypoints")},
    )
    files = {f"figures/{name}.svg": svg for name, svg in plots.items()}
    files |= {f"figures/group_{name}_map.png": png for name, png in maps.items()}
    for name, content in (files | {"report.html": page}).items():
        with replacing(out / name) as stream:
            stream.write(content)


def _class_table(own: dict[str, Any]) -> Table:
    """The confusion matrix, with each class's rates beside it."""
    classes, confusion = own.get("classes", {}), own.get("confusion", {})
    called = {f"Called {name}": [row[name] for row in confusion.values()] for name in confusion}
    headings = {"recall": "Recall", "false_positive_rate": "FP rate", "precision": "Precision"}
    rates = {heading: [each[key] for each in classes.values()] for key, heading in headings.items()}
    return {"Actual class": list(classes)} | called | rates if classes else {}


def _plots(shown: Shown, metrics: dict[str, Any]) -> dict[str, bytes]:
    label, outputs = shown.label, shown.outputs[metrics["method"]]
    if not label.classes:
        plots = {"estimates": figures.scatter_svg(label, outputs)}
    else:
        names = [
            name
            for name, own in metrics["methods"].items()
            if name in shown.titles and own["auc"] is not None
        ]
        plots = (
            {"roc": figures.roc_svg({name: pooled_roc(label, shown.outputs[name]) for name in names})}
            if names
            else {}
        )
        plots |= {
            "scores": figures.histogram_svg(label, outputs),
            "calibration": figures.calibration_svg(label, outputs),
        }
    return plots | {
        name: figures.curve_svg(table, _CURVE_TITLES[name]) for name, table in shown.curves.items()
    }


def _maps(shown: Shown) -> dict[str, bytes]:
    """The difference first."""
    *groups, _ = names = [name for name, _ in shown.maps]
    titles = [*(f'Mean evidence in "{name}"' for name in groups), "Where the groups are told apart"]
    if not shown.better_than_chance:
        titles = ["No map: the method was not shown to be better than chance"] * len(titles)
    pictures = [
        (stem, brains.slices_png(volume, shown.scale, shown.background, title, shown.oriented))
        for stem, (_, volume), title in zip(file_stems(names), shown.maps, titles, strict=True)
    ]
    return dict([pictures[-1], *pictures[:-1]])


def _head(table: Table) -> Table:
    head = {name: cells[:_SHOWN_ROWS] for name, cells in table.items() if any(cell != "" for cell in cells)}
    return head | {axis: [round(mm) for mm in head[axis]] for axis in "RAS" if axis in head}
