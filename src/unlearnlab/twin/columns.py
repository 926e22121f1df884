"""A table's columns as the latent normal columns behind them.

A column's values fall into parts: its gaps and its numbers, or its common categories and groups of the rare ones.
Each part but the last has a latent column that says whether a row is in it, among the rows that are in no earlier
part. A part of several values has one more, whose quantile gives the value. So every latent column is a ladder of
steps, on which only some of the rows stand.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import scipy
from pydantic import Field, model_validator

from unlearnlab.data.dataset import codes_of, levels_of
from unlearnlab.data.tables.table import CleanTable
from unlearnlab.synthesis.attributes import MAX_LATENT_COLUMNS
from unlearnlab.twin._stored import Floats, Ints, Stored

_QUANTILES = 256  # kept of a column that has more distinct numbers than twice this
_COMMON = 0.02  # a category with this share of the rows has a latent column of its own
_FALSE_DISCOVERIES = 0.1  # among the rare categories that are taken to go with a class
_MOST_DECIMALS = 6


class Part(Stored):
    """Steps, each a category or a range of numbers. A number's gaps are a part with neither."""

    rows: Ints  # [steps]
    categories: tuple[str | None, ...] = ()
    ranges: Floats = Field(default_factory=lambda: np.zeros(0))  # [steps, 2]

    @model_validator(mode="after")
    def _has_a_value_for_each_step(self) -> Self:
        steps = len(self.categories) or self.ranges.size // 2 or 1
        if self.rows.shape != (steps,) or not self.rows.all() or self.ranges.shape not in ((0,), (steps, 2)):
            raise ValueError("each step needs a count of rows, and a category or a range")
        return self

    @property
    def varies(self) -> bool:
        return len(self.rows) > 1


class Column(Stored):
    name: str
    type: Literal["number", "boolean", "date", "category"]
    decimals: int | None = Field(ge=0, le=_MOST_DECIMALS)  # to which the table's numbers are rounded
    parts: tuple[Part, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _parts_suit_the_type(self) -> Self:
        if any(bool(part.categories) != (self.type == "category") for part in self.parts):
            raise ValueError("a column of categories, and no other, lists categories")
        return self


@dataclass(frozen=True)
class Latent:
    name: str
    column: int
    part: int
    chooses: bool  # whether it says if a row is in the part, on its upper step. If not, it gives the value.
    rows: Ints  # [steps]

    @property
    def edges(self) -> Floats:
        """The quantiles at which its steps begin and end."""
        return np.asarray(np.append(0, self.rows.cumsum()) / self.rows.sum(), np.float64)

    @property
    def scores(self) -> Floats:
        """The mean of a standard normal on each step, and last a 0 for the rows that stand on none."""
        density = np.exp(-(scipy.special.ndtri(self.edges) ** 2) / 2) / np.sqrt(2 * np.pi)
        return np.append(-np.diff(density) / np.diff(self.edges), 0)


def latents_of(columns: Sequence[Column]) -> list[Latent]:
    latents = []
    for place, column in enumerate(columns):
        sizes = [int(part.rows.sum()) for part in column.parts]
        for number, part in enumerate(column.parts):
            first = part.categories[0] if part.categories else None
            name = f"{column.name}={'missing' if first is None else first}{', …' * part.varies}"
            if later := sum(sizes[number + 1 :]):
                latents.append(Latent(name, place, number, True, np.array([later, sizes[number]])))
            if part.varies:
                name = f"{name}: which" if part.categories else column.name
                latents.append(Latent(name, place, number, False, part.rows))
    return latents


def reliabilities(columns: Sequence[Column]) -> Floats:
    """The share of each latent column's variance that the table shows. A fair coin shows 0.64 of it."""
    rows = sum(part.rows.sum() for part in columns[0].parts)
    return np.array([each.rows @ each.scores[:-1] ** 2 / rows for each in latents_of(columns)])


def on_ladders(
    latents: Sequence[Latent], values: Floats, thresholds: Sequence[Floats] | None = None
) -> Iterator[tuple[Ints, Ints, Floats]]:
    """For each latent column of `values` [rows, latents]: the rows on its ladder, their steps, and its thresholds.

    Without `thresholds`, each step takes its share of these rows.
    """
    undecided: dict[int, Ints] = {}
    inside: dict[tuple[int, int], Ints] = {}
    for place, (latent, column) in enumerate(zip(latents, values.T.copy(), strict=True)):
        rows = undecided.setdefault(latent.column, np.arange(len(column)))
        rows = inside.get((latent.column, latent.part), rows)
        own = column[rows]
        ends = thresholds[place] if thresholds else _quantiles(own if len(own) > 1 else column, latent.edges)
        steps = ends[1:-1].searchsorted(own)
        if latent.chooses:
            inside[latent.column, latent.part] = rows[steps == 1]
            undecided[latent.column] = rows[steps == 0]
        yield rows, steps, ends


def decoded(columns: Sequence[Column], values: Floats, thresholds: Sequence[Floats]) -> pa.Table:
    """The table that latent `values` stand for."""
    latents = latents_of(columns)
    part = [np.full(len(values), len(column.parts) - 1) for column in columns]
    step = np.zeros((len(columns), len(values)), np.int64)
    height = np.zeros((len(columns), len(values)))  # on its step, from 0 to 1
    for place, (rows, steps, ends) in enumerate(on_ladders(latents, values, thresholds)):
        latent = latents[place]
        if latent.chooses:
            part[latent.column][rows[steps == 1]] = latent.part
        else:
            step[latent.column, rows] = steps
            height[latent.column, rows] = (values[rows, place] - ends[steps]) / (np.diff(ends)[steps] + 1e-300)
    return pa.table({column.name: _values(column, part[i], step[i], height[i]) for i, column in enumerate(columns)})


def _values(column: Column, part: Ints, step: Ints, height: Floats) -> pa.Array:
    place = np.cumsum([0, *(len(each.rows) for each in column.parts)])[part] + step
    if column.type == "category":
        return pa.array([name for each in column.parts for name in each.categories], pa.string()).take(place)
    ranges = [each.ranges if each.ranges.size else np.full((1, 2), np.nan) for each in column.parts]
    low, high = np.concatenate(ranges)[place].T
    numbers = low + height.clip(0, 1) * (high - low)
    return pa.array((numbers if column.decimals is None else numbers.round(column.decimals)) + 0.0, from_pandas=True)


def _quantiles(values: Floats, shares: Floats) -> Floats:
    return np.asarray(np.interp(shares * len(values) - 0.5, np.arange(len(values)), np.sort(values)), np.float64)


def columns_of(real: CleanTable, person: Ints, label: Ints) -> list[Column]:
    """Categories get as many latent columns of their own as there is room for."""
    named = dict(zip(real.features.column_names, real.features.columns, strict=True))
    numeric = {
        name: _numeric(name, real.types.get(name, "number"), column.to_numpy(), person)
        for name, column in named.items()
        if not pa.types.is_string(column.type)
    }
    for most in (32, 16, 8, 4, 2, 1, 0):
        columns = [numeric.get(name) or _categorical(name, each, person, label, most) for name, each in named.items()]
        if len(latents_of(columns)) <= MAX_LATENT_COLUMNS:
            break
    return columns


def steps_of(columns: Sequence[Column], features: pa.Table) -> Ints:
    """The step of each real row on each latent column, or -1: [rows, latents]."""
    located = [_located(column, features[column.name]) for column in columns]
    latents = latents_of(columns)
    steps = np.empty((len(latents), len(features)), np.int64)
    for own, latent in zip(steps, latents, strict=True):
        part, step = located[latent.column]
        own[:] = np.where(part == latent.part, 1 if latent.chooses else step, -1)
        own[(part > latent.part) & latent.chooses] = 0
    return steps.T


def _located(column: Column, values: pa.ChunkedArray) -> tuple[Ints, Ints]:
    """Each row's part, and its step in that."""
    if column.type != "category":
        numbers = values.to_numpy()
        part = np.where(np.isnan(numbers), 0, len(column.parts) - 1)
        return part, column.parts[-1].ranges.reshape(-1, 2)[:-1, 1].searchsorted(numbers)
    places = {name: (i, j) for i, part in enumerate(column.parts) for j, name in enumerate(part.categories)}
    levels = [name for name in places if name is not None]
    found = np.array([*map(places.get, levels), places.get(None, (0, 0))])[codes_of(values, levels)]
    return found[:, 0], found[:, 1]


def _numeric(name: str, kind: str, numbers: Floats, person: Ints) -> Column:
    gaps = np.isnan(numbers)
    parts = [Part(rows=np.array([gaps.sum()]))] if gaps.any() else []
    values, place, rows = np.unique(numbers[~gaps], return_inverse=True, return_counts=True)
    if len(values):
        parts.append(_ladder(values, rows, _owners(place, person[~gaps])))
    decimals = next((each for each in range(_MOST_DECIMALS + 1) if np.array_equal(values.round(each), values)), None)
    return Column.model_validate({"name": name, "type": kind, "decimals": decimals, "parts": parts})


def _ladder(values: Floats, rows: Ints, owners: Ints) -> Part:
    """Numbers that people share, such as codes and counts, are drawn as they are. Others come from their range."""
    ranges = np.stack([values, values], axis=1)
    if (alone := owners == 1).mean() > 0.5 and len(values) > 2:
        middles = np.concatenate([values[:1], (values[1:] + values[:-1]) / 2, values[-1:]])
        ranges[alone] = np.stack([middles[:-1], middles[1:]], axis=1)[alone]
    if len(values) <= 2 * _QUANTILES:
        return Part(rows=rows, ranges=ranges)
    # The steps are finest in the tails, and a number that many rows have keeps a step to itself.
    reach = scipy.special.ndtri(1 / rows.sum())
    kept = rows.cumsum().searchsorted(scipy.special.ndtr(np.linspace(reach, -reach, _QUANTILES)) * rows.sum())
    starts = np.unique(np.concatenate([[0], kept, kept + 1]).clip(max=len(values) - 1))
    ends = np.append(starts[1:], len(values)) - 1
    return Part(rows=np.add.reduceat(rows, starts), ranges=np.stack([ranges[starts, 0], ranges[ends, 1]], axis=1))


def _categorical(name: str, column: pa.ChunkedArray, person: Ints, label: Ints, most: int) -> Column:
    """At most `most` common categories are parts. So are as many groups of rare ones that go with one class."""
    levels = levels_of(column)
    codes = codes_of(column, levels)
    rows = np.bincount(codes)
    order = np.argsort(-rows, kind="stable")
    common = min(most, int((rows >= _COMMON * len(codes)).sum()))
    groups = [order[place : place + 1] for place in range(common)]
    rare = order[common:]
    classes = _class_of_each(codes, person, label)[rare] if len(rare) > 1 else np.full(len(rare), -1)
    linked = [each for each in np.argsort(-np.bincount(classes + 1, rows[rare])[1:]) if each in classes][:most]
    groups += [rare[classes == each] for each in linked] + [rare[~np.isin(classes, linked)]]
    names = [*levels, None]
    parts = tuple(Part(rows=rows[own], categories=tuple(names[each] for each in own)) for own in groups if len(own))
    return Column(name=name, type="category", decimals=None, parts=parts)


def _class_of_each(codes: Ints, person: Ints, label: Ints) -> Ints:
    """The class that each category has more of than chance explains, or -1. A person counts once for a category.

    Sorting rare categories by their classes without this test would turn the table's noise into the twin's signal.
    """
    _, pair, repeats = np.unique(codes * (person.max() + 1) + person, return_inverse=True, return_counts=True)
    people = np.zeros((codes.max() + 1, label.max() + 1))
    np.add.at(people, (codes, label), 1 / repeats[pair])
    others = people.sum(axis=1, keepdims=True) - people
    chances = scipy.special.betainc(people + 1e-9, others + 1, people.sum(axis=0) / people.sum())  # of so many or more
    least = chances.min(axis=1) * people.shape[1]
    ordered = np.sort(least)  # for the step-up test of Benjamini and Hochberg
    limit = ordered[ordered <= _FALSE_DISCOVERIES * np.arange(1, len(least) + 1) / len(least)].max(initial=-1)
    return np.where(least <= limit, chances.argmin(axis=1), -1)


def _owners(place: Ints, person: Ints) -> Ints:
    """How many people have each value."""
    people = person.max() + 1
    return np.bincount(np.unique(place * people + person) // people)
