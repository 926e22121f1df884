"""The likelihood-ratio attack (Carlini et al. 2022), applied after unlearning (Hayes et al. 2024)."""

from typing import ClassVar, Literal

import numpy as np
import scipy
from pydantic import Field

from unlearnlab.audit.arrays import Bools, Floats, fenced
from unlearnlab.audit.attack import MembershipAttack
from unlearnlab.audit.evidence import Evidence, Scorer, by_pair, members_first

POOL_BELOW = 64  # models
FENCE = 5  # interquartile ranges beyond the quartiles: 7.4 standard deviations of a Gaussian
DEGREES = 4  # ν, the degrees of freedom of the Student's t densities
MAX_SHRINKAGE = 3  # standard errors of a row's log variance
VARIANCE_FLOOR = np.float32(1e-5)  # of the variance over all models, and above float32's rounding of it
_BLOCK = 2**14  # pairs × rows that are scored at once, so that their arrays stay in the cache


class Lira(MembershipAttack):
    """Whether a model's fit to a row is likelier among models that trained on it, or among those that never did.

    This is the likelihood-ratio attack. It reads the margin, which for a classifier is the true class's log-odds.
    """

    citation: ClassVar[str] = "Carlini et al. 2022; Hayes et al. 2024"
    version: ClassVar[int] = 2
    bytes_per_output: ClassVar[int] = 45
    reads_population: ClassVar[bool] = False

    kind: Literal["lira"] = "lira"
    variance: Literal["auto", "per_row", "pooled"] = Field(
        default="auto",
        description="Whether the margins' variances are fitted `per_row`, or `pooled` over the rows. `auto` pools "
        f"them below {POOL_BELOW} models.",
    )

    def pools(self, models: int) -> bool:
        return self.variance == "pooled" or (self.variance == "auto" and models < POOL_BELOW)

    def scorer(self, evidence: Evidence) -> Scorer:
        return lira(self, evidence.by_identity(evidence.margins))


def lira(settings: Lira, margins: Floats) -> Scorer:
    """Score `margins` [models, rows] by log t(φ; members) − log t(φ; non-members), fitted on other pairs."""
    pooled = settings.pools(len(margins))
    paired = by_pair(_standardise(margins, pooled))

    def score(first_is_member: Bools) -> Floats:
        x = members_first(paired, first_is_member)  # [2, pairs, rows]
        pairs, rows = x.shape[1:]
        mean = x.mean(axis=1, keepdims=True)
        squares = np.square(x - mean).sum(axis=1, keepdims=True)
        step = max(1, _BLOCK // rows)
        for start in range(0, pairs, step):
            block = x[:, start : start + step]
            block[:] = _log_ratio(block, *_moments_of_other_pairs(block, mean, squares, pairs), pooled)
        return x

    return score


def _standardise(margins: Floats, pooled: bool) -> Floats:
    """Fence in outliers, then centre and scale each row. No label is read.

    Without the fence, one model with huge margins would swamp every variance and hide the others' leak.
    Without a scale for each row, a few rows with huge margins would swamp the pooled variances likewise.
    """
    x = margins.astype(np.float64)
    x = fenced(x, FENCE, axis=0) - np.quantile(x, 0.5, axis=0)
    variance = x.var(axis=0)
    varies = variance > 0
    if pooled and varies.any():
        variance[varies] = _shrink(variance[varies], len(x))
    scaled: Floats = (x / np.sqrt(np.where(varies, variance, 1))).astype(np.float32)
    return scaled


def _shrink(variance: Floats, models: int) -> Floats:
    """Move the rows' log variances towards their mean, by the share of their spread that is sampling noise.

    Rows that are alike thus share one scale, which few models estimate far better than a scale for each.
    The move is limited, so that a rare row of a very different scale keeps its own.
    """
    log_variance = np.log(variance)
    noise = scipy.special.polygamma(1, (models - 1) / 2)  # the variance of a Gaussian sample's log variance
    move = (log_variance.mean() - log_variance) * noise / max(log_variance.var(), noise)
    limit = MAX_SHRINKAGE * np.sqrt(noise)
    shrunk: Floats = variance * np.exp(np.clip(move, -limit, limit))
    return shrunk


def _moments_of_other_pairs(x: Floats, mean: Floats, squares: Floats, pairs: int) -> tuple[Floats, Floats]:
    """The mean and the unbiased variance without each of `x`, from the mean and summed squares of all `pairs`."""
    deviation = x - mean
    variance = np.square(deviation)
    variance *= -pairs / (pairs - 1) / (pairs - 2)
    variance += squares / (pairs - 2)
    return mean - deviation * (1 / (pairs - 1)), variance


def _log_ratio(x: Floats, mean: Floats, variance: Floats, pooled: bool) -> Floats:
    """The log ratio of two t densities of squared scale `variance`. All are [2, pairs, rows], the members' first.

    A ratio of Gaussians grows without bound, so its highest scores would go to margins that neither fit
    explains, members' and non-members' alike. A ratio of t densities levels off there.
    """
    if pooled:
        variance = variance.mean(axis=2, keepdims=True)
    width = DEGREES * np.maximum(variance, VARIANCE_FLOOR)
    ratio = _distance(x, mean[1], width[1])
    ratio /= _distance(x, mean[0], width[0])
    np.log(ratio, out=ratio)
    ratio *= (DEGREES + 1) / 2
    ratio += DEGREES / 2 * np.log(width[0] / width[1])
    return ratio


def _distance(x: Floats, mean: Floats, width: Floats) -> Floats:
    """width + (x − mean)², in one new array. A t density is proportional to √(width^ν / distance^(ν + 1))."""
    distance: Floats = x - mean
    distance *= distance
    distance += width
    return distance
