"""Rows and images as a model's callers send them, read as its training data was."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from unlearnlab._errors import InputError
from unlearnlab.data.images.column import image_column
from unlearnlab.data.images.reading import resized
from unlearnlab.data.tables.cells import Cells
from unlearnlab.data.tables.new_rows import Conventions, conformed
from unlearnlab.data.tables.settings import TableData

_OF_A_TABLE = ("missing", "not_missing", "decimal", "date_order")


def columns_of(given: Any, names: list[str]) -> pd.DataFrame:
    """From anything that makes a DataFrame, the columns with these names in any letter case."""
    one_row = isinstance(given, dict) and not any(map(pd.api.types.is_list_like, given.values()))
    try:
        frame = pd.DataFrame([given] if one_row else given)
    except (TypeError, ValueError) as error:
        raise InputError(f"the rows: they make no table ({error}); give a DataFrame, or a list of dicts") from None
    header = Cells(list(map(str, frame.columns)), [], np.zeros(0, np.int64), "row")
    return frame.iloc[:, [header.find(name, "the rows") for name in names]].set_axis(names, axis=1)


def read(frame: pd.DataFrame, schema: pa.Schema, reading: Mapping[str, Any]) -> pa.Table:
    """The `schema` has text and float64 alone. `reading` says what a gap is, and how numbers and dates are written."""
    numbers = frozenset(i for i, name in enumerate(frame) if pd.api.types.is_float_dtype(frame[name]))
    places = np.arange(1, len(frame) + 1)
    cells = Cells(list(frame), [as_text(frame[name]) for name in frame], places, "row", numbers=numbers)
    spec = TableData(**{key: reading[key] for key in _OF_A_TABLE if key in reading}, path=Path(), label="label")
    return conformed(cells, schema, spec, Conventions(**reading.get("habits", {})))


def as_text(column: pd.Series) -> pa.Array:
    """A column of whole numbers with a gap arrives as floats, and the category 3 must not become 3.0."""

    def text(value: Any) -> str:
        return str(int(value) if isinstance(value, float) and value.is_integer() else value)

    return pa.array([None if pd.isna(value) else text(value) for value in column], pa.string())


def image_rows(given: Any, size: int | None) -> pa.Table:
    images = np.asarray(given)
    if images.ndim not in (3, 4) or not images.size or images.dtype.kind not in "buif":
        raise InputError("give images as an array of [images, height, width] or [images, height, width, channels]")
    if images.dtype == np.int64 and images.min() >= 0 and images.max() <= 255:
        images = images.astype(np.uint8)  # bytes that came as JSON, which are rounded when resized
    field, column = image_column([resized(np.atleast_3d(each), size) for each in images])
    blank = pa.nulls(len(images), pa.string())
    return pa.table({"identity": blank, "label": blank}).add_column(0, field, column)
