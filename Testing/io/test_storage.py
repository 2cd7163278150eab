import errno
import json
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from brainpatterns import api
from brainpatterns.io import storage

ARRAYS = {"mapped": np.arange(600.0).reshape(20, 30), "packed": np.arange(500)}


def read(path, kind="thing"):
    with storage.opened(path, kind) as (manifest, arrays):
        return manifest["note"], {name: np.array(array) for name, array in arrays.items()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("storage")


@pytest.fixture
def saved(tmp_path):
    storage.save(tmp_path / "file", "thing", {"note": "old"}, ARRAYS, ["mapped"])
    return tmp_path / "file"


@given(hnp.arrays(hnp.scalar_dtypes(), hnp.array_shapes(min_dims=0, min_side=0)), st.text(), st.booleans())
def test_any_array_and_text_come_back(folder, array, note, mapped):
    storage.save(folder / "any", "thing", {"note": note}, {"a": array}, ["a"] * mapped)
    found, arrays = read(folder / "any")
    assert (found, arrays["a"].dtype, arrays["a"].shape) == (note, array.dtype, array.shape)
    assert arrays["a"].tobytes() == array.tobytes()


@given(st.floats(0, 0.9999), st.integers(1, 255), st.booleans())
def test_damage_is_refused_or_harmless(folder, place, flip, cut):
    storage.save(folder / "damaged", "thing", {"note": "old"}, ARRAYS, ["mapped"])
    content = bytearray((folder / "damaged").read_bytes())
    content[int(place * len(content))] ^= flip
    (folder / "damaged").write_bytes(content[: int(place * len(content))] if cut else content)
    try:
        note, arrays = read(folder / "damaged")
    except api.InputError as error:
        assert "damaged" in str(error)
    else:
        assert note == "old"
        np.testing.assert_equal(arrays, ARRAYS)


def test_a_newer_format_and_another_kind_are_named(saved, monkeypatch):
    with pytest.raises(api.InputError, match="is a thing, but a BrainHMAX model"):
        api.load_model(saved)
    monkeypatch.setattr(storage, "FORMAT_VERSION", 0)
    with pytest.raises(api.InputError, match="newer BrainPatterns"):
        read(saved)


def test_pickled_objects_are_never_loaded(tmp_path):
    with zipfile.ZipFile(tmp_path / "file", "w") as file:
        file.writestr("manifest.json", json.dumps({"kind": "thing", "format": 1, "arrays": ["a"]}))
        with file.open("a.npy", "w") as member:
            np.save(member, np.array([print], object))
    with pytest.raises(api.InputError, match="Python objects"):
        read(tmp_path / "file")


def test_a_full_disk_leaves_the_old_file(saved, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(api.InputError, match="No space left"):
        storage.save(saved, "thing", {"note": "new"}, ARRAYS)
    assert read(saved)[0] == "old"
    assert list(saved.parent.iterdir()) == [saved]


def test_a_killed_writer_leaves_the_old_file(saved):
    script = (
        "import os, sys; from brainpatterns.io import storage; os.fsync = lambda _: os._exit(9);"
        "storage.save(sys.argv[1], 'thing', {'note': 'new'}, {})"
    )
    assert subprocess.run([sys.executable, "-c", script, saved]).returncode == 9
    assert read(saved)[0] == "old"
