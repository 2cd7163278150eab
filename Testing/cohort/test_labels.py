import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from brainpatterns.cohort.choice import likely_label
from brainpatterns.cohort.labels import Label, find_column, has_column, read_label, select_rows
from brainpatterns.errors import InputError

SEX = "SEX_ID (1=m, 2=f)"
COLUMNS = {
    "age": ["57", "38.5", "", "70"],
    "Age group": ["young", "Young", "young", "old"],
    SEX: ["2", "1", "1", ""],
    "dx": ["AD", "HC", "ad.", "MCI"],
}


def test_columns_are_found_loosely_but_never_ambiguously():
    assert [find_column(COLUMNS, name) for name in ("AGE ", "age_group", "sex")] == ["age", "Age group", SEX]
    assert not has_column(COLUMNS, "se")
    with pytest.raises(InputError, match="Choose from: age, Age group"):
        find_column(COLUMNS, "site")
    with pytest.raises(InputError, match="Several"):
        find_column({"age one": [], "age two": []}, "age")


@pytest.mark.parametrize(
    ("name", "options", "classes", "values", "has_controls"),
    [
        ("age", {}, (), [57, 38.5, np.nan, 70], False),
        ("age", {"threshold": 57}, ("<=57", ">57"), [0, 0, np.nan, 1], False),
        ("age", {"threshold": 57, "control": ">57"}, (">57", "<=57"), [1, 1, np.nan, 0], True),
        ("age", {"as_classes": True}, ("38.5", "57", "70"), [1, 0, np.nan, 2], False),
        ("age group", {}, ("old", "young"), [1, 1, 1, 0], False),
        ("age group", {"control": "YOUNG"}, ("young", "old"), [0, 0, 0, 1], True),
        ("sex", {}, ("1", "2"), [1, 0, 0, np.nan], False),
        ("dx", {}, ("HC", "AD", "MCI"), [1, 0, 1, 2], True),
    ],
)
def test_label_rules(name, options, classes, values, has_controls):
    label = read_label(COLUMNS, name, **options)
    assert (label.classes, label.has_controls) == (classes, has_controls)
    assert (f'"{classes[0]}" as the baseline' if classes else "numbers") in label.description
    assert_array_equal(label.values, values)
    assert_array_equal(label.subset([3, 0]).values, [values[3], values[0]])
    stored = Label.from_json(json.loads(json.dumps(label.to_json())))
    assert_array_equal(stored.encode([*COLUMNS[label.name], "other"]), [*values, np.nan])


@pytest.mark.parametrize(
    "classes",
    [
        *((lack, "AD") for lack in ("nAD", "non-AD", "NonAD", "no_AD", "noAD", "Not AD", "without AD")),
        ("non-converter", "Converter"),
        ("healthy", "not healthy"),
    ],
)
def test_the_lack_of_a_disease_is_the_baseline(classes):
    label = read_label({"x": sorted(classes)}, "x")
    assert (label.classes, label.has_controls) == (classes, True)


@pytest.mark.parametrize(
    "classes",
    [("NPH", "PH"), ("AD", "nPD"), ("AD", "MCI", "nAD"), ("non-responder", "responder"), ("de", "node")],
)
def test_a_doubtful_negation_is_not_taken_for_the_controls(classes):
    assert not read_label({"x": classes}, "x").has_controls


@pytest.mark.parametrize(
    ("headings", "expected"),
    [
        (["sex", "smokes", "group", "Clinical diagnosis"], "Clinical diagnosis"),
        (["sex", "smokes", "state"], "state"),
        (["site", "smokes", "group"], "group"),
        (["age", "sex", "smokes"], "smokes"),
        (["SEX_ID (1=m, 2=f)", "s", "age"], "age"),
        (["sex", "site"], None),
    ],
)
def test_the_likely_label_is_the_diagnosis(headings, expected):
    special = {"age": ["50", "61", "72"], "state": ["PD", "HC", "PD"], "s": ["M", "F", "F"]}
    columns = {name: special.get(name, ["1", "2", "1"]) for name in headings}
    assert likely_label(read_label(columns, name) for name in columns) == expected


def test_none_is_a_class_among_words_and_missing_among_numbers():
    assert read_label({"x": ["None", "mild", "no"]}, "x").classes == ("mild", "no", "None")
    assert_array_equal(read_label({"x": ["None", "1", "2", "3"]}, "x").values, [np.nan, 1, 2, 3])


def test_one_class_is_allowed():
    assert read_label({"x": ["control", "Control", "control"]}, "x").classes == ("control",)


@pytest.mark.parametrize(
    ("cells", "options", "cause"),
    [
        (["1", "2", "3", "about 4"], {}, 'scan 4 has "about 4"'),
        (["", "N/A"], {}, "empty"),
        (["a", "b"], {"threshold": 1}, "should hold numbers"),
        (["a", "b"], {"control": "c"}, "from: a, b"),
        (["1", "2", "3"], {"control": "1"}, "as_classes"),
    ],
)
def test_unusable_labels_are_refused(cells, options, cause):
    with pytest.raises(InputError, match=cause):
        read_label({"x": cells}, "x", **options)


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ([], [0, 1, 2, 3]),
        (["age>57"], [3]),
        (["age >= 57", "dx != mci"], [0]),
        (["dx=ad"], [0, 2]),
        (["sex!=2.0"], [1, 2]),
        ([f"{SEX}=2"], [0]),
    ],
)
def test_filters(where, rows):
    assert np.flatnonzero(select_rows(COLUMNS, where)).tolist() == rows


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("age", "like age>60"),
        ("age>old", "number"),
        ("dx>1", "numbers"),
        ("dx!=MIC", "MCI"),
        ("age>99", "left"),
    ],
)
def test_unusable_filters_are_refused(where, cause):
    with pytest.raises(InputError, match=cause):
        select_rows(COLUMNS, [where])
