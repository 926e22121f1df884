"""SMOTE, SMOTE-NC and SMOTE-N (Chawla, Bowyer, Hall and Kegelmeyer 2002), by imbalanced-learn.

A new row lies between a real row and one of its nearest in the class, and takes each category that is most common among
those. Every class is sampled, and only the new rows are kept.
"""

from typing import Any

import numpy as np
import scipy
from imblearn.over_sampling import SMOTE, SMOTEN, SMOTENC
from sklearn.decomposition import TruncatedSVD
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import OneHotEncoder

from unlearnlab.data.tables.table import CleanTable
from unlearnlab.twin.baseline import Bools, Floats, Ints, Source, apportioned

NEIGHBOURS = 5
BLOCK = 2_000  # rows at most. The library's time grows with the square of a class, and its memory with the categories.
_AT_ONCE = 4_000  # new rows
_AXES = 10
_CONTRAST = 5_000  # rows at most, from which SMOTE-N learns how alike two categories are


class _DenseNeighbours(NearestNeighbors):  # type: ignore[misc]
    """SMOTE-NC gives it sparse rows, among which the search is many times slower."""

    def fit(self, rows: Any, y: None = None) -> Any:
        return super().fit(rows.toarray())

    def kneighbors(self, rows: Any, return_distance: bool) -> Any:
        return super().kneighbors(rows.toarray(), return_distance=return_distance)


class _DenseDecoder(OneHotEncoder):  # type: ignore[misc]
    """Likewise: sparse rows would be decoded one at a time."""

    def inverse_transform(self, rows: Any) -> Any:
        return super().inverse_transform(rows.toarray())


def draw(real: CleanTable, rows: int, rng: np.random.Generator) -> CleanTable:
    """Numbers are standardised, so that no unit decides who is near. A gap is 0, and a second number says so.

    Between a value and a gap, a row has the gap if it is nearer to that end, and otherwise the value itself.
    """
    source = Source.of(real)
    counts = source.class_counts(rows)
    values = np.column_stack([column.values for column in source.columns])
    gaps = np.isnan(values)
    categorical = np.array([column.categorical for column in source.columns])
    known = np.ma.masked_array(values, gaps)
    means = np.where(categorical, 0, known.mean(axis=0).filled(0))
    deviations = np.where(categorical, 0, known.std(axis=0).filled(0))
    deviations[deviations == 0] = 1
    with_gaps = gaps.any(axis=0)
    points = np.hstack([np.where(gaps, 0, (values - means) / deviations), ~gaps[:, with_gaps]])
    nominal = np.append(categorical, np.zeros(with_gaps.sum(), bool))
    new = []
    for label, count in enumerate(counts.tolist()):
        blocks = _blocks(points, nominal, np.flatnonzero(source.labels == label), rng)
        for block, share in zip(blocks, apportioned(count, np.array(list(map(len, blocks)))).tolist(), strict=True):
            for start in range(0, share, _AT_ONCE):
                new.append(_sampled(points, nominal, source.labels, block, min(share - start, _AT_ONCE), rng))
    drawn, filled = np.hsplit(np.vstack(new), [values.shape[1]])
    drawn[:, with_gaps] /= np.where(filled > 0.5, filled, np.nan)
    drawn = np.clip(drawn * deviations + means, known.min(axis=0).filled(0), known.max(axis=0).filled(0))
    return source.twin(list(drawn.T), counts, rng)


def _blocks(points: Floats, nominal: Bools, members: Ints, rng: np.random.Generator) -> list[Ints]:
    """Halve a large class again and again along its principal axes, so that near rows mostly stay together."""
    if len(members) <= BLOCK:
        return [members]
    own = points[members]
    parts = [scipy.sparse.csr_array(own[:, ~nominal])]
    if nominal.any():
        parts.append(OneHotEncoder().fit_transform(own[:, nominal]) / np.sqrt(2))
    spread = scipy.sparse.hstack(parts, format="csr")
    if spread.shape[1] > _AXES:
        with np.errstate(invalid="ignore", divide="ignore"):  # rows that are all alike have no variance to explain
            spread = TruncatedSVD(_AXES, random_state=int(rng.integers(2**32))).fit_transform(spread)
    else:
        spread = spread.toarray()
    blocks = [np.arange(len(members))]
    while len(blocks[0]) > BLOCK:
        in_order = (each[spread[each, spread[each].var(axis=0).argmax()].argsort(kind="stable")] for each in blocks)
        blocks = [half for each in in_order for half in np.array_split(each, 2)]
    return [members[each] for each in blocks]


def _sampled(points: Floats, nominal: Bools, labels: Ints, block: Ints, rows: int, rng: np.random.Generator) -> Floats:
    """New rows among those of `block`. A column that is constant in it is copied, as is a row that is alone."""
    new = np.repeat(points[block[:1]], rows, axis=0)
    varies = np.ptp(points[block], axis=0) > 0
    if not varies.any():
        return new
    categories = np.flatnonzero(nominal[varies]).tolist()
    neighbours = min(NEIGHBOURS, len(block) - 1)
    settings = {"sampling_strategy": {-1: len(block) + rows}, "random_state": int(rng.integers(2**32))}
    others = block[:1]  # the library wants a second class, though only SMOTE-N reads it
    if not categories:
        sampler = SMOTE(k_neighbors=neighbours, **settings)
    elif len(categories) < varies.sum():
        search = _DenseNeighbours(n_neighbors=neighbours + 1)  # a row is its own nearest
        sampler = SMOTENC(categories, categorical_encoder=_DenseDecoder(), k_neighbors=search, **settings)
    else:
        sampler = SMOTEN(k_neighbors=neighbours, **settings)
        if len(block) < len(points):
            others = rng.permutation(np.delete(np.arange(len(points)), block))[:_CONTRAST]
    given = points[np.ix_(np.append(block, others), varies)]
    new[:, varies] = sampler.fit_resample(given, np.append(np.full(len(block), -1), labels[others]))[0][len(given) :]
    return new
