"""The values that a workbook, a JSON file or a statistical program stores, spelt as text that loses nothing."""

import math
import re
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from unlearnlab._errors import InputError
from unlearnlab.data.tables.cells import Cells
from unlearnlab.data.tables.settings import TableData

MAX_CELLS = 50_000_000
EXACT = 10**15  # a spreadsheet keeps 15 digits
_PADDED = re.compile(r"([A-Za-z-]*)(0[0 -]*0)")  # number formats such as 00000, 000-00-0000 and "P"000


def cells_of(names: Sequence[str], columns: Sequence[Sequence[Any]], places: Sequence[int], unit: str) -> Cells:
    texts = [pa.array(map(spelt, column), pa.string()) for column in columns]
    numbers = frozenset(i for i, column in enumerate(columns) if any(isinstance(each, float) for each in column))
    return Cells(names, texts, np.array(places, np.int64), unit, numbers=numbers)


def check_cells(count: int, spec: TableData) -> None:
    if count > MAX_CELLS:
        raise InputError(
            f"data.path: {spec.path} spans more than the limit of {MAX_CELLS:,} cells. "
            "Clear any cells far outside the table, or save it as CSV or Parquet."
        )


def spelt(value: Any) -> str:
    if isinstance(value, str):
        return value.replace("\r\n", "\n").replace("\r", "\n").strip()
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return "" if math.isnan(value) else numeral(value)
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)


def numeral(value: float, style: str = "General") -> str:
    """All of a number's digits. Of its format, only what a CSV copy would read differently: percent and padding."""
    if abs(value) >= EXACT:  # in the spelling by which a rounded id is known
        return np.format_float_scientific(value, min_digits=1).upper()
    if "%" in style and "%" in re.sub(r'"[^"]*"|[\\_].', "", style):
        return f"{Decimal(repr(value)).scaleb(2):f}%"
    if value != int(value):
        return repr(value)
    padded = style != "General" and value >= 0 and _PADDED.fullmatch(re.sub(r'["\\]', "", style))
    if not padded:
        return str(int(value))
    prefix, pattern = padded.groups()
    digits = str(int(value)).zfill(places := pattern.count("0"))
    return prefix + digits[:-places] + pattern.replace("0", "{}").format(*digits[-places:])
