"""A twin's rows as its table had them: whole numbers, booleans and dates, under the table's own names."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from unlearnlab._files import drafted
from unlearnlab.data.tables.table import CleanTable
from unlearnlab.twin.columns import Column
from unlearnlab.twin.outline import Outline

_WHOLE = r"^(0|-?[1-9]\d{0,17})$"
_EXACT = 2**53


def schema_of(outline: Outline) -> pa.Schema:
    """From the real table, so that it is the same for every batch."""
    names = pa.array(outline.classes, pa.string())
    of_label = pa.string()
    if pc.all(pc.match_substring_regex(names, _WHOLE)).as_py():
        of_label = pa.int64()
    elif set(outline.classes) == {"true", "false"}:
        of_label = pa.bool_()
    fields = [(outline.identity, pa.string())] if outline.identity else []
    fields += [(column.name, _type_of(column)) for column in outline.columns]
    return pa.schema([*fields, (outline.label, of_label)])


def in_own_columns(twin: CleanTable, schema: pa.Schema) -> pa.Table:
    named = {twin.keys.get("identity"): twin.identity, twin.keys["label"]: twin.label}
    columns = [named[field.name] if field.name in named else twin.features[field.name] for field in schema]
    return pa.table([_as(column, field.type) for column, field in zip(columns, schema, strict=True)], schema=schema)


def write(batches: Iterable[CleanTable], schema: pa.Schema, path: Path) -> int:
    """Returns the number of rows. The file appears whole."""
    rows = 0
    writer = csv.CSVWriter if path.suffix.lower() == ".csv" else parquet.ParquetWriter
    with drafted(path) as draft, pa.OSFile(str(draft), "wb") as file, writer(file, schema) as stream:
        for batch in batches:
            stream.write_table(in_own_columns(batch, schema))
            rows += len(batch.label)
    return rows


def _type_of(column: Column) -> pa.DataType:
    if column.type == "date":
        return pa.date32() if column.decimals == 0 else pa.timestamp("s")
    if column.type == "number":
        whole = column.decimals == 0 and np.abs(column.parts[-1].ranges).max(initial=0) < _EXACT
        return pa.int64() if whole else pa.float64()
    return pa.bool_() if column.type == "boolean" else pa.string()


def _as(values: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_date(kind):
        return pc.round(values).cast(pa.int32()).cast(kind)
    if pa.types.is_timestamp(kind):
        return pc.round(pc.multiply(values, 86_400)).cast(pa.int64()).cast(kind)
    return values.cast(kind)
