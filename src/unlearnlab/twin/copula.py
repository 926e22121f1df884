"""A Gaussian copula for each class (Patki, Wedge and Veeramachaneni 2016).

Each column keeps its empirical distribution, and is a rising function of one latent normal. A column of numbers with
gaps has a second one, which says where they are. Ties hide part of a correlation, so the latent correlations are those
that give the table's own back after the ties are made (Cario and Nelson 1997).
"""

import numpy as np
from scipy.special import ndtr, ndtri

from unlearnlab.data.tables.table import CleanTable
from unlearnlab.twin.baseline import Column, Floats, Ints, Source, places_in_line

_TERMS = 40  # of Mehler's series
_HALVINGS = 14


def draw(real: CleanTable, rows: int, rng: np.random.Generator) -> CleanTable:
    source = Source.of(real)
    counts = source.class_counts(rows)
    classes = [
        _of_class(source.columns, np.flatnonzero(source.labels == label), count, rng)
        for label, count in enumerate(counts.tolist())
    ]
    return source.twin(list(np.hstack(classes)), counts, rng)


def _of_class(columns: list[Column], members: Ints, rows: int, rng: np.random.Generator) -> Floats:
    """[columns, rows]"""
    values = np.array([column.values[members] for column in columns])
    with_gaps = np.flatnonzero(np.isnan(values).any(axis=1))
    keys = np.vstack([values, np.isnan(values[with_gaps])])  # what each latent normal puts in order
    _line_up_categories(keys, [place for place, column in enumerate(columns) if column.categorical])
    root = _root_of_correlations(keys)
    shares = ndtr(root @ rng.standard_normal((len(keys), rows)))
    drawn = np.empty((len(columns), rows))
    for place, column in enumerate(columns):
        in_order = values[place][np.argsort(keys[place], kind="stable")]
        drawn[place] = _quantiles(in_order[~np.isnan(in_order)], shares[place], column.continuous)
    for place, share in zip(with_gaps.tolist(), shares[len(columns) :], strict=True):
        drawn[place, share >= 1 - np.isnan(values[place]).mean()] = np.nan
    return drawn


def _quantiles(in_order: Floats, shares: Floats, continuous: bool) -> Floats:
    size = len(in_order)
    if not size:
        return np.full(len(shares), np.nan)
    if continuous:
        return np.asarray(np.interp(shares * size - 0.5, np.arange(size), in_order))
    return in_order[np.minimum(shares * size, size - 1).astype(np.int64)]


def _line_up_categories(keys: Floats, categorical: list[int]) -> None:
    """Categories have no order of their own, so give each column the one that the other columns bear out."""
    if len(keys) == 1:
        return
    scores = np.array([_scores(each)[0] for each in keys])
    for place in categorical:
        present, codes = np.unique(keys[place], return_inverse=True)
        if len(present) > 2:
            keys[place] = places_in_line(codes, np.delete(scores, place, axis=0).T, len(present))[codes]
            scores[place] = _scores(keys[place])[0]


def _scores(keys: Floats) -> tuple[Floats, Floats, Floats]:
    """Each row's normal score: the latent normal's mean, given the row's value; 0 in a gap.

    As a function of the latent normal it is a staircase. Also returns where its steps are, and how high.
    """
    filled = ~np.isnan(keys)
    _, codes, sizes = np.unique(keys[filled], return_inverse=True, return_counts=True)
    edges = ndtri(np.append(0, sizes.cumsum()) / max(sizes.sum(), 1))
    means = -np.diff(_density(edges)) * sizes.sum() / sizes
    scores = np.zeros(len(keys))
    scores[filled] = means[codes]
    return scores, edges[1:-1], np.diff(means)


def _root_of_correlations(keys: Floats) -> Floats:
    """A matrix that turns independent normals into the latent ones."""
    scores, edges, heights = zip(*map(_scores, keys), strict=True)
    filled = (~np.isnan(keys)).astype(np.float64)
    covariances = np.array(scores) @ np.array(scores).T / np.maximum(filled @ filled.T, 1)
    series = np.array(list(map(_hermite_series, edges, heights)))
    varies = np.flatnonzero(series[:, 0] > 0)
    correlations = _solved(covariances[np.ix_(varies, varies)], series[varies])
    # Pairs that were solved one by one may contradict each other. The weights put the repair on the columns that
    # say least, such as a flag that is set in three rows.
    weights = series[varies, 0]
    sizes, axes = np.linalg.eigh(correlations * np.outer(weights, weights))
    repaired = (axes * np.sqrt(np.maximum(sizes, 0))) @ axes.T
    root = np.eye(len(keys))
    root[np.ix_(varies, varies)] = repaired / np.linalg.norm(repaired, axis=1, keepdims=True)
    return root


def _hermite_series(edges: Floats, heights: Floats) -> Floats:
    """A staircase's coefficients on the orthonormal Hermite polynomials of degree 1 and up."""
    before = np.zeros(len(edges))
    term = heights * _density(edges)
    series = np.empty(_TERMS)
    for degree in range(1, _TERMS + 1):
        series[degree - 1] = term.sum() / np.sqrt(degree)
        before, term = term, (edges * term - np.sqrt(degree - 1) * before) / np.sqrt(degree)
    return series


def _solved(covariances: Floats, series: Floats) -> Floats:
    """By Mehler's formula, staircases of normals with correlation ρ have the covariance Σ aₖ bₖ ρᵏ. Bisect for ρ."""
    first, second = np.triu_indices(len(series), 1)
    found = np.zeros(len(first))
    for halving in range(1, _HALVINGS + 1):
        reached = np.zeros(len(first))
        for terms in series.T[::-1]:
            reached = (reached + terms[first] * terms[second]) * found
        found += np.sign(covariances[first, second] - reached) / 2**halving
    correlations = np.eye(len(series))
    correlations[first, second] = correlations[second, first] = found
    return correlations


def _density(normal: Floats) -> Floats:
    return np.asarray(np.exp(-np.square(normal) / 2) / np.sqrt(2 * np.pi))
