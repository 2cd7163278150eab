"""Writing users' text into CSV files and file names, where it must stay mere text."""

import csv
import io
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from brainpatterns.io.atomic import replacing
from brainpatterns.text import caseless

_FORMULA = re.compile(r"\s*[-=+@＝＋－＠]|[\t\r]")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_UNSAFE = re.compile(r'[<>:"/\\|?*\x00-\x1f\x7f\ud800-\udfff]|^[. ]|[. ]$')
_RESERVED = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|$)", re.IGNORECASE)
# File systems allow 255 bytes, and callers add endings.
_MAX_STEM_BYTES = 200


def write_csv(path: str | Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write UTF-8 CSV atomically. Text that a spreadsheet would run gets a leading apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, header))
    writer.writerows(map(_cell, row) for row in rows)
    with replacing(path) as stream:
        # Without the byte-order mark, Excel shows Müller as MÃ¼ller. Plain scripts would trip over it.
        stream.write(text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig", "replace"))


def _cell(value: object) -> str:
    if isinstance(value, float | np.floating):
        return "" if math.isnan(value) else str(value)
    text = "" if value is None else str(value)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def file_stems(ids: Sequence[str]) -> list[str]:
    """A file-name stem for each ID that is safe on every system, and unique whatever the letter case."""
    stems = [_safe_stem(id_) for id_ in ids]
    # An ID that is fine as it is has first claim on its name.
    order = sorted(range(len(ids)), key=lambda n: stems[n] != ids[n])
    unique = dict(zip(order, make_unique([stems[n] for n in order]), strict=True))
    return [unique[n] for n in range(len(ids))]


def _safe_stem(id_: str) -> str:
    stem = _UNSAFE.sub("_", id_.encode(errors="replace")[:_MAX_STEM_BYTES].decode(errors="ignore"))
    return f"_{stem}" if not stem or _RESERVED.match(stem) else stem


def make_unique(names: Sequence[str]) -> list[str]:
    """Add _2, _3 and so on to the names that repeat an earlier one, ignoring letter case."""
    taken = set(map(caseless, names))
    counts: Counter[str] = Counter()
    unique = []
    for name in names:
        key = caseless(name)
        counts[key] += 1
        if counts[key] > 1:
            while caseless(f"{name}_{counts[key]}") in taken:
                counts[key] += 1
            name = f"{name}_{counts[key]}"
            taken.add(caseless(name))
        unique.append(name)
    return unique


def write_table(path: str | Path, table: Mapping[str, Sequence[object]]) -> None:
    """Write equally long columns as CSV."""
    write_csv(path, list(table), zip(*table.values(), strict=True))


def write_json(path: str | Path, content: object) -> None:
    with replacing(path) as stream:
        stream.write(json.dumps(content, indent=2, allow_nan=False).encode())
