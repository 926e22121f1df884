"""The array types of the audit, and the few functions of arrays that its statistics share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def require_finite(**arrays: Floats) -> None:
    """Keeps a diverged model from becoming a number."""
    for name, values in arrays.items():
        if not np.isfinite(values).all():
            raise ValueError(f"NaN or infinity in {name}: a model diverged, so it cannot be scored")


def fenced(values: Floats, ranges: float, axis: int) -> Floats:
    """Outliers are pulled in to so many interquartile `ranges` beyond the quartiles, unless those are equal."""
    low, high = np.quantile(values, [0.25, 0.75], axis=axis, keepdims=True)
    reach = np.where(high > low, ranges * (high - low), np.inf)
    inside: Floats = np.clip(values, low - reach, high + reach)
    return inside


def correlation(left: Floats, right: Floats) -> float:
    """Of two vectors that are centred already. It is 0 if either is all zeros."""
    lengths = np.linalg.norm(left) * np.linalg.norm(right)
    return float(left @ right / lengths) if lengths > 0 else 0.0
