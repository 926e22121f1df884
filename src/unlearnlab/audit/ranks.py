"""Fast counts of which scores beat which. The permutation test spends most of its time here.

_ranks.c does the counting if it was compiled, and numpy otherwise. Both are exact, so no result depends on which.
"""

import numpy as np

from unlearnlab.audit.arrays import Floats, Ints

try:
    from unlearnlab.audit import _ranks
except ImportError:
    COMPILED = False
else:
    COMPILED = True

POSITION = 0xFFFFFFFF  # the half of a key that says where its value came from
_MAX_COMPILED = 2**30  # scores on a side, so that C can count them in 32 bits


def count_below(values: Floats, bars: Floats) -> Ints:
    """How many of the sorted `bars` [models, m] lie strictly below each of the same model's `values` [models, n]."""
    rounded = np.ascontiguousarray(values, np.float32)
    counts = np.empty(values.shape, np.int32)
    for own, own_bars, out in zip(rounded, np.ascontiguousarray(bars, np.float32), counts, strict=True):
        if COMPILED and own_bars.size:
            _ranks.count_below(own, own_bars, out)
        else:
            source = _sorted_keys(np.concatenate([own, own_bars])) & POSITION
            place = np.flatnonzero(source < len(own))
            out[source[place]] = place - np.arange(len(own))
    return counts


def wins(scores: Floats | Ints) -> Floats:
    """For scores [2, ...] of two equal sides, how many of the other side each one beats. Ties count half."""
    flat = scores.reshape(2, -1)
    if scores.dtype.kind == "i":
        return _counted_wins(flat).reshape(scores.shape)
    count = _compiled_wins if COMPILED and flat.shape[1] < _MAX_COMPILED else _sorted_wins
    return count(flat).reshape(scores.shape)


def _compiled_wins(scores: Floats | Ints) -> Floats:
    counts = np.empty(scores.shape, np.float32)
    _ranks.wins(np.ascontiguousarray(scores, np.float32), np.empty(2 * scores.size, np.uint64), counts)
    return counts


def _counted_wins(scores: Floats | Ints) -> Floats:
    """Small whole numbers need no sort."""
    first, second = scores.astype(np.intp)
    size = int(scores.max()) + 1
    tallies = np.stack([np.bincount(second, minlength=size), np.bincount(first, minlength=size)])
    beaten = (tallies.cumsum(axis=1) - tallies / 2).astype(np.float32)
    return np.stack([beaten[0].take(first), beaten[1].take(second)])


def _sorted_wins(scores: Floats | Ints) -> Floats:
    n = scores.shape[1]
    keys = _sorted_keys(scores.astype(np.float32, copy=False).ravel())
    is_first = (keys & POSITION) < n
    places = np.flatnonzero(is_first), np.flatnonzero(~is_first)
    side_keys = [keys.take(place) for place in places]
    values = [side >> 32 for side in side_keys]
    result = np.empty(2 * n, dtype=np.float32)
    rank = np.arange(n)
    for side, place in enumerate(places):
        # The sort puts the first side ahead in a tie, so a tie has so far counted 0 for it and 1 for the
        # second. A tied score's rival is its neighbour in the other side's order.
        beaten = place - rank
        rivals = values[1 - side]
        tied = np.flatnonzero(rivals.take(beaten - side, mode="clip") == values[side])
        halved = beaten.astype(np.float32)
        halved[tied] = (beaten[tied] + _search(rivals, values[side][tied] + 1 - side)) / 2
        result[side_keys[side] & POSITION] = halved
    return result


def _search(ordered: Ints, queries: Ints) -> Ints:
    """`searchsorted` for sorted queries, looking up each run of equal ones once."""
    starts = np.flatnonzero(np.diff(queries, prepend=queries[:1] - 1))
    return np.repeat(ordered.searchsorted(queries[starts]), np.diff(starts, append=len(queries)))


def _sorted_keys(values: Floats) -> Ints:
    """Float32 values and their positions, packed into integers and sorted: a stable argsort, but faster."""
    bits = (values + np.float32(0)).view(np.int32)  # adding zero turns −0 into 0
    keys: Ints = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).astype(np.int64)  # ordered as the floats are
    keys <<= 32
    keys |= np.arange(values.shape[-1])
    keys.sort()
    return keys
