"""Scanner formats that are recognised only to be refused by name."""

from pathlib import Path

from brainpatterns.errors import InputError
from brainpatterns.io.scan_files import first_bytes, with_partners

_INTERFILE_HEADERS = {".v": ".hv", ".i33": ".h33"}


def check_format(path: Path) -> None:
    """Refuse ECAT and Interfile. Neither states reliably which side is the patient's left."""
    headers = [*with_partners(path), path.with_name(f"{path.name}.hdr")]
    if ending := _INTERFILE_HEADERS.get(path.suffix.lower()):
        headers.append(path.with_suffix(ending))
    if first_bytes(path).startswith(b"MATRIX"):
        raise _not_read(path, "ECAT", "dcm2niix")
    if any(b"INTERFILE" in first_bytes(header)[:32].upper() for header in headers):
        raise _not_read(path, "Interfile", "(X)MedCon")


def _not_read(path: Path, kind: str, converter: str) -> InputError:
    return InputError(
        f"{path.name} is in the {kind} format, which is not read. Export the scan as DICOM, or convert it "
        f"to NIfTI with {converter} and check left and right in Slicer."
    )
