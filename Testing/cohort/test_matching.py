"""An ID finds its own scan or none, whatever other digits the names hold."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brainpatterns.cohort.matching import NamedScan, match_rows

# {n} is the subject's number, and {k} one that says something else.
CLEAR = [
    "sub-{n:02}_ses-{k}_T1w",
    "sub-{n:02}/ses-{k}/anat/sub-{n:02}_ses-{k}_run-1_T1w",
    "site{k}_sub{n:03}",
    "site-{k:02}_{n:03}_T1",
    "Centre_{k}/{n}",
    "{k}/subject_{n}",
    "subject{n}/{k}",
    "ADNI_{k:03}_S_{n:04}_MR_N3_Br_20070319113623975_S{k}_I{k}",
    "sub-ADNI{k:03}S{n:04}_ses-M{k:03}_pet",
    "OAS1_{n:04}_MR{k}_mpr_n4_anon_111_t88_gfc",
    "mwp1IXI{n:03}-HH-{k:04}-T1",
    "2019-03-{k:02}_p{n}",
    "201903{k:02}_{n}",
    "3T_{n}_{k}mm",
    "18F-FDG_{n:03}_visit{k}",
    "visit_{k}/{n:03}_AV45",
    "T1_{n}_v{k}",
    "{n:07}/session_{k}/anat_1/mprage",
]
UNLABELLED = ["{k:02}_{n:03}", "{n:03}_{k}", "{k}/{n:03}", "C{k:02}-{n:03}", "Leuven_{k}_{n:07}"]
numbers = st.integers(1, 12)
cohorts = st.dictionaries(numbers, numbers, min_size=1, max_size=8)


def matched(ids, names):
    scans = [NamedScan.of(Path(f"data/{name}.nii"), Path("data")) for name in names]
    found = zip(ids, match_rows(ids, [], scans).files, strict=True)
    return {id_: files[0].relative_to("data").as_posix()[:-4] for id_, files in found if files}


@pytest.mark.parametrize("pattern", CLEAR)
@settings(max_examples=15)
@given(cohort=cohorts, listed=st.lists(numbers, min_size=1, unique=True), width=st.sampled_from([1, 3]))
def test_a_number_finds_its_own_scan_and_no_other(pattern, cohort, listed, width):
    names = {f"{n:0{width}}": pattern.format(n=n, k=k) for n, k in cohort.items()}
    ids = [f"{n:0{width}}" for n in listed]
    assert matched(ids, names.values()) == {id_: names[id_] for id_ in ids if id_ in names}


@pytest.mark.parametrize("pattern", UNLABELLED)
@given(cohort=cohorts)
def test_an_unlabelled_site_number_is_told_by_its_repeats_or_nothing_matches(pattern, cohort):
    names = {str(n): pattern.format(n=n, k=k) for n, k in cohort.items()}
    found = matched([str(n) for n in range(1, 13)], names.values())
    assert found.items() <= names.items()
    if len(set(cohort.values())) < len(cohort) and all(n != k for n, k in cohort.items()):
        assert found == names


@given(cohort=cohorts, pattern=st.sampled_from(CLEAR + UNLABELLED), random=st.randoms())
def test_the_order_of_rows_and_files_does_not_matter(cohort, pattern, random):
    ids, names = [str(n) for n in range(1, 9)], [pattern.format(n=n, k=k) for n, k in cohort.items()]
    assert matched(ids, names) == matched(random.sample(ids, len(ids)), random.sample(names, len(names)))


@pytest.mark.parametrize(
    ("id_", "name"),
    [
        ("2", "002_S_0295"),
        ("2", "alice_visit2"),
        ("2", "sub-alice_ses-a_2"),
        ("2", "template_2mm"),
        ("1", "s17/mri/orig/T1"),
        ("12", "ABC112-HH-0012"),
        ("2", "2_017"),
        ("2", "017_2"),
        ("1", "s5_001_T1_0002"),
        ("T1", "C5_T1"),
        ("site2_017", "2"),
        ("NYU_0001", "NYU/scan"),
        ("sub-01_ses-2", "sub-01/ses-1/anat/sub-01_ses-1_T1w"),
        ("sub-01_ses-2", "ses-2"),
        ("002_S_0295", "002_S_0413"),
    ],
)
def test_what_only_resembles_an_id_is_not_matched(id_, name):
    assert matched([id_], [name]) == {}


@pytest.mark.parametrize("pattern", UNLABELLED)
@given(cohort=st.dictionaries(st.integers(13, 40), st.integers(1, 9), min_size=1, max_size=12))
def test_ids_with_no_scan_never_take_a_strangers(pattern, cohort):
    names = [pattern.format(n=n, k=k) for n, k in cohort.items()]
    assert matched([str(n) for n in range(1, 13)], names) == {}


def test_among_many_scans_the_subjects_number_need_not_be_the_longest():
    names = {str(n): f"s{n:02}_{7000 + n}" for n in range(1, 13)}
    assert matched(list(names), names.values()) == names


def test_a_site_number_may_follow_the_word_subject():
    names = {str(n): f"sub_{n % 2 + 1}_{n:03}" for n in range(3, 15)}
    assert matched([str(n) for n in range(1, 15)], names.values()) == names
    assert matched(["1", "2"], ["sub_1_003", "sub_2_004", "sub_2_005"]) == {}
    assert matched(["1", "5"], ["sub-01_001", "sub-05_001"]) == {"1": "sub-01_001", "5": "sub-05_001"}
