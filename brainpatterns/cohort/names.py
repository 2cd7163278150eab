"""The words of a scan's name and folders, and which of their numbers may be the subject's."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache

from brainpatterns.text import caseless

Words = tuple[str, ...]

_MOST_WORDS = 24
_START = r"(?<![a-z])"
DATE = r"(?<!\d)((?:19|20)\d\d)[-_.]?(0[1-9]|1[0-2])[-_.]?(0[1-9]|[12]\d|3[01])"
VISIT_WORD = r"(?:ses|sess|session|visit|vis|timepoint|tp|wave)"
# BIDS allows no punctuation in a label, so 002_S_0295 becomes sub-ADNI002S0295.
_RESPELT = (
    (re.compile(r"(?:sub-)?(?:adni_?)?(?<!\d)(\d{3})_?s_?(\d{4,5})(?!\d)"), r"\1_s_\2"),
    (re.compile(r"(?:sub-)?oas(?:is)?(\d)_?(\d{4})(?!\d)(?:_(?:mr_|ses-)(?=d\d))?"), r"oas\1_\2_"),
)
_SPM_PREFIX = re.compile(r"([swrm]|[cp][1-6])+")
_TISSUE_CLASS = re.compile(r"^[swrm]*[cp][1-6](?=[a-z]{2}|\d{3}_s_)")
_SUBJECT = re.compile(
    r"\d{3}_s_(\d+)|oas\d_(\d+)|ixi(\d+)"
    rf"|(?:{_START}[swrm]*sub-[a-z]*|{_START}(?:sub|subj|subject|participant|patient|pat|case)[-_ ]?)(\d+)"
    r"(?![a-z]*\d)"
)
# Numbers that say when, where or how a scan was made.
_STRAY = re.compile(
    rf"{DATE}([-_t ]?\d\d[-_.:]?\d\d[-_.:]?\d\d(\.\d+)?)?(?!\d)"
    rf"|{_START}(ses|acq|run|task|trc|rec|ce|space|res|desc|echo|site)-[a-z\d]+"
    rf"|{_START}({VISIT_WORD}|site|cent(re|er)|scanner|hospital|disc|run|echo|series|mpr|fwhm|age)[-_ ]?\d+"
    rf"|{_START}(study|cohort|group|batch|adni|abide|oasis)[-_ ]?\d(?!\d)"
    rf"|{_START}(t[12]|t88|(mni|icbm)152|spm\d+|av[-_]?(45|1451)|pbr28|tc99m?)(?!\d)"
    r"|(f18|c11)(?=[-_]?(fdg|pib))|(?<!\d)(18f|11c|99mtc|123i)"
    r"|(?<=[-_ .])((v|m|t|fu|mr|n)\d\d?|d\d{4})(?!\d)|^anat_?\d+$|\(\d+\)$"
    r"|(?<![\da-z])\d+([.p]\d+)?(mm|t|d|min)(?![a-z])"
)
_LONG = 3  # digits: no site or visit is numbered like IXI012
_MANY = 10  # more different numbers than a small cohort has sites or visits


@lru_cache(maxsize=1 << 18)
def standard(name: str) -> str:
    """A name in lower case, with ADNI's and OASIS's subjects spelt one way."""
    name = caseless(name)
    for pattern, spelling in _RESPELT:
        name = pattern.sub(spelling, name)
    return name


def words(text: str) -> Words:
    """Runs of letters and of digits, without leading zeros."""
    return tuple(run.lstrip("0") or "0" for run in re.findall(r"\d+|[^\W\d_]+", text))


def stretches(name: str) -> set[Words]:
    """Every stretch of whole words in a standard name, also after any SPM prefix."""
    prefix = _SPM_PREFIX.match(name)
    pieces = re.findall(r"[^\W_]+", name)[:_MOST_WORDS]
    split = list(map(words, pieces))
    firsts = [words(pieces[0][skip:]) for skip in range(1, min(prefix.end(), 6) + 1)] if prefix else []
    found = set()
    for start, stretch in [*enumerate(split), *((0, first) for first in firsts)]:
        found.add(stretch)
        for piece in split[start + 1 :]:
            found.add(stretch := stretch + piece)
    return found - {()}


def without_strays(name: str) -> str:
    return _STRAY.sub(" ", _TISSUE_CLASS.sub("", name))


@dataclass(frozen=True)
class Numbers:
    """The numbers that may be the subject's. The first `leads` if it is written as in sub12 or HC012."""

    each: Words
    digits: tuple[int, ...] = ()
    leads: bool = False

    @classmethod
    def of(cls, names: Sequence[str]) -> "Numbers":
        """From the standard names of a scan's folders and, last, of the scan."""
        for name in reversed(names):
            if found := _SUBJECT.search(name):
                # In sub_3_017, the first number is the site's if it repeats more than the second.
                second = re.match(rf"[-_ ]\d{{{_LONG},}}(?![a-z\d])", _STRAY.sub(" ", name[found.end() :]))
                each = words(found[found.lastindex or 0] + (second[0] if second else ""))
                return cls(each, (1,) * len(each), leads=True)
        # A BIDS label that is no number leaves none for the subject.
        if any(re.match(r"sub-[a-z\d]+(_|$)", name) for name in names):
            return cls(())
        text = " ".join(map(without_strays, names))
        digits = {words(number)[0]: len(number) for number in re.findall(r"\d+", text)}
        return cls(tuple(digits), tuple(digits.values()), bool(re.match(rf"\D*[a-z]\d{{{_LONG}}}", text)))


def subject_numbers(scans: Sequence[Numbers], ids: Collection[str]) -> list[str]:
    """Each scan's subject number, or "" if it has none or that is unclear.

    Of several numbers in a name, the subject's differs most from scan to scan, unlike a site's or a
    visit's, and is the one that is most often among the `ids`. Among few scans that proves little,
    so it must also be the longest.
    """
    alike = defaultdict(list)
    for scan in scans:
        alike[len(scan.each)].append(scan)
    places = {count: _subject_place(group, ids) for count, group in alike.items() if count}
    return ["" if (place := places.get(len(scan.each))) is None else scan.each[place] for scan in scans]


def _subject_place(scans: Sequence[Numbers], ids: Collection[str]) -> int | None:
    values = [set(numbers) for numbers in zip(*(scan.each for scan in scans), strict=True)]
    varied = [n for n, own in enumerate(values) if len(own) == max(map(len, values))]
    if len(values) == 1 or (varied[0] == 0 and all(scan.leads for scan in scans)):
        return 0
    hits = [len(own.intersection(ids)) for own in values]
    listed = [n for n in varied if hits[n]]
    if len(listed) != 1:
        return None
    digits = [max(own) for own in zip(*(scan.digits for scan in scans), strict=True)]
    place = listed[0]
    return (
        place
        if _is_greatest(place, hits) and (len(values[place]) >= _MANY or _is_greatest(place, digits))
        else None
    )


def _is_greatest(place: int, counts: Sequence[int]) -> bool:
    return all(counts[place] > count for n, count in enumerate(counts) if n != place)
