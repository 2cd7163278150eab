"""Which files make up a scan, and what the scan is called."""

import re
from pathlib import Path

_EXTENSIONS = re.compile(
    r"(?<=.)(\.(nii|hdr|img|mgh|mnc)(\.gz)?|(\.seg)?\.nrrd|\.(mgz|nhdr|mha|mhd|dcm|ima|key))+$", re.IGNORECASE
)
_PAIR = re.compile(r"(.+)\.(?:hdr|img)(?:\.gz)?", re.IGNORECASE)
_PAIR_ENDINGS = (".hdr", ".hdr.gz", ".img", ".img.gz", ".mat")


def scan_id(path: str | Path) -> str:
    """The name of a scan without its image or `.key` extensions."""
    return _EXTENSIONS.sub("", Path(path).absolute().name)


def is_scan(path: str | Path) -> bool:
    """Whether `path` is an image, a DICOM folder or a `.key` file."""
    path = Path(path)
    if path.is_dir():
        return is_dicom(path)
    return bool(_EXTENSIONS.search(path.name)) or is_dicom(path)


def is_dicom(path: Path) -> bool:
    """Whether `path` is a DICOM file, or a folder directly holding one."""
    try:
        return any(_is_dicom_file(file) for file in (path.iterdir() if path.is_dir() else [path]))
    except OSError:
        return False


def is_nrrd(path: Path) -> bool:
    return path.suffix.lower() in (".nrrd", ".nhdr")


def is_metaimage(path: Path) -> bool:
    return path.suffix.lower() in (".mha", ".mhd")


def with_partners(path: Path) -> list[Path]:
    """A file, or all the files of its .hdr and .img pair."""
    if pair := _PAIR.fullmatch(path.name):
        endings = map(str.upper, _PAIR_ENDINGS) if path.suffix.isupper() else _PAIR_ENDINGS
        files = (path.with_name(pair[1] + ending) for ending in endings)
        return [file for file in files if file.exists()] or [path]
    return [path]


def has_dicom_signature(path: Path) -> bool:
    """Whether a file starts as DICOM does. Its name says little: GE's end in .img, others in a number."""
    start = first_bytes(path)
    # Old exports have no preamble: they start with a tag of group 2 or 8, and soon give a standard UID.
    return start[128:132] == b"DICM" or (start[:2] in (b"\2\0", b"\x08\0") and b"1.2.840.10008." in start)


def first_bytes(path: Path) -> bytes:
    """Enough of a file to tell its format. If it cannot be opened, its reader will say why."""
    try:
        with path.open("rb") as stream:
            return stream.read(512)
    except OSError:
        return b""


def _is_dicom_file(path: Path) -> bool:
    if path.name.startswith(".") or path.name.upper() == "DICOMDIR" or not path.is_file():
        return False
    return path.suffix.lower() in (".dcm", ".ima") or has_dicom_signature(path)
