"""The numbers that studies write for a missing value, such as -9999."""

import re
from collections.abc import Collection

from brainpatterns.cohort.cells import is_missing

_ROUND = re.compile(r"-?(9{2,}[789]?|8{3,}|7{3,})(\.9+)?|-(77|88)")
_SMALL = re.compile(r"-[1-9]")
_ADNI = ("-1", "-4")
_FAR = 3  # times the column's furthest value on the same side of zero
_WELL_ABOVE_ZERO = 5


def missing_codes(numbers: Collection[str], is_adni: bool) -> list[str]:
    """Which of a column's plain numbers are codes: they look like one, and lie apart from the rest."""
    suspects = {*filter(_ROUND.fullmatch, numbers), *filter(_SMALL.fullmatch, numbers)}
    if not suspects:
        return []
    rest = {float(number) for number in numbers if number not in suspects}
    # From the inside out, so that a true 99 among ages counts when 999 is judged.
    codes = []
    for number in sorted(suspects, key=lambda number: (abs(float(number)), number)):
        if is_missing(number) or _is_code(number, rest, is_adni):
            codes.append(number)
        else:
            rest.add(float(number))
    # Beside a true -2, a -1 is a value too.
    if any(map(_SMALL.fullmatch, suspects - set(codes))):
        return [code for code in codes if not _SMALL.fullmatch(code)]
    return codes


def _is_code(number: str, rest: set[float], is_adni: bool) -> bool:
    value, low, high = float(number), min(rest, default=0), max(rest, default=0)
    if value > 0:
        return len(rest) > 1 and value > _FAR * max(high, -low)
    if not _SMALL.fullmatch(number):
        return value < _FAR * low
    if is_adni and number in _ADNI:
        return low >= 0
    # -1 is also a class, or a change in a score.
    return len(rest) > 1 and low >= (0 if number == "-9" else _WELL_ABOVE_ZERO)
