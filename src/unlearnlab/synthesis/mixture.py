"""Properties of a mixture of Gaussians: its Bayes accuracy, quantiles and arg-max shares."""

import numpy as np
import scipy

from unlearnlab.synthesis.truth import Floats

SHARE_DRAWS = 10_000


def bayes_accuracy(means: Floats, covariances: Floats, priors: Floats, rng: np.random.Generator) -> tuple[float, float]:
    """The Bayes accuracy and its standard error.

    It is the mean of the largest posterior, which varies less than a count of right answers does.
    Every class gives the same number of draws, weighted by its prior.
    """
    classes, size = means.shape
    draws = (100_000 if classes * size**2 <= 5000 else 20_000) // classes
    factors = np.linalg.cholesky(covariances)
    whiteners = np.linalg.inv(factors)
    offsets = np.log(priors) - np.log(factors.diagonal(axis1=1, axis2=2)).sum(axis=1)
    confidence = np.empty((classes, draws))
    for label in range(classes):
        spread = factors[label] @ rng.standard_normal((size, draws))
        scores = np.empty((classes, draws))
        for other in range(classes):
            white = whiteners[other] @ (spread + (means[label] - means[other])[:, None])
            scores[other] = offsets[other] - np.einsum("dn,dn->n", white, white) / 2
        confidence[label] = 1 / np.exp(scores - scores.max(axis=0)).sum(axis=0)
    error = np.sqrt(priors**2 @ confidence.var(axis=1, ddof=1) / draws)
    return min(float(priors @ confidence.mean(axis=1)), 1.0), float(error)


def quantile_edges(means: Floats, variances: Floats, priors: Floats, bins: int) -> Floats:
    """The cuts that give each bin an equal share of a one-dimensional mixture, by bisection."""
    deviations = np.sqrt(variances)
    shares = np.arange(1, bins) / bins
    low = np.full(bins - 1, (means - 10 * deviations).min())
    high = np.full(bins - 1, (means + 10 * deviations).max())
    for _ in range(64):
        middle = (low + high) / 2
        below = scipy.special.ndtr((middle[:, None] - means) / deviations) @ priors < shares
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return high


def argmax_shares(means: Floats, covariances: Floats, rng: np.random.Generator) -> Floats:
    """How often each column is the largest, in each class: [classes, columns]."""
    size = means.shape[1]
    winners = (
        (mean + rng.standard_normal((SHARE_DRAWS, size)) @ factor.T).argmax(axis=1)
        for mean, factor in zip(means, np.linalg.cholesky(covariances), strict=True)
    )
    return np.array([np.bincount(winner, minlength=size) for winner in winners]) / SHARE_DRAWS
