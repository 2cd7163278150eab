"""What a user would pick instead: regional means or voxels, standardised, in a linear model."""

import numpy as np
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.preprocessing import StandardScaler

from brainpatterns.atlas.atlas import Atlas
from brainpatterns.evaluation.study import Study
from brainpatterns.geometry.resample import resample
from brainpatterns.learning.folds import deal_folds
from brainpatterns.preprocess.thumbnail import Thumbnails
from brainpatterns.progress import Progress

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
    def predict(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        adjusted, scaler = study.adjusted(features, train), StandardScaler(copy=False)
        known, unknown = scaler.fit_transform(adjusted[train]), scaler.transform(adjusted[test])
        values = study.label.values[train]
        if not study.label.classes:
            return RidgeCV(np.logspace(-1, 6, 15)).fit(known, values).predict(unknown)[:, None]
        logistic = LogisticRegression(class_weight="balanced", max_iter=2000)
        # Strength matters for a few regions. Among thousands of voxels it changes little and costs much.
        if known.shape[1] < _FEW_FEATURES:
            folds = PredefinedSplit(deal_folds(values, study.people[train], 3))
            # Shrinking the features strengthens the penalty, whatever scikit-learn's version calls it.
            scale = max(
                np.logspace(-1.5, 0.5, 5),
                key=lambda by: cross_val_score(
                    logistic, by * known, values, scoring="neg_log_loss", cv=folds
                ).mean(),
            )
            known, unknown = scale * known, scale * unknown
        return logistic.fit(known, values).predict_proba(unknown)

    return study.cross_validate(name, predict, progress)
