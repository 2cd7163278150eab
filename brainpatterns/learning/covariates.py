"""Giving the classes equal priors at every value of the covariates."""

import numpy as np
from scipy import special

from brainpatterns.learning.examples import Examples, least_squares
from brainpatterns.learning.logistic import fit_logistic

LARGEST_WEIGHT = 5.0  # times a person's weight without covariates, so that no one person decides


def balancing_weights(examples: Examples) -> np.ndarray:
    """Inverse propensity weights: the classes count equally, and are spread alike over the covariates."""
    if not (examples.classes and examples.covariates.size):
        return examples.weights
    _, coefficients = fit_logistic(examples, examples.design, examples.weights)
    propensity = (special.softmax(examples.design @ coefficients, axis=1) * examples.targets).sum(axis=1)
    weights = examples.weights * np.minimum(1 / (examples.classes * propensity), LARGEST_WEIGHT)
    return weights / (examples.targets @ (weights @ examples.targets)) / examples.classes


def restoration(held_out: np.ndarray, examples: Examples, weights: np.ndarray) -> np.ndarray:
    """What to add to the scores per unit of each covariate, so that they mean the same at all its values."""
    if not examples.covariates.size:
        return np.empty((0, held_out.shape[1]))
    if not examples.classes:
        label_by_covariates = (least_squares(examples.design) @ examples.targets)[1:]
        return label_by_covariates @ (least_squares(examples.residual_targets) @ held_out)
    unit = held_out.std() or 1.0
    slope, with_scan = fit_logistic(examples, examples.design, weights, held_out / unit)
    # Capped weights leave the covariates some say of their own, which is no evidence from the scan.
    _, without = fit_logistic(examples, examples.design, weights)
    return (with_scan - without)[1:] * unit / slope
