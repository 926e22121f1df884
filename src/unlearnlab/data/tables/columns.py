"""Decide from all of a column's rows whether it holds numbers, dates, booleans or categories."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from unlearnlab._errors import InputError
from unlearnlab.data.tables.cells import Column, matches
from unlearnlab.data.tables.dates import find_dates, serial_notes, short_year_notes, to_days
from unlearnlab.data.tables.numerals import QUANTITY, Numerals, file_mark, numerals_of, to_numbers
from unlearnlab.data.tables.settings import TableData

FEW = 20  # this many distinct numbers could be the names of categories
CODE = r"[A-Za-z]{1,3}\d[\d.]*"  # V57, E885.9


@dataclass(frozen=True)
class Typed:
    kind: Literal["number", "boolean", "date", "category"]
    rows: pa.Array  # string for categories, otherwise float64
    notes: tuple[str, ...] = ()  # on choices that a user might not expect


def type_columns(columns: Sequence[Column], spec: TableData, separator: str | None) -> dict[str, Typed]:
    numerals = [numerals_of(column) for column in columns]
    usual = file_mark(numerals, separator)
    return {column.name: typed(column, read, spec, usual) for column, read in zip(columns, numerals, strict=True)}


def typed(column: Column, numerals: Numerals, spec: TableData, usual: str | None) -> Typed:
    """`usual` is the file's decimal mark."""
    if numerals.found.all():
        numbers = to_numbers(column, numerals, spec.decimal, usual)
        return Typed("number", finite(column, numbers), tuple(serial_notes(column, numbers)))
    if matches(column.values, "(?i:true|false)").all():
        return Typed("boolean", finite(column, matches(column.values, "(?i:true)").astype(np.float64)))
    dates = find_dates(column)
    if dates.all():
        days = to_days(column, spec.date_order)
        return Typed("date", finite(column, days), tuple(short_year_notes(column, days)))
    _refuse_strays(column, dates, "dates")
    _refuse_strays(column, numerals.found, "numbers")
    notes = spelling_notes(column)
    if numerals.found.any() or matches(column.values, QUANTITY).mean() > 0.5:
        example = column.cite(~numerals.found)
        notes.insert(0, f"Column {column.name!r} is read as categories: it has numbers, but also {example}.")
    return Typed("category", column.rows(), tuple(notes))


def spelling_notes(column: Column) -> list[str]:
    """Point out two values that are probably one, such as `Male` and `male.`."""
    plain = pc.utf8_rtrim(pc.utf8_lower(pc.utf8_normalize(column.values, "NFKC")), ".")
    groups = plain.dictionary_encode().indices.to_numpy()
    repeated = groups != np.arange(len(groups))  # groups are numbered in order until the first repeat
    if not repeated.any():
        return []
    first = column.cite(groups == groups[repeated.argmax()])
    return [f"Column {column.name!r} has {first} and {column.cite(repeated)}, which count as different."]


def finite(column: Column, numbers: NDArray[np.float64]) -> pa.Array:
    if (bad := ~np.isfinite(numbers)).any():
        raise InputError(
            f"data.path: column {column.name!r} has the infinite value {column.cite(bad)}. "
            "Correct it, list it in data.missing, or add the column to data.drop."
        )
    return column.rows(pa.array(numbers + 0.0))  # adding zero turns -0 into 0


def _refuse_strays(column: Column, typed: NDArray[np.bool_], kind: str) -> None:
    """Stop where a few words would turn a column of numbers or dates into categories."""
    counts = column.counts()
    words = int(counts[~typed].sum())
    share = words / counts.sum()
    are_codes = (~typed).sum() > 1 and share >= 0.005 and matches(column.values.filter(~typed), CODE).all()
    mostly_typed = share < 0.2 or (words == 1 and typed.any()) or typed.sum() > max(FEW, (~typed).sum())
    if mostly_typed and not are_codes:
        others = f" (and other text in {words - 1:,} more)" if words > 1 else ""
        raise InputError(
            f"data.path: column {column.name!r} holds {kind}, but has {column.cite(~typed)}{others}. Correct "
            "it, list it in data.missing, or add the column to data.text to read it as categories."
        )
