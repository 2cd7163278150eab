"""Models of format 1, rearranged into today's steps. They give the scores that they always gave."""

from dataclasses import asdict
from typing import Any

import numpy as np

from brainpatterns.hmax.levels import Levels
from brainpatterns.hmax.space import Space
from brainpatterns.io.storage import Arrays, arrays_of, nest, unnest
from brainpatterns.learning.calibration import Calibration, half_interval, lean_of
from brainpatterns.learning.estimator import Estimator
from brainpatterns.learning.norms import Norms
from brainpatterns.learning.steps import Adjustment, LinearScorer, NetworkScorer, Scorer, two_sided
from brainpatterns.model.card import Card
from brainpatterns.model.controls import Controls
from brainpatterns.model.familiarity import Familiarity
from brainpatterns.preprocess.quality import quality_row
from brainpatterns.preprocess.recipe import Recipe

_CAUTIONS = {
    "default": "Its cohort's scores also tuned it, so they look further apart than new people's will.",
    "paper": "Its probabilities assume the class sizes that it was trained with, not equal ones.",
    "controls": "Its controls were judged against themselves, so with few of them its z-scores are too "
    "large.",
}


def from_format_1(manifest: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    method, old, settings = manifest["scorer"], unnest("scorer", arrays), dict(manifest["settings"])
    space = manifest["space"] | {"recipe": Recipe(None, outdated=True).to_json()}
    recipe = Recipe.from_stored(space["recipe"], unnest("space/reference", arrays))
    card = Card(
        "BrainHMAX",
        method,
        manifest["label"]["name"],
        manifest["software"],
        settings.pop("scans"),
        settings,
        recipe.modality,
        classes=dict.fromkeys(manifest["label"]["classes"]),
        cautions=[
            f"It was saved in format 1. {_CAUTIONS[method]} Train it again to mend that and fill this card.",
            *recipe.cautions,
        ],
    )
    if method == "controls":
        controls, fitted = _controls(
            Space.from_stored(space, unnest("space", arrays)), old, card.scans
        ).to_stored()
        arrays = {**arrays, **nest("controls", fitted)}
    else:
        controls, arrays = None, {**arrays, **old, **nest("estimator", _estimator(old).to_arrays())}
    arrays |= nest("familiarity", arrays_of(Familiarity.fit(quality_row({})[None], np.zeros(1))))
    return manifest | {"space": space, "covariates": [], "card": asdict(card), "controls": controls}, arrays


def _controls(space: Space, old: Arrays, scans: int) -> Controls:
    """A region's z was its nodes' mean z over a spread, which is the z of a weighted mean of their levels.

    The controls' own extremes are dropped, since no newcomer could be fairly compared with them.
    """
    mean, spread = (old[name].reshape(2, -1) / space.lattice.filled for name in ("mean", "spread"))
    levels = Levels(space, True, 1 / spread)
    mean = np.hstack([mean, [levels.weighted_means(own, kind) for kind, own in enumerate(mean)]])
    spread = np.hstack([spread, old["region_spread"] / levels.total_weights])
    return Controls.of_norms(levels, Norms(mean.reshape(1, -1), spread.ravel(), np.zeros((1, 1))), scans)


def _estimator(old: Arrays) -> Estimator:
    scorer: Scorer
    if ridge := unnest("ridge", old):
        centre = ridge["centre"].ravel()
        scorer = LinearScorer(ridge["weights"].reshape(len(centre), -1), ridge["offset"])
    else:
        paper = unnest("classifier", old)
        centre, spread, offset = paper["mean"], paper["spread"], two_sided(paper["bias"][0])
        if paper["hidden_weights"].size:
            hidden = paper["hidden_weights"] / spread[:, None]
            scorer = NetworkScorer(hidden, paper["hidden_bias"], two_sided(paper["weights"]), offset)
        else:
            scorer = LinearScorer(two_sided(paper["weights"] / spread), offset)
    calibration = _calibration(**unnest("calibration", old))
    return Estimator(Adjustment(centre[None]), scorer, np.empty((0, len(scorer.offset))), calibration)


def _calibration(
    slope: np.ndarray, intercept: np.ndarray, cohort_scores: np.ndarray, cohort_values: np.ndarray
) -> Calibration:
    estimates = slope * cohort_scores[:, 0] + intercept[0]
    rest = np.array(np.nan), lean_of(estimates, cohort_values)
    if len(intercept) == 1:
        half, sizes = half_interval(estimates - cohort_values, len(estimates)), np.array([len(estimates)])
        return Calibration(slope, intercept, np.array(half), cohort_scores, sizes, *rest)
    sizes = np.bincount(cohort_values.astype(int), minlength=len(intercept))
    return Calibration(
        slope, intercept, np.array(0.0), cohort_scores[np.argsort(cohort_values, kind="stable")], sizes, *rest
    )
