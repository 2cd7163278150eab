import csv
import io

import openpyxl
import pytest
import xlwt
from hypothesis import given
from hypothesis import strategies as st

from brainpatterns.cohort.cells import plain_number
from brainpatterns.cohort.table import gather_inputs, read_cohort
from brainpatterns.errors import InputError


def table(folder, text, scans=(), name="table.csv"):
    for scan in scans:
        (folder / scan).parent.mkdir(parents=True, exist_ok=True)
        (folder / scan).touch()
    (folder / name).write_bytes(text.encode())
    return folder / name


def save_workbook(path, rows):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        book.active.append(["Read me first"])
        sheet = book.create_sheet("Data")
        for row in rows:
            sheet.append(row)
    else:
        book = xlwt.Workbook()
        sheet = book.add_sheet("Data")
        for r, row in enumerate(rows):
            for c, value in enumerate(row):
                sheet.write(r, c, value)
    book.save(path)


people = st.lists(
    st.tuples(
        st.none() | st.integers(-9999, 99999).map(lambda n: n / 100),
        st.sampled_from(["control", "AD, mild", 'the "other"', "a;b", "患者", "None", "no", ""]),
    ),
    min_size=1,
    max_size=6,
)
titles = st.sampled_from([[], [["Study of ageing"], []], [["Exported; by us, today"], ["Study ID", "7"]]])
headers = st.permutations(["id", "file", "age", "group"])


def assert_holds(cohort, rows):
    assert cohort.ids == [f"{n:03}" for n in range(len(rows))]
    assert [file.name for file in cohort.files] == [f"scan {n}.nii" for n in range(len(rows))]
    assert cohort.columns == {
        "age": ["" if age is None else f"{age:g}" for age, _ in rows],
        "group": [group for _, group in rows],
    }


@given(
    rows=people,
    title=titles,
    header=headers,
    delimiter=st.sampled_from(",;\t"),
    mark=st.sampled_from(".,"),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    bom=st.sampled_from(["", "\ufeff"]),
    missing=st.sampled_from(["", "N/A", "na", "#N/A", "NaN", "-"]),
    space=st.sampled_from(["", " ", "\u00a0"]),
    padded=st.booleans(),
)
def test_every_saved_form_of_a_text_table_reads_alike(
    tmp_path_factory, rows, title, header, delimiter, mark, newline, quoting, bom, missing, space, padded
):
    lines = [*title, header]
    for n, (age, group) in enumerate(rows):
        age = missing if age is None else f"{age:.2f}".replace(".", mark)
        cells = {"id": f"{n:03}", "file": f"scans\\scan {n}.nii", "age": age, "group": group or missing}
        lines += [[space + cells[name] + space for name in header], []]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=newline, quoting=quoting)
    writer.writerows(line + [""] * (5 - len(line)) * padded for line in lines)
    assert_holds(read_cohort(table(tmp_path_factory.mktemp("table"), bom + text.getvalue())), rows)


@given(rows=people, title=titles, header=headers, ending=st.sampled_from([".xlsx", ".xls"]))
def test_workbooks_read_alike(tmp_path_factory, rows, title, header, ending):
    path = tmp_path_factory.mktemp("table") / f"table{ending}"
    cells = [
        {"id": f"{n:03}", "file": f"scan {n}.nii", "age": age, "group": group}
        for n, (age, group) in enumerate(rows)
    ]
    save_workbook(path, [*title, header, *([row[name] for name in header] for row in cells)])
    assert_holds(read_cohort(path), rows)


@given(text=st.text('ab1,;\t"\n\r .\0/', max_size=40), start=st.sampled_from(["", "id,file\n", "id\n"]))
def test_any_text_gives_a_cohort_or_a_refusal(tmp_path_factory, text, start):
    try:
        cohort = read_cohort(table(tmp_path_factory.mktemp("table"), start + text, ["a1.nii"]))
    except InputError as error:
        assert "table.csv" in str(error)
    else:
        assert len({id_.lower() for id_ in cohort.ids}) == len(cohort.files) > 0


def test_merged_cells_label_every_row_they_span(tmp_path):
    book = openpyxl.Workbook()
    for row in [["file", "group"], ["a.nii", "AD"], ["b.nii"], ["c.nii"]]:
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.save(tmp_path / "table.xlsx")
    cohort = read_cohort(tmp_path / "table.xlsx")
    assert (cohort.ids, cohort.columns) == (["a", "b", "c"], {"group": ["AD", "AD", ""]})


@pytest.mark.parametrize(
    ("text", "expected", "noted"),
    [
        ("file;x\na.nii;1,234\nb.nii;1,5", "1.234", False),
        ("file;x\na.nii;1.234,50", "1234.5", False),
        ('file,x\na.nii,"1,234"\nb.nii,1.5', "1234", False),
        ("file,x\na.nii,1.234", "1.234", False),
        ("file;x;y\na.nii;1.234;0.5", "1.234", False),
        ("sep=;\nfile;x\na.nii;1,234", "1.234", True),
        ('file,x\na.nii,"1,234"', "1234", True),
    ],
)
def test_a_doubtful_separator_is_settled_by_evidence_or_reported(tmp_path, text, expected, noted):
    cohort = read_cohort(table(tmp_path, text))
    assert (cohort.columns["x"][0], bool(cohort.notes)) == (expected, noted)


@pytest.mark.parametrize(
    ("id_", "right", "wrong"),
    [
        ("12", "IXI012-HH-1211.nii.gz", "IXI112-HH-0012.nii.gz"),
        ("12.0", "mwp1IXI012.nii", "mwp1IXI001.nii"),
        ("1", "OAS1_0001_MR1.key", "OAS1_0002_MR1.key"),
        ("2", "sub-2_ses-01_T1w.nii", "sub-1_ses-02_T1w.nii"),
        ("OAS1_0001_MR1", "OAS1_0001.key", "OAS1_0010.key"),
        ("sub-01", "SUB_01_T1w.nii", "sub-010_T1w.nii"),
        ("sub-01", "swsub-01.nii", "sub-01a.nii"),
        ("s1", "s1.nii", "s1_mask.nii"),
        ("s1", "s1.hdr", "s1.img"),
        ("s1", "s1.nii", "s1.key"),
        ("s1", "s1/mri/brain.mgz", "s2/mri/brain.mgz"),
        ("Zoë", "Zoe\u0308.nii", "._Zoë.nii"),
    ],
)
def test_ids_find_their_scans(tmp_path, id_, right, wrong):
    cohort = read_cohort(table(tmp_path, f"Subject ID,age\n{id_},40", [right, wrong]))
    assert (cohort.files, cohort.columns) == ([tmp_path / right], {"age": ["40"]})


def test_the_unmatched_and_the_ambiguous_are_reported(tmp_path):
    scans = ["s/a1.nii", "s/a2_T1.nii", "s/a2_T2.nii", "s/a4.nii", "s/a5.nii"]
    path = table(tmp_path, "age,code\n1,a1\n2,a2\n3,a3\n4,a4_MR1\n4,a4_MR2\n5,", scans)
    cohort = read_cohort(path, tmp_path / "s", id_column="Code")
    assert cohort.ids == ["a1"]
    no_scan, ambiguous, no_row, no_id = cohort.notes
    assert "a3" in no_scan and "a5.nii" in no_row and "line 7" in no_id
    assert "a2 (a2_T1.nii, a2_T2.nii)" in ambiguous and "a4_MR2 (a4.nii)" in ambiguous


def test_duplicates_merge_and_conflicts_are_reported(tmp_path):
    text = "id,file,age,sex\na,a.nii,40,F\nA,a.nii,40.0,f\nb,b.nii,50,M\nb,b.nii,51,M\nc,,60,F"
    cohort = read_cohort(table(tmp_path, text))
    assert (cohort.ids, cohort.columns) == (["a", "b"], {"age": ["40", ""], "sex": ["F", "M"]})
    assert "b (age: 50 or 51)" in cohort.notes[-1] and "line 6 (c)" in cohort.notes[0]


def test_one_persons_scans_stay_together(tmp_path):
    cohort = read_cohort(table(tmp_path, "id,file\na,1.nii\na,2.nii\na_2,3.nii"))
    assert (cohort.ids, cohort.subjects) == (["a", "a_3", "a_2"], ["a", "a", ""])
    assert cohort.subset([2, 0]).subjects == ["", "a"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", b"", "no rows"),
        ("t.csv", b"id,file\n", "no rows"),
        ("t.csv", b"a,a.nii\nb,b.nii", "no header"),
        ("t.csv", b"id,file\nZo\xeb,a.nii", "CSV UTF-8"),
        ("t.csv", b'id,file\na,"a.nii\nb,b.nii', "line 2.*never closed"),
        ("t.csv", b"id,file,age\na,a.nii,38,5\nb,b.nii,40", "line 2.*4 cells"),
        ("t.csv", b"id,age\na,40", "`folder`"),
        ("t.xlsx", b"PK\x03\x04 cut off", "damaged"),
        ("t.nii", b"", "not a table"),
    ],
)
def test_unusable_tables_are_refused(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_cohort(tmp_path / name)


def test_inputs_of_any_kind_are_gathered(tmp_path):
    path = table(tmp_path, "id,file,Group\nt,t.nii,AD", ["f/a.nii.gz", "f/b.key", "f/notes.txt", "A.nii"])
    cohort = gather_inputs([tmp_path / "f", tmp_path / "A.nii", path, tmp_path / "gone.nii", path])
    assert cohort.ids == ["a", "b", "A_2", "t", "gone"]
    assert cohort.columns == {"Group": ["", "", "", "AD", ""]}
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="no scans"):
        gather_inputs([tmp_path / "empty"])


@pytest.mark.parametrize(
    ("cells", "codes"),
    [
        (["61", "70", "-9999"], ["-9999"]),
        (["-9999.0", "-9,999", "−9999"], ["-9999.0", "-9,999", "−9999"]),
        (["-6000", "70", "-9999"], ["-9999"]),
        (["AD", "CN", "-999"], ["-999"]),
        (["1", "2", "99"], ["99"]),
        (["-1.2", "0.4", "-99", "999.9"], ["-99", "999.9"]),
        (["61", "70", "99", "999", "-1"], ["999", "-1"]),
        (["0", "3", "-9"], ["-9"]),
        (["850", "1400", "999"], []),
        (["-1500", "40", "-999"], []),
        (["1", "-1"], []),
        (["-1", "0", "4", "-4"], []),
        (["0", "99"], []),
    ],
)
def test_a_code_for_a_missing_value_is_told_from_a_value(tmp_path, cells, codes):
    rows = "".join(f"{n}.nii\t{cell}\n" for n, cell in enumerate(cells))
    cohort = read_cohort(table(tmp_path, f"file\tx\n{rows}"))
    assert cohort.columns["x"] == ["" if cell in codes else cell for cell in cells]
    assert any('missing value in "x"' in note for note in cohort.notes) == bool(codes)


def test_adnis_own_codes_are_missing_in_its_tables(tmp_path):
    text = "PTID,file,CDR,change\na,a.nii,0,-2\nb,b.nii,-4,-4\nc,c.nii,-1,-1"
    assert read_cohort(table(tmp_path, text)).columns == {"CDR": ["0", "", ""], "change": ["-2", "-4", "-1"]}


@given(st.from_regex(r"-?[0-9]{1,16}(\.[0-9]{0,12})?", fullmatch=True))
def test_a_number_has_one_spelling_however_it_is_typed(text):
    assert plain_number(text) == plain_number(f" {text}") == plain_number(text.replace(".", ","), ",")


@pytest.mark.parametrize(
    ("cell", "files"),
    [
        ("s/a", ["s/a.nii.gz", "s/a.json", "s/ab.nii"]),
        ("a.nii", ["a.nii.gz"]),
        ("a.1", ["a.1.hdr", "a.1.img", "a.1.mat"]),
        ("a", ["a.nrrd", "a.key", "a/notes.txt"]),
    ],
)
def test_a_file_name_may_lack_its_ending(tmp_path, cell, files):
    assert read_cohort(table(tmp_path, f"id,file\nx,{cell}", files)).files == [tmp_path / files[0]]


def test_a_name_that_two_scans_share_needs_its_ending(tmp_path):
    with pytest.raises(InputError, match=r'table.csv, "a" could be a.nii or a.nrrd'):
        read_cohort(table(tmp_path, "file\na", ["a.nii", "a.nrrd"]))


def test_a_biobanks_width_is_read_whole(tmp_path):
    header, row = (";".join(f"{n}{ending}" for n in range(20_000)) for ending in ("-0.0", ",5"))
    cohort = read_cohort(table(tmp_path, f"eid;file;{header}\n7;a.nii;{row}"))
    assert (cohort.ids, len(cohort.columns), cohort.columns["19999-0.0"]) == (["7"], 20_000, ["19999.5"])
