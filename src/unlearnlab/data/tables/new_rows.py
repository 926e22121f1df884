"""Rows that arrive after a table was first read. Its columns keep their types and spellings, however few rows come."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
from pydantic import Field

from unlearnlab._errors import InputError
from unlearnlab._settings import Settings
from unlearnlab.data.tables.bins import binned
from unlearnlab.data.tables.cells import Cells, Column, clean
from unlearnlab.data.tables.columns import finite, typed
from unlearnlab.data.tables.dates import find_dates, to_days
from unlearnlab.data.tables.formats import read_cells
from unlearnlab.data.tables.numerals import file_mark, numerals_of
from unlearnlab.data.tables.settings import TableData
from unlearnlab.data.tables.table import (
    CleanTable,
    clean_table,
    key_columns,
    people_of,
    uniform_labels,
    without_unkeyed_rows,
)


class Conventions(Settings):
    """What the whole of the first table settled, and a few rows may leave open."""

    decimal: str | None = None
    dates: dict[str, str] = Field({}, description="Each date column's order.")
    edges: tuple[float, ...] = Field((), description="Those between the classes, where the label is binned.")

    @classmethod
    def of(cls, spec: TableData, schema: pa.Schema) -> "Conventions":
        cells = read_cells(spec)
        cells = without_unkeyed_rows(cells, key_columns(cells, spec), spec.gaps)
        columns = [_column(cells, field.name, spec) for field in schema if field.type != pa.string()]
        columns += [_column(cells, spec.label, spec)] if spec.numeric_label and spec.label else []
        dates = {each.name: _order(each, spec) for each in columns if find_dates(each).all()}
        decimal = file_mark(map(numerals_of, columns), cells.separator)
        return cls(decimal=decimal, dates=dates, edges=clean_table(spec).edges if spec.bins else ())


def read_new_rows(spec: TableData, schema: pa.Schema, conventions: Conventions) -> CleanTable:
    cells = read_cells(spec)
    keys = key_columns(cells, spec)
    places = cells.places
    cells = without_unkeyed_rows(cells, keys, spec.gaps)
    label = clean(cells, keys["label"], spec.gaps)
    people = people_of(clean(cells, keys["identity"], spec.gaps), spec).rows() if "identity" in keys else None
    if spec.numeric_label:
        table = conformed(cells, schema.append(pa.field(label.name, pa.float64())), spec, conventions)
        features = table.drop_columns(label.name)
        numbers = table[label.name].combine_chunks()
        labels = binned(numbers, conventions.edges) if spec.bins else numbers
    else:
        features = conformed(cells, schema, spec, conventions)
        labels = label.rows(uniform_labels(label.values))
    return CleanTable(features, labels, people, cells.notes, pa.array(places.searchsorted(cells.places) + 1))


def conformed(cells: Cells, schema: pa.Schema, spec: TableData, conventions: Conventions) -> pa.Table:
    """The `schema`'s columns, with its types."""
    columns = {field.name: _column(cells, field.name, spec) for field in schema}
    numerals = {field.name: numerals_of(columns[field.name]) for field in schema if field.type != pa.string()}
    own = file_mark(numerals.values(), cells.separator)
    usual = own if own in (".", ",") else conventions.decimal or own
    arrays = {}
    for name, column in columns.items():
        if name not in numerals or not len(column.values):
            arrays[name] = column.rows().cast(schema.field(name).type)
            continue
        dates = find_dates(column)
        strays = ~dates if name in conventions.dates else ~numerals[name].found
        if name in conventions.dates and dates.all():
            arrays[name] = finite(column, to_days(column, conventions.dates[name]))
        elif name not in conventions.dates and not (dates & strays).any():
            arrays[name] = typed(column, numerals[name], spec, usual).rows
        if name not in arrays or arrays[name].type == pa.string():
            kind = "dates" if name in conventions.dates else "numbers"
            raise InputError(
                f"column {column.name!r} holds {kind}, but has {column.cite(strays)}; correct it or leave it blank"
            )
    return pa.table(arrays)


def _column(cells: Cells, name: str, spec: TableData) -> Column:
    return clean(cells, cells.find(name, "the rows"), spec.gaps)


def _order(column: Column, spec: TableData) -> str:
    """The order that the column was read in, or an empty one if its dates would read the same in several."""
    days = to_days(column, spec.date_order)
    fitting = []
    for order in ("dmy", "mdy", "ymd"):
        with suppress(InputError):
            fitting += [order] * np.array_equal(to_days(column, order), days)
    return fitting[0] if len(fitting) == 1 else spec.date_order or ""
