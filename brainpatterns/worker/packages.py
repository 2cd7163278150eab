"""The Python packages that the engine needs, and installing those that Slicer lacks."""

import importlib
import os
import subprocess
import sys
from importlib import metadata

from brainpatterns.errors import InputError
from brainpatterns.worker.context import Context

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
    context.progress("Installing packages")
    pins = context.folder / "constraints.txt"
    pins.write_text("".join(f"{name}=={metadata.version(name)}\n" for name in _BUNDLED))
    options = ["--only-binary=:all:", "--no-input", "--disable-pip-version-check", "--constraint", str(pins)]
    # pip unpacks into the task's own folder, so that Cancel leaves nothing of it.
    environment = os.environ | {"TMPDIR": str(context.folder)}
    lines = []
    with subprocess.Popen(
        [sys.executable, "-m", "pip", "install", *options, *missing()],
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
    importlib.invalidate_caches()
    if pip.returncode:
        cause = next((line for line in reversed(lines) if line.startswith("ERROR")), " ".join(lines[-1:]))
        raise InputError(
            f"The packages could not be installed. {cause}\n"
            "Check the internet connection, and that you may write in Slicer's folder."
        )
    return {"message": "The packages are installed."}
