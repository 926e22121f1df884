"""Read a user's table for their own training code, which encodes the rows itself."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from unlearnlab.data.tables.cells import Cells, Column, clean, matches
from unlearnlab.data.tables.columns import spelling_notes
from unlearnlab.data.tables.formats import read_cells
from unlearnlab.data.tables.numerals import file_mark, numerals_of, to_numbers
from unlearnlab.data.tables.settings import TableData
from unlearnlab.data.tables.table import feature_columns, key_columns, people_of, uniform_labels, without_unkeyed_rows

_WHOLE = r"-?(0|[1-9]\d{0,17})"
_CODE = r"0\d+|\+\d+|\d{19,}"  # digits that a number would not give back, as in a postcode or a telephone number


@dataclass(frozen=True)
class RawTable:
    """The rows that have an identity, and a label if one is named, in the file's order."""

    rows: pa.Table  # every column that is not dropped
    identity: pa.Array | None  # string
    identity_column: str | None  # the file's name for it
    label: pa.Array | None  # string, by which a split finds a class
    numbers: pa.Array  # each row's place among the file's rows of data, from 1
    notes: tuple[str, ...]


def read_raw(spec: TableData) -> RawTable:
    """Parquet's columns stay as they are. Any other file's are numbers or booleans if all values are, and else text."""
    cells = read_cells(spec)
    keys = key_columns(cells, spec)
    kept = sorted([*feature_columns(cells, spec, keys), *keys.values()])
    places = cells.places
    cells = without_unkeyed_rows(cells, keys, spec.gaps)
    columns = _as_stored(cells, kept) if cells.schema else _typed(cells, kept, spec, keys.get("identity"))
    people = people_of(clean(cells, keys["identity"], spec.gaps), spec) if "identity" in keys else None
    label = clean(cells, keys["label"], spec.gaps) if "label" in keys else None
    return RawTable(
        pa.table(columns, [cells.names[position] for position in kept]),
        people.rows() if people else None,
        people.name if people else None,
        label.rows(uniform_labels(label.values)) if label else None,
        pa.array(places.searchsorted(cells.places) + 1),
        (*cells.notes, *(spelling_notes(people) if people else ())),
    )


def _as_stored(cells: Cells, kept: list[int]) -> list[pa.Array]:
    """The reader turns floats that are all whole into integers, which is undone here."""
    assert cells.schema
    floats = {field.name.strip() for field in cells.schema if field.type == pa.float64()}
    return [cells.columns[i].cast(pa.float64()) if cells.names[i] in floats else cells.columns[i] for i in kept]


def _typed(cells: Cells, kept: list[int], spec: TableData, identity: int | None) -> list[pa.Array]:
    text = {identity, *(cells.find(name, "data.text") for name in spec.text)}
    columns = {position: clean(cells, position, spec.gaps) for position in kept}
    numerals = {i: numerals_of(column) for i, column in columns.items() if i not in text and len(column.values)}
    usual = file_mark(numerals.values(), cells.separator)

    def values(position: int, column: Column) -> pa.Array:
        if position not in numerals or matches(column.values, _CODE).any():
            return column.values
        if matches(column.values, _WHOLE).all():
            return column.values.cast(pa.int64())
        if numerals[position].found.all():
            return pa.array(to_numbers(column, numerals[position], spec.decimal, usual))
        if matches(column.values, "(?i:true|false)").all():
            return pc.equal(pc.utf8_lower(column.values), "true")
        return column.values

    return [column.rows(values(position, column)) for position, column in columns.items()]
