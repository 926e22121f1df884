"""The rows on which a twin is judged: the people it was fitted on, as many that it never saw, and its own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from unlearnlab.data.dataset import codes_of, levels_of
from unlearnlab.data.tables.table import CleanTable
from unlearnlab.twin.baseline import Bools, Floats, Ints

FEWEST_PEOPLE = 6
MOST_ROWS = 40_000
_ENOUGH_PEOPLE = 200  # a sample keeps as many, if the table has them, and then takes fewer rows of each

Maker = Callable[[CleanTable, int], CleanTable]  # fits a twin to a table, and draws a number of people


@dataclass(frozen=True)
class Column:
    name: str
    type: str  # number, boolean, date or category
    levels: list[str | None]  # a category's values, the commonest first; None is the gap

    @property
    def categorical(self) -> bool:
        return self.type == "category"


@dataclass(frozen=True)
class Rows:
    """The label is column 0."""

    values: Floats  # [rows, columns]: numbers with NaN for a gap, and places among a category's levels
    ranks: Floats  # the same, with each number replaced by its rank among the real ones, in (0, 1); a gap is −1
    person: Ints  # from 0, with none left out

    def __len__(self) -> int:
        return len(self.person)

    def __getitem__(self, rows: Bools | Ints) -> "Rows":
        return Rows(self.values[rows], self.ranks[rows], np.unique(self.person[rows], return_inverse=True)[1])

    @property
    def people(self) -> int:
        return int(self.person.max()) + 1

    @property
    def label(self) -> Ints:
        return self.values[:, 0].astype(np.int64)


@dataclass(frozen=True)
class Trial:
    columns: list[Column]
    real: Rows
    places: Ints  # of the real rows, in the table
    seen: Bools  # which of them the twin was fitted on
    twin: Rows  # twice as many people as it was fitted on
    first: Bools  # the rows of half of those, for whatever must not gain from having more rows than the real half

    @classmethod
    def of(cls, table: CleanTable, make: Maker, rng: np.random.Generator) -> "Trial":
        """The table needs `FEWEST_PEOPLE`."""
        places = _sample(people_of(table), rng)
        real = _taken(table, places)
        person = people_of(real)
        seen = half_of(person, rng)
        twin = make(_taken(real, np.flatnonzero(seen)), 2 * len(np.unique(person[seen])))
        columns, values = _coded(real, twin)
        ranks = np.column_stack([_ranks(*each, len(places)) for each in zip(columns, values.T, strict=True)])
        drawn = Rows(values[len(places) :], ranks[len(places) :], people_of(twin))
        rows = Rows(values[: len(places)], ranks[: len(places)], person)
        return cls(columns, rows, places, seen, drawn, half_of(drawn.person, rng))

    @property
    def fitted(self) -> Rows:
        return self.real[self.seen]

    @property
    def held_out(self) -> Rows:
        return self.real[~self.seen]

    def halvings(self, count: int, rng: np.random.Generator) -> Iterator[Bools]:
        """`seen`, and others that it might as well have been."""
        yield self.seen
        for _ in range(count - 1):
            yield half_of(self.real.person, rng)


def people_of(table: CleanTable) -> Ints:
    """Each row's person. Without identities, each row is one."""
    if table.identity is None:
        return np.arange(len(table.label))
    return codes_of(table.identity, table.identity.unique().to_pylist())


def half_of(person: Ints, rng: np.random.Generator) -> Bools:
    """The rows of half of the people, and of the odd one."""
    return np.asarray(rng.permutation(int(person.max()) + 1)[person] % 2 == 0)


def _sample(person: Ints, rng: np.random.Generator) -> Ints:
    """Whole people, up to `MOST_ROWS`. Where few people have that many, each keeps a share of their rows."""
    sizes = np.bincount(person)
    order = rng.permutation(len(sizes))
    chosen = order[: max(sizes[order].cumsum().searchsorted(MOST_ROWS, "right"), _ENOUGH_PEOPLE)]
    rows = rng.permutation(np.flatnonzero(np.isin(person, chosen)))
    first_of_each = np.unique(person[rows], return_index=True)[1]
    return np.sort(np.append(rows[first_of_each], np.delete(rows, first_of_each))[:MOST_ROWS])


def _taken(table: CleanTable, rows: Ints) -> CleanTable:
    identity = None if table.identity is None else table.identity.take(rows)
    return replace(
        table, features=table.features.take(rows), label=table.label.take(rows), identity=identity, numbers=None
    )


def _coded(real: CleanTable, twin: CleanTable) -> tuple[list[Column], Floats]:
    """The real rows, and then the twin's."""
    features = pa.concat_tables([real.features, twin.features])
    label = pa.chunked_array([real.label, twin.label])
    names = [real.keys.get("label", "label"), *features.column_names]
    columns = []
    values = []
    for name, column in zip(names, [label, *features.columns], strict=True):
        if column.type != pa.string():
            columns.append(Column(name, real.types.get(name, "number"), []))
            values.append(column.to_numpy())
            continue
        levels = levels_of(column)
        codes = codes_of(column, levels)
        order = np.argsort(-np.bincount(codes[: len(real.label)], minlength=codes.max() + 1), kind="stable")
        columns.append(Column(name, "category", [levels[each] if each < len(levels) else None for each in order]))
        values.append(np.argsort(order)[codes])
    return columns, np.array(values, np.float64).T


def _ranks(column: Column, values: Floats, real_rows: int) -> Floats:
    if column.categorical:
        return values
    distinct, sizes = np.unique(values[:real_rows][~np.isnan(values[:real_rows])], return_counts=True)
    ranks = np.interp(values, distinct, (sizes.cumsum() - sizes / 2) / sizes.sum()) if len(distinct) else 0.5
    return np.where(np.isnan(values), -1.0, ranks)
