"""What a study asks of its output folder."""

from pathlib import Path

from brainpatterns.cohort.table import Cohort, as_cohort
from brainpatterns.evaluation.study import StudyOptions
from brainpatterns.io.export import make_unique
from brainpatterns.io.output_folder import OutputFolder, Scans
from brainpatterns.keypoints.database import Database

TASK = "evaluate"
_TABLES = ("predictions", "groups", "subgroups", "regions")
_ALWAYS = ("report.html", "metrics.json", "group_*_map.nii.gz", "figures/group_*_map.png")


def study_scans(source: Cohort | Database, options: StudyOptions) -> Scans:
    """All that were given, so that a study of another label or subset counts as a rerun."""
    test = Cohort([], []) if options.test is None else as_cohort(options.test)
    own = source.fingerprints if isinstance(source, Database) else map(Path, source.files)
    return dict(zip(make_unique(source.ids + test.ids), [*own, *map(Path, test.files)], strict=True))


def claim_for_study(folder: OutputFolder, scans: Scans, options: StudyOptions) -> None:
    tables = [*_TABLES, *(() if options.quick else ("keypoints", "paper_weights"))]
    features = ["features.csv", "features.npz"] * options.export_features
    folder.claim(TASK, scans, [*_ALWAYS, *(f"{name}.csv" for name in tables), *features])
