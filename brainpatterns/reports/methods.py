"""The table that compares methods, for the report and the panels."""

from collections.abc import Mapping
from typing import Any

from brainpatterns.tables import Table, from_rows


def method_table(methods: Mapping[str, Mapping[str, Any]], titles: Mapping[str, str]) -> Table:
    """A row for each method that has a title, with the columns that any of them has."""
    rows = []
    for name, title in titles.items():
        own = methods[name]
        low, high = own.get("auc_interval") or own.get("mae_interval") or (None, None)
        row = {
            "Method": title,
            "Scans": own["scans"],
            "AUC": own.get("auc"),
            "Mean absolute error": own.get("mae"),
            "95% interval": None if low is None else f"{low:.3f} to {high:.3f}",
            "Permutation p": own.get("permutation_p"),
            "Correlation": own.get("correlation"),
            "Within the 90% interval": own.get("interval_coverage"),
            "Accuracy": own.get("accuracy"),
            "Balanced accuracy": own.get("balanced_accuracy"),
            "Sensitivity": own.get("sensitivity"),
            "Specificity": own.get("specificity"),
            "Precision": own.get("precision"),
            "DeLong z": own.get("delong", {}).get("z"),
            "DeLong p": own.get("delong", {}).get("p"),
        }
        rows.append(row)
    return from_rows(rows)
