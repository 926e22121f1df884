"""Tables of synthetic people: the data set itself, peers of its identities, and its population."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray
from threadpoolctl import ThreadpoolController

from unlearnlab._errors import InputError
from unlearnlab._seeds import stream
from unlearnlab.synthesis.attributes import Attribute, latent_slices
from unlearnlab.synthesis.people import Integers, Law, People
from unlearnlab.synthesis.settings import SyntheticData
from unlearnlab.synthesis.truth import Floats, Truth

BATCH_NUMBERS = 2**20  # rows × latent columns (or classes); changing it changes the data
TYPES = {"continuous": pa.float64(), "ordinal": pa.int64(), "categorical": pa.string()}


def schema(spec: SyntheticData) -> pa.Schema:
    """A column per attribute, then identity, temperature and label."""
    attributes = [(column.name, TYPES[column.kind]) for column in spec.columns]
    rest = [("identity", pa.int64()), ("temperature", pa.float64()), ("label", pa.int64())]
    return pa.schema(attributes + rest)


def batches(spec: SyntheticData, truth: Truth, seed: int) -> Iterator[pa.RecordBatch]:
    """The data set in id order, in batches whose size does not grow with it or with an identity."""
    sampler = _Sampler(spec, truth, stream(seed, "sample"))
    return sampler.identities(sampler.count, sampler.groups_of, first_id=0)


def sample(spec: SyntheticData, truth: Truth, seed: int) -> pa.Table:
    """The rows of `batches`, as one table."""
    return _table(spec, batches(spec, truth, seed))


def peers(spec: SyntheticData, truth: Truth, identities: ArrayLike, seed: int) -> pa.Table:
    """For each of `identities`, a new one from its temperature level or class. Ids follow the data set's."""
    sampler = _Sampler(spec, truth, stream(seed, "peers"))
    ids = np.asarray(identities)
    if ids.ndim != 1 or (ids.size and (ids.dtype.kind not in "iu" or ids.min() < 0 or ids.max() >= sampler.count)):
        raise InputError(f"peers need identities of this data set; list ids from 0 to {sampler.count - 1}")
    groups = sampler.groups_of(ids)
    return _table(spec, sampler.identities(len(ids), groups.take, first_id=sampler.count))


def population(spec: SyntheticData, truth: Truth, rows: int, seed: int) -> pa.Table:
    """Independent rows, each of a new identity, with the law of a random row of the data set."""
    if rows < 0:
        raise InputError(f"a population cannot have {rows} rows; ask for 0 or more")
    return _table(spec, _Sampler(spec, truth, stream(seed, "population")).strangers(rows))


def more_rows(
    spec: SyntheticData, truth: Truth, identities: Integers, seed: int, peers_of: Integers, peers_seed: int
) -> pa.Table:
    """A new row for each of `identities`, which are ids from `sample(seed)` and from `peers(peers_of, peers_seed)`.

    A table does not keep what an identity is made of, so both are drawn again to find it.
    """
    drawn: list[People] = []
    own = _Sampler(spec, truth, stream(seed, "sample"), drawn.append)
    deque(own.identities(own.count, own.groups_of, first_id=0), maxlen=0)
    others = _Sampler(spec, truth, stream(peers_seed, "peers"), drawn.append)
    deque(others.identities(len(peers_of), own.groups_of(peers_of).take, first_id=own.count), maxlen=0)
    people = People(*(np.concatenate([getattr(run, each.name) for run in drawn], axis=-1) for each in fields(People)))
    return _table(spec, _Sampler(spec, truth, stream(peers_seed, "more rows")).later_rows(people, identities))


def _table(spec: SyntheticData, parts: Iterable[pa.RecordBatch]) -> pa.Table:
    return pa.Table.from_batches(parts, schema(spec))


class _Sampler:
    """Cuts the drawing into batches. BLAS has one thread while it draws, so rows never depend on threads."""

    def __init__(
        self, spec: SyntheticData, truth: Truth, rng: np.random.Generator, keep: Callable[[People], None] | None = None
    ) -> None:
        self._keep = keep
        self._threads = ThreadpoolController()
        self._truth = truth
        self._rng = rng
        with self._threads.limit(limits=1):
            self._law = Law(spec, truth)
        self._schema = schema(spec)
        self._places = latent_slices(spec.columns)
        self._row_range = spec.row_range
        self._batch_rows = min(2**16, BATCH_NUMBERS // max(truth.means.shape))
        self._group_ends = np.cumsum([group.count for group in spec.groups()])
        self.count = int(self._group_ends[-1])

    def groups_of(self, ids: Integers) -> Integers:
        return np.searchsorted(self._group_ends, ids, side="right")

    def identities(
        self, count: int, groups_at: Callable[[Integers], Integers], first_id: int
    ) -> Iterator[pa.RecordBatch]:
        """All rows of `count` new identities, whose groups `groups_at` gives by position."""
        for positions in self._runs(count):
            people = self._people(groups_at(positions))
            if self._keep:
                self._keep(people)
            sizes = self._rng.integers(*self._row_range, size=len(positions), endpoint=True)
            ends = sizes.cumsum()
            starts = ends - sizes
            for rows in self._runs(int(ends[-1])):
                present = np.arange(ends.searchsorted(rows[0], "right"), starts.searchsorted(rows[-1], "right"))
                counts = np.minimum(ends[present], rows[-1] + 1) - np.maximum(starts[present], rows[0])
                first = rows == starts[present].repeat(counts)
                yield self._batch(people, present.repeat(counts), first, (first_id + positions[present]).repeat(counts))

    def strangers(self, count: int) -> Iterator[pa.RecordBatch]:
        """One row each of `count` new identities. Group and number of rows are independent in the data."""
        for positions in self._runs(count):
            people = self._people(self.groups_of(self._rng.integers(self.count, size=len(positions))))
            first = self._rng.random(len(positions)) < 2 / sum(self._row_range)
            yield self._batch(people, np.arange(len(positions)), first, self.count + positions)

    def later_rows(self, people: People, owners: Integers) -> Iterator[pa.RecordBatch]:
        for rows in self._runs(len(owners)):
            yield self._batch(people, owners[rows], np.zeros(len(rows), bool), owners[rows])

    def _runs(self, count: int) -> Iterator[Integers]:
        for start in range(0, count, self._batch_rows):
            yield np.arange(start, min(start + self._batch_rows, count))

    def _people(self, groups: Integers) -> People:
        with self._threads.limit(limits=1):
            return self._law.people(groups, self._rng)

    def _batch(self, people: People, owners: Integers, first: NDArray[np.bool_], ids: Integers) -> pa.RecordBatch:
        with self._threads.limit(limits=1):
            latent, labels = self._law.rows(people, owners, first, self._rng)
        attributes = [self._observe(column, latent[place]) for column, place in self._places]
        temperatures = people.temperatures.take(owners)
        missing = np.isnan(temperatures)
        rest = [ids, pa.array(temperatures, mask=missing if missing.any() else None), labels]
        return pa.record_batch(attributes + rest, schema=self._schema)

    def _observe(self, column: Attribute, latent: Floats) -> pa.Array:
        if column.kind == "categorical":
            return pa.array(column.value_names, pa.string()).take(latent.argmax(axis=0))
        if column.kind == "ordinal":
            return pa.array(np.searchsorted(self._truth.ordinal_edges[str(column.name)], latent[0]))
        return pa.array(latent[0])
