"""A sheet of an xlsx workbook, with its cells spelt as text that loses nothing."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from unlearnlab._errors import InputError
from unlearnlab.data.tables.cells import Cells, fold
from unlearnlab.data.tables.choosing import choose
from unlearnlab.data.tables.headers import HEAD, count_titles, title_notes
from unlearnlab.data.tables.settings import TableData

MAX_CELLS = 50_000_000
EXACT = 10**15  # a spreadsheet keeps 15 digits
_PADDED = re.compile(r"([A-Za-z-]*)(0[0 -]*0)")  # number formats such as 00000, 000-00-0000 and "P"000


@dataclass(frozen=True)
class Sheet:
    """The rows that are not empty, each up to its last filled cell."""

    records: list[list[str]]
    rows: list[int]  # their numbers in the sheet
    numbers: set[int]  # the columns that store fractions
    notes: list[str]


def read_sheet(content: bytes, spec: TableData) -> Cells:
    sheet = open_sheet(content, spec)
    if not sheet.records:
        raise InputError(f"data.sheet: that sheet of {spec.path} is empty. Name one that has rows.")
    titles = count_titles(sheet.records[:HEAD], spec)
    table = sheet.records[titles:]
    first = min(next(i for i, cell in enumerate(record) if cell) for record in table)  # a table need not start at A
    last = max(map(len, table))
    if spec.columns and last - first > len(spec.columns):
        raise InputError(
            f"data.columns: the sheet of {spec.path} has {last - first} columns, but data.columns names "
            f"{len(spec.columns)}. Give a name for each."
        )
    names = spec.columns or [_at(table[0], i) for i in range(first, last)]
    start = titles + (not spec.columns or list(map(fold, table[0][first:])) == list(map(fold, names)))
    columns = [pa.array([_at(row, first + i) for row in sheet.records[start:]], pa.string()) for i in range(len(names))]
    notes = (*sheet.notes, *title_notes(titles, "row", sheet.rows[titles]))
    numbers = frozenset(i - first for i in sheet.numbers)
    return Cells(names, columns, np.array(sheet.rows[start:], np.int64), "row", None, notes, numbers)


def open_sheet(content: bytes, spec: TableData) -> Sheet:
    with _workbook(content, spec, data_only=True) as book:
        heads = {each.title: _head(each) for each in book.worksheets if each.sheet_state == "visible"}
        names, tables = [each.title for each in book.worksheets], [name for name, head in heads.items() if head]
        name, notes = choose("sheet", names, tables, lambda name: fold(spec.label) in heads[name], spec)
        sheet, blanks = _read(book[name], spec, notes)
    if blanks:
        with _workbook(content, spec, data_only=False) as book:
            _refuse_formulas(book[name], blanks, spec)
    return sheet


@contextmanager
def _workbook(content: bytes, spec: TableData, data_only: bool) -> Iterator[Any]:
    from openpyxl import load_workbook

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which do not matter here
            yield load_workbook(io.BytesIO(content), read_only=True, data_only=data_only, keep_links=False)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # openpyxl has no error of its own, and parses as it is read
        raise InputError(
            f"data.path: {spec.path} is damaged, or is not an xlsx workbook ({error!r:.100}). "
            "Save it again as xlsx or CSV."
        ) from None


def _rows(worksheet: Any) -> Iterator[tuple[Any, ...]]:
    worksheet.reset_dimensions()  # some programs state a size that is too small
    yield from worksheet.iter_rows()


def _head(worksheet: Any) -> set[str]:
    filled = (row for row in _rows(worksheet) if any(cell.value is not None for cell in row))
    return {fold(str(cell.value)) for row in islice(filled, HEAD) for cell in row if cell.value is not None}


def _read(worksheet: Any, spec: TableData, notes: list[str]) -> tuple[Sheet, set[tuple[int, int]]]:
    """Also the cells that are in the file without a value: each has only a style, or is a formula."""
    sheet, blanks, width = Sheet([], [], set(), notes), set(), 0
    for number, row in enumerate(_rows(worksheet), start=1):
        record = [_text(cell) for cell in row]
        for i, cell in enumerate(row):
            if isinstance(cell.value, float):
                sheet.numbers.add(i)
            elif cell.value is None and cell.data_type == "n" and hasattr(cell, "row"):
                blanks.add((number, i + 1))
        if filled := max((i for i, text in enumerate(record, start=1) if text), default=0):
            sheet.records.append(record[:filled])
            sheet.rows.append(number)
        if (width := max(width, filled)) * len(sheet.rows) > MAX_CELLS:
            raise InputError(
                f"data.path: the sheet of {spec.path} spans more than the limit of {MAX_CELLS:,} cells. "
                "Clear any cells far to the right of the table, or save it as CSV."
            )
    return sheet, blanks


def _refuse_formulas(worksheet: Any, blanks: set[tuple[int, int]], spec: TableData) -> None:
    for row in _rows(worksheet):
        for cell in row:
            if cell.data_type == "f" and (cell.row, cell.column) in blanks:
                raise InputError(
                    f"data.path: cell {cell.coordinate} of {spec.path} is a formula that was never calculated. "
                    "Open the workbook in a spreadsheet program, and save it."
                )


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _numeral(value, cell.number_format or "")
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime) else str(value).strip()


def _numeral(value: float, style: str) -> str:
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


def _at(record: list[str], position: int) -> str:
    return record[position] if position < len(record) else ""
