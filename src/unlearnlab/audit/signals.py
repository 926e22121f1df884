"""From several signals to one score for each model and person: a linear attack that is fitted on other pairs.

A leak may shift each person's rows in a direction of their own, or everyone's alike. Every signal is read in both
ways. A pair of models is then scored by a mean of the readings, weighted by exp(z / SOFTNESS), where a reading tells
members from non-members in the other pairs by z standard deviations of chance. A clear winner thus takes all the
weight. Always taking the best would make the AUC's chance spread half as wide again: among near equals, leaving a
pair out hands it the reading that does worst on it.

Nothing here reads a label until `scores` is given a design, so the permutation test stays exact.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from unlearnlab.audit.arrays import Bools, Floats, Ints
from unlearnlab.audit.evidence import Grouping, members_first

COMPONENTS = 16  # principal components that stand for one person's values
SOFTNESS = 2  # a reading that is so many standard deviations better weighs e times as much
_SCORES_AT_ONCE = 2**20
_DESIGNS_AT_ONCE = 12  # more would leave the cache


@dataclass(frozen=True)
class Reading:
    """One way to score, under each of several designs."""

    scores: Floats  # [draws, candidates, 2, pairs]: for each pair's first model and its second
    log_weight: Floats  # [draws, pairs]

    def blended(self, other: "Reading") -> "Reading":
        """The weighted mean of the two, with the weight of both."""
        both = np.logaddexp(self.log_weight, other.log_weight)
        share = np.exp(other.log_weight - both).astype(np.float32)[:, None, None]
        return Reading(self.scores + share * (other.scores - self.scores), both)


class FittedSignals:
    def __init__(self, signals: Iterable[Floats], grouping: Grouping) -> None:
        """Each of `signals` is [models, rows in order of identity, values]."""
        self._readers: list[OwnShifts | SharedShift] = []
        means = []
        summaries = []
        for signal in signals:
            ranks = np.stack([_ranks_of(value) for value in np.moveaxis(signal, 2, 0)])
            self._readers.append(OwnShifts(ranks, grouping))
            summaries += [grouping.means(ranks), grouping.means(np.abs(ranks))]  # a leak may only widen the scatter
            means.append(grouping.means(np.moveaxis(signal, 2, 0)))
        self._readers.append(SharedShift(np.concatenate(summaries)))
        self.means: Floats = np.moveaxis(np.concatenate(means), 0, 2)  # [models, candidates, values]

    def scores(self, designs: Bools) -> Iterator[Floats]:
        """For each of `designs` [draws, pairs, candidates], scores [2, pairs, candidates], the members' first."""
        step = min(max(_SCORES_AT_ONCE // (2 * designs[0].size), 1), _DESIGNS_AT_ONCE)
        for start in range(0, len(designs), step):
            some = designs[start : start + step]
            signs = np.where(some, np.float32(1), np.float32(-1))
            blend = reduce(Reading.blended, (reader.read(signs) for reader in self._readers))
            for scores, design in zip(blend.scores, some, strict=True):
                yield members_first(np.ascontiguousarray(np.moveaxis(scores, 0, 2), np.float32), design)


class OwnShifts:
    """A model's score for a person is its values' product with that person's shift in the other pairs."""

    def __init__(self, values: Floats, grouping: Grouping) -> None:
        """`values` are [values, models, rows in order of identity]."""
        self._blocks = [_Block.of(people, x) for people, x in _by_size(values, grouping)]
        self._chance = np.sqrt(sum(block.variance for block in self._blocks)) or 1.0
        self._squares = sum(float((block.own_pair[:, 0] - block.own_pair[:, 1]).sum()) for block in self._blocks) or 1.0

    def read(self, signs: Floats) -> Reading:
        """`signs` [draws, pairs, candidates] are 1 where the pair's first model is the member, and otherwise −1."""
        draws, pairs, candidates = signs.shape
        scores = np.empty((candidates, draws, 2, pairs), np.float32)
        for block in self._blocks:
            own = np.ascontiguousarray(signs[:, :, block.people].transpose(2, 0, 1))  # [people, draws, pairs]
            of_all_pairs = (own @ block.differences @ block.values).reshape(-1, draws, 2, pairs)
            scores[block.people] = of_all_pairs - own[:, :, None] * block.own_pair[:, None]
        gains = np.einsum("dpc,cdp->dp", signs, scores[:, :, 0] - scores[:, :, 1])
        # The sum of the gains counts each product of two pairs twice, so a pair has twice its own gain in it.
        gain = gains.sum(axis=1, keepdims=True, dtype=np.float64) - 2 * gains
        # A leak lengthens the shifts, and so spreads the scores. Unless z allows for that, it grows with the square of
        # the leak, and outweighs a shared shift that separates better.
        spread = np.sqrt(1 + gain.clip(0) / self._squares)
        return Reading(scores.swapaxes(0, 1), gain / (self._chance * spread) / SOFTNESS)


@dataclass(frozen=True)
class _Block:
    """People with equally many values."""

    people: Ints
    values: Floats  # [people, values, 2 × pairs]: the first models, then the second; scaled to scores of variance 1
    differences: Floats  # [people, pairs, values]: the first model's less the second's
    own_pair: Floats  # [people, 2, pairs]: each model's product with its own pair's difference
    variance: float  # of the summed gains, by chance

    @classmethod
    def of(cls, people: Ints, x: Floats) -> "_Block":
        """`x` is [people, models, values]."""
        sides = np.stack([x[:, ::2], x[:, 1::2]], axis=1).astype(np.float64)
        differences = sides[:, 0] - sides[:, 1]
        own_pair = (sides * differences[:, None]).sum(axis=3)
        values = sides.reshape(x.shape)
        squares = _squared_products(values, differences) - np.square(own_pair).sum(axis=(1, 2))
        scale = np.where(squares > 1e-9, np.sqrt(x.shape[1] / np.maximum(squares, 1e-9)), 0)[:, None, None]
        between_pairs = _squared_products(differences, differences) - np.square(own_pair[:, 0] - own_pair[:, 1]).sum(1)
        return cls(
            people,
            np.ascontiguousarray((scale * values).swapaxes(1, 2), np.float32),
            differences.astype(np.float32),
            (scale * own_pair).astype(np.float32),
            max(2 * float(np.square(scale).ravel() @ between_pairs), 0),
        )


class SharedShift:
    """A model's score for a person is a blend of their summaries. Each is read as it is, and turned round."""

    def __init__(self, summaries: Floats) -> None:
        """`summaries` are [summaries, models, candidates]."""
        centred = summaries - summaries.mean(axis=1, keepdims=True)
        spread = centred.std(axis=(1, 2), keepdims=True)
        scaled = (centred / np.where(spread > 1e-9, spread, np.inf)).astype(np.float32)
        self._sides = scaled.reshape(len(scaled), -1, 2 * scaled.shape[2]).swapaxes(0, 1)  # [pairs, summaries, both]
        self._differences = np.moveaxis(scaled[:, ::2] - scaled[:, 1::2], 0, 2).copy()
        squares = np.square(self._differences).sum(axis=1, dtype=np.float64)  # [pairs, summaries]
        self._chance = np.sqrt(np.maximum(squares.sum(axis=0) - squares, 1e-9))

    def read(self, signs: Floats) -> Reading:
        by_pair = (signs.swapaxes(0, 1) @ self._differences).swapaxes(0, 1)  # [draws, pairs, summaries]
        log_weights = (by_pair.sum(axis=1, keepdims=True, dtype=np.float64) - by_pair) / self._chance / SOFTNESS
        top = np.abs(log_weights).max(axis=2, keepdims=True)
        upright = np.exp(log_weights - top)
        turned = np.exp(-log_weights - top)
        total = (upright + turned).sum(axis=2, keepdims=True)
        scores = ((upright - turned) / total).astype(np.float32).swapaxes(0, 1) @ self._sides
        return Reading(scores.reshape(*scores.shape[:2], 2, -1).transpose(1, 3, 2, 0), (top + np.log(total))[..., 0])


def centred_ranks(values: Floats) -> Floats:
    """For each row of `values` [models, rows], the models' ranks from −½ to ½. Ties share their mean rank."""
    by_row = np.ascontiguousarray(values.T)
    models = len(values)
    order = by_row.argsort(axis=1)
    ordered = np.take_along_axis(by_row, order, axis=1)
    new = np.ones(by_row.shape, bool)
    new[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts = np.flatnonzero(new)
    lengths = np.diff(starts, append=new.size)
    middles = ((starts % models + lengths / 2) / models - 0.5).astype(np.float32)
    ranks = np.empty(by_row.shape, np.float32)
    np.put_along_axis(ranks, order, middles.repeat(lengths).reshape(by_row.shape), axis=1)
    return ranks.T


def _ranks_of(values: Floats) -> Floats:
    """A row on which all models agree gets zeros. Standardised, it would rank the models by their other rows."""
    ranks: Floats = centred_ranks(_per_model(values)) * (values != values[0]).any(axis=0)
    return ranks


def _per_model(values: Floats) -> Floats:
    """Each model's `values` [models, rows] standardised, so that no shift or scale of a whole model hides a leak."""
    centred = values.astype(np.float64) - values[:, :1]  # exactly zero where they are all the same
    centred -= centred.mean(axis=1, keepdims=True)
    spread = centred.std(axis=1, keepdims=True)
    standardised: Floats = centred / np.where(spread > 0, spread, 1)
    return standardised


def _by_size(values: Floats, grouping: Grouping) -> Iterator[tuple[Ints, Floats]]:
    """People with equally many rows, and their values [people, models, at most COMPONENTS]."""
    models = values.shape[1]
    many = []
    for size in np.unique(grouping.sizes):
        people = np.flatnonzero(grouping.sizes == size)
        rows = grouping.starts[people, None] + np.arange(size)
        x = values[:, :, rows].transpose(2, 1, 3, 0).reshape(len(people), models, -1)
        if x.shape[2] <= min(COMPONENTS, models):
            yield people, x
        else:
            many.append((people, _principal(x)))
    if many:
        yield np.concatenate([people for people, _ in many]), np.concatenate([x for _, x in many])


def _principal(x: Floats) -> Floats:
    """The leading principal components of `x` [people, models, values], from the smaller of its two products."""
    if x.shape[2] < x.shape[1]:
        directions = np.linalg.eigh(x.swapaxes(1, 2) @ x).eigenvectors
        along: Floats = x @ directions[..., -COMPONENTS:]
        return along
    variances, components = np.linalg.eigh(x @ x.swapaxes(1, 2))
    scaled: Floats = components[..., -COMPONENTS:] * np.sqrt(variances[:, None, -COMPONENTS:].clip(0))
    return scaled


def _squared_products(left: Floats, right: Floats) -> Floats:  # [people]
    """The sum of the squared products of every vector of `left` with every one of `right`, both [people, n, values]."""
    total: Floats = ((left.swapaxes(1, 2) @ left) * (right.swapaxes(1, 2) @ right)).sum(axis=(1, 2))
    return total
