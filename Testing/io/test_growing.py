"""A file that grows in place is the old one or the new one, whole, whatever befalls the writer."""

import errno
import io
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from brainpatterns import api
from brainpatterns.io import growing, storage


def piece(number, length=20):
    arrays = {"mapped": np.full(length, number), "packed": np.full(9, number)}
    return storage.Contents({"number": number}, arrays, ["mapped"])


def start(path, count=2):
    storage.save_pieces(path, "thing", [piece(number) for number in range(count)])
    return path


def append(path, number, length=20):
    storage.save_pieces(path, "thing", [piece(number, length)], append=True)


def numbers(path):
    with storage.opened_pieces(path, "thing") as pieces:
        for each in pieces:
            assert set(each["mapped"]) == set(each["packed"]) == {each.manifest["number"]}
        return [each.manifest["number"] for each in pieces]


@pytest.fixture
def saved(tmp_path):
    return start(tmp_path / "file")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("growing")


def writing_through(patch, write):
    """Have every change in place go through `write(file, content)`."""
    opener = Path.open

    class Watched(io.FileIO):
        def write(self, content):
            return write(super(), bytes(content))

    def opened(path, mode="r", *others, **named):
        return (
            io.BufferedRandom(Watched(path, "r+")) if mode == "r+b" else opener(path, mode, *others, **named)
        )

    patch.setattr(Path, "open", opened)


def states_while(change, path):
    """The file's content after each byte that the change writes."""
    states = [path.read_bytes()]

    def record(file, content):
        for place, byte in enumerate(content, file.tell()):
            states.append(states[-1][:place] + bytes([byte]) + states[-1][place + 1 :])
        return file.write(content)

    with pytest.MonkeyPatch.context() as patch:
        writing_through(patch, record)
        change()
    assert path.read_bytes() == states[-1][: path.stat().st_size]
    return list(dict.fromkeys(states))


def test_a_write_that_stops_after_any_byte_leaves_the_old_file_or_the_new(saved):
    found = []
    for state in states_while(lambda: append(saved, 2), saved):
        saved.write_bytes(state)
        assert storage.kind_of(saved) == "thing"
        found.append(numbers(saved))
    assert len(found) > 500 and found == sorted(found)
    assert set(map(tuple, found)) == {(0, 1), (0, 1, 2)}


@pytest.mark.parametrize("last", [-5, -40, -300], ids=["second mark", "first mark", "piece"])
def test_a_second_crash_after_the_first_loses_nothing_either(saved, last):
    saved.write_bytes(states_while(lambda: append(saved, 2, 100), saved)[last])
    before, states = numbers(saved), states_while(lambda: append(saved, 3), saved)
    assert saved.stat().st_size == growing.mark_of(saved).end
    for state in states[::7]:
        saved.write_bytes(state)
        assert numbers(saved) in (before, [*before, 3])


@given(st.integers(0, 20_000))
def test_a_disk_that_fills_at_any_point_leaves_the_file_as_it_was(folder, room):
    old = start(folder / "full").read_bytes()

    def fill(file, content):
        if (left := len(old) + room - file.tell()) <= 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        return file.write(content[:left])

    with pytest.MonkeyPatch.context() as patch, pytest.raises(api.InputError, match="No space left"):
        writing_through(patch, fill)
        append(folder / "full", 2, 5000)
    assert (folder / "full").read_bytes() == old


@pytest.mark.parametrize("turns", [1, 4, 9])
def test_killing_a_writer_keeps_all_that_it_had_saved(saved, turns):
    script = """
import itertools, sys, numpy
from brainpatterns.io import storage
for number in itertools.count(2):
    arrays = {"mapped": numpy.full(200_000, number), "packed": numpy.full(200_000, number)}
    piece = storage.Contents({"number": number}, arrays, ["mapped"])
    storage.save_pieces(sys.argv[1], "thing", [piece], append=True)
    print(flush=True)
"""
    with subprocess.Popen([sys.executable, "-c", script, saved], stdout=subprocess.PIPE) as writer:
        try:
            for _ in range(turns):
                assert writer.stdout.readline()
            while saved.stat().st_size <= growing.mark_of(saved).end and writer.poll() is None:
                pass
        finally:
            writer.kill()
    found = numbers(saved)
    assert found == list(range(len(found))) and len(found) >= 2 + turns
    append(saved, len(found))
    assert numbers(saved) == [*found, len(found)]


def test_damage_to_any_byte_is_refused_or_harmless(saved):
    append(saved, 2)
    whole = saved.read_bytes()
    for place, byte in enumerate(whole):
        saved.write_bytes(whole[:place] + bytes([byte ^ 1 << place % 8]) + whole[place + 1 :])
        with suppress(api.InputError):
            assert numbers(saved) == [0, 1, 2]


def test_a_copy_that_stops_short_never_passes_for_an_earlier_file(saved):
    earlier = saved.stat().st_size
    append(saved, 2)
    whole = saved.read_bytes()
    for content in (
        whole[:earlier],
        whole[:-1],
        whole[:30],
        b"",
        bytes(growing.START) + whole[growing.START :],
    ):
        saved.write_bytes(content)
        with pytest.raises(api.InputError, match="damaged"):
            numbers(saved)


def test_a_reader_keeps_what_it_opened(saved):
    storage.save_pieces(saved, "thing", [piece(0, 5000), piece(1, 5000)])
    with storage.opened_pieces(saved, "thing") as (first, second):
        mapped = first["mapped"]
    append(saved, 2)
    assert numbers(saved) == [0, 1, 2]
    if sys.platform != "win32":
        start(saved, 1)
    assert (set(mapped), set(second["mapped"]), set(second["packed"])) == ({0}, {1}, {1})


@given(st.integers(0, 12), st.integers(0, 12), st.booleans())
def test_rows_are_read_as_the_array_has_them(folder, first, count, mapped):
    array, run = np.arange(3000.0).reshape(10, 300), slice(first, first + count)
    storage.save_pieces(folder / "rows", "thing", [storage.Contents({}, {"a": array}, ["a"] * mapped)])
    with storage.opened_pieces(folder / "rows", "thing") as (only,):
        np.testing.assert_array_equal(only.rows("a", run), array[run])


def test_a_file_with_another_hard_link_does_not_grow_in_place(saved):
    assert growing.can_grow(saved)
    os.link(saved, saved.with_name("backup"))
    assert not growing.can_grow(saved)
