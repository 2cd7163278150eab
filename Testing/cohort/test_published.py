"""Cohorts laid out as BIDS, ADNI, OASIS and ABIDE publish them."""

import pytest

from brainpatterns import api
from brainpatterns.cli.main import main
from brainpatterns.cohort.people import named_people

PARTICIPANTS = "participant_id\tage\tgroup\nsub-01\t60\tAD\nsub-02\tn/a\tCN\nsub-09\t70\tCN\n"


def lay_out(folder, files, tables=()):
    for file, text in (dict.fromkeys(files, "") | dict(tables)).items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(text)
    return folder


def bids(folder, *kinds, sessions=("",), subjects=("01", "02"), table=PARTICIPANTS):
    files = []
    for subject in subjects:
        for session in sessions:
            words = [f"sub-{subject}", *[f"ses-{session}"] * bool(session)]
            for datatype, kind in (kind.split("/") for kind in kinds):
                stem = "/".join([*words, datatype, "_".join([*words, kind])])
                files += [f"{stem}.nii.gz", f"{stem}.json"]
    return lay_out(folder, files, {"participants.tsv": table} if table else {})


def names(cohort):
    return [file.name.partition(".")[0] for file in cohort.files]


@pytest.mark.parametrize("given", ["", "participants.tsv"])
@pytest.mark.parametrize("read", [api.read_cohort, lambda path: api.gather_inputs([path])])
def test_a_bids_data_set_gives_its_own_anatomical_scans(tmp_path, given, read):
    bids(
        tmp_path, "anat/T1w", "anat/T2w", "anat/ce-gad_T1w", "anat/defacemask", "func/task-a_bold", "dwi/dwi"
    )
    bids(tmp_path / "derivatives" / "prep", "anat/T1w", "anat/desc-brain_mask", table="")
    lay_out(tmp_path, ["template.nii", "sourcedata/sub-01/1.dcm", "sub-01/anat/wsub-01_T1w.nii"])
    cohort = read(tmp_path / given)
    assert cohort.files == [tmp_path / f"sub-{n}/anat/sub-{n}_T1w.nii.gz" for n in ("01", "02")]
    assert cohort.columns == {"age": ["60", ""], "group": ["AD", "CN"]}
    assert any("T1w scans" in note and "T2w" in note for note in cohort.notes)


@pytest.mark.parametrize(
    ("kinds", "suffix", "chosen"),
    [
        (["anat/T1w", "pet/pet"], "pet", "pet"),
        (["anat/T1w", "pet/pet"], "_t1w.nii.gz", "T1w"),
        (["anat/T2w", "anat/FLAIR"], "FLAIR", "FLAIR"),
        (["pet/trc-FDG_pet", "pet/trc-PIB_pet"], "trc-FDG", "trc-FDG_pet"),
        (["anat/desc-a_T1w", "anat/space-MNI_desc-a_T1w"], "desc-a_T1w", "desc-a_T1w"),
        (["anat/desc-a_T1w", "anat/space-MNI_desc-a_T1w"], "space-MNI_T1w", "space-MNI_desc-a_T1w"),
    ],
)
def test_the_suffix_is_asked_for_when_it_is_unclear(tmp_path, kinds, suffix, chosen):
    bids(tmp_path, *kinds)
    with pytest.raises(api.InputError, match=f"several kinds of scan: .*{chosen}.*`suffix`"):
        api.read_cohort(tmp_path)
    assert names(api.read_cohort(tmp_path, suffix=suffix)) == [f"sub-01_{chosen}", f"sub-02_{chosen}"]
    with pytest.raises(api.InputError, match=f'"angio".*one of: .*{chosen}'):
        api.gather_inputs([tmp_path], suffix="angio")


def test_people_may_differ_in_acquisition_but_not_in_tracer(tmp_path):
    bids(tmp_path, "anat/acq-ge_T1w", "pet/trc-FDG_pet", subjects=["01"])
    bids(tmp_path, "anat/acq-siemens_T1w", "pet/trc-PIB_pet", subjects=["02"])
    assert api.read_cohort(tmp_path, suffix="T1w").ids == ["sub-01", "sub-02"]
    with pytest.raises(api.InputError, match="trc-FDG_pet, trc-PIB_pet"):
        api.read_cohort(tmp_path, suffix="pet")


def test_sessions_and_runs_are_one_persons_scans_with_their_own_values(tmp_path):
    bids(tmp_path, "pet/pet", sessions=["a", "b"], subjects=["01"])
    bids(tmp_path, "pet/run-1_pet", "pet/run-2_pet", sessions=["a"], subjects=["02"])
    sessions = "session_id\tAge\tmmse\nses-b\t62.50\t-9999\nses-a\tn/a\t28\n"
    cohort = api.read_cohort(lay_out(tmp_path, [], {"sub-01/sub-01_sessions.tsv": sessions}))
    assert cohort.ids == ["sub-01_ses-a", "sub-01_ses-b", "sub-02_ses-a_run-1", "sub-02_ses-a_run-2"]
    assert named_people(cohort.persons).tolist() == [0, 0, 1, 1]
    assert (cohort.columns["age"], cohort.columns["mmse"]) == (["60", "62.5", "", ""], ["28", "", "", ""])


def test_a_folder_to_predict_keeps_the_scans_that_have_no_row(tmp_path):
    cohort = api.gather_inputs([bids(tmp_path, "anat/T1w", subjects=["01", "03"])])
    assert (cohort.ids, cohort.columns["age"], cohort.notes) == (["sub-01_T1w", "sub-03_T1w"], ["60", ""], [])


def test_a_bids_folder_needs_no_participants_table(tmp_path):
    assert len(api.read_cohort(bids(tmp_path / "bids", "anat/T1w", table=""))) == 2
    with pytest.raises(api.InputError, match="not a table or a BIDS folder"):
        api.read_cohort(lay_out(tmp_path / "loose", ["a.nii"]))


def test_derivatives_are_used_when_they_are_the_folder(tmp_path):
    folder = bids(tmp_path / "derivatives" / "prep", "anat/desc-preproc_T1w", "anat/dseg", table="")
    cohort = api.read_cohort(bids(tmp_path, "anat/T1w"), folder)
    assert names(cohort) == ["sub-01_desc-preproc_T1w", "sub-02_desc-preproc_T1w"]


def test_the_command_line_trains_on_and_predicts_a_bids_folder(tmp_path, cohort, capsys):
    rows = [f"sub-{n:02}\t{group}\n" for n, group in enumerate(cohort.columns["group"][:8])]
    labels = [f"{n:02}" for n in range(8)]
    root = bids(
        tmp_path / "study", "anat/T1w", "pet/pet", subjects=labels, table="".join(["id\tgroup\n", *rows])
    )
    for label, file in zip(labels, cohort.files, strict=False):
        (root / f"sub-{label}/pet/sub-{label}_pet.nii.gz").write_bytes(file.read_bytes())
    model, out = str(tmp_path / "m.bphmax"), tmp_path / "out"
    train = ["hmax", "train", str(root), "--label", "group", "--out", model, "--workers", "1"]
    assert main(train) == 1
    assert "T1w, pet. Name the one to use (--suffix)" in capsys.readouterr().err
    assert main([*train, "--suffix", "pet"]) == 0
    predict = ["hmax", "predict", model, str(root), "--suffix", "pet", "--no-maps", "--workers", "1"]
    assert main([*predict, "--out", str(out)]) == 0
    assert (out / "predictions.csv").read_text().count("_pet,") == 8


def loni(subject, date, image):
    return f"ADNI/{subject}/MPR__N3/{date}_08_20_30.0/I{image}/ADNI_{subject}_MR_MPR__N3_S13408_I{image}.nii"


LONI = [loni("002_S_0295", "2006-04-18", 45108), loni("002_S_0295", "2006-11-02", 40966)]
LONI += [loni("011_S_0002", "2005-08-26", 35475)]
MERGE = "RID,PTID,VISCODE,SITE,n\n295,002_S_0295,bl,2,a\n295,002_S_0295,m06,2,b\n2,011_S_0002,bl,11,c"
OASIS = (
    "Subject ID,MRI ID,Visit,n\nOAS2_0001,OAS2_0001_MR1,1,a\nOAS2_0001,OAS2_0001_MR2,2,b\n"
    "OAS2_0002,OAS2_0002_MR1,1,c"
)
OASIS_SCANS = ["OAS2_0001_MR1", "OAS2_0001_MR2", "OAS2_0002_MR1"]
CLINICA = [("ADNI002S0295", "M000"), ("ADNI002S0295", "M006"), ("ADNI011S0002", "M000")]


def in_bids(sessions):
    return [f"sub-{who}/ses-{when}/anat/sub-{who}_ses-{when}_T1w.nii" for who, when in sessions]


@pytest.mark.parametrize(
    ("text", "files"),
    [
        (
            "Image Data ID,Subject,Visit,n\nI45108,002_S_0295,sc,a\n"
            "40966,002_S_0295,m06,b\nI35475,011_S_0002,sc,c",
            LONI,
        ),
        ("RID,VISCODE,IMAGEUID,n\n295,bl,45108,a\n295,m06,40966.0,b\n295,m12,,x\n2,bl,35475,c", LONI),
        ("RID,VISCODE,EXAMDATE,n\n295,bl,2006-04-18,a\n295,m06,2006-11-02,b\n2,bl,2005-08-26,c", LONI),
        (MERGE, ["002_S_0295_bl.nii", "002_S_0295_m06.nii", "011_S_0002_bl.nii"]),
        (MERGE, ["002_S_0295/bl/t1.nii", "002_S_0295/m06/t1.nii", "011_S_0002/bl/t1.nii"]),
        (MERGE, in_bids(CLINICA)),
        (MERGE.replace("RID", "number"), in_bids(CLINICA)),
        (OASIS, [f"{scan}.nii" for scan in OASIS_SCANS]),
        (OASIS, [f"{scan}/RAW/mpr-1.nifti.hdr" for scan in OASIS_SCANS]),
        (OASIS.replace("MRI ID", "remark"), [f"{scan}_mpr-2.nii" for scan in OASIS_SCANS]),
        (OASIS, in_bids([("OASIS20001", "01"), ("OASIS20001", "02"), ("OASIS20002", "01")])),
        (
            "MR ID,n\nOAS30001_MR_d0129,a\nOAS30001_MR_d0757,b\nOAS30002_MR_d0371,c",
            in_bids([("OAS30001", "d0129"), ("OAS30001", "d0757"), ("OAS30002", "d0371")]),
        ),
        (
            "participant_id,session_id,n\nsub-a,ses-pre,a\nsub-a,ses-post,b\nsub-b,ses-pre,c\nsub-b,ses-post,x",
            in_bids([("a", "pre"), ("a", "post"), ("b", "pre")]),
        ),
        ("id,visit,n\ns1,pre,a\ns1,post,b\ns2,pre,c", ["s1_pre.nii", "s1_post.nii", "s2.nii"]),
        ("id,visit,n\ns1,2,a\ns1,1,b\ns2,1,c", ["s1_2_T1.nii", "s1_1_T1.nii", "s2_1_T1.nii"]),
        ("subject,scan_id,n\n2,1,a\n2,2,b\n1,3,c", ["1.nii", "2.nii", "3.nii"]),
    ],
)
def test_each_visit_gets_its_own_scan(tmp_path, text, files):
    cohort = api.read_cohort(lay_out(tmp_path, files, {"t.csv": text}) / "t.csv")
    assert (cohort.files, cohort.columns["n"]) == ([tmp_path / file for file in files], ["a", "b", "c"])
    assert named_people(cohort.persons).tolist() == [0, 0, 1]


def test_a_visit_never_gets_another_visits_scan(tmp_path):
    text = "participant_id,session_id,n\nsub-1,ses-2,a\nsub-2,ses-1,b\nsub-2,ses-2,c"
    cohort = api.read_cohort(lay_out(tmp_path, in_bids([(1, 1), (2, 2)]), {"t.csv": text}) / "t.csv")
    assert (names(cohort), cohort.columns["n"]) == (["sub-2_ses-2_T1w"], ["c"])
    assert "sub-1 ses-2, sub-2 ses-1" in cohort.notes[-2] and "sub-1_ses-1_T1w.nii" in cohort.notes[-1]


def test_a_scan_of_no_known_visit_keeps_only_what_all_visits_agree_on(tmp_path):
    text = "PTID,VISCODE,sex,dx\n002_S_0295,bl,F,CN\n002_S_0295,m06,F,MCI"
    cohort = api.read_cohort(lay_out(tmp_path, ["002_S_0295.nii"], {"t.csv": text}) / "t.csv")
    assert (cohort.columns["sex"], cohort.columns["dx"]) == (["F"], [""])


@pytest.mark.parametrize(
    "pattern",
    [
        "sub-{}_T1w.nii",
        "UM_1_{}.nii",
        "UM_2/{}/session_1/anat_1/mprage.nii",
        "UM/sub-{0}/anat/sub-{0}_T1w.nii",
    ],
)
@pytest.mark.parametrize("with_files", [False, True])
def test_abides_site_is_not_its_id(tmp_path, pattern, with_files):
    files = [pattern.format(f"005027{n}") for n in range(6)]
    rows = [f"UM_1,5027{n},{-9999 if n else 101}" + f",{file}" * with_files for n, file in enumerate(files)]
    text = "\n".join(["SITE_ID,SUB_ID,FIQ" + ",file" * with_files, *rows])
    cohort = api.read_cohort(lay_out(tmp_path, files, {"t.csv": text}) / "t.csv")
    assert (cohort.ids, cohort.files) == ([f"5027{n}" for n in range(6)], [tmp_path / f for f in files])
    assert cohort.columns == {"SITE_ID": ["UM_1"] * 6, "FIQ": ["101", *[""] * 5]}


def test_a_suffix_also_chooses_outside_bids(tmp_path):
    files = [f"s1/mri/{name}.mgz" for name in ("brain", "brain.finalsurfs", "brainmask", "aseg")]
    table = lay_out(tmp_path, files, {"t.csv": "id,age\ns1,40"}) / "t.csv"
    with pytest.raises(api.InputError, match=r"ambiguous.*`suffix`"):
        api.read_cohort(table)
    assert api.read_cohort(table, suffix="brain").files == [tmp_path / "s1/mri/brain.mgz"]


def test_an_image_id_picks_the_visit_of_a_persons_only_scan(tmp_path):
    text = "RID,VISCODE,IMAGEUID,DX\n295,bl,45108,CN\n295,m06,40966,MCI"
    cohort = api.read_cohort(lay_out(tmp_path, LONI[1:2], {"t.csv": text}) / "t.csv")
    assert (cohort.ids, cohort.subjects, cohort.columns["DX"]) == (["I40966"], ["295"], ["MCI"])


@pytest.mark.parametrize("serial", ["scan_id", "subject_no"])
def test_a_serial_number_never_stands_in_for_an_id_that_has_no_scan(tmp_path, serial):
    text = f"{serial},participant_id,n\n1,sub-3,a\n2,sub-7,b\n3,sub-8,c"
    files = [f"sub-{n}_pet.nii" for n in (1, 2, 3)]
    cohort = api.read_cohort(lay_out(tmp_path, files, {"t.csv": text}) / "t.csv")
    assert (names(cohort), cohort.columns["n"]) == (["sub-3_pet"], ["a"])


def test_a_session_id_may_be_the_only_id(tmp_path):
    table = lay_out(tmp_path, ["E1.nii", "E2.nii"], {"t.csv": "session_id,age\nE1,2\nE2,1"}) / "t.csv"
    assert api.read_cohort(table).ids == ["E1", "E2"]


def test_names_whose_subject_number_is_unclear_are_reported(tmp_path):
    table = lay_out(tmp_path, ["1_2.nii"], {"t.csv": "id,age\n1,60\n2,70"}) / "t.csv"
    with pytest.raises(api.InputError, match=r"unclear which number is the subject's in 1_2\.nii"):
        api.read_cohort(table)
