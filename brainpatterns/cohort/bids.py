"""What a BIDS file name says, and which of a data set's images are the scans."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from brainpatterns import options
from brainpatterns.errors import InputError
from brainpatterns.io.reading import scan_id
from brainpatterns.text import caseless, listing

PARTICIPANTS = "participants.tsv"
_NAME = re.compile(r"sub-[a-z\d+]+(_[^_]+)+", re.IGNORECASE)
_SCAN_FOLDERS = ("anat", "pet", "spect")
_DATATYPES = (*_SCAN_FOLDERS, "func", "dwi", "fmap", "perf", "meg", "eeg", "ieeg", "mrs", "micr")
_USUAL_SUFFIXES = ("t1w", "pet", "spect")
_NOT_SCANS = ("mask", "defacemask", "dseg", "probseg", "xfm")
_WHICH_SCAN = ("sub", "ses", "run")


@dataclass(frozen=True)
class BidsName:
    """In sub-01_ses-2_trc-FDG_pet, the `kind` is trc-FDG_pet: all but the subject, session and run."""

    entities: dict[str, str]
    suffix: str
    kind: str

    @property
    def session(self) -> tuple[str, str]:
        return self.entities["sub"], self.entities.get("ses", "")

    @property
    def occasion(self) -> list[str]:
        """The words that tell one subject's scans apart."""
        return [f"{key}-{self.entities[key]}" for key in _WHICH_SCAN[1:] if key in self.entities]


@lru_cache(maxsize=1 << 18)
def _parse(file_name: str) -> BidsName | None:
    name = scan_id(file_name)
    if not _NAME.fullmatch(name):
        return None
    words = [(word, *word.partition("-")[::2]) for word in name.split("_")]
    entities = {key.lower(): label for _, key, label in words if label}
    suffix = "_".join(word for word, _, label in words if not label)
    kind = "_".join(word for word, key, _ in words if key.lower() not in _WHICH_SCAN)
    return BidsName(entities, suffix, kind)


def bids_name(scan: Path) -> BidsName | None:
    return _parse(scan.name)


def _named(scans: Sequence[Path]) -> dict[Path, BidsName]:
    return {scan: name for scan in scans if (name := bids_name(scan))}


def in_layout(scan: Path) -> bool:
    """Whether a file is named as BIDS asks, and lies in a folder such as sub-01/anat."""
    name = bids_name(scan)
    return bool(name and scan.parent.name in _DATATYPES and f"sub-{name.entities['sub']}" in scan.parts)


def is_data_set(folder: Path) -> bool:
    return (folder / "dataset_description.json").is_file() or (folder / PARTICIPANTS).is_file()


def are_repeats(scans: Sequence[Path]) -> bool:
    """Whether these are one subject's sessions or runs of the same kind of scan."""
    names = list(_named(scans).values())
    return (
        len({tuple(name.occasion) for name in names}) == len(scans)
        and len({name.entities["sub"] for name in names}) == 1
        and not _are_mixed(names)
    )


def choose_scans(images: Sequence[Path], suffix: str, folder: Path) -> tuple[list[Path], list[str]]:
    """The images of one kind, and a note if there are others. `suffix` has narrowed them down already."""
    names = _named(images)
    brains = {
        scan: name
        for scan, name in names.items()
        if scan.parent.name in _SCAN_FOLDERS and name.suffix not in _NOT_SCANS
    }
    usual = {scan: name for scan, name in brains.items() if caseless(name.suffix) in _USUAL_SUFFIXES}
    likely = usual or brains or names
    # Beside sub-01_T1w, sub-01_ce-gad_T1w is not what "T1w" means.
    plain = {scan for scan, name in likely.items() if caseless(name.kind) == caseless(suffix or name.suffix)}
    settled = {(likely[scan].session, likely[scan].suffix) for scan in plain}
    chosen = {
        s: name for s, name in likely.items() if s in plain or (name.session, name.suffix) not in settled
    }
    kinds = sorted({name.kind for name in chosen.values()})
    if _are_mixed(list(chosen.values())):
        raise InputError(
            f"{folder.name} holds several kinds of scan: {listing(kinds, 20)}. "
            f"Name the one to use ({options.SUFFIX})."
        )
    others = sorted({name.kind for scan, name in names.items() if scan not in chosen})
    note = f"The {listing(kinds)} scans in {folder.name} were used"
    note += f", not {listing(others)}. {options.SUFFIX} chooses others." if others else "."
    return list(chosen), [note] if others or len(kinds) > 1 or not usual else []


def _are_mixed(names: Sequence[BidsName]) -> bool:
    """Sites may name their acquisitions differently, but one session's scans must be of one kind."""
    kinds = defaultdict(set)
    for name in names:
        kinds[name.session].add(caseless(name.kind))
    # acq- named the tracer before trc- did.
    tracers = {
        caseless(name.entities.get("trc") or name.entities.get("acq", ""))
        for name in names
        if name.suffix == "pet"
    }
    return (
        len({caseless(name.suffix) for name in names}) > 1
        or len(tracers - {""}) > 1
        or any(len(own) > 1 for own in kinds.values())
    )
