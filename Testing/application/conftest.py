"""Running scenarios in the real application, with the built archive installed in a profile of their own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
# Slicer may keep its settings beside the program, where no environment variable moves them.
ISOLATED = ("--no-splash", "--ignore-slicerrc", "--disable-settings")


class Outcome:
    """What each step of a scenario returned. Asking for a step that failed fails the test."""

    def __init__(self, folder, process):
        self.folder, self.status, self.output = folder, process.returncode, process.stdout
        assert (folder / "outcome.json").exists(), self.output
        self._steps = json.loads((folder / "outcome.json").read_text())

    def __getitem__(self, step):
        assert step in self._steps, f"Slicer ended before {step}:\n{self.output}"
        assert "failure" not in self._steps[step], self._steps[step]["failure"]
        return self._steps[step]["value"]


@pytest.fixture(scope="session")
def executable():
    if not (found := os.environ.get("SLICER_EXECUTABLE") or shutil.which("Slicer")):
        pytest.skip("3D Slicer was not found: put it on PATH, or set SLICER_EXECUTABLE")
    return found


@pytest.fixture(scope="session")
def display(executable):
    """The environment that gives Slicer a screen."""
    if sys.platform != "linux" or os.environ.get("DISPLAY"):
        yield {}
        return
    if not shutil.which("Xvfb"):
        pytest.skip("Slicer needs a display, or Xvfb")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1366x768x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        yield {"DISPLAY": f":{server.stdout.readline().strip()}"}
        server.terminate()


@pytest.fixture(scope="session")
def launch(executable, display, tmp_path_factory):
    profile = tmp_path_factory.mktemp("profile")

    def launch(scenario, *options, **variables):
        folder = tmp_path_factory.mktemp(scenario)
        (folder / "tmp").mkdir()
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        environment |= {f"XDG_{kind}_HOME": str(profile / kind) for kind in ("CONFIG", "CACHE", "DATA")}
        environment |= display | variables | {"SCENARIO_FOLDER": str(folder), "TMPDIR": str(folder / "tmp")}
        # A copy, so that nothing leads Slicer to the checkout.
        scripts = shutil.copytree(HERE / "scenarios", folder / "scenarios")
        code = f"import sys; sys.path.append({str(scripts)!r}); import {scenario}"
        process = subprocess.run(
            [executable, *ISOLATED, *options, "--python-code", code],
            env=environment,
            cwd=folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=600,
        )
        return Outcome(folder, process)

    return launch


@pytest.fixture(scope="session")
def installation(launch, tmp_path_factory):
    out = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, HERE.parents[1] / "Packaging/build_archive.py", "--out", out], check=True)
    return launch("installing", ARCHIVE=str(next(out.glob("*.zip"))))


@pytest.fixture(scope="session")
def restart(launch, installation):
    """Runs a scenario in Slicer with the extension installed."""
    installation["install"]
    return lambda scenario, *options: launch(scenario, "--keep-temporary-settings", *options)
