"""Which visit a table's row is of, and which a scan's name says."""

import re
from collections.abc import Collection, Sequence

from brainpatterns.cohort.names import DATE, VISIT_WORD, Words, standard, stretches, without_strays, words

_BASELINE: dict[Words, Words] = {("bl",): ("m", "0"), ("baseline",): ("m", "0")}
_LEADING_WORD = re.compile(rf"^(ses-|({VISIT_WORD}|v|mr)[-_ ]?(?=\d))")
_SESSION = re.compile(r"(?<![a-z])ses-[a-z\d]+")
_STATED = re.compile(
    rf"(?:(?<![a-z]){VISIT_WORD}[-_ ]?\d+|(?<=[-_ .])(?:(?:v|mr|m)\d+|d\d{{4}}|bl|baseline)"
    r"|^(?:m\d\d|bl|baseline)$)(?![a-z\d])"
)


def visit_key(cell: str) -> Words:
    """A form in which ses-02, V2 and 2 are equal, and so are bl and ses-M00."""
    text = _LEADING_WORD.sub("", _LEADING_WORD.sub("", standard(cell)))
    key = words(" ".join(date.groups()) if (date := re.match(DATE, text)) else text)
    return _BASELINE.get(key, key)


def stated_visits(names: Sequence[str]) -> set[Words]:
    """The visits and dates that a scan's standard names spell out as such."""
    if sessions := [session for name in names for session in _SESSION.findall(name)]:
        return {visit_key(sessions[-1])}
    found = (
        match[0] for name in names for pattern in (_STATED, DATE) for match in re.finditer(pattern, name)
    )
    return set(map(visit_key, found))


def visits_in(names: Sequence[str], id_: str, known: Collection[Words]) -> set[Words]:
    """A scan's visits: those it states, and the `known` ones among its other words, as in s1_pre."""
    stated = stated_visits(names)
    if any(map(_SESSION.search, names)):
        return stated
    own = words(standard(id_))
    worded = {key for name in names for key in stretches(name) if not key[0].isdecimal()}
    found = {key for key in worded if not set(key) <= set(own)}
    # Beside a stated visit, a bare number counts something else.
    if not stated:
        rest = (word for name in names for word in _after(own, words(without_strays(name))))
        found |= {(word,) for word in rest if word.isdecimal()}
    return stated | found.intersection(known)


def _after(id_: Words, name: Words) -> Words:
    ends = (start + len(id_) for start in range(len(name)) if name[start : start + len(id_)] == id_)
    return name[next(ends, 0) :]


def shape(key: Words) -> Words:
    """m06 and m12 have the same shape, so one is certainly not the other."""
    return tuple("0" if word.isdecimal() else word for word in key)
