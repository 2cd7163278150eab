"""The small logistic regression behind calibration and the balancing of covariates."""

import numpy as np
from scipy import optimize, special

from brainpatterns.learning.examples import Examples

# Scores that did not predict the label are flattened, never turned upside down. If they were flattened
# further, the folds that noise misled would outweigh the others, and drag a study below chance.
LEAST_SLOPE = 0.07


def fit_logistic(
    examples: Examples, design: np.ndarray, weights: np.ndarray, scores: np.ndarray | None = None
) -> tuple[float, np.ndarray]:
    """Fit the classes' log-probabilities as `slope · scores + design @ coefficients`.

    The targets are Platt's soft ones, which keep a small or separable cohort modest.
    """
    member, classes = examples.targets > 0, examples.classes
    people = np.array([len(np.unique(examples.people[own])) for own in member.T])
    doubt = (1 / (member @ people + 2))[:, None]
    targets = np.where(member, 1 - doubt, doubt / (classes - 1))
    scores = np.zeros_like(targets) if scores is None else scores

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        logs = special.log_softmax(parameters[0] * scores + design @ parameters[1:].reshape(-1, classes), 1)
        excess = weights[:, None] * (np.exp(logs) - targets)
        gradient = np.r_[np.vdot(excess, scores), (design.T @ excess).ravel()]
        return -np.vdot(weights[:, None] * targets, logs), gradient

    start = np.r_[1.0, np.zeros(design.shape[1] * classes)]
    bounds = [(LEAST_SLOPE, None)] + [(None, None)] * (len(start) - 1)
    best = optimize.minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-12).x
    return float(best[0]), best[1:].reshape(-1, classes)
