"""What each part of BrainHMAX's default features is worth, what else was tried, and its rivals.

Usage: CLINICAL_PET=TABLE python Testing/validation/hmax_parts.py DATA [SECTION...]

The section `decoder` needs nilearn.
"""

import sys
import warnings

import numpy as np
from cohorts import ATLAS, PET, SEEDS, clinical
from sklearn.cluster import KMeans
from sklearn.metrics import roc_auc_score

from brainpatterns import api
from brainpatterns.learning.folds import deal_folds

FEWEST_IN_TEMPLATE = 5
DRAWS = 5


def changes(peaks, template):
    return np.tanh((peaks - template) / (0.1 * template + 1e-3))


def worse(change):
    return change - np.abs(change[:, :1] - change[:, 1:]) / 2


def nearest_healthy(peaks, controls, count):
    """For each scan, the closest of `count` averages of like controls. Nobody is in their own."""
    flat = peaks.reshape(len(peaks), -1)
    groups = KMeans(count, n_init=3, random_state=0).fit_predict(flat[controls])
    members = [
        controls[groups == each] for each in range(count) if np.sum(groups == each) > FEWEST_IN_TEMPLATE
    ]
    templates = []
    for row, own in enumerate(flat):
        means = np.array([flat[rows[rows != row]].mean(axis=0) for rows in members])
        templates.append(means[np.square(means - own).sum(axis=1).argmin()])
    return np.reshape(templates, peaks.shape)


def variants(channels, usual, controls):
    """Blocks of features by variant. `channels` is (scans, 2 hemispheres, 9, pairs)."""
    peaks, maxima, own = channels[:, :, 0], channels[:, :, :2], channels[:, :, 8]
    gabors = [channels[:, :, 2:5], channels[:, :, 5:8]]
    return {
        "default": [maxima, *gabors, own],
        "without the Gabor channels": [maxima, own],
        "without the worse side": [maxima, *gabors],
        "Gabor channels alone": gabors,
        "worse side alone": [own],
        "each side's own change": [changes(peaks, usual)],
        "worse side, loss only": [worse(np.minimum(changes(peaks, usual), 0))],
        "worse side, against the controls' mean": [
            worse(changes(peaks, nearest_healthy(peaks, controls, 1)))
        ],
        "worse side, against the nearest healthy template": [
            worse(changes(peaks, nearest_healthy(peaks, controls, 6)))
        ],
    }


def cross_validated(cohort, scores_of):
    """`scores_of(ill, train)` gives every scan's score by variant, positive for the patients."""
    ill, figures = np.array(cohort.columns["group"]) != "control", {}
    for seed in SEEDS:
        folds, held_out = deal_folds(1.0 * ill, np.arange(len(ill)), 10, seed), {}
        for test in folds == np.arange(10)[:, None]:
            for name, scores in scores_of(ill, np.flatnonzero(~test)).items():
                held_out.setdefault(name, np.empty(len(ill)))[test] = scores[test]
        for name, scores in held_out.items():
            figures.setdefault(name, []).append([roc_auc_score(ill, scores), np.mean((scores > 0) == ill)])
    for name, rows in figures.items():
        print(f"  {name}: AUC and accuracy", np.mean(rows, axis=0).round(3), flush=True)


def parts(cohort):
    transformer = api.HmaxFeatures(ATLAS).fit(cohort.files)
    lattice = transformer.space_.lattice
    channels = np.array([lattice.by_node(row) for row in transformer.transform(cohort.files)])

    def scores_of(ill, train):
        found = {}
        for name, blocks in variants(channels, lattice.pool(lattice.usual), train[~ill[train]]).items():
            features = np.concatenate([each.reshape(len(ill), 2, -1) for each in blocks], axis=2).reshape(
                len(ill), -1
            )
            classifier = api.PatternClassifier(api.Layout(tuple(each[0, 0].size for each in blocks), True))
            found[name] = classifier.fit(features[train], ill[train]).decision_function(features)
        return found

    cross_validated(cohort, scores_of)


def decoder(cohort):
    """nilearn's defaults, on scans divided by their mean in the brain."""
    import nibabel
    from nilearn.decoding import Decoder

    scans = [api.read_volume(file) for file in cohort.files]
    mean = np.mean([scan.array / scan.array.mean() for scan in scans], axis=0)
    brain, affine = mean > mean.mean(), scans[0].affine
    images = [nibabel.Nifti1Image(scan.array / scan.array[brain].mean(), affine) for scan in scans]

    def scores_of(ill, train):
        model = Decoder(mask=nibabel.Nifti1Image(brain.astype(np.uint8), affine))
        with warnings.catch_warnings(action="ignore"):
            model.fit([images[row] for row in train], 1 * ill[train])
            return {"nilearn's Decoder": model.decision_function(images).ravel()}

    cross_validated(cohort, scores_of)


def published(cohort):
    aucs = []
    for draw in range(DRAWS):
        settings, options = api.HmaxSettings("paper", seed=draw), api.StudyOptions(quick=True)
        study = api.evaluate_hmax(cohort, "group", ATLAS, settings=settings, options=options)
        aucs.append(study.metrics["methods"]["paper"]["auc"])
    print("  AUC by draw", np.round(aucs, 3), "mean", np.mean(aucs).round(3))


if __name__ == "__main__":
    for name in sys.argv[2:] or ("parts", "decoder", "published"):
        for title, cohort in (("clinical PET", clinical()), ("simulated pet", PET))[: 1 + (name == "parts")]:
            print(name, title)
            globals()[name](cohort)
