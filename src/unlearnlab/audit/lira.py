"""The likelihood-ratio attack (Carlini et al. 2022), applied after unlearning (Hayes et al. 2024)."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from unlearnlab.audit.arrays import Bools, Floats
from unlearnlab.audit.attack import MembershipAttack
from unlearnlab.audit.evidence import Evidence, Scorer, by_pair, members_first

POOL_BELOW = 64  # models
FENCE = 5  # interquartile ranges beyond the quartiles: 7.4 standard deviations of a Gaussian
VARIANCE_FLOOR = np.float32(1e-5)  # of the variance over all models, and above float32's rounding of it
_BLOCK = 2**14  # pairs × rows that are scored at once, so that their arrays stay in the cache


class Lira(MembershipAttack):
    """The likelihood-ratio attack (Carlini et al. 2022), on unlearned models (Hayes et al. 2024)."""

    citation: ClassVar[str] = "Carlini et al. 2022; Hayes et al. 2024"
    bytes_per_output: ClassVar[int] = 45
    reads_population: ClassVar[bool] = False

    kind: Literal["lira"] = "lira"
    variance: Literal["auto", "per_row", "pooled"] = Field(
        default="auto",
        description=f"Fit variances to each row or pool them over rows; auto pools below {POOL_BELOW} models.",
    )

    def pools(self, models: int) -> bool:
        return self.variance == "pooled" or (self.variance == "auto" and models < POOL_BELOW)

    def scorer(self, evidence: Evidence) -> Scorer:
        return lira(self, evidence.by_identity(evidence.margins))

    def blind_spot(self, models: int) -> str:
        warning = "lira pooled its variances, which can hide a leak: add rmia, or set its variance to per_row."
        return warning if self.pools(models) else ""


def lira(settings: Lira, margins: Floats) -> Scorer:
    """Score `margins` [models, rows] by log N(φ; members) − log N(φ; non-members), fitted on other pairs."""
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
    """Fence in outliers, then centre and scale, which leaves the ratio as it is. No label is read.

    Without the fence, one model with huge margins would swamp every variance and hide the others' leak.
    """
    x = margins.astype(np.float64)
    low, median, high = np.quantile(x, [0.25, 0.5, 0.75], axis=0)
    reach = np.where(high > low, FENCE * (high - low), np.inf)
    x = np.clip(x, low - reach, high + reach) - median
    variance = x.var(axis=0).mean() if pooled else x.var(axis=0)
    scaled: Floats = (x / np.sqrt(np.where(variance > 0, variance, 1))).astype(np.float32)
    return scaled


def _moments_of_other_pairs(x: Floats, mean: Floats, squares: Floats, pairs: int) -> tuple[Floats, Floats]:
    """The mean and the unbiased variance without each of `x`, from the mean and summed squares of all `pairs`."""
    deviation = x - mean
    variance = (squares - np.square(deviation) * (pairs / (pairs - 1))) / (pairs - 2)
    return mean - deviation / (pairs - 1), variance


def _log_ratio(x: Floats, mean: Floats, variance: Floats, pooled: bool) -> Floats:
    """All are [2, pairs, rows], the members' first."""
    if pooled:
        variance = variance.mean(axis=2, keepdims=True)
    variance = np.maximum(variance, VARIANCE_FLOOR)
    twice = np.square(x - mean[1]) / variance[1] - np.square(x - mean[0]) / variance[0]
    ratio: Floats = (twice + np.log(variance[1] / variance[0])) / 2
    return ratio
