"""95% intervals for a mean over rows, when identities and model pairs are what was sampled."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from unlearnlab.audit.arrays import Floats, Ints

Z = 1.959963984540054  # the standard normal quantile at 0.975


def effective_identities(sizes: Ints) -> float:
    """How many identities of equal size would weigh as these do (Kish's effective sample size)."""
    return float(1 / np.square(sizes / sizes.sum()).sum())


def mean_and_reach(sums: Floats, sizes: Ints) -> tuple[float, float]:
    """The mean per row and its interval's half-width, from `sums` [pairs, identities] over `sizes` rows.

    Leaving out one identity at a time measures the variance between people, and all the noise within
    them. Leaving out pairs would count that noise again, so only their excess over it is added. Each part
    takes its own Student's quantile, which is what keeps a handful of identities honest. With a single
    row of `sums`, the models are held fixed.
    """
    pairs, identities = sums.shape
    share = sizes / sizes.sum()
    effective = effective_identities(sizes)
    parts = sums / sizes.sum()  # each pair's add up to its own mean
    by_identity = parts.mean(axis=0)
    by_pair = parts.sum(axis=1)
    mean = float(by_pair.mean())
    between_people = np.square((by_identity - mean * share) / (1 - share)).sum() * (1 - 1 / identities)
    square = scipy.special.stdtrit(max(effective - 1, 1), 0.975) ** 2 * between_people
    if pairs > 1:
        residual = parts - by_identity - np.outer(by_pair - mean, share)
        noise = np.vdot(residual, residual) / (pairs - 1) / (1 - 1 / effective)
        square += scipy.special.stdtrit(pairs - 1, 0.975) ** 2 * max(by_pair.var(ddof=1) - noise, 0) / pairs
    return mean, float(np.sqrt(square))


@dataclass(frozen=True)
class Share:
    """An estimate in [0, 1]. Its interval is Wilson's: every θ with (value − θ)² ≤ spread · θ(1 − θ)."""

    value: float
    spread: float

    @classmethod
    def of(cls, sums: Floats, sizes: Ints) -> "Share":
        mean, reach = mean_and_reach(sums, sizes)
        value = min(max(round(mean, 12), 0.0), 1.0)
        # At 0 or 1 the data show no variance, and the interval becomes Wilson's for one trial per pair and
        # identity. That prior weighs as one such trial at the ends, and nothing at ½.
        trials = sums.size
        prior = (2 * value - 1) ** 2 / trials if reach > 1e-9 else 1 / trials
        return cls(value, (reach**2 + prior * Z**2 / trials) / (value * (1 - value) + prior))

    def interval(self, stretch: float = 1.0) -> tuple[float, float]:
        k = self.spread * stretch
        value = self.value
        centre = (value + k / 2) / (1 + k)
        reach = float(np.sqrt(k * value * (1 - value) + k**2 / 4)) / (1 + k)
        return min(max(centre - reach, 0.0), value), max(min(centre + reach, 1.0), value)

    def calibrated(self, null: Sequence["Share"]) -> tuple[float, float]:
        """The interval of an AUC, given the same AUC under redrawn designs.

        The redraws show exactly how far `spread` must stretch for 95% of intervals to hold a true ½, so
        they alone decide whether this one does. They say less about other values, so otherwise they may
        widen Student's interval and never narrow it.
        """
        needed = sorted(4 * (auc.value - 0.5) ** 2 / auc.spread for auc in null)
        stretch = needed[-((len(null) + 1) // 20)] * (1 + 1e-9)  # a tie with the quantile must hold ½
        exact_low, exact_high = self.interval(stretch)
        low, high = self.interval(max(stretch, 1))
        return exact_low if low <= 0.5 < exact_low else low, exact_high if exact_high < 0.5 <= high else high
