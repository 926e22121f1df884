"""Two measures from Zhao et al. (2024): how well a method matches Gold, and how hard its task was."""

import math
from collections.abc import Mapping

import numpy as np

from unlearnlab.audit.arrays import Floats, require_finite


def tow(unlearned: Mapping[str, float], gold: Mapping[str, float]) -> float:
    """Tug of war, from accuracies on "forget", "retain" and "test". It is 1 when all three equal Gold's."""
    return float(math.prod(1 - abs(unlearned[part] - gold[part]) for part in ("forget", "retain", "test")))


def entanglement(retain: Floats, forget: Floats, retained: int | None = None) -> float:
    """The spread within Full's embeddings [rows, width] of the two sets, over the spread between them.

    It is infinite when the sets share a mean, and NaN when every embedding is the same. If `retain`
    is a sample, `retained` is the size of the whole set.
    """
    require_finite(retain=retain, forget=forget)
    sets = [embedding.astype(np.float64) - retain[0] for embedding in (retain, forget)]
    means = np.stack([embedding.mean(axis=0) for embedding in sets])
    training_mean = np.average(means, axis=0, weights=[retained or len(retain), len(forget)])
    within = sum(float(embedding.var(axis=0).sum()) for embedding in sets)
    between = float(np.square(means - training_mean).sum()) / 2
    if between == 0:
        return math.inf if within else math.nan
    return within / between
