"""What `init` recommends, from the time that retraining takes."""

import time
from collections.abc import Callable

import pyarrow as pa

from unlearnlab._seeds import stream
from unlearnlab.erasure.settings import Policy

CHEAP_SECONDS = 600
_FIRST_ROWS = 256
_ENOUGH_SECONDS = 2  # of training, to extend to all rows


def estimated_seconds(train: Callable[[pa.Table], object], rows: pa.Table) -> float:
    """For an adopted model, which may take days: train on four times as many rows each time, and extend in a line."""
    order = stream("timing").permutation(len(rows))
    size = min(_FIRST_ROWS, len(rows))
    train(rows.take(order[:size]))  # so that what a process loads only once is not multiplied
    while True:
        start = time.perf_counter()
        train(rows.take(order[:size]))
        seconds = time.perf_counter() - start
        if size == len(rows) or seconds > _ENOUGH_SECONDS:
            return seconds * len(rows) / size
        size = min(4 * size, len(rows))


def advice(seconds: float, estimated: bool, policy: Policy) -> str:
    took = f"Retraining {'should take about' if estimated else 'took'} {_duration(seconds)}"
    label = policy.method.label
    if seconds <= CHEAP_SECONDS:
        if policy.exact:
            return f"{took}, which is cheap. Keep the method {label}: each `process` then erases people exactly."
        return (
            f"{took}, which is cheap, so the recommended method is retrain: each `process` then erases people "
            f"exactly, where {label} only suppresses them. Write `method: retrain` in the service file, and run "
            "`erasure update` on it."
        )
    if policy.exact:
        return (
            f"{took}, and each `process` may take as long. Keep the method {label} if you can gather requests into "
            "batches. If not, an approximate method can suppress people between retrainings; check it with "
            "`erasure audit`."
        )
    return (
        f"{took}, which is slow, so {label} may serve to suppress people between retrainings. Check it with "
        "`erasure audit`, and run `erasure retrain` before requests are due, since only that erases them."
    )


def _duration(seconds: float) -> str:
    if seconds < 0.1:
        return "0.1 seconds or less"
    if seconds < 120:
        return f"{seconds:.1f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.1f} hours"
