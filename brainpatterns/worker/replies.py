"""The engine's results as plain values for the panels."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np

from brainpatterns import api
from brainpatterns.cohort.choice import likely_label
from brainpatterns.cohort.labels import Label, read_label
from brainpatterns.model.maps import Overlay
from brainpatterns.model.metrics import headline, pooled_roc
from brainpatterns.model.model import Predictor
from brainpatterns.model.picturing import on_template, surfaces_of
from brainpatterns.reports.methods import method_table
from brainpatterns.worker.loading import Values

_MOST_COUNTED = 8


def told(message: str, log: api.Log) -> Values:
    failures = [f"{id_} was not used. {why}" for id_, why in log.failures.items()]
    return {"message": message, "notes": list(dict.fromkeys(log.notes)), "failures": failures}


def card_reply(model: Predictor) -> Values:
    """Its gist for under the file's name, and all of it."""
    card, entries = model.card, model.card.entries()
    gist = card.title or f"Predicts {entries['Predicts']}. Trained on {card.size}."
    return {"message": gist, "card": str(card), "covariates": model.accepted_covariates.names}


def label_summary(label: Label) -> str:
    """Its class counts, or its range."""
    if not label.classes:
        return f"numbers from {np.nanmin(label.values):.4g} to {np.nanmax(label.values):.4g}"
    return ", ".join(f"{name} ({np.sum(label.values == n)})" for n, name in enumerate(label.classes))


def columns_summary(columns: Mapping[str, Sequence[str]]) -> Values:
    """A summary of each column that could be a label, with classes first, and the likeliest of them."""
    labels = []
    for name in columns:
        with suppress(api.InputError):
            label = read_label(columns, name)
            if not label.classes or 2 <= len(label.classes) <= _MOST_COUNTED:
                labels.append(label)
    labels.sort(key=lambda label: not label.classes)
    counts = {label.name: label_summary(label) for label in labels}
    return {"columns": list(columns), "counts": counts, "likely_label": likely_label(labels)}


def map_reply(overlay: Overlay, template: api.Volume | None, to_scan: np.ndarray | None = None) -> Values:
    """With its surface views, if there is a reference's `template` to show it on."""
    volume, scale = overlay.volume, overlay.scale
    views = surfaces_of(on_template(volume, scale, template, to_scan), scale, template) if template else []
    return {
        "role": overlay.name,
        "title": overlay.title,
        "volume": volume,
        "scale": asdict(scale),
        "below": overlay.below,
        "above": overlay.above,
        "surfaces": [vars(view) for view in views],
    }


def _group_maps(findings: api.Findings) -> Iterator[Overlay]:
    *groups, _ = (name for name, _ in findings.maps)
    for number, (name, volume) in enumerate(findings.maps):
        title, ends = f"group map of {name}", groups if len(groups) == 2 else ["the rest", name]
        if number == len(groups):
            title, ends = "group difference", ["misleads", "tells apart"]
        yield Overlay(f"group{number}", title, volume, findings.scale, *ends)


def study_reply(findings: api.Findings) -> Values:
    methods: dict[str, Any] = findings.metrics["methods"]
    log = api.Log(findings.metrics["warnings"] + findings.log.notes, findings.log.failures)
    tables = {
        name: table
        for name, table in findings.tables.items()
        if name in ("regions", "keypoints", "subgroups") and any(table.values())
    }
    titles = {name: findings.titles.get(name, name) for name in methods}
    maps = _group_maps(findings) if findings.better_than_chance else ()
    # The paper's many feature sets are left to the table.
    plotted = [
        name for name, own in methods.items() if name in findings.titles and own.get("auc") is not None
    ]
    return told(headline(methods[findings.method]), log) | {
        "maps": [map_reply(each, findings.background) for each in maps],
        "record": findings.record,
        "background": findings.background,
        "tables": tables | {"methods": method_table(methods, titles), "predictions": findings.predictions()},
        "roc": [
            (f"{name} (AUC {methods[name]['auc']:.2f})", *pooled_roc(findings.label, findings.outputs[name]))
            for name in plotted
        ],
    }
