"""The paper's two classifiers (section 3.6), kept as plain arrays."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import special

CLASSIFIERS = ("logistic", "network")


@dataclass(frozen=True, eq=False)
class Classifier:
    """Log-odds of the second class. Logistic regression is the case with no hidden layer."""

    mean: np.ndarray
    spread: np.ndarray
    hidden_weights: np.ndarray
    hidden_bias: np.ndarray
    weights: np.ndarray
    bias: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, classes: np.ndarray, kind: str, seed: int = 0) -> "Classifier":
        # Slow to import, and only training needs it.
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression
        from sklearn.neural_network import MLPClassifier

        mean, spread = features.mean(axis=0), features.std(axis=0)
        spread = np.where(spread > 0, spread, 1)
        standard = (features - mean) / spread
        if kind == "logistic":
            linear = LogisticRegression(max_iter=1000).fit(standard, classes)
            return cls(mean, spread, np.empty(0), np.empty(0), linear.coef_[0], linear.intercept_)
        network = MLPClassifier(
            (features.shape[1] + 2) // 2,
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
        (hidden, output), (hidden_bias, bias) = network.coefs_, network.intercepts_
        return cls(mean, spread, hidden, hidden_bias, output[:, 0], bias)

    def log_odds(self, features: np.ndarray) -> np.ndarray:
        layer = (features - self.mean) / self.spread
        if self.hidden_weights.size:
            layer = special.expit(layer @ self.hidden_weights + self.hidden_bias)
        return layer @ self.weights + self.bias[0]

    def evidence(self, features: np.ndarray) -> np.ndarray:
        """Each feature's part in how far one scan's log-odds are from the average scan's."""
        standard = (features - self.mean) / self.spread
        if not self.hidden_weights.size:
            return standard * self.weights
        # Each hidden unit passes its inputs on at its mean slope between the average scan and this one.
        push = standard @ self.hidden_weights
        rise = special.expit(self.hidden_bias + push) - special.expit(self.hidden_bias)
        slope = np.divide(rise, push, out=np.zeros_like(push), where=push != 0)
        return standard * (self.hidden_weights @ (slope * self.weights))
