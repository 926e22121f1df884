"""Columns that a model should probably not see: constant ones, row ids, and those that give the label away."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from unlearnlab._seeds import stream

ENOUGH = 10  # rows, below which a pattern may well be chance
REPEATS = 7  # where chance would give this many, having none happens under once in a thousand
MISTAKES_LEFT = 0.05
FOLDS = 5
MAX_ROWS = 100_000

Codes = NDArray[np.int64]


def is_constant(column: pa.Array) -> bool:
    """One value and gaps is not constant: the model sees which rows are filled."""
    return bool(pc.count_distinct(column, mode="all").as_py() == 1)


def is_row_id(column: pa.Array) -> bool:
    """No value repeats, and the values are text, or whole numbers that run in order or lie too close for chance."""
    rows = len(column)
    if rows < ENOUGH or pc.count_distinct(column).as_py() < rows:
        return False
    if column.type == pa.string():
        return True
    values = column.to_numpy()
    if (values != np.round(values)).any():
        return False
    rising = (np.diff(values) > 0).mean()
    # Uniform draws repeat least, so a measurement over this range is expected to repeat at least this often.
    repeats = rows * (rows - 1) / 2 / (np.ptp(values) + 1)
    return bool(max(rising, 1 - rising) >= 0.95 or repeats >= REPEATS)


class Guesser:
    """Guesses the label from one column, always for people whom it has not seen."""

    def __init__(self, label: pa.Array, identity: pa.Array | None) -> None:
        people = np.arange(len(label)) if identity is None else _codes(identity)
        draws = stream(0, "inspect")
        self._rows = np.sort(draws.permutation(len(label))[:MAX_ROWS])
        self._fold = draws.permutation(people.max() + 1)[people[self._rows]] % FOLDS
        self._label = _codes(label)[self._rows]
        self.baseline = float(np.bincount(self._label).max() / len(self._label))

    def giveaway(self, column: pa.Array) -> float | None:
        """The accuracy, if the column removes nearly all the mistakes of always guessing the commonest class."""
        mistakes = round((1 - self.baseline) * len(self._label))
        if mistakes < ENOUGH or self._fold.min() == self._fold.max():
            return None
        text = column.type == pa.string()
        values = (_codes(column) if text else _gaps_apart(column))[self._rows].astype(np.float64)
        wrong = 0
        for fold in range(FOLDS):
            new = self._fold == fold
            wrong += int((_guess(values[~new], self._label[~new], values[new], text) != self._label[new]).sum())
            if wrong > MISTAKES_LEFT * mistakes:
                return None
        return 1 - wrong / len(self._label)


def _guess(seen: NDArray[np.float64], label: Codes, new: NDArray[np.float64], exact: bool) -> Codes:
    """The commonest class at the nearest value seen. If it must be `exact` and is not, the commonest of all."""
    levels, level = np.unique(seen, return_inverse=True)
    classes = label.max() + 1
    pairs, counts = np.unique(level * classes + label, return_counts=True)
    ranked = pairs[np.lexsort((-counts, pairs // classes))]
    commonest = ranked[np.searchsorted(ranked // classes, np.arange(len(levels)))] % classes
    nearest = np.searchsorted(levels[1:] / 2 + levels[:-1] / 2, new)
    return np.where(exact & (levels[nearest] != new), np.bincount(label).argmax(), commonest[nearest])


def _codes(column: pa.Array) -> Codes:
    return np.asarray(column.dictionary_encode(null_encoding="encode").indices, np.int64)


def _gaps_apart(column: pa.Array) -> NDArray[np.float64]:
    """Missing is a value of its own, far from the others."""
    return np.asarray(column.fill_null(np.finfo(np.float64).max), np.float64)
