"""What a BIDS data set says of each session, in sub-01/sub-01_sessions.tsv."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from brainpatterns.cohort.bids import bids_name
from brainpatterns.cohort.columns import normalise_columns
from brainpatterns.cohort.labels import find_column, has_column
from brainpatterns.cohort.sheets import read_sheet
from brainpatterns.errors import InputError
from brainpatterns.text import caseless


def with_sessions(
    columns: dict[str, list[str]], scans: Sequence[Path], root: Path
) -> tuple[dict[str, list[str]], list[str]]:
    """The scans' columns with their sessions' added, and notes. A session's age replaces the person's."""
    sessions_of = cache(lambda subject: _sessions(root / f"sub-{subject}" / f"sub-{subject}_sessions.tsv"))
    rows = [
        sessions_of(name.session[0]).get(caseless(name.session[1]), {}) if name else {}
        for name in map(bids_name, scans)
    ]
    headings = dict.fromkeys(heading for row in rows for heading in row)
    stated = {heading: [row.get(heading, "") for row in rows] for heading in headings}
    added, notes = normalise_columns(stated, ".", is_adni=False)
    merged, spelling = dict(columns), {caseless(name): name for name in columns}
    for heading, cells in added.items():
        name = spelling.setdefault(caseless(heading), heading)
        merged[name] = [own or person for own, person in zip(cells, merged.get(name, cells), strict=True)]
    return merged, notes


def _sessions(table: Path) -> dict[str, dict[str, str]]:
    """Each session's cells, by its label."""
    if not table.is_file():
        return {}
    columns = read_sheet(table).columns
    if not has_column(columns, "session_id"):
        raise InputError(f"{table.name} has no column session_id, which BIDS requires. Add it.")
    labels = columns.pop(find_column(columns, "session_id"))
    columns.pop("participant_id", None)
    return {
        caseless(label).removeprefix("ses-"): {name: cells[row] for name, cells in columns.items()}
        for row, label in enumerate(labels)
    }
