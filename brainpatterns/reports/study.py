"""A study as one self-contained page."""

import base64
from typing import TYPE_CHECKING, Any

import jinja2

from brainpatterns.evaluation.metrics import headline
from brainpatterns.model.result import Table
from brainpatterns.reports import figures

if TYPE_CHECKING:
    from brainpatterns.evaluation.findings import Findings

_SHOWN_ROWS = 20
_TITLES = {
    "default": "Default method",
    "paper": "Published method",
    "regional": "Regional means, linear",
    "voxels": "Voxels, linear",
}
_CURVE_TITLES = {"keypoints_kept": "Published method by keypoints kept", "database_size": "By database size"}


def render_report(findings: "Findings") -> str:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    environment.filters["shown"] = _shown
    methods = findings.metrics["methods"]
    main = [name for name in methods if name.split()[0] in _TITLES]
    tables = findings.tables
    return environment.get_template("study.html.jinja").render(
        metrics=findings.metrics,
        headline=headline(methods[findings.method]),
        failures=findings.log.failures,
        results=method_table(findings.metrics, main),
        feature_sets=method_table(findings.metrics, [name for name in methods if name not in main]),
        classes=_class_table(methods[findings.method]),
        plots=[_embedded(svg, "svg+xml") for svg in _plots(findings, main)],
        maps=[_embedded(png, "png") for png in _maps(findings)],
        is_posterior=findings.neutral == 0.5,
        groups=tables["groups"],
        **{name: _head(tables.get(name, {})) for name in ("regions", "paper_weights", "keypoints")},
    )


def method_table(metrics: dict[str, Any], names: list[str]) -> Table:
    """A row for each of these methods, with the columns that any of them has."""
    rows = []
    for name in names:
        own, (kind, _, rest) = metrics["methods"][name], name.partition(" ")
        low, high = own.get("auc_interval") or own.get("mae_interval") or (None, None)
        row = {
            "Method": f"{_TITLES.get(kind, kind)} {rest}".strip(),
            "Scans": own["scans"],
            "AUC": own.get("auc"),
            "Mean absolute error": own.get("mae"),
            "95% interval": None if low is None else f"{low:.3f} to {high:.3f}",
            "Correlation": own.get("correlation"),
            "Within the 90% interval": own.get("interval_coverage"),
            "Accuracy": own.get("accuracy"),
            "Balanced accuracy": own.get("balanced_accuracy"),
            "Recall (TP rate)": own.get("recall"),
            "FP rate": own.get("false_positive_rate"),
            "Precision": own.get("precision"),
            "DeLong z": own.get("delong", {}).get("z"),
            "DeLong p": own.get("delong", {}).get("p"),
        }
        rows.append(row)
    columns = {heading: [row[heading] for row in rows] for heading in (rows[0] if rows else ())}
    return {heading: cells for heading, cells in columns.items() if any(cell is not None for cell in cells)}


def _class_table(own: dict[str, Any]) -> Table:
    classes = own.get("classes", {})
    headings = {"recall": "Recall (TP rate)", "false_positive_rate": "FP rate", "precision": "Precision"}
    rates = {heading: [each[key] for each in classes.values()] for key, heading in headings.items()}
    return {"Class": list(classes)} | rates if classes else {}


def _plots(findings: "Findings", names: list[str]) -> list[bytes]:
    label, outputs = findings.study.label, findings.outputs[findings.method]
    if not label.classes:
        plots = [figures.scatter_svg(label, outputs)]
    else:
        curves = {
            name: findings.roc(name) for name in names if findings.metrics["methods"][name]["auc"] is not None
        }
        plots = [figures.roc_svg(curves)] if curves else []
        plots += [figures.histogram_svg(label, outputs), figures.calibration_svg(label, outputs)]
    return plots + [figures.curve_svg(table, _CURVE_TITLES[name]) for name, table in findings.curves.items()]


def _maps(findings: "Findings") -> list[bytes]:
    *groups, (_, difference) = findings.maps
    reach = max(figures.reach_of(volume, findings.neutral) for _, volume in groups)
    pictures = [
        (difference, "Where the groups are told apart", figures.reach_of(difference, findings.neutral))
    ]
    pictures += [(volume, f'Mean evidence in "{name}"', reach) for name, volume in groups]
    return [
        figures.slices_png(volume, findings.neutral, findings.background, title, reach, findings.oriented)
        for volume, title, reach in pictures
    ]


def _head(table: Table) -> Table:
    head = {name: cells[:_SHOWN_ROWS] for name, cells in table.items() if any(cell != "" for cell in cells)}
    return head | {axis: [round(mm) for mm in head[axis]] for axis in "RAS" if axis in head}


def _embedded(picture: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"


def _shown(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.1e}" if 0 < abs(cell) < 0.001 else f"{cell:.3f}"
    return "" if cell is None else str(cell)
