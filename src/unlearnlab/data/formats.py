"""Tell a file's format from its first bytes, and read its cells."""

import gzip
import zlib
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from unlearnlab._errors import InputError
from unlearnlab.data.cells import Cells, listed
from unlearnlab.data.delimited import read_delimited
from unlearnlab.data.table_settings import TableData


def read_cells(spec: TableData, content: bytes | None) -> Cells:
    content = _unpack(_read(spec) if content is None else content, spec)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(
            f"data.path: {spec.path} is a zip archive or a spreadsheet, which cannot be read. "
            "Unzip it, or save the sheet as CSV."
        )
    is_parquet = content.startswith(b"PAR1\x15") or (content[:4] == content[-4:] == b"PAR1")
    cells = _read_parquet(content, spec) if is_parquet else read_delimited(content, spec)
    if not len(cells.places):
        raise InputError(f"data.path: {spec.path} has a header but no rows. Point it at a table with rows.")
    names = [name.strip() for name in cells.names]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        key = "data.columns" if spec.columns else "data.path"
        raise InputError(
            f"{key}: more than one column is named {listed(repeated)}. Give each its own name"
            + ("." if spec.columns else " or, if the file has no header, set data.columns.")
        )
    return replace(cells, names=[name or unnamed(i) for i, name in enumerate(names)])


def unnamed(position: int) -> str:
    """What settings and messages call a column whose header cell is blank."""
    return f"unnamed {position + 1}"


def _read(spec: TableData) -> bytes:
    try:
        return spec.path.read_bytes()
    except OSError as error:
        raise InputError(
            f"data.path: cannot read {spec.path} ({error.strerror}). "
            "Give the path of a CSV or Parquet file, relative to the study file."
        ) from None


def _unpack(content: bytes, spec: TableData) -> bytes:
    try:
        return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"data.path: {spec.path} is a damaged gzip file ({error}). Copy it again.") from None


def _read_parquet(content: bytes, spec: TableData) -> Cells:
    try:
        table = pq.ParquetFile(pa.BufferReader(content)).read()
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"data.path: {spec.path} is a damaged Parquet file ({error}). Copy it again.") from None
    # pandas stores its row numbers as a column; they are not an attribute of anyone.
    table = table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])
    columns = [column.combine_chunks() for column in table.columns]
    return Cells(table.column_names, columns, np.arange(1, table.num_rows + 1), "row")
