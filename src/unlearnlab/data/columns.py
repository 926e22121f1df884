"""Decide from all of a column's rows whether it holds numbers, dates, booleans or categories."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from unlearnlab._errors import InputError
from unlearnlab.data.cells import Column, matches
from unlearnlab.data.dates import find_dates, short_year_notes, to_days
from unlearnlab.data.numerals import QUANTITY, Numerals, file_mark, numerals_of, to_numbers
from unlearnlab.data.table_settings import TableData

MAX_CATEGORIES = 5_000
FEW = 20  # this many distinct numbers could be the names of categories
CODE = r"[A-Za-z]{1,3}\d[\d.]*"  # V57, E885.9


def type_columns(
    columns: Sequence[Column], spec: TableData, separator: str | None
) -> tuple[dict[str, pa.Array], list[str]]:
    """Each column as float64 or string, and notes on the choices that a user might not expect."""
    numerals = [numerals_of(column) for column in columns]
    usual = file_mark(numerals, separator)
    arrays, notes = {}, []
    for column, read in zip(columns, numerals, strict=True):
        numbers, said = as_numbers(column, read, spec, usual)
        arrays[column.name] = categories(column) if numbers is None else finite(column, numbers)
        notes += said + (spelling_notes(column) if numbers is None else [])
    return arrays, notes


def categories(column: Column) -> pa.Array:
    distinct, filled = len(column.values), len(column.codes) - column.codes.null_count
    if distinct > MAX_CATEGORIES or distinct > max(50, 0.9 * filled):
        raise InputError(
            f"data.drop: column {column.name!r} has {distinct:,} distinct texts in {filled:,} rows, such as "
            f"{column.values[0].as_py()[:60]!r}, so it is an id or free text (the limit is "
            f"{MAX_CATEGORIES:,} categories, and nine for every ten rows). Add it to data.drop, "
            "or name it as data.identity."
        )
    return column.rows()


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


def as_numbers(
    column: Column, numerals: Numerals, spec: TableData, usual: str | None
) -> tuple[NDArray[np.float64] | None, list[str]]:
    """A number for each distinct value, or None for a column of categories."""
    if numerals.found.all():
        return to_numbers(column, numerals, spec.decimal, usual), []
    if matches(column.values, "(?i:true|false)").all():
        return matches(column.values, "(?i:true)").astype(np.float64), []
    dates = find_dates(column)
    if dates.all():
        days = to_days(column, spec.date_order)
        return days, short_year_notes(column, days)
    _refuse_strays(column, dates, "dates")
    _refuse_strays(column, numerals.found, "numbers")
    if not (numerals.found.any() or matches(column.values, QUANTITY).mean() > 0.5):
        return None, []
    example = column.cite(~numerals.found)
    return None, [f"Column {column.name!r} is read as categories: it has numbers, but also {example}."]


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
