"""Tables that name an atlas's labels: MRIcron's, SPM's, FSL's and BIDS's, and Slicer colour tables."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from itertools import zip_longest
from pathlib import Path
from xml.etree import ElementTree

from brainpatterns.cohort.cells import plain_number
from brainpatterns.cohort.delimited import Rows, reading_table, split_rows, split_table
from brainpatterns.errors import InputError
from brainpatterns.io.scan_files import scan_id

_EXTENSIONS = (".nii.txt", ".txt", ".xml", ".ctbl", ".tsv", ".csv", "_ColorTable.ctbl", "_ColorTable.csv")
_LABEL_HEADING = re.compile(r"label[ _]?value|index|id|label|value|number", re.IGNORECASE)
_NAME_HEADING = re.compile(r"((label|region|roi)[ _]?)?name", re.IGNORECASE)


def tables_beside(atlas: Path) -> list[Path]:
    """The files that are named after an atlas and may hold its names."""
    tables = (atlas.with_name(scan_id(atlas) + extension) for extension in _EXTENSIONS)
    return [table for table in tables if table.is_file()]


def read_names(path: Path, labels: Collection[int]) -> dict[int, str]:
    """The names that a table gives to `labels`. Of two numberings, the one that fits is used."""
    with reading_table(path):
        if path.suffix.lower() == ".xml":
            numberings = [_read_xml(path)]
        else:
            numberings = _read_text(path.read_text(encoding="utf-8-sig"), path.name)
    fitting = [[(label, name) for label, name in pairs if label in labels and name] for pairs in numberings]
    pairs = max(fitting, key=lambda pairs: len(dict(pairs)), default=[])
    names = dict(pairs)
    if not names:
        raise InputError(
            f"{path.name} names none of the atlas's labels ({min(labels)} to {max(labels)}). "
            "Use this atlas's own table, with a label number and a name on each line."
        )
    for label, name in pairs:
        if name != names[label]:
            raise InputError(f"{path.name} calls label {label} both {name} and {names[label]}. Remove one.")
    return names


def _read_xml(path: Path) -> list[tuple[int, str]]:
    try:
        root = ElementTree.parse(path).getroot()
    except ElementTree.ParseError as error:
        raise InputError(f"{path.name} is damaged ({error}). Copy or export it again.") from error
    # FSL counts a probabilistic atlas's volumes from 0, and its labelmap's values from 1.
    offset = root.findtext("header/type", "").lower().startswith("probabil")
    entries = (
        (label.findtext("index") or label.get("index", ""), label.findtext("name") or label.text or "")
        for label in root.iter("label")
    )
    return [(int(index) + offset, name.strip()) for index, name in entries if index.strip().isdecimal()]


def _read_text(text: str, file: str) -> list[list[tuple[int, str]]]:
    text = re.sub(r"(?m)^[ \t]*#.*", "", text)
    rows = list(split_table(text, file, _fit)[0].values())
    if sum(map(_is_entry, rows)) < len(rows) / 2:
        rows = _split_on_spaces(text)
    entries = [row for row in rows if _is_entry(row)]
    if not entries:
        return []
    columns = list(zip_longest(*entries, fillvalue=""))
    numeric = [n for n, cells in enumerate(columns) if _mostly(_is_label, cells)]
    worded = [n for n, cells in enumerate(columns) if any(cells) and n not in numeric]
    worded = [n for n in worded if not _mostly(_numbers, columns[n])]
    if not worded:
        return []
    headings = [row for row in rows[:20] if not _is_entry(row)]
    # Without headings: SPM's table has an abbreviation before the name, and MRIcron's a second
    # numbering after it. More numbers than that are colours.
    worded = _headed(_NAME_HEADING, headings, worded) or worded[:2]
    numeric = _headed(_LABEL_HEADING, headings, numeric) or (numeric if len(numeric) == 2 else numeric[:1])
    names = max((columns[n] for n in worded), key=lambda cells: len("".join(set(cells))))
    return [
        [(label, name) for label, name in zip(map(_label, columns[n]), names, strict=True) if label]
        for n in numeric
    ]


def _numbers(cell: str) -> list[float]:
    return [float(number) for mark in ".," if (number := plain_number(cell, mark))]


def _label(cell: str) -> int | None:
    """A whole number, however a spreadsheet has written it: 2,001 is 2001, and 2,000 is 2."""
    return min((int(number) for number in _numbers(cell) if number.is_integer()), default=None)


def _is_label(cell: str) -> bool:
    return _label(cell) is not None


def _is_entry(row: list[str]) -> bool:
    return len(row) > 1 and any(map(_is_label, row))


def _mostly(test: Callable[[str], object], cells: Collection[str]) -> bool:
    return sum(bool(test(cell)) for cell in cells) > len(cells) / 2


def _headed(heading: re.Pattern[str], rows: list[list[str]], columns: list[int]) -> list[int]:
    return [n for row in rows for n in columns if n < len(row) and heading.fullmatch(row[n])]


def _fit(rows: Rows) -> tuple[int, int]:
    """A decimal comma also splits rows into entries, but leaves the true separator in their cells."""
    unsplit = sum(bool(re.search("[;\t|]", cell)) for row in rows.values() for cell in row)
    return sum(map(_is_entry, rows.values())), -unsplit


def _split_on_spaces(text: str) -> list[list[str]]:
    """Split into words, then rejoin those of a name that has spaces."""
    lines = (" ".join(line.split()) for line in text.splitlines() if line.strip(" \t,;"))
    rows = [row for line in lines for row in split_rows(line, " ").values()]
    numbered = [row for row in rows if _is_label(row[0])]
    if len(numbered) < len(rows) / 2 or not numbered:
        return rows
    tail = Counter(map(_trailing_numbers, numbered)).most_common(1)[0][0]
    joined = []
    for row in numbered:
        end = len(row) - min(tail, _trailing_numbers(row))
        start = next((n for n in range(1, end) if not _numbers(row[n])), end)
        joined.append([row[0], " ".join(row[start:end]), *row[end:]])
    return joined


def _trailing_numbers(row: list[str]) -> int:
    return next((n for n, word in enumerate(reversed(row)) if not _numbers(word)), 0)
