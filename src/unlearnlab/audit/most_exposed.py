"""The statistic that finds one exposed person, whom a mean over people would hide."""

import numpy as np
import scipy

from unlearnlab.audit.arrays import Bools, Floats, fenced

FENCE = 5  # interquartile ranges beyond the quartiles


class MostExposed:
    """With d a person's difference in mean signal within each pair, and s = ±1 the design: |Σ s·d| / √Σ d²."""

    def __init__(self, means: Floats) -> None:
        """`means` are [models, candidates, signals]. They are fenced in, or one exploded model would fill Σ d²."""
        means = fenced(means, FENCE, axis=0)
        differences = means[::2] - means[1::2]
        lengths = np.linalg.norm(differences, axis=0)
        self._units = (differences / np.where(lengths > 0, lengths, 1)).swapaxes(0, 1).copy()

    def of_each(self, design: Bools) -> Floats:  # [candidates]
        """Under `design` [pairs, candidates], for each person's most telling signal."""
        signs = np.where(design.T, 1.0, -1.0)
        statistics: Floats = np.abs(signs[:, None] @ self._units).max(axis=(1, 2))
        return statistics


def least_of(shift: float, pairs: int) -> float:
    """What a person scores at least, 19 times in 20, if membership moves their signal by `shift` standard deviations.

    The statistic is a rising function of Student's t for the differences s·d, which is then non-central.
    """
    t = scipy.special.nctdtrit(pairs - 1, shift * np.sqrt(pairs / 2), 0.05)
    return float(t * np.sqrt(pairs / (pairs - 1 + t**2)))
