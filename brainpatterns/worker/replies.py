"""The engine's results as plain values for the panels."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from brainpatterns import api
from brainpatterns.cohort.choice import likely_label
from brainpatterns.cohort.labels import Label, read_label
from brainpatterns.model.maps import MapKind
from brainpatterns.model.metrics import headline, pooled_roc
from brainpatterns.reports.methods import method_table
from brainpatterns.worker.loading import Values

_MOST_COUNTED = 8


def told(message: str, log: api.Log) -> Values:
    failures = [f"{id_} was not used. {why}" for id_, why in log.failures.items()]
    return {"message": message, "notes": list(dict.fromkeys(log.notes)), "failures": failures}


def card_reply(card: api.Card) -> Values:
    """Its gist for under the file's name, and all of it."""
    entries = card.entries()
    gist = f"Predicts {entries['Predicts']}. Trained on {card.size}."
    return {"message": gist, "card": str(card), "covariates": card.adjusted_for}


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


def reach(volumes: Sequence[api.Volume], neutral: float) -> float:
    """How far from neutral the colours of these maps should go."""
    ends = [end for volume in volumes for end in (volume.array.min(), volume.array.max())]
    return float(np.abs(np.subtract(ends, neutral)).max()) or 1.0


def study_reply(findings: api.Findings) -> Values:
    methods: dict[str, Any] = findings.metrics["methods"]
    *groups, difference = [volume for _, volume in findings.maps]
    # The groups share a scale, so that they can be compared.
    reaches = [reach(groups, findings.neutral)] * len(groups) + [reach([difference], findings.neutral)]
    log = api.Log(findings.metrics["warnings"] + findings.log.notes, findings.log.failures)
    tables = {
        name: table
        for name, table in findings.tables.items()
        if name in ("regions", "keypoints", "subgroups") and any(table.values())
    }
    titles = {name: findings.titles.get(name, name) for name in methods}
    maps = [(*named, each) for named, each in zip(findings.maps, reaches, strict=True)]
    # The paper's many feature sets are left to the table.
    plotted = [
        name for name, own in methods.items() if name in findings.titles and own.get("auc") is not None
    ]
    return told(headline(methods[findings.method]), log) | {
        "maps": maps if findings.better_than_chance else [],
        "is_posterior": findings.map_kind is MapKind.POSTERIOR,
        "record": findings.record,
        "neutral": findings.neutral,
        "background": findings.background,
        "tables": tables | {"methods": method_table(methods, titles), "predictions": findings.predictions()},
        "roc": [
            (f"{name} (AUC {methods[name]['auc']:.2f})", *pooled_roc(findings.label, findings.outputs[name]))
            for name in plotted
        ],
    }
