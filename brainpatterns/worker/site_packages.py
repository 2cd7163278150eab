"""Moving unpacked packages into Python's own folder, so that none ever looks installed before it is whole."""

import uuid
from importlib import metadata
from pathlib import Path


def move_in(new: Path, site: Path, trash: Path) -> None:
    """An old version's metadata leaves first and a new one's arrives last. Another try mends any stop."""
    trash.mkdir()
    arriving = list(metadata.distributions(path=[str(new)]))
    for package in arriving:
        for old in list(metadata.distributions(name=package.name, path=[str(site)])):
            files = _files(old)
            for name in [*filter(_is_metadata, {file.parts[0] for file in files}), *map(str, files)]:
                _discard(site / name, trash)
    for name in sorted({file.parts[0] for package in arriving for file in _files(package)}, key=_is_metadata):
        _merge(new / name, site / name, trash)


def _files(package: metadata.Distribution) -> list[metadata.PackagePath]:
    """Without its commands and manual pages, which lie outside the folder and which nothing here uses."""
    return [file for file in package.files or () if file.parts[0] != ".." and not file.is_absolute()]


def _is_metadata(name: str) -> bool:
    return name.endswith(".dist-info")


def _merge(source: Path, target: Path, trash: Path) -> None:
    if source.is_dir() and target.is_dir():  # Packages can share a folder.
        for each in list(source.iterdir()):
            _merge(each, target / each.name, trash)
    elif source.exists():
        _discard(target, trash)
        source.rename(target)


def _discard(path: Path, trash: Path) -> None:
    """Windows lets a library that is in use be renamed, but not deleted."""
    if path.exists():
        path.rename(trash / uuid.uuid4().hex)
