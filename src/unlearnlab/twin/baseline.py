"""What the three baselines share: a table as arrays, the table's class shares, and the way back to a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from unlearnlab.data.dataset import codes_of, levels_of
from unlearnlab.data.tables.table import CleanTable

Bools = NDArray[np.bool_]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

_FEW_VALUES = 20
_MOST_DECIMALS = 8


@dataclass(frozen=True)
class Column:
    """Numbers, with NaN for a gap; or places among `levels`, where a gap is one more category."""

    values: Floats
    levels: list[str] | None = None

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> "Column":
        if column.type != pa.string():
            return cls(np.asarray(column.to_numpy(), np.float64))
        levels = levels_of(column)
        return cls(codes_of(column, levels).astype(np.float64), levels)

    @property
    def categorical(self) -> bool:
        return self.levels is not None

    @property
    def distinct(self) -> Floats:
        return np.unique(self.values[~np.isnan(self.values)])

    @property
    def continuous(self) -> bool:
        """Whether a value between two of the column's own would be at home in it."""
        distinct = self.distinct
        return len(distinct) > _FEW_VALUES and bool((distinct != distinct.round()).any())

    def written(self, drawn: Floats) -> pa.Array:
        """New values as the column has its own: by name, or with no more decimals."""
        if self.levels is not None:
            return pa.array([*self.levels, None], pa.string()).take(drawn.astype(np.int64))
        distinct = self.distinct
        for decimals in range(_MOST_DECIMALS + 1):
            if np.array_equal(distinct.round(decimals), distinct):
                drawn = drawn.round(decimals) + 0.0  # the sum turns −0 into 0
                break
        return pa.array(drawn, mask=np.isnan(drawn))


@dataclass(frozen=True)
class Source:
    """The real table that a baseline learns from."""

    table: CleanTable
    columns: list[Column]
    classes: list[str]
    labels: Ints

    @classmethod
    def of(cls, table: CleanTable) -> "Source":
        classes = levels_of(table.label)
        return cls(table, list(map(Column.of, table.features.columns)), classes, codes_of(table.label, classes))

    def class_counts(self, rows: int) -> Ints:
        """At the table's shares. A class too rare for a row of its own takes one from the largest."""
        counts = apportioned(rows, np.bincount(self.labels))
        for rare in np.flatnonzero(counts == 0):
            if counts.max() > 1:
                counts[counts.argmax()] -= 1
                counts[rare] = 1
        return counts

    def twin(self, drawn: Sequence[Floats], counts: Ints, rng: np.random.Generator) -> CleanTable:
        """`drawn` has each column's new values, class after class. The rows are shuffled, and belong to nobody."""
        order = rng.permutation(int(counts.sum()))
        columns = [column.written(values[order]) for column, values in zip(self.columns, drawn, strict=True)]
        return replace(
            self.table,
            features=pa.table(columns, names=self.table.features.column_names),
            label=pa.array(self.classes, pa.string()).take(np.repeat(np.arange(len(counts)), counts)[order]),
            identity=None,
            notes=(),
            numbers=None,
            left_out=0,
        )


def apportioned(total: int, sizes: Ints) -> Ints:
    """Whole numbers that add up to `total`, in proportion to `sizes`, by the largest remainders."""
    counts, remainders = np.divmod(total * sizes, sizes.sum())
    counts[np.argsort(-remainders, kind="stable")[: total - counts.sum()]] += 1
    return np.asarray(counts, np.int64)


def places_in_line(codes: Ints, values: Floats, categories: int) -> Floats:
    """Put categories in a line, so that neighbours in it have like means of `values` [rows, any].

    The line is the first principal axis of those means (Coppersmith et al. 1999). Returns each category's place.
    """
    sizes = np.maximum(np.bincount(codes, minlength=categories), 1)[:, None]
    sums = np.column_stack([np.bincount(codes, each - each.mean(), categories) for each in values.T])
    axis = np.linalg.svd(sums / np.sqrt(sizes), full_matrices=False)[2][0]
    axis *= np.sign(axis[np.abs(axis).argmax()])  # libraries differ in the sign that they give it
    return np.argsort(np.argsort(sums / sizes @ axis, kind="stable")).astype(np.float64)
