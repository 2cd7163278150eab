"""Getting the AAL atlas from its makers, and keeping it. Its licence keeps it out of the package."""

import io
import tarfile
import tempfile
import zlib
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from urllib.request import urlopen

from brainpatterns.atlas import aal
from brainpatterns.atlas.atlas import Atlas, read_atlas
from brainpatterns.errors import InputError
from brainpatterns.io.builtin import aal_address, aal_file
from brainpatterns.io.writing import write_volume
from brainpatterns.progress import Progress, silent

_LABELMAPS = ("AAL.nii", "ROI_MNI_V4.nii")  # the archive has it under both names
_LARGEST_BYTES = 50_000_000
_PATIENCE_SECONDS = 20
_STEP_BYTES = 2**16


def get_aal(file: str | Path | None = None, *, progress: Progress = silent) -> Atlas:
    """Download AAL from its makers, check that it is AAL, and keep it as "builtin:aal".

    Calling this is your consent to the download. `file` is their archive or its labelmap, to keep instead.

    Examples
    --------
    >>> api.get_aal(demo.atlas)
    Traceback (most recent call last):
    brainpatterns.errors.InputError: atlas.nii.gz is not the AAL atlas of 116 regions, so it was not kept.
    """
    if file is None:
        atlas = _from_archive(_downloaded(aal_address(), progress), f"What {aal_address()} sent")
    elif Path(file).is_file() and tarfile.is_tarfile(file):
        with Path(file).open("rb") as stream:
            atlas = _from_archive(stream.read(_LARGEST_BYTES), Path(file).name)
    else:
        atlas = _checked(Path(file), Path(file).name)
    write_volume(atlas.labels, aal_file())
    return read_atlas(aal_file())


def _downloaded(address: str, progress: Progress) -> bytes:
    content = bytearray()
    try:
        with urlopen(address, timeout=_PATIENCE_SECONDS) as reply:
            while part := reply.read1(_STEP_BYTES):
                content += part
                if len(content) > _LARGEST_BYTES:
                    raise ValueError("it is far larger than AAL")
                progress("Downloading AAL", 0, 1)
    except (OSError, ValueError, HTTPException) as error:
        cause = getattr(error, "reason", error)
        raise InputError(f"AAL could not be downloaded ({cause}). {_by_hand()}") from error
    return bytes(content)


def _by_hand() -> str:
    return (
        f"On any computer that is online, save {aal_address()} with a browser. Then press “Get AAL” and "
        "choose that file, or run: brainpatterns get-aal FILE"
    )


def _from_archive(content: bytes, name: str) -> Atlas:
    """Only the labelmap is unpacked, and under a name of ours."""
    with tempfile.TemporaryDirectory() as folder:
        labelmap = Path(folder) / _LABELMAPS[0]
        try:
            with tarfile.open(fileobj=io.BytesIO(content)) as archive:
                members = (each for each in archive if PurePosixPath(each.name).name in _LABELMAPS)
                stream = archive.extractfile(next(each for each in members if each.isfile()))
                assert stream is not None
                labelmap.write_bytes(stream.read(_LARGEST_BYTES))
        except (tarfile.TarError, zlib.error, EOFError, OSError, StopIteration) as error:
            raise InputError(f"{name} is not the whole archive of AAL. {_by_hand()}") from error
        return _checked(labelmap, name)


def _checked(labelmap: Path, name: str) -> Atlas:
    atlas = read_atlas(labelmap)
    if atlas.scheme != aal.AAL.scheme or len(atlas.names) != len(aal.AAL.names):
        raise InputError(f"{name} is not the AAL atlas of {len(aal.AAL.names)} regions, so it was not kept.")
    return atlas
