import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from brainpatterns import api
from brainpatterns.io.export import file_stems, write_csv


def test_text_is_never_a_formula_and_numbers_stay_numbers(tmp_path):
    row = ["=1+1", " @x", "-2+3", "-2.5", -3, np.float32(0.1), np.nan, None, "Zoë, 患者", "<=57"]
    write_csv(tmp_path / "a.csv", ["+h"], [row])
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as stream:
        header, cells = csv.reader(stream)
    assert header == ["'+h"]
    assert cells == ["'=1+1", "' @x", "'-2+3", "-2.5", "-3", "0.1", "", "", "Zoë, 患者", "<=57"]


def test_excel_is_told_the_encoding_and_our_reader_is_not_misled(tmp_path):
    write_csv(tmp_path / "a.csv", ["id", "file"], [["Müller", "a.nii"]])
    assert (tmp_path / "a.csv").read_bytes() == b"\xef\xbb\xbfid,file\r\nM\xc3\xbcller,a.nii\r\n"
    (tmp_path / "a.nii").touch()
    assert list(api.read_cohort(tmp_path / "a.csv").ids) == ["Müller"]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "a.csv").write_text("old")
    with pytest.raises(ZeroDivisionError):
        write_csv(tmp_path / "a.csv", ["x"], ([1 / n] for n in (1, 0)))
    assert (tmp_path / "a.csv").read_text() == "old"


def test_ordinary_ids_are_their_own_stems():
    ids = ["a/b", "a_b", "sub 1.5T", "患者", "NUL", "com1.x", "../up", "A_B"]
    assert file_stems(ids) == ["a_b_3", "a_b", "sub 1.5T", "患者", "_NUL", "_com1.x", "_._up", "A_B_2"]


@given(st.lists(st.text("aA./\\:_2 é\0", max_size=4) | st.just("é" * 300)))
def test_stems_are_unique_and_stay_in_the_folder(ids):
    stems = file_stems(ids)
    assert len({stem.lower() for stem in stems}) == len(ids)
    for stem in stems:
        assert 0 < len(stem.encode()) < 230 and stem[0] != "." and not set(stem) & set("/\\:\0")


def test_only_a_table_that_needs_it_has_a_byte_order_mark(tmp_path):
    for name, start in (("Miller", b"id"), ("Müller", b"\xef\xbb\xbfid")):
        write_csv(tmp_path / "a.csv", ["id"], [[name]])
        assert (tmp_path / "a.csv").read_bytes().startswith(start)
