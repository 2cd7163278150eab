"""Tables that name an atlas's labels: MRIcron's, SPM's, FSL's and BIDS's, and Slicer colour tables."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from xml.etree import ElementTree

from brainpatterns.errors import InputError
from brainpatterns.imaging.scan_files import scan_id

_EXTENSIONS = (".nii.txt", ".txt", ".xml", ".ctbl", ".tsv", ".csv", "_ColorTable.ctbl", "_ColorTable.csv")
_WHOLE = re.compile(r"\+?[0-9]{1,10}([.,]0+)?")
_NUMBER = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+")
_NAME_HEADING = re.compile(r"((label|region|roi)[ _]?)?name", re.IGNORECASE)


def tables_beside(atlas: Path) -> list[Path]:
    """The files that are named after an atlas and may hold its names."""
    tables = (atlas.with_name(scan_id(atlas) + extension) for extension in _EXTENSIONS)
    return [table for table in tables if table.is_file()]


def read_names(path: Path, labels: Collection[int]) -> dict[int, str]:
    """The names that a table gives to `labels`. Of two numberings, the one that fits is used."""
    try:
        if path.suffix.lower() == ".xml":
            numberings = [_read_xml(path)]
        else:
            numberings = _read_text(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the name and the folder.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path.name} is not UTF-8 text. Save it again with the UTF-8 encoding.") from error
    except (ElementTree.ParseError, csv.Error) as error:
        raise InputError(f"{path.name} is damaged ({error}). Copy or export it again.") from error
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
    root = ElementTree.parse(path).getroot()
    # FSL counts a probabilistic atlas's volumes from 0, and its labelmap's values from 1.
    offset = root.findtext("header/type", "").lower().startswith("probabil")
    entries = (
        (label.findtext("index") or label.get("index", ""), label.findtext("name") or label.text or "")
        for label in root.iter("label")
    )
    return [(int(index) + offset, name.strip()) for index, name in entries if index.strip().isdecimal()]


def _read_text(text: str) -> list[list[tuple[int, str]]]:
    lines = [line for line in text.splitlines() if line.strip(" \t,;") and not line.lstrip().startswith("#")]
    rows = _split(lines)
    entries = [row for row in rows if any(map(_WHOLE.fullmatch, row)) and len(row) > 1]
    if not entries:
        return []
    width = max(map(len, entries))
    columns = list(zip(*(row + [""] * (width - len(row)) for row in entries), strict=True))
    numeric = [n for n, cells in enumerate(columns) if _mostly(_WHOLE, cells)]
    worded = [n for n, cells in enumerate(columns) if any(cells) and not _mostly(_NUMBER, cells)]
    if not worded:
        return []
    headed = [n for row in rows[:20] for n in worded if n < len(row) and _NAME_HEADING.fullmatch(row[n])]
    # SPM's table has an abbreviation before the name.
    names = columns[headed[0] if headed else max(worded[:2], key=lambda n: len("".join(set(columns[n]))))]
    # MRIcron's has a second numbering after it. More numbers than that are colours.
    return [
        [
            (int(float(label.replace(",", "."))), name)
            for label, name in zip(columns[n], names, strict=True)
            if _WHOLE.fullmatch(label)
        ]
        for n in (numeric if len(numeric) == 2 else numeric[:1])
    ]


def _mostly(pattern: re.Pattern[str], cells: Collection[str]) -> bool:
    return sum(bool(pattern.fullmatch(cell)) for cell in cells) > len(cells) / 2


def _split(lines: list[str]) -> list[list[str]]:
    for delimiter in "\t;,|":
        rows = [
            [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
            for line in lines
        ]
        if sum(len(row) > 1 and any(map(_WHOLE.fullmatch, row)) for row in rows) >= len(rows) / 2:
            return rows
    return _split_on_spaces(lines)


def _split_on_spaces(lines: list[str]) -> list[list[str]]:
    """Split into words, then rejoin those of a name that has spaces."""
    rows = [next(csv.reader([" ".join(line.split())], delimiter=" ")) for line in lines]
    numbered = [row for row in rows if _WHOLE.fullmatch(row[0])]
    if len(numbered) < len(rows) / 2 or not numbered:
        return rows
    tail = Counter(map(_trailing_numbers, numbered)).most_common(1)[0][0]
    joined = []
    for row in numbered:
        end = len(row) - min(tail, _trailing_numbers(row))
        start = next((n for n in range(1, end) if not _NUMBER.fullmatch(row[n])), end)
        joined.append([row[0], " ".join(row[start:end]), *row[end:]])
    return joined


def _trailing_numbers(row: list[str]) -> int:
    return next((n for n, word in enumerate(reversed(row)) if not _NUMBER.fullmatch(word)), 0)
