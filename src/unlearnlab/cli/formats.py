"""A query's result as text."""

import csv
import io
import json
import math
from decimal import Decimal
from typing import Any

import pyarrow as pa

from unlearnlab.report.text import aligned, inert


def formatted(table: pa.Table, form: str) -> str:
    rows = [list(map(_plain, row)) for row in zip(*(column.to_pylist() for column in table.columns), strict=True)]
    if form == "json":  # which has no infinity
        objects = [dict(zip(table.column_names, map(_finite, row), strict=True)) for row in rows]
        return json.dumps(objects, default=str, ensure_ascii=False)
    if form == "csv":
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([map(inert, row) for row in (table.column_names, *rows)])
        return text.getvalue().removesuffix("\n")
    return aligned(table.column_names, [[_cell(value) for value in row] for row in rows])


def _plain(value: Any) -> Any:
    """DuckDB sums integers into decimals."""
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    return value


def _finite(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _cell(value: Any) -> str:
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
