"""An upper bound on the share of Full's leak that a method leaves.

An attack's advantage is its AUC less ½, in absolute value if it is two-sided. The share is the method's largest
advantage over Full's largest.

A bound that holds for each of the method's attacks holds for the best of them, so taking the largest bound needs no
correction. Taking Full's best attack does, since the one that looks best has been lucky: its interval is widened by
Bonferroni's rule. The two intervals make one for their ratio as in Fieller's theorem, with their correlation over
people. Only half of a positive correlation counts: people are just one source of error, a few of them estimate it
badly, and near an AUC of 1 Full's interval is wider than its error. Counted in full, it cancels too much.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy

from unlearnlab.audit.arrays import Floats, correlation
from unlearnlab.audit.catalog import two_sided
from unlearnlab.audit.findings import ALPHA, Findings


@dataclass(frozen=True)
class Advantage:
    value: float
    below: float  # how far its 95% interval reaches down
    above: float
    by_person: Floats


def remaining(method: Findings, full: Findings) -> float:
    """The one-sided 95% bound. It is infinite if Full's own advantage may be zero."""
    ours = list(advantages(method))
    theirs = list(advantages(full))
    if not (ours and theirs):
        return math.inf
    freedom = len(ours[0].by_person) - 1
    usual, one_sided, chosen = scipy.special.stdtrit(freedom, [1 - ALPHA / 2, 1 - ALPHA, 1 - ALPHA / len(theirs)])

    def bound(own: Advantage, other: Advantage) -> float:
        reaches = own.above * one_sided / usual, other.below * chosen / usual
        together = correlation(own.by_person, other.by_person)
        return upper_ratio(own.value, other.value, *reaches, min(together, together / 2))

    return float(min(max(bound(own, other) for own in ours) for other in theirs))


def advantages(findings: Findings) -> Iterator[Advantage]:
    """Of each attack at each level, and once more, turned round, for a two-sided one."""
    for auc in findings.aucs:
        found = auc.estimate
        assert found.low is not None and found.high is not None
        by_person = np.array(auc.by_person)
        yield Advantage(found.value - 0.5, found.value - found.low, found.high - found.value, by_person)
        if two_sided(found.attack):
            yield Advantage(0.5 - found.value, found.high - found.value, found.value - found.low, -by_person)


def upper_ratio(top: float, bottom: float, above: float, below: float, correlation: float) -> float:
    """The least r ≥ 0 from which on top − r·bottom is surely negative, given the reach `above` top and `below` bottom.

    It solves (r·bottom − top)² = above² + r²·below² − 2r·correlation·above·below.
    """
    if bottom <= below:
        return math.inf
    square = bottom**2 - below**2
    linear = top * bottom - correlation * above * below
    constant = top**2 - above**2
    return max((linear + math.sqrt(max(linear**2 - square * constant, 0))) / square, 0.0)
