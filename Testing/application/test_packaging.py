"""What is shipped. These tests need no Slicer."""

import json
import runpy
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

from brainpatterns.ui.controls import CONTROLS
from brainpatterns.worker.packages import REQUIRED

ROOT = Path(__file__).parents[2]
PACKAGING = runpy.run_path(str(ROOT / "Packaging/build_archive.py"))
SOURCES = [
    file
    for folder in ("brainpatterns", "BrainHMAX", "KeypointKDE")
    for file in (ROOT / folder).rglob("[!.]*")
    if file.is_file() and file.suffix != ".pyc" and file.name not in ("CMakeLists.txt", "py.typed")
]


def test_the_panels_install_the_engines_dependencies():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert list(REQUIRED) == project["dependencies"]


def test_every_source_file_is_shipped_under_a_name_of_its_own():
    assert sorted(PACKAGING["shipped_files"](PACKAGING["read_settings"]()).values()) == sorted(SOURCES)


@pytest.mark.parametrize("home", ["", "Slicer.app/Contents/Extensions-123/BrainPatterns/"])
@pytest.mark.parametrize("version", ["5.10", "5.12"])
def test_one_archive_serves_each_version_and_system(tmp_path, home, version):
    path = PACKAGING["build"](tmp_path, [123])
    with zipfile.ZipFile(path) as archive:
        names = {name.removeprefix(f"{path.stem}/{home}") for name in archive.namelist()}
    assert f"share/Slicer-{version}/BrainPatterns.s4ext" in names
    assert f"lib/Slicer-{version}/qt-scripted-modules/brainpatterns/api.py" in names
    assert {"$schema", "category", "scm_url"} <= json.loads(
        (tmp_path / "BrainPatterns.json").read_text()
    ).keys()


@pytest.fixture
def checkout(tmp_path):
    for folder in ("Packaging", "Resources", "brainpatterns"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("CMakeLists.txt", "LICENSE.txt"):
        shutil.copy(ROOT / name, tmp_path)
    return tmp_path


def set_address(checkout, address):
    command = [sys.executable, checkout / "Packaging/set_address.py", address]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_address_is_written_out_wherever_the_catalogue_looks(checkout):
    address = "https://example.org/lab/SlicerBrainPatterns"
    for each in ("https://example.org/earlier/SlicerBrainPatterns", f"{address}.git"):
        assert set_address(checkout, each).returncode == 0
    packaging = runpy.run_path(str(checkout / "Packaging/build_archive.py"))
    settings = packaging["read_settings"]()
    pictures = [settings["EXTENSION_ICONURL"], *settings["EXTENSION_SCREENSHOTURLS"].split()]
    assert [(checkout / each.removeprefix(f"{address}/raw/main/")).is_file() for each in pictures] == [
        True
    ] * 3
    packaging["build"](checkout / "dist", [])
    entry = (checkout / "dist/BrainPatterns.json").read_bytes()
    assert json.loads(entry)["scm_url"] == settings["EXTENSION_HOMEPAGE"] == address
    assert b"\r" not in entry


@pytest.mark.parametrize(
    "address", ["https://example.org/lab/Patterns", "git@example.org:lab/SlicerPatterns"]
)
def test_an_address_that_the_catalogue_would_refuse_is_not_written(checkout, address):
    assert "would refuse" in set_address(checkout, address).stderr
    assert (checkout / "CMakeLists.txt").read_bytes() == (ROOT / "CMakeLists.txt").read_bytes()


@pytest.mark.parametrize(
    "form", [file for file in SOURCES if file.suffix == ".ui"], ids=lambda file: file.name
)
def test_every_control_has_a_tooltip_and_no_filled_label_takes_markup(form):
    passive = ("QWidget", "QProgressBar", "ctkCollapsibleButton", "ctkCollapsibleGroupBox")
    for widget in ElementTree.parse(form).iter("widget"):
        given = {each.get("name"): "".join(each.itertext()).strip() for each in widget.findall("property")}
        if widget.get("class") == "QLabel":
            assert "text" in given or given["textFormat"] == "Qt::PlainText"
        elif widget.get("class") not in passive and widget.get("name") not in CONTROLS:
            assert given.get("toolTip"), widget.get("name")
