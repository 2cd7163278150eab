"""Study designs and their statistics, on simulated feature matrices."""

import json

import numpy as np
import pytest
from array_studies import AGEING, DISEASE, brains, sample_of, study
from scipy import stats

from brainpatterns import api
from brainpatterns.evaluation.baselines import linear_baseline
from brainpatterns.evaluation.study import Study
from brainpatterns.model.metrics import summarise
from brainpatterns.model.traits import Trait, _p_of_difference, confound_warnings
from brainpatterns.progress import silent

COUNT = 240
RANDOM = np.random.default_rng(0)
PERSON = np.arange(COUNT) // 2
ILL = PERSON % 3 == 0
AGE = RANDOM.normal(60, 8, COUNT // 2)[PERSON] + 12 * ILL
COLUMNS = {
    "group": np.where(ILL, "ill", "control"),
    "age": AGE.round(1),
    "sex": np.array(["F", "M"])[PERSON % 2],
    "site": np.array([*"ABCD"])[PERSON // 30],
    "Subject": PERSON,
}
HEALTHY = brains(RANDOM, COUNT // 2)[PERSON] + 0.2 * brains(RANDOM, COUNT) + (AGE[:, None] - 60) / 16 * AGEING
DISEASED = HEALTHY + 0.2 * ILL[:, None] * DISEASE


def plan(columns=COLUMNS, log=None, **options):
    return Study.plan(
        sample_of(columns), np.zeros(COUNT, bool), api.StudyOptions(**options), log or api.Log()
    )


def default(findings):
    return findings.metrics["methods"]["default"]


def test_folds_keep_a_persons_scans_together_and_test_each_once():
    splits = plan().splits
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(COUNT))
    assert not any(set(train // 2) & set(test // 2) for train, test in splits)


def test_a_difference_in_age_is_reported_until_it_is_dealt_with():
    assert [warning.split()[0] for warning in confound_warnings(plan().sample)] == ['"age"']
    for each in (plan(balance=True), matched := plan(match=["age", "sex"])):
        assert np.ptp(np.bincount(each.label.values[each.sample.rows].astype(int))) == 0
    assert not confound_warnings(matched.sample) + confound_warnings(plan(adjust=["age"]).sample)


def test_site_voxel_size_and_stripping_are_reported_and_adjusting_for_the_site_covers_them():
    elsewhere = ILL ^ (PERSON % 10 == 1) ^ (PERSON % 15 == 0)
    columns = {"group": COLUMNS["group"], "Subject": PERSON, "Site_ID": np.where(elsewhere, 7, 3)}
    plain, adjusted = (plan(columns, adjust=names).sample for names in ([], ["site"]))
    for sample in (plain, adjusted):
        sample.acquisitions[:] = np.where(elsewhere[:, None], [1, 1, 3, 1], [1, 1, 1, 0])
    names = [warning.partition(" differs")[0] for warning in confound_warnings(plain)]
    assert names == ['"Site_ID"', "The voxel size", "The skull stripping"]
    assert confound_warnings(adjusted) == []


def test_adjusting_removes_what_age_explains_and_keeps_the_rest():
    assert default(study(HEALTHY, COLUMNS, folds=4))["auc"] > 0.7
    assert not study(HEALTHY, COLUMNS, folds=4, adjust=["age", "sex"]).better_than_chance
    found = study(DISEASED, COLUMNS, folds=4, adjust=["age", "sex"])
    assert found.better_than_chance and default(found)["auc"] > 0.78
    assert found.metrics["warnings"] == []


def test_a_baseline_is_adjusted_alike():
    def auc(features):
        adjusted = plan(adjust=["age"], folds=3)
        return summarise(adjusted.label, linear_baseline(adjusted, "", features, silent), PERSON)["auc"]

    noise = np.random.default_rng(1).standard_normal((COUNT, 5)) + AGE[:, None]
    assert auc(noise) < 0.6 < 0.85 < auc(noise + ILL[:, None])


@pytest.mark.parametrize(("gap", "visits"), [(2, 1), (0, 2)])
def test_small_studies_of_noise_find_nothing(gap, visits):
    random, found, person = np.random.default_rng(1), [], np.repeat(np.arange(16), visits)
    while len(found) < 25:
        age = random.standard_normal(16) + gap * (np.arange(16) % 2)
        if age[::2].max() > age[1::2].min():
            columns = {"group": person % 2, "age": age[person].round(2), "subject": person}
            own = default(study(brains(random, 16)[person], columns, folds=4, adjust=["age"]))
            found.append([own["auc"], own["better_than_chance"], own["permutation_p"]])
    auc, better, p = np.mean(found, axis=0)
    assert 0.41 < auc < 0.59 and better <= 0.08 and 0.35 < p < 0.65


def test_a_study_at_chance_shows_no_map_and_no_region(tmp_path):
    found = study(DISEASED, COLUMNS, folds=4, shuffle=True)
    found.save(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "no better than chance" in page and "image/png" not in page and "Leading regions" not in page
    assert not any(volume.array.any() for _, volume in found.maps)
    assert (tmp_path / "regions.csv").read_text("utf-8-sig").strip() == "region,evidence"


def test_the_report_has_what_a_paper_needs(tmp_path):
    found = study(DISEASED, COLUMNS, hold_out="site", adjust=["sex"])
    found.save(tmp_path)
    metrics, p = json.loads((tmp_path / "metrics.json").read_text()), found.outputs["default"][:, 1]
    assert [set(test // 60) for _, test in found.study.splits] == [{0}, {1}, {2}, {3}]
    assert list(metrics["subgroups"]["age"]) == ["under 60", "60 to 69", "from 70"]
    for name, members in {"age": AGE.round(1) < 60, "sex": PERSON % 2 == 0, "site": PERSON < 30}.items():
        first = next(iter(metrics["subgroups"][name].values()))
        assert first["sensitivity"] == pytest.approx(np.mean(p[members & ILL] > 0.5))
        assert first["specificity"] == pytest.approx(np.mean(p[members & ~ILL] <= 0.5))
    assert default(found)["confusion"]["ill"] == {
        "control": np.sum(p[ILL] <= 0.5),
        "ill": np.sum(p[ILL] > 0.5),
    }
    assert default(found)["permutation_p"] <= 0.01
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(
        text in page
        for text in ("240 scans of 120 people", "Confusion matrix", "By subgroup", "regressed on sex")
    )
    assert {"roc.svg", "calibration.svg", "group_difference_map.png"} <= {
        f.name for f in (tmp_path / "figures").iterdir()
    }
    assert json.loads((tmp_path / "run.json").read_text())["settings"]["hold_out"] == "site"


def test_a_number_is_compared_with_guessing_the_mean():
    columns = {"age": COLUMNS["age"], "Subject": PERSON}
    found, noise = (study(features, columns, folds=4) for features in (HEALTHY, brains(RANDOM, COUNT)))
    assert found.metrics["methods"]["mean"]["mae"] == pytest.approx(np.abs(AGE - AGE.mean()).mean(), rel=0.03)
    assert found.better_than_chance and not noise.better_than_chance


def test_sites_that_differ_in_their_share_of_patients_are_no_finding_when_held_out():
    site = PERSON // 30
    ill = np.array([5, 10, 20, 25])[site] > PERSON % 30
    features = HEALTHY + site[:, None] * DISEASE
    found = study(features, {"group": ill, "site": site, "Subject": PERSON}, hold_out="site")
    assert not found.better_than_chance


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"adjust": ["group"]}, "is the label"),
        ({}, {"hold_out": "subject"}, "120 different values"),
        ({}, {"match": ["height"]}, "no column"),
        ({"age": AGE + 99 * ILL}, {"adjust": ["age"]}, 'do not overlap in "age"'),
        ({"site": np.where(ILL, "A", "B")}, {"adjust": ["site"]}, 'do not overlap in "site"'),
        ({"a": AGE + 10 * ILL, "b": AGE}, {"adjust": ["a", "b"]}, 'follows almost entirely from "a", "b"'),
        (
            {"site": np.where(ILL, "A", "B")},
            {"hold_out": "site"},
            'All of the "ill" people are from "site" A',
        ),
        ({}, {"hold_out": "site", "adjust": ["site"]}, "while it is held out"),
    ],
)
def test_impossible_designs_are_refused_by_name(changes, options, message):
    with pytest.raises(api.InputError, match=message):
        plan(COLUMNS | changes, **options)


def test_a_site_with_one_class_is_left_out_of_an_adjustment_by_name():
    log, sites = api.Log(), np.where(ILL & (PERSON < 12), "E", COLUMNS["site"])
    adjusted = plan(COLUMNS | {"site": sites}, log, adjust=["site"])
    assert '"site" E has one class only' in log.notes[0]
    assert adjusted.sample.rows.tolist() == np.flatnonzero(sites != "E").tolist()


@pytest.mark.parametrize("seed", range(6))
def test_a_confounds_p_is_scipys(seed):
    random, rows = np.random.default_rng(seed), np.arange(50)
    groups = random.integers(2 + seed % 2, size=50) * 2.0
    values = random.integers(4, size=50) + (groups > 0) * 1.0
    by_rank = stats.kruskal(*(values[groups == group] for group in np.unique(groups)))
    by_count = stats.chi2_contingency(stats.contingency.crosstab(groups, values).count, False)
    assert _p_of_difference(Trait(values, ()), rows, groups) == pytest.approx(by_rank.pvalue)
    assert _p_of_difference(Trait(values, tuple("abcde")), rows, groups) == pytest.approx(by_count.pvalue)
