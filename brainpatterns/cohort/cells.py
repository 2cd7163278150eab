"""What a cell's text means: a missing value, a number, or words."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache

from brainpatterns.text import caseless, clean

_MISSING = re.compile(
    r"|n/?a|n\.a\.?|<na>|nan|nat|null|\\n|missing|unknown|not (available|applicable)|[-–—]+|\?+|\."
    r"|#(n/a|nv|null!|div/0!|value!|ref!|num!|name\?)",
    re.IGNORECASE,
)
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(([0-9]+|[1-9][0-9]{{0,2}}([{group} '’][0-9]{{3}})+)([{mark}][0-9]*)?|[{mark}][0-9]+)"
        r"(e[-+]?[0-9]{1,2})?"
    )
    for mark, group in (".,", ",.")
}


def is_missing(text: str) -> bool:
    return bool(_MISSING.fullmatch(clean(text)))


@lru_cache(maxsize=1 << 16)
def plain_number(text: str, decimal_mark: str = ".") -> str | None:
    """A number rewritten as "38.5" or "1", or None if the text is not one under this decimal mark."""
    text = caseless(text).replace("−", "-")
    if len(text) > 60 or not _NUMBER[decimal_mark].fullmatch(text):
        return None
    digits = re.sub(rf"[^-+0-9e{decimal_mark}]", "", text).replace(",", ".")
    return format((Decimal(digits) + 0).normalize(), "f")


def to_number(text: str) -> float:
    """The value of a cell, or NaN."""
    return float(plain_number(text) or plain_number(text, ",") or math.nan)


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cell proves: "38,5" proves a comma, and "1,234" nothing."""
    readings = ([mark for mark in ".," if plain_number(cell, mark)] for cell in set(cells))
    return {marks[0] for marks in readings if len(marks) == 1}
