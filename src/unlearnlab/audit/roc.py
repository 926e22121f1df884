"""AUC, ROC curves and true-positive rates, with each score's influence on them.

`scores` are [2, pairs, units], the members' first. The functions that take `members` and `others` allow sides of
different sizes. Floats are compared as float32.
"""

import numpy as np

from unlearnlab.audit.arrays import Floats, Ints
from unlearnlab.audit.ranks import wins


def placements(scores: Floats | Ints) -> Floats:
    """[pairs, units], with the AUC as its mean, and a deviation from it as that entry's influence.

    A member's placement is the share of non-members that it beats, and a non-member's the share of
    members that beat it (DeLong et al. 1988).
    """
    won, lost = wins(scores)
    result: Floats = np.subtract(won, lost, dtype=np.float64)
    result /= won.size
    result += lost.mean(dtype=np.float64) / won.size
    return result


def curve(members: Floats | Ints, others: Floats | Ints) -> tuple[Floats, Floats, Floats]:
    """False- and true-positive rates from (0, 0) to (1, 1), and the score at which each is reached."""
    sides = [np.sort(side.astype(np.float32), axis=None) for side in (others, members)]
    thresholds = np.append(np.union1d(*sides), np.inf)
    fpr, tpr = ((len(side) - side.searchsorted(thresholds)[::-1]) / len(side) for side in sides)
    return fpr, tpr, thresholds[::-1]


def thinned_curve(members: Floats | Ints, others: Floats | Ints) -> tuple[Floats, Floats]:
    """At most 160 of the curve's points, which draw well on log axes and on linear ones."""
    fpr, tpr, _ = curve(members, others)
    grid = np.union1d(np.geomspace(1 / others.size, 1, 59), np.linspace(0, 1, 21))
    kept = np.union1d(0, [rate.searchsorted(grid, side="right") - 1 for rate in (fpr, tpr)])
    return fpr[kept], tpr[kept]


def detections(scores: Floats | Ints, rate: float) -> Floats:
    """Like `placements`, for the true-positive rate at the false-positive rate `rate`."""
    hits, costs = hits_and_costs(scores[0], scores[1], rate)
    return hits - costs


def hits_and_costs(members: Floats | Ints, others: Floats | Ints, rate: float) -> tuple[Floats, Floats]:
    """At the false-positive rate `rate`: whether each member is found, and what each of the others costs in hits."""
    fpr, tpr, thresholds = curve(members, others)
    past = int(fpr.searchsorted(rate, side="right"))
    tie = (rate - fpr[past - 1]) / (fpr[past] - fpr[past - 1])  # the share of the threshold's ties to flag
    rounded = (side.astype(np.float32) for side in (members, others))
    hits, false_alarms = ((side > thresholds[past]) + tie * (side == thresholds[past]) for side in rounded)
    # A surplus of false alarms moves the threshold, at a cost in hits of the curve's slope.
    slope = np.diff(np.interp([rate / 2, rate * 3 / 2], fpr, tpr))[0] / rate
    return hits, slope * (false_alarms - rate)
