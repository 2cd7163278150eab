"""Installing packages, with the real pip and wheels made here."""

import itertools
import shutil
import sysconfig
import zipfile
from importlib import metadata
from pathlib import Path

import pytest

from brainpatterns import api
from brainpatterns.worker import packages
from brainpatterns.worker.context import Context
from brainpatterns.worker.site_packages import move_in


def package(name, version, *needs):
    info = f"{name}-{version}.dist-info"
    headers = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    files = {
        f"{name}/__init__.py": f"VERSION = {version}",
        f"{name}/only_in_{version}.py": "",
        f"shared/{name}.py": "",
        f"{info}/METADATA": "\n".join(headers + [f"Requires-Dist: {need}" for need in needs]),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any",
    }
    return files | {f"{info}/RECORD": "\n".join(f"{file},," for file in [*files, f"{info}/RECORD"])}


def unpack(files, folder):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def held(folder):
    files = [file for file in folder.rglob("*") if file.is_file()]
    return {file.relative_to(folder).as_posix(): file.read_text() for file in files if file.suffix != ".pyc"}


NEW = {"bptop": package("bptop", 2, "bpbase", "numpy"), "bpbase": package("bpbase", 2)}


@pytest.fixture
def site(tmp_path, monkeypatch):
    for name, files in NEW.items():
        with zipfile.ZipFile(tmp_path / f"{name}-2-py3-none-any.whl", "w") as wheel:
            for file, text in files.items():
                wheel.writestr(file, text)
    (tmp_path / "site").mkdir()
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", tmp_path.as_uri())
    monkeypatch.setattr(packages, "REQUIRED", ("bptop>=2",))
    monkeypatch.setattr(sysconfig, "get_path", lambda _: str(tmp_path / "site"))
    return tmp_path / "site"


def test_only_what_is_lacking_is_installed(site, tmp_path):
    packages.install(Context(tmp_path, {}, lambda message: None))
    assert {each.name for each in metadata.distributions(path=[str(site)])} == set(NEW)
    assert (site / "bpbase/only_in_2.py").exists() and not list(site.glob(".*"))


def test_cancelling_once_pip_has_unpacked_leaves_nothing(site, tmp_path):
    def report(message):
        if list(site.rglob("METADATA")):
            raise api.Cancelled

    with pytest.raises(api.Cancelled):
        packages.install(Context(tmp_path, {}, report))
    assert not list(site.iterdir())


def test_wherever_moving_in_stops_what_looks_installed_is_whole_and_another_try_mends_it(
    tmp_path, monkeypatch
):
    old, new, rename = package("bptop", 1), NEW["bptop"] | NEW["bpbase"], Path.rename

    def install(folder, allowed):
        def stopping(source, target):
            if next(count) == allowed:
                raise api.Cancelled
            return rename(source, target)

        count = itertools.count()
        shutil.rmtree(folder / "staging", ignore_errors=True)
        unpack(new, folder / "staging/new")
        monkeypatch.setattr(Path, "rename", stopping)
        try:
            move_in(folder / "staging/new", folder / "site", folder / "staging/old")
        except api.Cancelled:
            return False
        return True

    for allowed in itertools.count():
        folder = tmp_path / str(allowed)
        unpack(old, folder / "site")
        if install(folder, allowed):
            break
        for each in metadata.distributions(path=[str(folder / "site")]):
            assert (old if each.version == "1" else new).items() <= held(folder / "site").items() | {
                item for item in new.items() if ".dist-info" in item[0]
            }
        assert install(folder, None) and new.items() <= held(folder / "site").items()
    assert allowed > 5 and held(folder / "site") == new
