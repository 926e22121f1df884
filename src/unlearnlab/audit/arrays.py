"""The array types of the audit, and the guard that keeps a diverged model from becoming a number."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def require_finite(**arrays: Floats) -> None:
    for name, values in arrays.items():
        if not np.isfinite(values).all():
            raise ValueError(f"NaN or infinity in {name}: a model diverged, so it cannot be scored")
