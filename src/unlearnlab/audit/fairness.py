"""The gaps between groups in a classifier's rates, as Fairlearn defines them for two classes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unlearnlab.audit.arrays import Bools, Ints


@dataclass(frozen=True)
class Gaps:
    """Each is the highest group's rate less the lowest's, or NaN if fewer than two groups have that rate."""

    selection: float
    true_positive: float
    false_positive: float

    @property
    def odds(self) -> float:
        return float(np.maximum(self.true_positive, self.false_positive))


def gaps(labels: Ints, predicted: Ints, groups: NDArray[Any], positive: int | None) -> Gaps:
    """Without a `positive` class, each class is set against the rest, and every gap is its largest over them."""
    codes = np.unique(groups, return_inverse=True)[1]
    found = []
    for each in np.union1d(labels, predicted) if positive is None else [positive]:
        selected = predicted == each
        actual = labels == each
        found.append([_spread(selected[rows], codes[rows]) for rows in (np.ones_like(actual), actual, ~actual)])
    return Gaps(*np.fmax.reduce(found).tolist())


def usual_positive(classes: Sequence[str]) -> int | None:
    """Of two classes, the one that sorts last: 1, true, yes or >50K."""
    if len(classes) != 2:
        return None
    try:
        return int(float(classes[1]) > float(classes[0]))
    except ValueError:
        return int(classes[1].casefold() > classes[0].casefold())


def _spread(selected: Bools, codes: Ints) -> float:
    """A group with no such row has no rate, and is left out. Fairlearn would count its rate as 0."""
    rows = np.bincount(codes)
    rates = np.bincount(codes, selected)[rows > 0] / rows[rows > 0]
    return float(np.ptp(rates)) if len(rates) > 1 else math.nan
