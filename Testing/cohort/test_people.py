import pytest
from hypothesis import given
from hypothesis import strategies as st

from brainpatterns import api
from brainpatterns.cohort.people import named_people, people_codes


def people_in(tmp_path, text, **options):
    (tmp_path / "t.csv").write_text(text)
    return named_people(api.read_cohort(tmp_path / "t.csv", **options).persons).tolist()


@pytest.mark.parametrize(
    "heading", ["subject", "patient_id", "PTID", "RID", "Participant ID", "SUBJECT_NO", "Patient"]
)
@pytest.mark.parametrize("first", ["id", "other"])
def test_the_usual_headings_say_whose_scan_it_is(tmp_path, heading, first):
    rows = "".join(f"x{n},{n}.nii,{person}\n" for n, person in enumerate(["p1", "p2", "P1 ", "p3", "p3"]))
    assert people_in(tmp_path, f"{first},file,{heading}\n{rows}") == [0, 1, 0, 2, 2]


def test_any_column_can_be_named_and_overrules_the_rest(tmp_path):
    text = "patient_id,file,family\n1,sub-01_a.nii,x\n2,sub-01_b.nii,y\n3,c.nii,x\n"
    assert people_in(tmp_path, text, subject_column="Family") == [0, 1, 0]
    with pytest.raises(api.InputError, match='no column "kin"'):
        people_in(tmp_path, text, subject_column="kin")


@pytest.mark.parametrize(
    "files",
    [
        ["sub-01_ses-1_T1w.nii", "sub-010_ses-1_T1w.nii", "wsub-01_ses-2_T1w.nii"],
        ["sub-ab_ses-1.nii", "sub-cd_ses-1.nii", "sub-ab_ses-2.nii"],
        ["oslo_sub-01_ses-1.nii", "leiden_sub-01_ses-1.nii", "oslo_sub-01_ses-2.nii"],
        ["pre_sub-01.nii", "pre_sub-02.nii", "post_sub-01.nii"],
        ["sub-01/ses-1/anat/a.nii", "sub-02/ses-1/anat/b.nii", "sub-01/ses-2/anat/c.nii"],
        ["ADNI_002_S_0295_I1.nii", "ADNI_002_S_0413_I2.nii", "ADNI_002_S_0295_I3.nii"],
        ["OAS2_0001_MR1.nii", "OAS2_0002_MR1.nii", "OAS2_0001_MR2.nii"],
    ],
)
def test_standard_file_names_say_so_too(tmp_path, files):
    assert people_in(tmp_path, "\n".join(["file,group", *(f"{file},a" for file in files)])) == [0, 1, 0]


def test_what_only_looks_like_a_person_is_none(tmp_path):
    rows = "".join(f"sub-study/sub-patient_{n}.nii,{'yes' if n % 2 else 'no'}\n" for n in range(6))
    assert people_in(tmp_path, f"file,patient\n{rows}") == list(range(6))


@given(
    st.lists(
        st.tuples(st.sampled_from(["", *"abcde"]), st.sampled_from(["", *"vwxyz"])), min_size=1, max_size=12
    )
)
def test_people_are_linked_through_any_chain_of_keys(rows):
    groups = [{row} for row in range(len(rows))]
    for row, keys in enumerate(rows):
        linked = [
            g
            for g in groups
            if row in g or any(a == b != "" for n in g for a, b in zip(keys, rows[n], strict=True))
        ]
        groups = [g for g in groups if g not in linked] + [set().union(*linked)]
    codes = people_codes(*zip(*rows, strict=True))
    assert sorted(map(sorted, groups)) == sorted(
        [n for n, c in enumerate(codes) if c == code] for code in set(codes)
    )
