"""What a user would pick instead: regional means or voxels, standardised, in a linear model."""

import numpy as np
from scipy import special
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import PredefinedSplit, cross_val_score

from brainpatterns.atlas.atlas import Atlas
from brainpatterns.evaluation.study import Study
from brainpatterns.geometry.resample import resample
from brainpatterns.learning.estimator import Estimator
from brainpatterns.learning.examples import Examples
from brainpatterns.learning.folds import deal_folds
from brainpatterns.learning.steps import LinearScorer, by_refitting, fit_steps, two_sided
from brainpatterns.preprocess.thumbnail import Thumbnails
from brainpatterns.progress import Progress, steps

_CUBE_VOXELS = 6
_FEW_FEATURES = 2000


def regional_means(
    thumbnails: Thumbnails, voxels: np.ndarray, atlas: Atlas | None
) -> tuple[list[str], np.ndarray]:
    """The names of the regions and each scan's means. With no atlas, the regions are 24 mm cubes."""
    if atlas:
        labels = resample(atlas.labels, thumbnails.grid, nearest=True).array[thumbnails.mask]
    else:
        labels = (
            1
            + np.unique(np.argwhere(thumbnails.mask) // _CUBE_VOXELS, axis=0, return_inverse=True)[1].ravel()
        )
    present = np.unique(labels[labels != 0])
    names = [atlas.names[label] if atlas else f"cube {label}" for label in present]
    _, region, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    means = np.array([np.bincount(region, row) / sizes / row.mean() for row in voxels])
    return names, means[:, np.unique(labels) != 0]


def linear_baseline(study: Study, name: str, features: np.ndarray, progress: Progress) -> np.ndarray:
    """Held-out outputs. With covariates, the baseline is adjusted and calibrated just as the methods are."""
    outputs = study.untested()
    for train, test in steps(study.splits, f"Testing {name}", progress):
        known, unknown = (study.sample.examples(features, rows) for rows in (train, test))
        if known.covariates.size:
            estimator, _ = Estimator.fit(by_refitting(_fit_linear), known)
            outputs[test] = estimator.outputs(unknown.columns(), unknown.covariates)
        else:
            adjustment, scorer = fit_steps(_fit_linear, known)
            scores = scorer.scores(adjustment.columns(unknown))
            outputs[test] = special.softmax(scores, axis=1) if known.classes else scores + known.values.mean()
    return outputs


def guessing_the_mean(study: Study) -> np.ndarray:
    outputs = study.untested()
    for train, test in study.splits:
        outputs[test] = study.label.values[train].mean()
    return outputs


def _fit_linear(adjusted: np.ndarray, examples: Examples) -> LinearScorer:
    spread = adjusted.std(axis=0)
    scale, values = 1 / np.where(spread > 1e-6 * spread.max(), spread, np.inf), examples.values
    if not examples.classes:
        ridge = RidgeCV(np.logspace(-1, 6, 15)).fit(adjusted * scale, values)
        return LinearScorer((ridge.coef_ * scale)[:, None], np.zeros(1))
    logistic = LogisticRegression(class_weight="balanced", max_iter=2000)
    people = [len(np.unique(examples.people[member > 0])) for member in examples.targets.T]
    # Strength matters for a few regions. Among thousands of voxels it changes little and costs much.
    if len(scale) < _FEW_FEATURES and min(people) >= 3:
        folds = PredefinedSplit(deal_folds(values, examples.people, 3))

        def quality(by: float) -> float:
            return cross_val_score(
                logistic, by * scale * adjusted, values, scoring="neg_log_loss", cv=folds
            ).mean()

        # Shrinking the features strengthens the penalty, whatever scikit-learn's version calls it.
        scale = scale * max(np.logspace(-1.5, 0.5, 5), key=quality)
    logistic.fit(adjusted * scale, values)
    if examples.classes == 2:
        return LinearScorer(two_sided(logistic.coef_[0] * scale), two_sided(logistic.intercept_[0]))
    return LinearScorer((logistic.coef_ * scale).T, logistic.intercept_)
