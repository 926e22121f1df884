"""Rows that arrive after a table was first read. Its columns keep their types, however few rows come."""

from collections.abc import Collection

import pyarrow as pa

from unlearnlab._errors import InputError
from unlearnlab.data.cells import Cells, clean
from unlearnlab.data.columns import as_numbers, finite
from unlearnlab.data.formats import read_cells
from unlearnlab.data.numerals import file_mark, read_numerals
from unlearnlab.data.table import CleanTable, identity_of, key_columns, uniform_labels, without_unkeyed_rows
from unlearnlab.data.table_settings import TableData


def read_later(spec: TableData, schema: pa.Schema) -> CleanTable:
    cells = read_cells(spec, None)
    keys = key_columns(cells, spec)
    cells = without_unkeyed_rows(cells, keys, spec.gaps)
    label, identity = (clean(cells, keys[role], spec.gaps) for role in ("label", "identity"))
    numbers = {
        name for name, column in zip(cells.names, cells.columns, strict=True) if pa.types.is_floating(column.type)
    }
    features = conformed(cells, schema, spec, numbers)
    return CleanTable(features, label.rows(uniform_labels(label.values)), identity_of(identity), cells.notes)


def conformed(cells: Cells, schema: pa.Schema, spec: TableData, numbers: Collection[str]) -> pa.Table:
    """The `schema`'s columns. Those named in `numbers` were stored as numbers, and need no decimal mark."""
    columns = {field.name: clean(cells, cells.find(field.name, "the rows"), spec.gaps) for field in schema}
    numerals = {field.name: read_numerals(columns[field.name].values) for field in schema if field.type != pa.string()}
    usual, arrays = file_mark(numerals.values(), cells.separator), {}
    for name, column in columns.items():
        if name not in numerals or not len(column.values):
            arrays[name] = column.rows().cast(schema.field(name).type)
        elif column.name in numbers:
            arrays[name] = finite(column, column.values.cast(pa.float64()).to_numpy())
        elif (values := as_numbers(column, numerals[name], spec, usual)[0]) is not None:
            arrays[name] = finite(column, values)
        else:
            stray = column.cite(~numerals[name].found)
            raise InputError(
                f"the rows: column {column.name!r} holds numbers, but has {stray}; correct it or leave it blank"
            )
    return pa.table(arrays)
