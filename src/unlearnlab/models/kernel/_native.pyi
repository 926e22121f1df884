"""The compiled module, c/module.c. It checks nothing, so only calls.py may give it arrays."""

from typing import Any

from numpy.typing import NDArray

_Array = NDArray[Any]

def runs(path: str, /) -> bool: ...
def train(
    path: str,
    widths: _Array,
    weights: _Array,
    first: _Array,
    second: _Array,
    trainable: _Array,
    adam: bool,
    decoupled: bool,
    momentum: float,
    weight_decay: float,
    numeric: _Array,
    numeric_columns: int,
    hot: _Array,
    hot_columns: int,
    index: _Array,
    labels: _Array,
    targets: _Array,
    orders: _Array,
    batch_size: int,
    rates: _Array,
    steps_taken: int,
    sparse: bool = False,
    /,
) -> None: ...
def read(
    path: str, widths: _Array, weights: _Array, x: _Array, rows: int, counts: _Array, depth: int, out: _Array, /
) -> None: ...
def read_sparse(
    path: str,
    widths: _Array,
    weights: _Array,
    numeric: _Array,
    numeric_columns: int,
    hot: _Array,
    hot_columns: int,
    index: _Array,
    depth: int,
    out: _Array,
    /,
) -> None: ...
def differentiate(
    path: str,
    widths: _Array,
    weights: _Array,
    x: _Array,
    rows: int,
    counts: _Array,
    labels: _Array,
    targets: _Array,
    deltas: _Array,
    squared: bool,
    gradients: _Array,
    losses: _Array,
    /,
) -> None: ...
def step(
    path: str,
    weights: _Array,
    first: _Array,
    second: _Array,
    trainable: _Array,
    adam: bool,
    decoupled: bool,
    momentum: float,
    weight_decay: float,
    gradients: _Array,
    active: _Array,
    rates: _Array,
    steps: _Array,
    /,
) -> None: ...
def softmax(
    path: str, logits: _Array, models: int, classes: int, rows: int, probabilities: _Array, logarithms: _Array, /
) -> None: ...
