"""People's ids, as a file lists them or a program holds them."""

import csv
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from unlearnlab._errors import InputError
from unlearnlab.data.tables.archives import unpack
from unlearnlab.data.tables.cells import fold, normalised
from unlearnlab.data.tables.settings import TableData
from unlearnlab.data.tables.sheets import WORKBOOKS, open_sheet
from unlearnlab.data.tables.signatures import format_of
from unlearnlab.data.tables.table import ROUNDED

_TITLES = 100  # lines that may stand above the ids


def ids_in(
    path: Path,
    column: str,
    is_person: Callable[[str], bool] = lambda _: False,
    key: str = "--file",
    most: int | None = None,
) -> list[str]:
    """One id to a line, or a table whose header names the identity `column`. Messages begin with `key`."""
    rows = _records(path, column, key, most)
    wide = next((place for place, row in enumerate(rows) if any(row[1:])), None)  # past any title
    names = [] if wide is None else [fold(cell) for cell in rows[wide]]
    if wide is not None and fold(column) not in names:
        raise InputError(f"{key}: {path} has several columns; head the ids' with {column!r}, or give one id to a line")
    at = names.index(fold(column)) if names else 0
    ids = [row[at] if at < len(row) else "" for row in rows[wide or 0 :]]
    if ids and fold(ids[0]) == fold(column):
        header = ids.pop(0)
        if wide is None and is_person(header) and normalised(header) not in map(normalised, ids):
            raise InputError(
                f"{key}: {path} starts with {header!r}, which is both the column's name and a person's id; "
                "delete that line if it is a header, and write it twice if it is the person"
            )
    _check_count(len(ids), most, path, key)
    if repeated := {each for each in set(ids) if fold(each) == fold(column) and not is_person(each)}:
        warnings.warn(f"No one has the id {min(repeated)!r}, so it was read as a repeated header.", stacklevel=1)
        ids = [each for each in ids if each not in repeated]
    if rounded := next((each for each in ids if re.fullmatch(ROUNDED, each.strip())), None):
        raise InputError(f"{key}: a spreadsheet has rounded the id {rounded!r} in {path}; save the ids as text")
    return ids


def id_values(ids: Any, key: str) -> Iterable[object]:
    """The values of a list or a column. Going through a table would give its columns' names, so that is refused."""
    if isinstance(ids, str | bytes | Mapping) or len(getattr(ids, "shape", [0])) != 1 or not isinstance(ids, Iterable):
        raise InputError(f"{key}: give a list or one column of ids, and not a whole table or a file's name as text")
    column: Any = ids
    if hasattr(ids, "to_numpy") and "float" in str(getattr(ids, "dtype", getattr(ids, "type", ""))):
        column = column.to_numpy()  # whose values keep their precision, by which a rounded id is known
    elif hasattr(ids, "to_pylist"):
        column = column.to_pylist()
    return list(column)


def id_text(value: object, key: str) -> str:
    """An id as text; that of a gap is empty. Anything whose text would not be the id is refused."""
    if isinstance(value, pa.Scalar):
        value = value.as_py()
    if isinstance(value, float | np.floating):
        if abs(float(value)) > 2.0 ** (np.finfo(type(value)).nmant + 1):
            raise InputError(f"{key}: a float cannot hold so long an id exactly; read the ids as text or as integers")
        return "" if np.isnan(value) else np.format_float_positional(value, trim="-")
    if isinstance(value, Decimal):
        return "" if value.is_nan() else format(value, "f")
    if isinstance(value, str | Integral | UUID) and not isinstance(value, bool):
        return str(value)
    if value is None:
        return ""
    raise InputError(f"{key}: an id is a {type(value).__name__}; give one column of text or numbers, without gaps")


def _check_count(count: int, most: int | None, path: Path, key: str) -> None:
    if most and count > most:
        raise InputError(f"{key}: {path} lists more than the limit of {most:,} ids; split it into several files")


def _parquet_column(content: bytes, path: Path, column: str, key: str, most: int | None) -> list[list[str]]:
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        _check_count(file.metadata.num_rows, most, path, key)
        names = file.schema_arrow.names
        if not (found := [name for name in names if name == column or len(names) == 1]):
            found = [name for name in names if fold(name) == fold(column)]
        if len(found) != 1:
            raise InputError(f"{key}: {path} has several columns; name the ids' {column!r}")
        values = file.read(found).column(0).unique()
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{key}: {path} cannot be read ({type(error).__name__}); copy it again") from None
    listed = values.to_numpy(zero_copy_only=False) if pa.types.is_floating(values.type) else values.to_pylist()
    return [[column, "header"], *([id_text(each, key)] for each in listed)]  # two cells, as no id's line has


def _records(path: Path, column: str, key: str, most: int | None) -> list[list[str]]:
    spec = TableData(path=path, label=column)
    try:
        content, notes = unpack(path.read_bytes(), spec)
        kind = format_of(content)
        sheet = open_sheet(content, spec) if kind in WORKBOOKS else None
        text = "" if sheet or kind == "parquet" else content.decode("utf-8-sig")
    except InputError as error:
        raise InputError(f"{key}: {error}") from None
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"{key}: {path} cannot be read ({type(error).__name__}); give UTF-8 text, Parquet or xlsx"
        ) from None
    for note in notes + (sheet.notes if sheet else []):
        warnings.warn(note, stacklevel=1)
    if sheet:
        return sheet.records
    if kind == "parquet":
        return _parquet_column(content, path, column, key, most)
    if most:  # before anything is parsed
        filled = islice(re.finditer(r"[^\s,;][^\r\n]*", text), most + _TITLES + 1)
        _check_count(sum(1 for _ in filled) - _TITLES, most, path, key)
    lines = [line for line in text.splitlines() if line.strip(" ,;\t")]
    marked = (line for line in lines if "," in line or ";" in line or "\t" in line)
    separator = next((found[0] for line in marked if (found := re.search("[,;\t]", re.sub('"[^"]*"', "", line)))), ",")
    try:
        return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"{key}: {path} cannot be read ({error}); give one id to a line") from None
