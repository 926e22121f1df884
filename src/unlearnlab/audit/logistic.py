"""Logistic regression by Newton's method.

It minimises the objective of scikit-learn's default `LogisticRegression` on standardised features. The
attacks fit thousands of small models, where scikit-learn's overhead per call would be most of the time.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from unlearnlab.audit.arrays import Bools, Floats


@dataclass(frozen=True)
class Classifier:
    centre: Floats  # [features]
    weights: Floats  # [features]
    intercept: float

    def log_odds(self, x: Floats) -> Floats:
        """[..., features] to [...]."""
        odds: Floats = (x - self.centre) @ self.weights + self.intercept
        return odds


def fit(train: Floats, positive: Bools) -> Classifier:
    """Fit on `train` [rows, features]."""
    shifted = train - train[0]  # makes a constant feature exactly zero, not rounding noise to be scaled up
    centre = train[0] + shifted.mean(axis=0)
    scale = shifted.std(axis=0)
    scale[scale == 0] = np.inf
    weights = _newton(np.column_stack([(train - centre) / scale, np.ones(len(train))]), positive)
    return Classifier(centre, weights[:-1] / scale, float(weights[-1]))


def _newton(x: Floats, positive: Bools) -> Floats:
    penalty = np.append(np.ones(x.shape[1] - 1), 1e-10)  # the last column is the intercept
    signs = np.where(positive, -1.0, 1.0)

    def objective(weights: Floats) -> float:
        wrong = signs * (x @ weights)
        losses = np.maximum(wrong, 0) + np.log1p(np.exp(-np.abs(wrong)))
        return float(losses.sum() + penalty @ weights**2 / 2)

    weights = np.zeros(x.shape[1])
    best = objective(weights)
    for _ in range(100):
        p = scipy.special.expit(x @ weights)
        gradient = (p - positive) @ x + penalty * weights
        step = np.linalg.solve((x.T * (p * (1 - p))) @ x + np.diag(penalty), gradient)
        if gradient @ step < 1e-6:
            break
        while (reached := objective(weights - step)) > best:
            step /= 2
        weights = weights - step
        best = reached
    return weights
