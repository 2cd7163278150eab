"""The Python packages that the engine needs, and installing those that Slicer lacks."""

import importlib
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

from brainpatterns.errors import InputError
from brainpatterns.worker.context import Context
from brainpatterns.worker.site_packages import move_in

# The dependencies in pyproject.toml, which is not part of the installed extension. A test compares them.
REQUIRED = (
    "numpy>=2.0",
    "scipy>=1.13",
    "SimpleITK>=2.5",
    "pydicom>=2.4",
    "scikit-learn>=1.6",
    "joblib>=1.4",
    "threadpoolctl>=3.5",
    "nibabel>=5.3",
    "isal>=1.7",
    "python-calamine>=0.12",
    "matplotlib>=3.9",
    "jinja2>=3.1",
    "platformdirs>=4",
    "tqdm>=4.66",
    "filelock>=4.7",
)
# Slicer is built against its own copies of these.
_BUNDLED = ("numpy", "scipy", "SimpleITK")


def missing() -> list[str]:
    """The requirements that are not met, found without importing any of them."""
    from packaging.requirements import Requirement  # Slicer has it, but start-up need not wait for it.

    def is_met(requirement: Requirement) -> bool:
        try:
            return requirement.specifier.contains(metadata.version(requirement.name), prereleases=True)
        except metadata.PackageNotFoundError:
            return False

    return [text for text in REQUIRED if not is_met(Requirement(text))]


def install(context: Context) -> dict[str, str]:
    """pip writes metadata first, so if it were killed in place, half a package would look whole."""
    context.progress("Installing packages")
    site = Path(sysconfig.get_path("platlib"))
    staging = site / f".{uuid.uuid4().hex}.staging"  # On the same disk, so that moving in is only renaming.
    context.report({"leftover": (str(site), staging.name)})
    try:
        if releases := _resolved(context):
            with _writing_in(site):
                staging.mkdir()
            _pip(context, "--no-deps", "--target", str(staging / "new"), *releases)
            context.progress("Moving the packages in")
            with _writing_in(site):
                move_in(staging / "new", site, staging / "old")
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    importlib.invalidate_caches()
    return {"message": "The packages are installed."}


@contextmanager
def _writing_in(site: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"The packages could not be installed: {error.strerror}. Check that you may write in {site}."
        ) from error


def _resolved(context: Context) -> list[str]:
    """The releases that are lacking. With a target folder, pip would ignore what Slicer has."""
    if not (wanted := missing()):
        return []
    pins, report = context.folder / "constraints.txt", context.folder / "report.json"
    pins.write_text("".join(f"{name}=={metadata.version(name)}\n" for name in _BUNDLED))
    _pip(context, "--dry-run", "--report", str(report), "--constraint", str(pins), *wanted)
    return [
        "{name}=={version}".format_map(each["metadata"])
        for each in json.loads(report.read_bytes())["install"]
    ]


def _pip(context: Context, *arguments: str) -> None:
    options = ["--only-binary=:all:", "--no-input", "--disable-pip-version-check"]
    # pip downloads into the task's own folder, so that Cancel leaves nothing of it.
    environment = os.environ | {"TMPDIR": str(context.folder)}
    lines = []
    with subprocess.Popen(
        [sys.executable, "-m", "pip", "install", *options, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment,
        encoding="utf-8",
        errors="replace",
    ) as pip:
        for line in pip.stdout or ():
            lines.append(line.strip())
            if line.startswith(("Collecting", "Installing")):
                context.progress(" ".join(line.split()[:3]).partition(" (")[0].rstrip(":"))
    if pip.returncode:
        cause = next((line for line in reversed(lines) if line.startswith("ERROR")), " ".join(lines[-1:]))
        raise InputError(
            f"The packages could not be installed. {cause}\n"
            "Check the internet connection, and that you may write in Slicer's folder."
        )
