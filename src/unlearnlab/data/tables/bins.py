"""Make classes of a numeric label."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from unlearnlab._errors import InputError


def edges_of(numbers: pa.Array, bins: int | tuple[float, ...]) -> tuple[float, ...]:
    """The edges that were given or, for a count, those that make the classes as nearly equal in size as ties allow."""
    if not isinstance(bins, int):
        return bins
    values, counts = np.unique(numbers.to_numpy(), return_counts=True)
    if len(values) == 1:
        raise InputError(f"data.bins: the label is {values[0]:g} in every row. Name a column whose values differ.")
    below = np.cumsum(counts)[:-1] / len(numbers)  # the share of rows under each value but the lowest
    nearest = np.searchsorted((below[:-1] + below[1:]) / 2, np.arange(1, bins) / bins)
    return tuple(np.unique(values[1:][nearest]).tolist())


def binned(numbers: pa.Array, edges: Sequence[float]) -> pa.Array:
    """Each number's class. A number on an edge belongs to the class above it."""
    texts = [np.format_float_positional(edge, trim="-") for edge in edges]
    names = [f"under {texts[0]}", *(f"{low} to under {high}" for low, high in pairwise(texts)), f"{texts[-1]} and over"]
    return pa.array(names).take(np.searchsorted(edges, numbers.to_numpy(), side="right"))
