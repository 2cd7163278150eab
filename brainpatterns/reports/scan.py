"""One scan's result as a self-contained page, which prints on a sheet or two."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from brainpatterns import __version__
from brainpatterns.errors import InputError
from brainpatterns.geometry.projection import DEPTH_MM, tissue_of
from brainpatterns.geometry.volume import Volume
from brainpatterns.io.atomic import replacing
from brainpatterns.io.reading import VolumeSource
from brainpatterns.keypoints.space import KeySpace, is_key_file
from brainpatterns.model.maps import Overlay
from brainpatterns.model.model import Predictor
from brainpatterns.model.picturing import on_template, surfaces_of
from brainpatterns.model.predicting import aligned_scan
from brainpatterns.model.result import Prediction
from brainpatterns.parallel.jobs import Run
from brainpatterns.reports import brains
from brainpatterns.reports.figures import cohort_svg
from brainpatterns.reports.pages import rendered
from brainpatterns.tables import READABLE, Table, picked

_SHOWN_REGIONS = 15


def write_report(
    prediction: Prediction,
    predictor: Predictor,
    scan: VolumeSource,
    path: str | Path,
    *,
    run: Run | None = None,
    wording: Callable[[str], str] = str,
) -> None:
    """Write the page of a prediction that `predictor` made of `scan`, with its map and tables.

    `wording` renames the options that notes mention, for another interface than Python.

    Examples
    --------
    >>> api.write_report(api.predict(model, demo.patient), model, demo.patient, "patient.html")
    """
    if prediction.map is None or "name" not in prediction.tables.get("regions", {}):
        raise InputError("A page needs the prediction's map and tables. Predict again with both.")
    reference, aligned = predictor.recipe.reference, None
    if reference and not is_key_file(scan):
        aligned = aligned_scan(predictor, scan, prediction.to_reference, run or Run())
    page = rendered(
        "scan",
        prediction=prediction,
        notes=[*map(wording, prediction.notes)],
        cohort=prediction.verdict.cohort and cohort_svg(prediction.verdict),
        maps=[_pictures(overlay, prediction, predictor, aligned) for overlay in prediction.overlays],
        depth=DEPTH_MM,
        regions=_written(_leading(prediction.tables["regions"])),
        lobes=_written(prediction.tables.get("lobes", {})),
        alignment=aligned and reference and brains.alignment_png(aligned, tissue_of(reference.template)),
        card=predictor.card,
        cautions=[wording(each) for each in predictor.card.cautions if each not in prediction.notes],
        version=__version__,
    )
    with replacing(path) as stream:
        stream.write(page)


def _pictures(
    overlay: Overlay, prediction: Prediction, predictor: Predictor, aligned: Volume | None
) -> dict[str, Any]:
    reference, space = predictor.recipe.reference, predictor.measurer
    if reference is None:
        oriented = not isinstance(space, KeySpace) or space.placed
        return {
            "overlay": overlay,
            "slices": brains.slices_png(overlay.volume, overlay.scale, None, "", oriented),
        }
    scale, template = overlay.scale, reference.template
    placed = on_template(overlay.volume, scale, template, prediction.placement.to_scan)
    return {
        "overlay": overlay,
        "slices": brains.slices_png(placed, replace(scale, unit=1.0), aligned or template, ""),
        "surfaces": brains.surfaces_png(surfaces_of(placed, scale, template), scale),
    }


def _leading(regions: Table) -> Table:
    """The strongest evidence, with room for what is abnormal. A last row sums the rest of the evidence."""
    rows = range(len(regions["region"]))
    abnormal = [row for row in rows if regions.get("finding", [""] * len(rows))[row] in ("low", "high")]
    abnormal.sort(key=lambda row: -abs(regions["z"][row]))
    shown = sorted([*dict.fromkeys([*abnormal[: _SHOWN_REGIONS * 2 // 3], *rows])][:_SHOWN_REGIONS])
    table = picked(regions, shown)
    if len(shown) == len(rows) or "evidence" not in table:
        return table
    rest = {"name": "All the rest", "evidence": sum(regions["evidence"]) - sum(table["evidence"])}
    return {name: [*cells, rest.get(name, "")] for name, cells in table.items()}


def _written(table: Table) -> Table:
    return {
        heading: [
            (format(cell, style) if math.isfinite(cell) else "") if isinstance(cell, float) else cell
            for cell in table[name]
        ]
        for name, (heading, style) in READABLE.items()
        if name in table
    }
