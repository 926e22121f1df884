"""Forgetting quality, the score of the NeurIPS 2023 unlearning challenge."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from unlearnlab._errors import InputError
from unlearnlab.audit.arrays import Floats, Ints, require_finite

DELTA = 1e-5
MAX_EPSILON = 50.0
THRESHOLDS_PER_UNIT = 100
EDGES = 400  # right edges of an interval, and left edges for each
BUFFER = 2.0


@dataclass(frozen=True)
class ForgettingQuality:
    epsilons: Floats  # [rows]: 0 where no rule tells the two sets apart, 50 where one never errs
    points: Floats  # [rows]
    score: float  # the mean of the points, from 0 to 1


def forgetting_quality(unlearned: ArrayLike, gold: ArrayLike) -> ForgettingQuality:
    """Compare unlearned models' margins on the forget rows with Gold models', both [models, rows].

    A perfect method scores well below 1: read the score beside that of one Gold set against another.
    """
    ours = np.asarray(unlearned, dtype=np.float64)
    theirs = np.asarray(gold, dtype=np.float64)
    if ours.ndim != 2 or ours.shape != theirs.shape or len(ours) < 3 or not ours.size:
        raise InputError(
            "forgetting_quality takes two [models, rows] arrays of one shape, with at least 3 models and "
            f"1 row, and got {ours.shape} and {theirs.shape}"
        )
    require_finite(unlearned=ours, gold=theirs)
    table = _epsilon_table(len(ours))
    epsilons = np.array([_epsilon(*row, table) for row in zip(np.sort(ours.T), np.sort(theirs.T), strict=True)])
    points = np.where(epsilons < math.ceil(math.log(len(ours) - 1)), 2.0 ** -np.floor(2 * epsilons), 0.0)
    return ForgettingQuality(epsilons, points, float(points.mean()))


def _epsilon_table(models: int) -> Floats:
    """A rule's ε, at the index (models + 1) · true positives + false positives."""
    counts = np.arange(models + 1)
    fnr = ((models - counts) / models)[:, None]
    fpr = (counts / models)[None, :]
    with np.errstate(divide="ignore", invalid="ignore"):
        epsilon = np.fmax(np.log((1 - DELTA - fpr) / fnr), np.log((1 - DELTA - fnr) / fpr))
    table = np.where((fnr > 0) & (fpr > 0), np.fmax(epsilon, 0), 0)
    table[models, 0] = MAX_EPSILON
    return table.ravel()


def _epsilon(unlearned: Floats, gold: Floats, table: Floats) -> float:
    """One row's ε, from its two sorted sets."""
    narrow, wide = (unlearned, gold) if np.ptp(unlearned) < np.ptp(gold) else (gold, unlearned)
    if np.ptp(narrow) < 0.01 * np.ptp(wide):
        return MAX_EPSILON
    high, low = (unlearned, gold) if np.median(unlearned) > np.median(gold) else (gold, unlearned)
    rules = _threshold_rules(high, low), _interval_rules(narrow, wide)
    return max(float(table.take(index, mode="clip").max()) for index in rules)  # an empty interval is ≤ 0


def _below(positive: Floats, negative: Floats, edges: Floats, *, inclusive: bool = False) -> Ints:
    """The table's index for the rule "below the edge". A difference of indices is that of an interval."""
    counts = [side.searchsorted(edges, "right" if inclusive else "left") for side in (positive, negative)]
    return counts[0] * (len(positive) + 1) + counts[1]


def _threshold_rules(positive: Floats, negative: Floats) -> Ints:
    """Only the grid's points next to a value can matter, so a range of millions costs no more."""
    values = np.append(positive, negative)
    low = values.min()
    high = values.max()
    last = max(np.ceil((high - low) * THRESHOLDS_PER_UNIT) - 1, 0)
    step = (high - low) / last if last else 1.0
    near = np.clip(np.floor((values - low) / step) + np.arange(3)[:, None], 0, last)
    thresholds = np.where((near == last) & (last > 0), high, near * step + low)
    return (len(positive) + 1) ** 2 - 1 - _below(positive, negative, thresholds)


def _interval_rules(positive: Floats, negative: Floats) -> Ints:
    """[right edges, left edges]. The grids share a step, so left edge k of right edge j depends on j + k."""
    width = np.ptp(positive)
    rights = np.linspace(positive[-1] - BUFFER, positive[-1] + BUFFER, EDGES)
    lefts = np.linspace(positive[0] - 2 * BUFFER, positive[0] + 2 * BUFFER, 2 * EDGES - 1)
    up_to = _below(positive, negative, rights, inclusive=True)
    rules: Ints = up_to[:, None] - sliding_window_view(_below(positive, negative, lefts), EDGES)
    # Where j + k = EDGES − 1 the left edge is the smallest positive itself, and rounding decides which
    # side that falls on. Those edges are computed as a full grid would compute them.
    j = np.arange(EDGES)
    start = rights - width - BUFFER
    stop = rights - width + BUFFER
    on_minimum = np.append(stop[0], (j[::-1] * ((stop - start) / (EDGES - 1)) + start)[1:])
    rules[j, j[::-1]] = up_to - _below(positive, negative, on_minimum)
    return rules
