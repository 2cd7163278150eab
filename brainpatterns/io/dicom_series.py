"""Which DICOM files of a folder make up a scan."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom.dataset import FileDataset
from pydicom.filereader import read_partial
from pydicom.uid import UID

from brainpatterns.errors import InputError
from brainpatterns.io.checks import damaged, not_scalar
from brainpatterns.io.dicom_tags import FEWEST_SLICES, most_alike, number, numbers, parsing, values
from brainpatterns.io.scan_files import has_dicom_signature, is_dicom
from brainpatterns.text import listing

_COLUMNS_TAG = 0x00280011
_PROJECTIONS = {"TOMO", "GATED TOMO"}
_PLANAR = {"STATIC", "DYNAMIC", "GATED", "WHOLE BODY"}


@dataclass(frozen=True)
class Header:
    """The start of a file: enough to tell what it shows, and which scan it belongs to."""

    path: Path
    series: str
    patient: str
    instance: str
    modality: str
    description: str
    image_type: tuple[str, ...]
    size: tuple[int, int]
    count: int
    orientation: tuple[float, ...]
    is_enhanced: bool
    is_colour: bool
    is_cut_short: bool

    @property
    def is_whole_scan(self) -> bool:
        """An NM file holds all its slices and time points. Its series may hold other reconstructions."""
        return self.modality == "NM" and self.count > 1

    @property
    def scan(self) -> tuple[str, ...]:
        return self.series, self.patient, self.instance if self.is_whole_scan else ""

    @property
    def may_be_placed(self) -> bool:
        """Only a classic file gives its orientation this early."""
        return any(self.orientation) or self.count > 1 or self.is_enhanced

    @property
    def is_picture(self) -> bool:
        """Whether it is a localizer or a screenshot."""
        return self.is_colour or "LOCALIZER" in self.image_type

    @property
    def is_unreconstructed(self) -> bool:
        is_slice = self.count == 1 and any(self.orientation)
        return (
            self.modality == "NM"
            and not is_slice
            and bool((_PROJECTIONS | _PLANAR) & set(self.image_type[2:3]))
        )


def find_series(path: Path) -> list[Header]:
    """The files of the one scan in a folder, or of the scan that a file belongs to."""
    chosen = _only_scan(path) if path.is_dir() else _scan_of(path)
    chosen = _without_pictures(chosen)
    _check_kind(chosen[0], path.absolute().name)
    return chosen


def _scan_of(file: Path) -> list[Header]:
    named = _read_header(file)
    if not all(named.size):
        raise _cut_short(file) if named.is_cut_short else _no_image(file)
    if named.is_whole_scan:
        return [named]
    return [header for header in _images_in(file.parent, named.series) if header.scan == named.scan] or [
        named
    ]


def _images_in(folder: Path, series: str | None = None) -> list[Header]:
    """The folder's images. None may be cut short, unless it is known not to be of the wanted series."""
    with parsing(folder):
        files = sorted(file for file in folder.iterdir() if file.is_file() and is_dicom(file))
    headers = []
    for file in files:
        try:
            headers.append(_read_header(file))
        except InputError as error:
            # A file that is DICOM in name only does no harm.
            if has_dicom_signature(file) or isinstance(error.__cause__, OSError):
                raise
    for header in headers:
        # If it is the first or last slice, no gap would give it away.
        if header.is_cut_short and (series is None or header.series in ("", series)):
            raise _cut_short(header.path)
    return [header for header in headers if all(header.size)]


def _read_header(path: Path) -> Header:
    with parsing(path), path.open("rb") as stream:
        tags = read_partial(stream, lambda tag, *_: tag > _COLUMNS_TAG, force=True)
        size = (int(number([tags], "Columns")), int(number([tags], "Rows")))
        orientation = numbers([tags], "ImageOrientationPatient", 6)
        return Header(
            path=path,
            series=str(tags.get("SeriesInstanceUID") or ""),
            patient=str(tags.get("PatientID") or ""),
            instance=str(tags.get("SOPInstanceUID") or path.name),
            modality=str(tags.get("Modality") or ""),
            description=str(tags.get("SeriesDescription") or ""),
            image_type=tuple(str(word).strip().upper() for word in values(tags, "ImageType")),
            size=size,
            count=int(number([tags], "NumberOfFrames")) or 1,
            orientation=tuple(np.zeros(6) if orientation is None else orientation),
            is_enhanced="Enhanced" in _storage_class(tags),
            is_colour=number([tags], "SamplesPerPixel") > 1
            or (
                tags.get("PhotometricInterpretation") == "PALETTE COLOR" and tags.get("Modality") != "NM"
            ),  # There the palette only tints the counts.
            is_cut_short=not all(size) and has_dicom_signature(path) and _should_be_image(tags),
        )


def _storage_class(tags: FileDataset) -> str:
    return UID(tags.file_meta.get("MediaStorageSOPClassUID") or tags.get("SOPClassUID") or "").name


def _should_be_image(tags: FileDataset) -> bool:
    """Reports and protocols lie beside the images, and rightly have no pixels."""
    return len(tags) == 0 or "Image Storage" in _storage_class(tags)


def _only_scan(folder: Path) -> list[Header]:
    scans = defaultdict(list)
    for header in _images_in(folder):
        scans[header.scan].append(header)
    if not scans:
        raise _no_image(folder)
    volumes = [scan for scan in scans.values() if _is_volume(_without_pictures(scan))]
    # Raw counts give way to their reconstruction only. The CT beside them is not what was meant.
    if any(scan[0].modality == "NM" and not scan[0].is_unreconstructed for scan in volumes):
        volumes = [scan for scan in volumes if not scan[0].is_unreconstructed]
    found = volumes or list(scans.values())
    if len(found) > 1:
        raise InputError(
            f"{folder} holds {len(found)} DICOM series: {listing([_label(scan) for scan in found])}. "
            "Name one file of the series you want, or give it a folder of its own."
        )
    return found[0]


def _without_pictures(scan: list[Header]) -> list[Header]:
    """A series less its localizers, screenshots and summary pages, unless that is all it has."""
    scan = [header for header in scan if not header.is_picture] or scan
    slices = [header for header in scan if header.may_be_placed]
    return slices if sum(header.count for header in slices) > len(scan) - len(slices) else scan


def _is_volume(scan: list[Header]) -> bool:
    """Localizers have few slices, or as many in each of three directions."""
    main = most_alike(scan, [(*header.size, *header.orientation) for header in scan])
    slices = sum(header.count for header in main)
    return not scan[0].is_picture and slices >= FEWEST_SLICES and 2 * len(main) >= len(scan)


def _label(scan: list[Header]) -> str:
    first = scan[0]
    what = " ".join(filter(None, [first.modality, first.description]))
    return f"{first.path.name} ({what or 'unnamed'}, {sum(header.count for header in scan)} images)"


def _check_kind(header: Header, name: str) -> None:
    if header.is_colour:
        raise not_scalar(name)
    if "MOSAIC" in header.image_type:
        raise InputError(f"{name} is a Siemens mosaic, with its slices tiled. Convert it with dcm2niix.")
    if header.is_unreconstructed:
        kind = header.image_type[2]
        what = "raw projections" if kind in _PROJECTIONS else "planar images"
        raise InputError(
            f"{name} holds {what} ({kind}), not slices. Export the reconstructed SPECT (RECON TOMO)."
        )


def _cut_short(path: Path) -> InputError:
    return damaged(str(path), "its header is cut short")


def _no_image(path: Path) -> InputError:
    return InputError(
        f"{path} holds no DICOM image: only a report or the like, or something truncated or damaged. "
        "Name the scan's own folder or file, or export it again."
    )
