"""The engine's results as plain values for the panels."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from brainpatterns import api
from brainpatterns.cohort.labels import read_label
from brainpatterns.evaluation.metrics import headline
from brainpatterns.worker.loading import Values

_MOST_COUNTED = 8


def told(message: str, log: api.Log) -> Values:
    failures = [f"{id_} was not used. {why}" for id_, why in log.failures.items()]
    return {"message": message, "notes": list(dict.fromkeys(log.notes)), "failures": failures}


def columns_summary(columns: Mapping[str, Sequence[str]]) -> Values:
    """The class counts or range of each column that could be a label, with classes first."""
    classes, numbers = {}, {}
    for name in columns:
        with suppress(api.InputError):
            label = read_label(columns, name)
            if not label.classes:
                numbers[name] = f"numbers from {np.nanmin(label.values):.4g} to {np.nanmax(label.values):.4g}"
            elif 2 <= len(label.classes) <= _MOST_COUNTED:
                sizes = [f"{each} ({np.sum(label.values == n)})" for n, each in enumerate(label.classes)]
                classes[name] = ", ".join(sizes)
    return {"columns": list(columns), "counts": classes | numbers}


def reach(volumes: Sequence[api.Volume], neutral: float) -> float:
    """How far from neutral the colours of these maps should go."""
    ends = [end for volume in volumes for end in (volume.array.min(), volume.array.max())]
    return float(np.abs(np.subtract(ends, neutral)).max()) or 1.0


def study_reply(findings: api.Findings) -> Values:
    from brainpatterns.reports.study import method_table  # It brings matplotlib, which is slow to load.

    methods: dict[str, Any] = findings.metrics["methods"]
    *groups, difference = [volume for _, volume in findings.maps]
    # The groups share a scale, so that they can be compared.
    reaches = [reach(groups, findings.neutral)] * len(groups) + [reach([difference], findings.neutral)]
    log = api.Log(findings.metrics["warnings"] + findings.log.notes, findings.log.failures)
    tables = {name: table for name, table in findings.tables.items() if name in ("regions", "keypoints")}
    # The paper's many feature sets have a hyphen in their names, and are left to the table.
    plotted = [name for name, own in methods.items() if "-" not in name and own.get("auc") is not None]
    return told(headline(methods[findings.method]), log) | {
        "maps": [(*named, each) for named, each in zip(findings.maps, reaches, strict=True)],
        "neutral": findings.neutral,
        "background": findings.background,
        "tables": tables
        | {"methods": method_table(findings.metrics, list(methods)), "predictions": findings.predictions()},
        "roc": [(f"{name} (AUC {methods[name]['auc']:.2f})", *findings.roc(name)) for name in plotted],
    }
