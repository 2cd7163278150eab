"""What a cell's text means: a missing value, a number, or words."""

import math
import re
from decimal import Decimal
from functools import lru_cache

from brainpatterns.text import caseless, clean

_MISSING = re.compile(
    r"|n/?a|n\.a\.?|<na>|nan|nat|null|\\n|missing|unknown|not (available|applicable)|[-–—]+|\?+|\."
    r"|#(n/a|nv|null!|div/0!|value!|ref!|num!|name\?)"
    # Other codes can be told from values only by the rest of their column.
    r"|[-−]9{4,}([.,]0+)?",
    re.IGNORECASE,
)
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(([0-9]+|[1-9][0-9]{{0,2}}([{group} '’][0-9]{{3}})+)([{mark}][0-9]*)?|[{mark}][0-9]+)"
        r"(e[-+]?[0-9]{1,2})?"
    )
    for mark, group in (".,", ",.")
}
_ALREADY_PLAIN = re.compile(r"(-?(?:[1-9][0-9]{0,14}|0(?=\.0*[1-9])))(?:(\.[0-9]{0,11}[1-9])0*|\.0+)?")


@lru_cache(maxsize=1 << 16)
def is_missing(text: str) -> bool:
    return bool(_MISSING.fullmatch(clean(text)))


@lru_cache(maxsize=1 << 16)
def plain_number(text: str, decimal_mark: str = ".") -> str | None:
    """A number rewritten as "38.5" or "1", or None if the text is not one under this decimal mark."""
    # Most of the millions of cells in a wide table take this short cut.
    if decimal_mark == "." and (plain := _ALREADY_PLAIN.fullmatch(text)):
        return plain[1] + (plain[2] or "")
    text = caseless(text).replace("−", "-")
    if len(text) > 60 or not _NUMBER[decimal_mark].fullmatch(text):
        return None
    digits = re.sub(rf"[^-+0-9e{decimal_mark}]", "", text).replace(",", ".")
    return format((Decimal(digits) + 0).normalize(), "f")


def to_number(text: str) -> float:
    """The value of a cell, or NaN."""
    return float(plain_number(text) or plain_number(text, ",") or math.nan)


def proved_mark(text: str) -> str | None:
    """The only decimal mark under which a cell is a number."""
    marks = [mark for mark in ".," if plain_number(text, mark)]
    return marks[0] if len(marks) == 1 else None
