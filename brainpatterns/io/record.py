"""run.json, by which every output folder says what made it."""

from pathlib import Path

from brainpatterns import __version__
from brainpatterns.io.export import write_json


def write_record(folder: str | Path, task: str, **details: object) -> None:
    """The details name files but no folders, since outputs get shared."""
    write_json(
        Path(folder) / "run.json",
        {"software": "BrainPatterns", "version": __version__, "task": task} | details,
    )
