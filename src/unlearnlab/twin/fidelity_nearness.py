"""Whether a twin lies nearer to the people it was fitted on than real strangers do."""

from dataclasses import dataclass

import numpy as np

from unlearnlab.twin.baseline import Bools, Floats, Ints
from unlearnlab.twin.fidelity import Rows, Trial

_QUERIES = 2_000
_CELLS = 60_000  # of the queries, so that a wide table asks with fewer rows
_FEWEST_QUERIES = 200
_AT_ONCE = 4
_HALVINGS = 400


@dataclass(frozen=True)
class Nearness:
    of_twin: Floats  # for a sample of its rows, the distance to the closest row that it was fitted on
    of_held_out: Floats  # the same for a sample of the held-out rows
    share: float  # of the twin's sample, whose closest real row of all is one that it was fitted on
    chance: tuple[float, float]  # where 95% of such shares lie, if it makes no difference who was fitted on

    @classmethod
    def of(cls, trial: Trial, rng: np.random.Generator) -> "Nearness":
        queries = min(_QUERIES, max(_CELLS // len(trial.columns), _FEWEST_QUERIES))
        held_out = trial.held_out
        twin = trial.twin.ranks[rng.permutation(len(trial.twin))[:queries]]
        strangers = held_out.ranks[rng.permutation(len(held_out))[:queries]]
        order = rng.permutation(len(trial.real))  # the first of several equally close rows is then one at random
        fitted = order[trial.seen[order]]
        others = order[~trial.seen[order]]
        to_fitted, among_fitted = closest(twin, trial.real.ranks[fitted])
        to_others, among_others = closest(twin, trial.real.ranks[others])
        turn = np.argsort(order)
        earlier = turn[fitted[among_fitted]] < turn[others[among_others]]
        is_fitted = np.where(to_fitted == to_others, earlier, to_fitted < to_others)
        nearest = np.where(is_fitted, fitted[among_fitted], others[among_others])
        low, high = np.quantile([half[nearest].mean() for half in trial.halvings(_HALVINGS, rng)], [0.025, 0.975])
        of_held_out = closest(strangers, trial.real.ranks[fitted])[0]
        return cls(to_fitted, of_held_out, float(is_fitted.mean()), (float(low), float(high)))


def closest(queries: Floats, rows: Floats) -> tuple[Floats, Ints]:
    """Gower's distance, on ranks, from each query to its closest row; and which row that is.

    It is the mean over the columns of: the difference in rank; or 1 for another category, or for a gap on one side.
    """
    columns = np.ascontiguousarray(rows.T, np.float32)
    distances = np.empty(len(queries))
    places = np.empty(len(queries), np.int64)
    for start in range(0, len(queries), _AT_ONCE):
        asked = queries[start : start + _AT_ONCE].T.astype(np.float32)
        sums = np.zeros((asked.shape[1], len(rows)), np.float32)
        for own, column in zip(asked, columns, strict=True):
            apart = own[:, None] - column
            sums += np.abs(apart, out=apart).clip(0, 1, out=apart)
        distances[start : start + _AT_ONCE] = sums.min(axis=1) / len(columns)
        places[start : start + _AT_ONCE] = sums.argmin(axis=1)
    return distances, places


def copies(rows: Rows, originals: Rows) -> Bools:
    """Which rows equal one of `originals` in every column."""

    def spelt(some: Rows) -> list[bytes]:
        return [row.tobytes() for row in np.nan_to_num(some.values, nan=np.inf) + 0.0]

    known = set(spelt(originals))
    return np.array([row in known for row in spelt(rows)])
