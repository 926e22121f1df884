"""From one signal to the ways in which a one-run audit ranks the candidates. Nothing here reads a coin.

Most of a signal says how easy a row is, which a model that saw no candidate shows as well. That part is taken out by
subtracting the reference's signal, times a fitted slope. A plain difference would clear a model whose outputs were
scaled down, since little but the reference would be left of it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from unlearnlab.audit.arrays import Floats, fenced
from unlearnlab.audit.evidence import Grouping
from unlearnlab.audit.signals import centred_ranks

FENCE = 3  # interquartile ranges beyond the quartiles, past which a person has no further pull on the slope


@dataclass(frozen=True)
class Ranking:
    ranks: Floats  # [models, candidates]: within each model, from −½ to ½. Ties share their mean rank.
    directed: bool = True  # whether a higher rank means a higher signal

    @classmethod
    def of(cls, scores: Floats, directed: bool = True) -> "Ranking":
        return cls(ranks_within(scores), directed)


def rankings(values: Floats, gold: Floats, grouping: Grouping) -> Iterator[Ranking]:
    """`values` are [models, rows in order of identity], and `gold` the same for any number of models, or for none."""
    values = values.astype(np.float64)
    ranks = ranks_within(values)
    own = grouping.means(ranks)
    reference = _reference(values, gold)
    slopes = _slopes(grouping.means(values), grouping.means(reference))
    residuals = values - slopes * reference
    yield Ranking.of(grouping.means(residuals))

    # On the rows' ranks, neither a wild row nor a rising function of the whole model's signal hides anything.
    expected = grouping.means(_reference(ranks, ranks_within(gold)))
    yield Ranking.of(own - _slopes(own, expected) * expected)

    # A model may fit all its members equally well, however hard they are. The reference then only adds noise.
    yield Ranking.of(own)

    # A method may push some members up and others down.
    distances = np.abs(residuals - np.median(residuals, axis=1, keepdims=True))
    yield Ranking.of(grouping.means(ranks_within(distances)), directed=False)


def ranks_within(values: Floats) -> Floats:
    """Each row of `values` ranked from −½ to ½."""
    return centred_ranks(values.T).T if len(values) else values


def _reference(values: Floats, gold: Floats) -> Floats:  # [models, rows]
    """Gold's mean. Without Gold, the other models' mean: their coins say nothing of this model's."""
    if len(gold):
        return np.broadcast_to(gold.mean(axis=0, dtype=np.float64), values.shape)
    if len(values) == 1:
        return np.zeros_like(values)
    return np.stack([np.delete(values, model, axis=0).mean(axis=0) for model in range(len(values))])


def _slopes(values: Floats, reference: Floats) -> Floats:  # [models, 1]
    """Of each model's least-squares line through its people, who are first fenced in."""
    x = _centred(reference)
    squares = np.square(x).sum(axis=1, keepdims=True)
    slopes: Floats = (x * _centred(values)).sum(axis=1, keepdims=True) / np.where(squares > 0, squares, np.inf)
    return slopes


def _centred(values: Floats) -> Floats:
    """Each row of `values` with its outliers pulled in, and centred."""
    median = np.quantile(values, 0.5, axis=1, keepdims=True)
    shifted = fenced(values, FENCE, axis=1) - median  # exactly zero if they are all the same
    centred: Floats = shifted - shifted.mean(axis=1, keepdims=True)
    return centred
