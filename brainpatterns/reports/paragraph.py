"""A study's methods as a paragraph for a paper."""

from collections.abc import Mapping
from typing import Any

from brainpatterns.cohort.people import scans_of_people
from brainpatterns.learning.permutation import PERMUTATIONS
from brainpatterns.learning.ridge import FOLDS
from brainpatterns.preprocess.standards import EmissionStandard, Standard, T1Standard
from brainpatterns.text import listing

_STANDARDISED = (
    "Their shading was removed, their sharpness and grey-white contrast were matched to the cohort's, and a "
    "smooth warp refined their alignment."
)
_WORSE_SIDE = ", and the lower hemisphere's saturating departure from the mean brain at each node"
_RIDGE = (
    "The label was learned by kernel ridge regression. The weight of each kind of feature, the penalty, and "
    "whether a sparse regression replaced it were chosen among the training people alone."
)


def methods_paragraph(
    metrics: Mapping[str, Any],
    settings: Mapping[str, Any],
    options: Mapping[str, Any],
    modality: str,
    standard: Standard | None,
) -> str:
    label, has_scans = metrics["label"], modality != "unknown"
    target = f"classes {listing(label['classes'], 20)}" if label["classes"] else "a number"
    sentences = [
        f"We used BrainPatterns {metrics['software']} ({metrics['module']}) to predict "
        f'"{label["name"]}" ({target}) '
        f"from {scans_of_people(**metrics['sample'])}{f' ({modality})' * has_scans}.",
        *_selection(settings, options),
        "Scans that were not aligned to the cohort's mean brain already were registered to it affinely."
        * has_scans,
        _STANDARDISED * isinstance(standard, T1Standard),
        _hmax(settings, standard) if metrics["module"] == "BrainHMAX" else _keypoints(settings, standard),
        "Copies of training scans by simulated scanners were held to their originals' scores."
        * bool(standard),
        f'Only people with the same "{metrics["within"]}" were compared.'
        * bool(metrics["within"] and metrics["method"] == "default"),
        _calibration(bool(label["classes"]), options["adjust"], metrics["method"] == "default"),
        "Scans whose image quality was unlike that of the training scans were given less certain answers.",
        f"The design was: {metrics['design'][0].lower()}{metrics['design'][1:]}. No person had scans on "
        "both sides of a split.",
        "AUC intervals are Newcombe's score intervals on the number of people"
        + (", widened for cross-validation." if not options["test"] else ".")
        if label["classes"]
        else "The interval of the mean absolute error comes from resampling people.",
    ]
    if "permutation_p" in metrics["methods"]["default"]:
        sentences.append(
            f"The default method was tested against {PERMUTATIONS} permutations of the labels among people."
        )
    return " ".join(filter(None, sentences))


def _selection(settings: Mapping[str, Any], options: Mapping[str, Any]) -> list[str]:
    subset = (
        f"matched on {listing(options['match'])} within 0.25 standard deviations"
        if options["match"]
        else "drawn at random"
    )
    return [
        f"Only scans with {' and '.join(settings['where'])} were included." * bool(settings["where"]),
        f"The classes were equally large, {subset}." * bool(options["match"] or options["balance"]),
        "The labels were shuffled among people." * options["shuffle"],
    ]


def _hmax(settings: Mapping[str, Any], standard: Standard | None) -> str:
    regions = f"in {listing(settings['regions'], 200)}" if settings["regions"] else "throughout the brain"
    emission = isinstance(standard, EmissionStandard)
    level = listing(settings["normalise_to"], 200) or (
        "grey matter's median" if emission else "the whole brain"
    )
    start = f"They were resampled to 2 mm, with intensities relative to {level}."
    if settings["method"] == "default":
        return (
            f"{start} Features were local maxima of intensity and contrast, and rectified Gabor responses, "
            f"on a mirrored 6 mm lattice {regions}{_and_shifts(standard)}{_WORSE_SIDE * emission}. {_RIDGE}"
        )
    classifier = "logistic regression" if settings["classifier"] == "logistic" else "a neural network"
    return (
        f"{start} Following Keator et al. (2014), Gabor responses were matched with "
        f"{settings['templates']} templates "
        f"{regions}, cut from people who took no further part, and the scores were classified by "
        f"{classifier}."
    )


def _keypoints(settings: Mapping[str, Any], standard: Standard | None) -> str:
    if standard:
        return (
            "Features were the density, curvature and intensity of the difference of Gaussians' "
            "extrema, on a "
            f"mirrored 9 mm lattice{_and_shifts(standard)}. {_RIDGE}"
        )
    if settings["method"] == "default":
        return (
            f"Features were the density and shape of 3D SIFT-Rank keypoints on a mirrored lattice. {_RIDGE}"
        )
    counted = f"the {settings['kept']} most significant keypoints"
    if settings["fdr"]:
        counted = f"the keypoints that passed a false discovery rate of {settings['fdr']}"
    return (
        "Following Rokooie (2020), each 3D SIFT-Rank keypoint took the number of nearest neighbours "
        "that minimised "
        f"Fisher's exact p, and the neighbours' classes were counted over {counted}."
    )


def _and_shifts(standard: Standard | None) -> str:
    return ", and the warp's shifts" * isinstance(standard, T1Standard)


def _calibration(has_classes: bool, covariates: list[str], is_default: bool) -> str:
    scores = (
        f"scores from an inner {FOLDS}-fold cross-validation" if is_default else "held-out training scores"
    )
    adjusted = (
        f"Features were regressed on {listing(covariates)} in the training people, without the label. "
        * bool(covariates)
    )
    if not has_classes:
        return f"{adjusted}Estimates and their 90% intervals were calibrated on {scores}."
    weights = " at every value of the covariates, by inverse propensity weights" * bool(covariates)
    return (
        f"{adjusted}Probabilities were calibrated on {scores} by Platt scaling, with equal priors{weights}."
    )
