"""builtin:fdg-ad-pattern: trained on simulated scans, then calibrated and checked on real ones."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from fdg_simulation import simulate_fdg, tissue_uptake
from scipy import special

from brainpatterns import api
from brainpatterns.io.storage import Arrays
from brainpatterns.learning.examples import Examples
from brainpatterns.learning.folds import deal_folds
from brainpatterns.learning.logistic import fit_logistic
from brainpatterns.learning.steps import two_sided
from brainpatterns.model.familiarity import Familiarity
from brainpatterns.model.metrics import headline, summarise
from brainpatterns.model.result import Query
from brainpatterns.preprocess.measuring import measure

CLASSES = ("no AD pattern", "AD pattern")
_SCANS_EACH = 6
_YOUNGEST = 45  # of the people whose anatomy is used, since it is the old who are scanned for dementia
_FOLDS = 10
_RED_IN_CONTROLS = 0.005  # of the typical one's brain, at most


def built(t1: api.Cohort, clinical: api.Cohort) -> api.HmaxModel:
    anatomy = t1.subset([row for row, age in enumerate(t1.columns["age"]) if float(age) >= _YOUNGEST])
    with tempfile.TemporaryDirectory() as folder:
        simulated = _trained(_simulated_cohort(anatomy, Path(folder)))
    model, metrics, refused = _checked(simulated, clinical)
    real = f"{len(clinical)} real scans from one clinic"
    card = replace(
        model.card,
        title="The Alzheimer's pattern in FDG PET. Trained on simulated scans, for research: AUC "
        f"{metrics['auc']:.2f} on {real}",
        notice=f"For research, not diagnosis. This model was trained on simulated scans. On {real}, its "
        f"AUC was {metrics['auc']:.2f} and {metrics['accuracy']:.0%} of its answers were right. Other "
        "diseases can give the same pattern.",
        about={
            "Trained on": f"{model.card.scans} simulated scans, half of them with the pattern, on the "
            f"anatomy of {len(anatomy)} people",
            "Ages": f"{_YOUNGEST} and over",
            "Scans": "FDG PET, simulated at a resolution of 4.5 to 12 mm",
            "Held out": f"On simulated scans. {headline(model.card.held_out or {})}",
            "Real scans": f"On {real}, of which {refused} were refused. {headline(metrics)} The calibration "
            "was set on these scans, and cross-validated. These are development figures.",
        },
    )
    return replace(model, card=card)


def _simulated_cohort(anatomy: api.Cohort, folder: Path) -> api.Cohort:
    """Each person with the pattern and without it, so that no anatomy goes with a class."""
    ids, patterns, people = [], [], []
    for number, (person, file) in enumerate(zip(anatomy.ids, anatomy.files, strict=True)):
        tissue, random = tissue_uptake(api.read_volume(file)), np.random.default_rng(number)
        for turn in range(_SCANS_EACH):
            ids.append(f"{number:03}-{turn}")
            patterns.append(CLASSES[turn % 2])
            people.append(person)
            api.write_volume(simulate_fdg(tissue, bool(turn % 2), random), folder / f"{ids[-1]}.nii")
    return api.Cohort(ids, [folder / f"{id_}.nii" for id_ in ids], {"pattern": patterns}, subjects=people)


def _trained(cohort: api.Cohort) -> api.HmaxModel:
    """Without the controls' norms, since simulated people are no one to be compared with."""
    run = api.Run(reference_scans=len(cohort))
    model, log = api.train_hmax(cohort, api.LabelChoice("pattern", control=CLASSES[0]), run=run)
    assert not log.failures, log.failures
    return replace(model, controls=None, fingerprints=frozenset())


def _calibrated(model: api.HmaxModel, scans: Sequence[Arrays], values: np.ndarray) -> api.HmaxModel:
    """Real scans decide a slope, an intercept, the classes' means and spreads, and what is familiar."""
    scores = np.array([model.evidence(scan, np.empty(0)).scores for scan in scans])
    examples, before = Examples.of(scores, values, len(CLASSES)), model.estimator.calibration
    slope, (intercept,) = fit_logistic(examples, np.ones((len(scans), 1)), examples.weights, scores)
    # `calibrate` and the cohort's plot go by where each class scores, which must be where real people do.
    bells = [_bell(scores[values == n]) for n in range(len(CLASSES))]
    cohort = {"cohort_scores": np.vstack(bells), "class_sizes": np.array([*map(len, bells)])}
    # Nothing is known of how far another real scanner moves the scores, so no unfamiliar scan is sure.
    after = replace(
        before, slope=np.array(slope), intercept=intercept, scanner_spread=np.array(np.nan), **cohort
    )
    familiarity = Familiarity.fit(np.array([scan["quality"] for scan in scans]), np.zeros(len(scans)))
    return replace(model, estimator=replace(model.estimator, calibration=after), familiarity=familiarity)


def _bell(scores: np.ndarray) -> np.ndarray:
    """As many scores from a normal distribution with the same mean and spread, so that nobody's is kept."""
    margin = scores[:, 1] - scores[:, 0]
    quantiles = special.ndtri((np.arange(len(scores)) + 0.5) / len(scores))
    return two_sided(margin.mean() + margin.std(ddof=1) * quantiles)


def _checked(model: api.HmaxModel, clinical: api.Cohort) -> tuple[api.HmaxModel, dict, int]:
    """The calibrated model, its metrics with the calibration cross-validated, and how many it refused."""
    values = np.array([group == "AD" for group in clinical.columns["group"]], float)
    results = enumerate(measure(model.measurer, clinical.files, api.Run()))
    scans = {row: scan for row, scan in results if not isinstance(scan, api.InputError)}

    def on(rows: list[int]) -> api.HmaxModel:
        return _calibrated(model, [scans[row] for row in rows], values[rows])

    # A refused scan keeps the wrong answer.
    outputs, refused = np.column_stack([values, 1 - values]), len(clinical)
    people = np.arange(len(clinical))
    folds = deal_folds(values, people, _FOLDS)
    for fold in range(_FOLDS):
        without = on([row for row in scans if folds[row] != fold])
        for row in (row for row in scans if folds[row] == fold):
            if not without.likeness(scans[row]).refusal:
                verdict = without.explain(scans[row], Query(with_map=False, with_tables=False)).verdict
                outputs[row], refused = list(verdict.probabilities.values()), refused - 1
    final = _with_map_floor(on(list(scans)), [scans[row] for row in scans if not values[row]])
    return final, summarise(replace(model.label, values=values), outputs, people), refused


def _with_map_floor(model: api.HmaxModel, controls: Sequence[Arrays]) -> api.HmaxModel:
    """Real brains differ from simulated ones everywhere, and that must not be painted as evidence."""
    unit, brain = model.scale(model.space.grid).unit, model.space.mask
    peaks = [
        np.quantile(model.evidence(scan, np.empty(0)).field[brain], 1 - _RED_IN_CONTROLS) for scan in controls
    ]
    return replace(model, card=replace(model.card, map_floor=float(np.ceil(unit * np.median(peaks)))))
