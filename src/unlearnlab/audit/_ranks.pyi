"""The functions of _ranks.c. Every array is contiguous, and none is checked: call them through ranks.py."""

import numpy as np
from numpy.typing import NDArray

def wins(scores: NDArray[np.float32], space: NDArray[np.uint64], out: NDArray[np.float32], /) -> None:
    """`scores` and `out` are [2, n], with n below 2³⁰. `space` has 4n entries to work in."""

def count_below(values: NDArray[np.float32], bars: NDArray[np.float32], out: NDArray[np.int32], /) -> None:
    """For one model. `bars` is sorted and not empty, and `out` is as long as `values`."""
