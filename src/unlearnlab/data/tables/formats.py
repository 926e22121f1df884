"""Tell a file's format from its first bytes, and read its cells."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from unlearnlab._errors import InputError
from unlearnlab.data.tables.archives import PARQUET, ZIP, unpack
from unlearnlab.data.tables.cells import Cells, listed
from unlearnlab.data.tables.delimited import read_delimited
from unlearnlab.data.tables.settings import TableData
from unlearnlab.data.tables.sheets import read_sheet

MAX_PARQUET_CELLS = 500_000_000
UNNAMED = r"unnamed \d+"
UNREADABLE = {
    rb"\xd0\xcf\x11\xe0": "an xls workbook, or one with a password. Save it as xlsx without a password, or as CSV",
    rb"BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|\(\xb5/\xfd|Rar!\x1a|.{257}ustar[ \0]": "not packed with zip or gzip. Unpack it",
}


def read_cells(spec: TableData, content: bytes | None) -> Cells:
    content, notes = unpack(bytes_of(spec) if content is None else content, spec)
    cells = _reader(content, spec)(content, spec)
    if not len(cells.places):
        raise InputError(f"data.path: {spec.path} has a header but no rows. Point it at a table with rows.")
    names = [name.strip() for name in cells.names]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        key = "data.columns" if spec.columns else "data.path"
        raise InputError(
            f"{key}: more than one column is named {listed(repeated)}. Give each its own name"
            + ("." if spec.columns else " or, if the file has no header, set data.columns.")
        )
    return replace(cells, names=[name or unnamed(i) for i, name in enumerate(names)], notes=(*notes, *cells.notes))


def unnamed(position: int) -> str:
    """What settings and messages call a column whose header cell is blank."""
    return f"unnamed {position + 1}"


def bytes_of(spec: TableData) -> bytes:
    try:
        return spec.path.read_bytes()
    except OSError as error:
        raise InputError(
            f"data.path: cannot read {spec.path} ({error.strerror}). "
            "Give the path of a CSV, Parquet or xlsx file; in a study it is relative to the study file."
        ) from None


def _reader(content: bytes, spec: TableData) -> Callable[[bytes, TableData], Cells]:
    if content.startswith(ZIP):
        return read_sheet
    for start, problem in UNREADABLE.items():
        if re.match(start, content, re.DOTALL):
            raise InputError(f"data.path: {spec.path} is {problem}.")
    if spec.sheet:
        raise InputError(f"data.sheet: {spec.path} is not an xlsx workbook, so it has no sheets. Remove the setting.")
    is_parquet = content.startswith(PARQUET + b"\x15") or (content[:4] == content[-4:] == PARQUET)
    return _read_parquet if is_parquet else read_delimited


def _read_parquet(content: bytes, spec: TableData) -> Cells:
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        if (size := file.metadata.num_rows * file.metadata.num_columns) > MAX_PARQUET_CELLS:
            raise InputError(
                f"data.path: {spec.path} has {size:,} cells, and the limit is {MAX_PARQUET_CELLS:,}. "
                "Save fewer rows or columns."
            )
        table = file.read()
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"data.path: {spec.path} is a damaged Parquet file ({error}). Copy it again.") from None
    # pandas stores its row numbers as a column; they are not an attribute of anyone.
    table = table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])
    columns = [_whole(column.combine_chunks()) for column in table.columns]
    numbers = [i for i, each in enumerate(columns) if pa.types.is_floating(each.type) or pa.types.is_decimal(each.type)]
    return Cells(table.column_names, columns, np.arange(1, table.num_rows + 1), "row", numbers=frozenset(numbers))


def _whole(column: pa.Array) -> pa.Array:
    """pandas stores whole numbers with a gap as floats, and a long id must not be spelt 1.2345678901e+10."""
    if column.type != pa.float64():
        return column
    filled = pc.if_else(pc.is_nan(column), None, column)
    exact = pc.and_(pc.equal(pc.trunc(filled), filled), pc.less(pc.abs(filled), 2.0**53))
    return filled.cast(pa.int64()) if pc.all(exact).as_py() else column
