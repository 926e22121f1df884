"""Sequential trees, with a Bayesian bootstrap in the leaves (Reiter 2005).

The label comes first. For each column in turn, a tree learns it from the columns before, and a new row takes its value
from a real row in its leaf. A continuous value is then smoothed by a kernel that stays within the leaf's range.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata
from sklearn.tree import DecisionTreeRegressor

from unlearnlab.data.tables.table import CleanTable
from unlearnlab.twin.baseline import Column, Floats, Ints, Source, places_in_line

LEAF = 5  # the fewest real rows in a leaf
_GROWN_ON = 25_000  # rows at most; all rows still give their values
_TRIED = 64  # columns at most, for one split
_OUTPUTS = 16
_SPIKE = 0.05  # a value that has this share of a column, as 0 may among amounts, is not smoothed


@dataclass(frozen=True)
class _Predictor:
    """A column that is done. A number is given by its rank, so that no size is beyond a tree's precision."""

    values: Floats  # of the real rows, and then of the new ones
    categorical: bool

    @classmethod
    def of(cls, column: Column, drawn: Floats) -> "_Predictor":
        values = np.append(column.values, drawn)
        if not column.categorical:
            values = np.nan_to_num(rankdata(values, "dense", nan_policy="omit"))
        return cls(values, column.categorical)

    def for_tree(self, rows: Ints, target: Floats) -> Floats:
        """A tree splits only on thresholds, so categories are put in the order of their mean target."""
        if not self.categorical:
            return self.values
        codes = self.values.astype(np.int64)
        return places_in_line(codes[rows], target, codes.max() + 1)[codes]


def draw(real: CleanTable, rows: int, rng: np.random.Generator) -> CleanTable:
    source = Source.of(real)
    counts = source.class_counts(rows)
    labels = np.append(source.labels, np.repeat(np.arange(len(counts)), counts))
    done = [_Predictor(labels.astype(np.float64), categorical=True)]
    drawn = {}
    # As predictors, columns of many categories fit noise, so they come last.
    for place, column in sorted(enumerate(source.columns), key=lambda each: len(each[1].levels or ()) > _OUTPUTS):
        drawn[place] = _next_column(column, done, rng)
        done.append(_Predictor.of(column, drawn[place]))
    return source.twin([drawn[place] for place in sorted(drawn)], counts, rng)


def _next_column(column: Column, done: list[_Predictor], rng: np.random.Generator) -> Floats:
    """Among numbers, one tree first decides where the gaps are."""
    gaps = np.isnan(column.values)
    new = np.arange(len(gaps), len(done[0].values))
    drawn = np.full(len(new), np.nan)
    leaves, reached = _leaves(done, np.arange(len(gaps)), new, gaps[:, None].astype(np.float64), rng)
    filled = ~gaps[bayesian_bootstrap(leaves, reached, rng)]
    if not filled.any():
        return drawn
    values = column.values[~gaps]
    target = _indicators(values, rng) if column.categorical else rankdata(values)[:, None]
    leaves, reached = _leaves(done, np.flatnonzero(~gaps), new[filled], target, rng)
    donors = bayesian_bootstrap(leaves, reached, rng)
    drawn[filled] = _smoothed(values, leaves, donors, rng) if column.continuous else values[donors]
    return drawn


def _indicators(categories: Floats, rng: np.random.Generator) -> Floats:
    """Their squared error is Gini's impurity. Many are projected at random, which keeps that error on average."""
    present, codes = np.unique(categories, return_inverse=True)
    vectors = np.eye(len(present)) if len(present) <= _OUTPUTS else rng.choice([-1.0, 1.0], (len(present), _OUTPUTS))
    return np.asarray(vectors[codes])


def _leaves(
    done: list[_Predictor], real: Ints, new: Ints, target: Floats, rng: np.random.Generator
) -> tuple[Ints, Ints]:
    """Grow a tree for the `real` rows' `target`. Returns the leaves of those rows, and of the `new` ones."""
    if (target == target[0]).all():
        return np.zeros(len(real), np.int64), np.zeros(len(new), np.int64)
    sample = rng.permutation(len(real))[:_GROWN_ON]
    inputs = np.array([each.for_tree(real[sample], target[sample]) for each in done], np.float32).T
    tree = DecisionTreeRegressor(
        min_samples_leaf=LEAF, max_features=min(len(done), _TRIED), random_state=int(rng.integers(2**32))
    )
    leaves = tree.fit(inputs[real[sample]], target[sample]).apply(inputs)
    return leaves[real], leaves[new]


def bayesian_bootstrap(leaves: Ints, reached: Ints, rng: np.random.Generator) -> Ints:
    """For each leaf in `reached`, one of the real rows in it, by weights that are drawn once (Rubin 1981)."""
    order = np.argsort(leaves, kind="stable")
    first = leaves[order].searchsorted(reached, "left")
    end = leaves[order].searchsorted(reached, "right")
    totals = np.append(0, rng.exponential(size=len(leaves)).cumsum())  # within a leaf, these make a flat Dirichlet
    places = totals.searchsorted(rng.uniform(totals[first], totals[end]), "right") - 1
    return np.asarray(order[np.clip(places, first, end - 1)])


def _smoothed(values: Floats, leaves: Ints, donors: Ints, rng: np.random.Generator) -> Floats:
    """A Gaussian kernel around each donor's value, as wide as Silverman's rule makes it for the leaf's quartiles."""
    order = np.lexsort((values, leaves))
    first = leaves[order].searchsorted(leaves[donors], "left")
    size = leaves[order].searchsorted(leaves[donors], "right") - first
    low, lower, upper, high = (
        np.interp(first + share * (size - 1), np.arange(len(order)), values[order]) for share in (0, 0.25, 0.75, 1)
    )
    _, codes, repeats = np.unique(values, return_inverse=True, return_counts=True)
    smooth = (upper > lower) & (repeats[codes[donors]] < max(_SPIKE * len(values), 2))
    width = np.where(smooth, 0.9 * (upper - lower) / 1.34 * size**-0.2, 1)
    centre = values[donors]
    noise = ndtri(rng.uniform(ndtr((low - centre) / width), ndtr((high - centre) / width)))
    return np.where(smooth, np.clip(centre + width * noise, low, high), centre)
