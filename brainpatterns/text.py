"""Comparing users' text, and listing it in messages."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache

_INVISIBLE = dict.fromkeys(map(ord, "\0\ufeff\u200b\u200e\u200f\u2060"))
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}


def trim(text: str) -> str:
    return text.translate(_INVISIBLE).strip()


@lru_cache(maxsize=1 << 16)
def clean(text: str) -> str:
    """Text with its spaces and accents in one standard form."""
    return unicodedata.normalize("NFC", " ".join(trim(text).split()))


def caseless(text: str) -> str:
    """A key under which spellings that differ only in spaces, width or letter case are equal."""
    return clean(text).translate(_FULL_WIDTH).casefold()


def listing(items: Sequence[str], limit: int = 10) -> str:
    """Items for a message, cut short if there are many."""
    rest = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + rest
