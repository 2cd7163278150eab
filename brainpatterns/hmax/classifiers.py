"""The paper's two classifiers (section 3.6), kept as plain arrays."""

import warnings

import numpy as np

from brainpatterns.learning.examples import Examples
from brainpatterns.learning.steps import LinearScorer, NetworkScorer, Scorer, two_sided


def fit_classifier(adjusted: np.ndarray, examples: Examples, kind: str, seed: int = 0) -> Scorer:
    """Logistic regression or the network, on standardised features. The scores are log-odds."""
    # Slow to import, and only training needs it.
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from sklearn.neural_network import MLPClassifier

    spread = adjusted.std(axis=0)
    spread = np.where(spread > 0, spread, 1)
    standard, classes = adjusted / spread, examples.values
    if kind == "logistic":
        linear = LogisticRegression(max_iter=1000).fit(standard, classes)
        return LinearScorer(two_sided(linear.coef_[0] / spread), two_sided(linear.intercept_[0]))
    network = MLPClassifier(
        (standard.shape[1] + 2) // 2,
        activation="logistic",
        solver="sgd",
        alpha=0,
        learning_rate_init=0.3,
        momentum=0.2,
        nesterovs_momentum=False,
        max_iter=500,
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit(standard, classes)
    (hidden, output), (hidden_offset, offset) = network.coefs_, network.intercepts_
    return NetworkScorer(
        hidden / spread[:, None], hidden_offset, two_sided(output[:, 0]), two_sided(offset[0])
    )
