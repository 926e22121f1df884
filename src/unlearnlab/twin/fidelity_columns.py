"""Marginals, correlations and intraclass correlations: a twin's against those of the people it never saw.

The scale for each difference is the same difference between two halves of the real people.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from unlearnlab.twin.baseline import Bools, Floats, Ints
from unlearnlab.twin.fidelity import Trial

HALVINGS = 20
TOLERANCE = 0.02  # a smaller excess over the usual difference is of no consequence, however sure it is
MOST_VARIABLES = 200
_SLACK_OF_MEAN = 1.25  # the twin's rows are a sample of a sample, so even a faithful twin is a little further off
_SLACK_OF_ONE = 2.0  # since there are many of them
_BINS = 10
_LEVELS = 5
_RARE = 0.01


@dataclass(frozen=True)
class Differences:
    names: list[str]
    twin: Floats  # [names]: between the twin and the held-out people
    halves: Floats  # [halvings, names]: between two halves of the real people

    @cached_property
    def usual(self) -> Floats:
        return np.asarray(self.halves.mean(axis=0))

    @property
    def off(self) -> Bools:
        """Which of them stand out."""
        return np.asarray(_beyond(self.twin, self.halves, _SLACK_OF_ONE))

    @property
    def differs(self) -> bool:
        return bool(self.off.any() or _beyond(self.twin.mean(), self.halves.mean(axis=1), _SLACK_OF_MEAN))

    @property
    def worst_first(self) -> list[int]:
        return list(np.lexsort((self.usual - self.twin, ~self.off)).tolist())


@dataclass(frozen=True)
class Statistics(Differences):
    """Differences between two numbers, which are kept."""

    of_real: Floats  # [names]: among the held-out people
    of_twin: Floats


@dataclass(frozen=True)
class Variables:
    """Numbers to correlate: a column's ranks, and a flag for its gaps or for each of its commonest categories."""

    names: list[str]
    column: Ints
    real: NDArray[np.float32]  # [rows, variables]
    twin: NDArray[np.float32]
    sampled: bool  # whether there were more than `MOST_VARIABLES`

    @classmethod
    def of(cls, trial: Trial, rng: np.random.Generator) -> "Variables":
        rows = len(trial.real)
        found = []
        for place, column in enumerate(trial.columns):
            ranks = np.append(trial.real.ranks[:, place], trial.twin.ranks[:, place])
            if column.categorical:
                levels = column.levels[: 1 if len(column.levels) == 2 else _LEVELS]
                own = {f": {'missing' if name is None else name}": ranks == code for code, name in enumerate(levels)}
            else:
                own = {"": np.where(ranks < 0, 0.5, ranks), ": missing": ranks < 0}
            for ending, values in own.items():
                if (values[:rows] != np.median(values[:rows].astype(float))).mean() >= _RARE:
                    found.append((column.name + ending, place, values.astype(np.float32)))
        kept = [found[each] for each in np.sort(rng.permutation(len(found))[:MOST_VARIABLES])]
        values = np.array([each[2] for each in kept], np.float32).reshape(len(kept), rows + len(trial.twin)).T.copy()
        places = np.array([each[1] for each in kept], np.int64)
        return cls([each[0] for each in kept], places, values[:rows], values[rows:], len(kept) < len(found))

    @property
    def pairs(self) -> tuple[Ints, Ints]:
        """Those of two different columns."""
        first, second = np.nonzero(self.column[:, None] < self.column)
        return first, second


def marginals(trial: Trial, rng: np.random.Generator) -> Differences:
    """Total variation, over a column's categories or its tenths, and its gaps: the share of rows that must move."""
    halvings = list(trial.halvings(HALVINGS, rng))
    of_twin = []
    of_halves = []
    for place, column in enumerate(trial.columns):
        real = trial.real.values[:, place]
        both = np.append(real, trial.twin.values[:, place])
        cells: Ints = both.astype(np.int64) if column.categorical else _tenths(both, real)
        real_cells, twin_cells = np.split(cells, [len(real)])
        of_twin.append(_variation(twin_cells, real_cells[~trial.seen]))
        of_halves.append([_variation(real_cells[half], real_cells[~half]) for half in halvings])
    return Differences([column.name for column in trial.columns], np.array(of_twin), np.array(of_halves).T)


def correlations(trial: Trial, variables: Variables, rng: np.random.Generator) -> Statistics | None:
    first, second = variables.pairs
    names = [f"{variables.names[one]} × {variables.names[other]}" for one, other in zip(first, second, strict=True)]
    return _compared(names, lambda values, *_: correlation_matrix(values)[first, second], trial, variables, rng)


def intraclass(trial: Trial, variables: Variables, rng: np.random.Generator) -> Statistics | None:
    """For each column, the share of its variance that lies between people. None where everyone has one row."""
    if trial.real.people == len(trial.real):
        return None
    places, column = np.unique(variables.column, return_inverse=True)

    def of_each_column(values: NDArray[np.float32], person: Ints, label: Ints) -> Floats:
        """A feature's class means are taken out first, or people would seem to differ by their classes alone."""
        residuals = values - np.where(variables.column > 0, _means(values, label), 0).astype(np.float32)[label]
        between, within = (np.bincount(column, each) for each in variance_parts(residuals, person))
        return np.asarray(np.clip(between / np.maximum(between + within, 1e-9), 0, 1))

    return _compared([trial.columns[each].name for each in places], of_each_column, trial, variables, rng)


def correlation_matrix(values: NDArray[np.float32]) -> Floats:
    """A variable that is constant goes with no other."""
    centred = values - values[0]
    centred -= centred.mean(axis=0)
    products = (centred.T @ centred).astype(np.float64)
    lengths = np.maximum(np.sqrt(products.diagonal()), 1e-9)
    return np.asarray(products / np.outer(lengths, lengths))


def variance_parts(values: NDArray[np.float32], person: Ints) -> tuple[Floats, Floats]:
    """Each variable's variance between people and within them, by a one-way analysis of variance."""
    person = np.unique(person, return_inverse=True)[1]
    sizes = np.bincount(person)
    rows = len(person)
    means = _means(values, person)
    within = np.square(values - means[person]).sum(axis=0, dtype=np.float64) / max(rows - len(sizes), 1)
    if rows == len(sizes):
        return np.zeros_like(within), within
    among = sizes @ np.square(means - sizes @ means / rows) / (len(sizes) - 1)
    return (among - within) * (len(sizes) - 1) / (rows - sizes @ sizes / rows), within


def _compared(
    names: list[str],
    statistic: Callable[[NDArray[np.float32], Ints, Ints], Floats],  # of the variables, the person and the label
    trial: Trial,
    variables: Variables,
    rng: np.random.Generator,
) -> Statistics | None:
    def among(rows: Bools) -> Floats:
        return statistic(variables.real[rows], real.person[rows], real.label[rows])

    if not names:
        return None
    real = trial.real
    of_real = among(~trial.seen)
    of_twin = statistic(variables.twin, trial.twin.person, trial.twin.label)
    halves = np.abs([among(half) - among(~half) for half in trial.halvings(HALVINGS, rng)])
    return Statistics(names, np.abs(of_twin - of_real), halves, of_real, of_twin)


def _beyond(twin: Any, halves: Floats, slack: float) -> Any:
    return (twin > slack * halves.max(axis=0)) & (twin > halves.mean(axis=0) + TOLERANCE)


def _means(values: NDArray[np.float32], group: Ints) -> NDArray[np.float32]:
    """[groups, variables]"""
    weights = (1 / np.bincount(group)[group]).astype(np.float32)
    return np.asarray(scipy.sparse.csr_array((weights, (group, np.arange(len(group))))) @ values)


def _tenths(values: Floats, real: Floats) -> Ints:
    """Cell 0 is the gap. A value that fills a tenth alone, as 0 may, has a cell of its own."""
    filled = real[~np.isnan(real)]
    edges = np.quantile(filled, np.arange(1, _BINS) / _BINS, method="inverted_cdf") if len(filled) else filled
    distinct, repeats = np.unique(edges, return_counts=True)
    cells = distinct.searchsorted(values, "left") + distinct[repeats > 1].searchsorted(values, "right")
    return np.where(np.isnan(values), 0, cells + 1)


def _variation(one: Ints, other: Ints) -> float:
    cells = max(one.max(), other.max()) + 1
    shares = [np.bincount(each, minlength=cells) / len(each) for each in (one, other)]
    return float(np.abs(shares[0] - shares[1]).sum() / 2)
