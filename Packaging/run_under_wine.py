"""Run the engine's quick tests and the demo on Windows Python, under wine.

It needs Linux on x86-64, with wine and micromamba on PATH.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# What Slicer 5.10 bundles, which is the oldest that the engine must run on.
PYTHON = "3.12"
BUNDLED = ("numpy==2.0.2", "scipy==1.13.1", "SimpleITK==2.5.2", "pydicom==2.4.4")
# pip judges markers by this system, so it misses colorama. Later hypothesis is partly in Rust.
FOR_TESTS = ("colorama", "distributed", "hypothesis<6.140", "openpyxl", "psutil", "pytest", "xlwt")
QUICK_TESTS = (
    "atlas",
    "cohort",
    "formats",
    "geometry",
    "hmax",
    "io",
    "keypoints/test_keyfile.py",
    "parallel",
)
# Wine 8 cannot load the reader of workbooks, which is in Rust. Dask waits for ever for the coarse ticks
# of the Windows clock, which wine's does not have.
RUNNABLE = "not (workbook or merged_cells or xlsx or cluster)"
WINE_SETTINGS = {
    # Python gets Microsoft's C runtime, which comes with it. Wine's own programs keep wine's.
    "WINEDLLOVERRIDES": "ucrtbase,msvcp140,vcruntime140,vcruntime140_1=n,b",
    "WINEDEBUG": "-all",
    "LANG": "C.UTF-8",
    "LC_ALL": "C.UTF-8",
}


def run(home: Path, *command: str | Path, folder: Path = ROOT) -> None:
    """Show a command's output as it comes. Under wine, Python starts only with pipes for its streams."""
    print("+", *command, flush=True)
    own = {"WINEPREFIX": str(home / "prefix"), "PYTHONPATH": f"Z:{ROOT}", "PYTHONUNBUFFERED": "1"}
    environment = os.environ | WINE_SETTINGS | own if command[0] == "wine" else None
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, cwd=folder, env=environment, bufsize=0
    ) as process:
        assert process.stdout
        while output := process.stdout.read(4096):
            sys.stdout.buffer.write(output)
            sys.stdout.flush()
    if process.returncode:
        sys.exit(f"That command failed, with status {process.returncode}.")


def set_up(home: Path) -> None:
    """Install Windows Python and the packages in `home`, unless an earlier run installed the same."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    packages = [*BUNDLED, *project["dependencies"], *FOR_TESTS]
    python, record, wanted = home / "python", home / "installed.txt", "\n".join([PYTHON, *packages])
    if record.exists() and record.read_text(encoding="utf-8") == wanted:
        return
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir(parents=True)
    site = python / "Lib" / "site-packages"
    create = f"create --quiet --yes --platform win-64 --channel conda-forge python={PYTHON}".split()
    run(home, "micromamba", *create, "--prefix", python)
    install = (
        f"install --quiet --no-compile --only-binary :all: --platform win_amd64 --python-version {PYTHON}"
    )
    run(home, sys.executable, "-m", "pip", *install.split(), "--target", site, *packages)
    # Wine 8 lacks what these two call, and Python does without either.
    (python / "DLLs" / "_wmi.pyd").unlink()
    (site / "sitecustomize.py").write_text("import _winapi\n\ndel _winapi.CopyFile2\n", encoding="utf-8")
    run(home, "wine", "winecfg", "-v", "win10")
    record.write_text(wanted, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tests", nargs="*", metavar="TEST", help="run only these files or folders of tests")
    tests = parser.parse_args().tests
    for program in ("wine", "micromamba"):
        if not shutil.which(program):
            sys.exit(f"{program} is not on PATH. Install it, and run this again.")
    home = ROOT / "build" / "wine"
    set_up(home)
    python = ("wine", home / "python" / "python.exe", "-m")
    chosen = tests or [f"Testing/{name}" for name in QUICK_TESTS]
    run(home, *python, "pytest", "-q", "-k", RUNNABLE, *chosen)
    if not tests:
        with tempfile.TemporaryDirectory() as folder:
            run(home, *python, "brainpatterns", "demo", "--no-cache", "--out", "Müller", folder=Path(folder))
        print("The quick tests and the demo passed on Windows Python.")


if __name__ == "__main__":
    main()
