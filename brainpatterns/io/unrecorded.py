"""Telling what is ours in a folder from a release that kept no list of its files."""

import csv
from contextlib import suppress
from pathlib import Path

from brainpatterns.io.export import file_stems
from brainpatterns.io.record import RECORD, SOFTWARE, Record, json_in

_OF_A_SCAN = ("map.nii.gz", "zmap.nii.gz", "aligned.nii.gz", "report.html")
_SCAN_TABLES = ("regions.csv", "lobes.csv", "templates.csv", "keypoints.csv")
_OF_A_STUDY = (
    "groups.csv",
    "subgroups.csv",
    "regions.csv",
    "keypoints.csv",
    "paper_weights.csv",
    "features.csv",
)
_OF_THE_COHORT = ("cohort.csv", "atlas.nii.gz", "atlas.txt", "new_control.nii.gz", "new_patient.nii.gz")
_STUDY_SECONDS = 60


def inferred_record(folder: Path, task: str, name: str) -> Record | None:
    """What the record of that name would say, as far as the files tell."""
    if name != RECORD:
        return _demo(folder, task) if task == "simulate" else None
    found = _demo(folder, task) if task == "demo" else _results(folder)
    if json_in(folder / RECORD).get("software") == SOFTWARE and found:
        found.files[RECORD] = None
    return found


def _demo(folder: Path, task: str) -> Record | None:
    headings, rows = _table(folder / "cohort.csv")
    simulated = [[f"sim{number:03}", f"scans/sim{number:03}.nii.gz"] for number in range(1, len(rows) + 1)]
    if headings != ["id", "file", "group", "loss"] or [row[:2] for row in rows] != simulated:
        return None
    if task == "simulate":
        return Record(task, files=dict.fromkeys([*_OF_THE_COHORT, *(file for _, file in simulated)]))
    maps = [
        f"{module}_{ending}"
        for module in ("BrainHMAX", "KeypointKDE")
        for ending in ("map.png", "map.nii.gz", "report.html")
    ]
    return Record(task, files=dict.fromkeys(["demo.bphmax", "demo.bpkeys", *maps]))


def _results(folder: Path) -> Record | None:
    (headings, rows), metrics = _table(folder / "predictions.csv"), json_in(folder / "metrics.json")
    if headings[:2] != ["id", "predicted"]:
        return None
    ids = [row[0] for row in rows]
    if "fold" in headings and {"software", "module", "methods"} <= set(metrics):
        task, names = "evaluate", _study_files(folder)
    elif {"score", "fit", "moved"} <= set(headings):
        task, names = (
            "predict",
            [f"{stem}_{ending}" for stem in file_stems(ids) for ending in _OF_A_SCAN + _SCAN_TABLES],
        )
        aligned = any((folder / name).exists() for name in names if name.endswith("_aligned.nii.gz"))
        names += ["reference.nii.gz"] * aligned + ["metrics.json", "estimates.svg"] * (
            list(metrics) == ["methods"]
        )
    else:
        return None
    return Record(task, scans=dict.fromkeys(ids), files=dict.fromkeys(["predictions.csv", *names]))


def _study_files(folder: Path) -> list[str]:
    """A user may have a regions.csv too, so only the files that were written with the metrics count."""
    files = [folder / name for name in (*_OF_A_STUDY, "features.npz", "metrics.json", "report.html")]
    saved = (folder / "metrics.json").stat().st_mtime
    return [
        file.relative_to(folder).as_posix()
        for file in (*files, *folder.glob("group_*_map.nii.gz"), *folder.glob("figures/*"))
        if file.is_file() and abs(file.stat().st_mtime - saved) < _STUDY_SECONDS
    ]


def _table(path: Path) -> tuple[list[str], list[list[str]]]:
    with suppress(OSError, ValueError, csv.Error), path.open(encoding="utf-8-sig", newline="") as stream:
        headings, *rows = filter(None, csv.reader(stream))
        return headings, rows
    return [], []
