"""Whose each scan is, as far as tables and file names tell."""

import re
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from brainpatterns.cohort.headings import squash
from brainpatterns.cohort.labels import Columns
from brainpatterns.text import caseless, listing

_WORD = "(subject|subj|participant|patient|person|individual)"
_HEADINGS = (  # best first
    re.compile(r"(subject|participant)(id)?"),
    re.compile(rf"{_WORD}(id|key|no|nr|num|number|code|name)|(pt|pat|sub|r|e|p|nacc|oasis)id|mrn|idpatient"),
    re.compile(f"{_WORD}|sub"),
)
# How BIDS, ADNI and OASIS name a person. A BIDS label with no digit may be a word, as in sub-patient_07.
_BIDS = r"sub-([a-z]*\d[a-z\d]*|[a-z]+(?=_ses-|_run-))"
# Pooled studies each number from 1, so a leading word is part of the name unless it says which scan it is.
_STUDY = r"^(?!(pre|post|baseline|bl|followup|fu|test|retest|pet|spect|fdg|mri?|anat|brain)[_-])[a-z]{2,}[_-]"
_IN_A_NAME = re.compile(rf"({_STUDY})?{_BIDS}|\d{{3}}_s_\d{{4,5}}|oas\d_?\d{{4}}")
_FOLDERS_SEARCHED = 3


def subject_heading(columns: Columns) -> str | None:
    """The column that says whose scan it is, if one has a usual heading."""
    for heading in _HEADINGS:
        for name, cells in columns.items():
            if heading.fullmatch(squash(name)) and may_name_people(cells):
                return name
    return None


def may_name_people(cells: Sequence[str]) -> bool:
    """A column headed "patient" may also say yes or no."""
    return len(set(cells) - {""}) > 2 or len(cells) <= 4


def person_in(*names: str) -> str:
    """The person in the first of these names that has one in a standard form, such as sub-01 for BIDS."""
    return next((found[0] for name in names if (found := _IN_A_NAME.search(caseless(name)))), "")


def person_in_path(file: Path) -> str:
    folders = [
        folder for folder in file.parent.parts[-_FOLDERS_SEARCHED:] if person_in(folder) == caseless(folder)
    ]
    return person_in(file.name, *reversed(folders))


def person_key(name: str) -> str:
    """A form in which sub-007, sub-007_ses-2 and 7 are equal."""
    key = (person_in(name) or caseless(name)).removeprefix("sub-")
    return key.lstrip("0") or "0" if key.isdecimal() else key


def people_codes(*keys: Sequence[Hashable]) -> np.ndarray:
    """A code per row, shared by the rows that have any of these keys in common. "" is no key."""
    links = []
    for column in keys:
        first: dict[Hashable, int] = {}
        links += [(row, row if key == "" else first.setdefault(key, row)) for row, key in enumerate(column)]
    graph = coo_array((np.ones(len(links)), tuple(np.transpose(links))), shape=(len(keys[0]),) * 2)
    return connected_components(graph, directed=False)[1]


def named_people(names: Sequence[str]) -> np.ndarray:
    return people_codes([person_key(name) for name in names])


def scans_of_people(scans: int, people: int) -> str:
    return f"{scans} scan{'s' * (scans != 1)} of {people} {'person' if people == 1 else 'people'}"


def recognised(ids: Sequence[str], named: np.ndarray, people: np.ndarray) -> list[str]:
    """A note on the scans that turned out to be one person's, though no name said so."""
    names_of_each = np.bincount(np.unique(np.c_[people, named], axis=0)[:, 0])
    merged = np.flatnonzero(names_of_each > 1)
    groups = [" = ".join(ids[row] for row in np.flatnonzero(people == person).tolist()) for person in merged]
    return [f"These scans show one brain, so they count as one person: {listing(groups)}."] if groups else []
