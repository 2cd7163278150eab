"""Finding a table's header row, and its columns of IDs, files and visits."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from brainpatterns.cohort.cells import to_number
from brainpatterns.text import caseless

_FILE = re.compile(r"(image|scan|key)?(file(name|path)?|path)")
_ID = re.compile(r"(subject|subj|sub|participant|patient|scan|image|case|oasis|pt|r|e)?id")
_LONI_IMAGE = re.compile(r"image(u|data)id")
_SCAN_ID = re.compile(r"(scan|image|mri?|pet|file)id")
_VISIT = re.compile(r"(session|ses|visit|timepoint|wave|event)(id|code|name|label|no|nr|number)?|viscode2?")
_DATE = re.compile(r"(exam|scan|acq|acquisition|study|visit)?date")
# What many people have in common, though its heading may end in ID.
_SHARED = re.compile(
    r"(site|cent(re|er)|scanner|hospital|group|cohort|project|dataset|family|sex|gender|dx|diagnosis)"
    r"(id|name|code|no)?"
)
_PERSON = re.compile(r"(subject|subj|participant|patient|case)(name|no|nr|number|code)?|name")
_ROWS_SEARCHED = 50


@lru_cache(maxsize=1 << 16)
def squash(heading: str) -> str:
    """A heading's letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", caseless(heading))


def file_headings(header: Sequence[str]) -> list[str]:
    """The headings that may be the file column's, best first."""
    found = [name for name in header if _FILE.fullmatch(squash(name))]
    return sorted(found, key=lambda name: squash(name) != "file")


def id_headings(header: Sequence[str]) -> list[str]:
    """The headings that may be the ID column's, best first."""
    found = [name for name in header if squash(name) == "id"]
    found += [name for name in header if _ID.fullmatch(squash(name))]
    # Further along, a heading like ETHNIC_ID is a code, not the subject's ID.
    found += [name for name in [first_own(header)] if _ends_in_id(name) and not _is_shared(name)]
    found += [name for name in header if _PERSON.fullmatch(squash(name))]
    found += [name for name in header if is_scan_id(name) or is_loni_image(name)]
    return list(dict.fromkeys(found))


def first_own(header: Sequence[str]) -> str:
    """The first heading that is not of a site, a group or a visit."""
    return next((name for name in header if not _is_shared(name)), header[0])


def _is_shared(heading: str) -> bool:
    return bool(_SHARED.fullmatch(squash(heading)) or _VISIT.fullmatch(squash(heading)))


def is_loni_image(heading: str) -> bool:
    return bool(_LONI_IMAGE.fullmatch(squash(heading)))


def is_scan_id(heading: str) -> bool:
    return bool(_SCAN_ID.fullmatch(squash(heading)))


def visit_headings(header: Sequence[str], with_dates: bool) -> list[str]:
    patterns = [_VISIT, _DATE] if with_dates else [_VISIT]
    return [name for pattern in patterns for name in header if pattern.fullmatch(squash(name))]


def is_adni(header: Iterable[str]) -> bool:
    names = set(map(squash, header))
    return "ptid" in names or {"rid", "viscode"} <= names


def names_subjects(row: Sequence[str]) -> bool:
    """Whether a row has a heading that only an ID or file column would have."""
    return any(
        _ID.fullmatch(squash(cell)) or _FILE.fullmatch(squash(cell)) or _ends_in_id(cell) for cell in row
    )


def header_index(rows: Sequence[Sequence[str]]) -> int:
    """Which of these non-blank rows is the header. Titles and remarks may come before it."""
    top = [[cell for cell in row if cell.strip()] for row in rows[:_ROWS_SEARCHED]]
    width = sorted(map(len, top))[len(top) * 3 // 4]
    wide = [n for n, row in enumerate(top) if len(row) > width / 2]
    worded = [n for n in wide if all(math.isnan(to_number(cell)) for cell in top[n])]
    for candidates in (worded, wide):
        if named := [n for n in candidates if names_subjects(top[n])]:
            return max(named, key=lambda n: len(top[n]))
    return wide[0]


def _ends_in_id(heading: str) -> bool:
    return bool(re.fullmatch(r"\w+([ _.-][Ii][Dd]|(?<=[a-z])I[Dd])", heading.strip()))
