"""Whether a method kept its accuracy."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from unlearnlab.audit.arrays import Floats, Ints
from unlearnlab.audit.estimate import Estimate
from unlearnlab.audit.intervals import Share, Z, mean_and_reach
from unlearnlab.audit.settings import Audit


@dataclass(frozen=True)
class Utility:
    utility: Literal["kept", "damaged", "unclear"]
    accuracy: Estimate
    difference: Estimate  # the method's accuracy less Gold's


def utility(correct: Ints, gold_correct: Ints, rows: Ints, audit: Audit) -> Utility:
    """Compare two sets of models by their correct test rows [models, identities], out of `rows` [identities].

    Only a loss of accuracy is damage: a method that beats Gold has kept its utility.
    """
    if correct.shape != gold_correct.shape or correct.shape[1:] != rows.shape or len(correct) % 2:
        raise ValueError("utility takes two [models, identities] arrays from paired models, and [identities]")
    if (rows < 1).any() or any(((counts < 0) | (counts > rows)).any() for counts in (correct, gold_correct)):
        raise ValueError("every identity needs a row, and from 0 to all of its rows correct")
    ours = _mean_by_pair(correct)
    gold = _mean_by_pair(gold_correct)
    if len(rows) < 2:  # one person shows nothing of how people differ
        accuracy = float(ours.mean() / rows[0])
        gap = float((ours - gold).mean() / rows[0])
        return Utility("unclear", _estimate("accuracy", accuracy), _estimate("accuracy_difference", gap))
    share = Share.of(ours, rows)
    gap, reach = mean_and_reach(ours - gold, rows)
    reach = max(reach, Z**2 / (float(rows.sum()) + Z**2))  # what full agreement on so few rows leaves open
    low, high = max(gap - reach, -1.0), min(gap + reach, 1.0)
    return Utility(
        "kept" if low >= -audit.tolerance else "damaged" if high < -audit.tolerance else "unclear",
        _estimate("accuracy", share.value, *share.interval()),
        _estimate("accuracy_difference", gap, low, high),
    )


def _mean_by_pair(counts: Ints) -> Floats:
    means: Floats = counts.reshape(-1, 2, counts.shape[1]).mean(axis=1, dtype=np.float64)
    return means


def _estimate(metric: str, value: float, low: float | None = None, high: float | None = None) -> Estimate:
    return Estimate("utility", "row", metric, value, low, high)
