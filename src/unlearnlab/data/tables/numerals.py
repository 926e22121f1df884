"""Numbers as people write them: either decimal mark, grouped digits, a unit."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from unlearnlab._errors import InputError
from unlearnlab.data.tables.cells import Column, matches

PLAIN = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
UNITS = r"[\p{Sc}%]"
QUANTITY = r"(?P<number>[+−-]?[\d.,]*\d)[ \xa0]?(?P<unit>[\pL°][\pL/²³]*)"
GAPS = " '’\u00a0\u202f\u2009"


@dataclass(frozen=True)
class Numerals:
    """A column's distinct values read with each decimal mark; NaN where a value is no such number."""

    point: NDArray[np.float64]
    comma: NDArray[np.float64]

    @property
    def found(self) -> NDArray[np.bool_]:
        return ~(np.isnan(self.point) & np.isnan(self.comma))

    def marks(self) -> set[str]:
        """The decimal marks that this column proves: 1,5 proves the comma, and 1,500 proves nothing."""
        point = ~np.isnan(self.point)
        comma = ~np.isnan(self.comma)
        return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def numerals_of(column: Column) -> Numerals:
    """A stored number is the same under either mark, and proves nothing about the text around it."""
    if not column.stored:
        return read_numerals(column.values)
    if matches(column.values, PLAIN).all():
        return Numerals(numbers := column.values.cast(pa.float64()).to_numpy(), numbers)
    read = read_numerals(column.values)
    return Numerals(read.point, np.where(matches(column.values, f"{PLAIN}%?"), read.point, read.comma))


def read_numerals(values: pa.Array) -> Numerals:
    if not matches(values, r"-?[\d.,]+").all():
        values = _without_common_unit(values)
        values = pc.utf8_trim_whitespace(pc.replace_substring_regex(values, UNITS, ""))
        values = pc.replace_substring(values, "−", "-")
        values = pc.replace_substring_regex(values, r"^\(([\d.,]+)\)$", r"-\1")  # an accountant's minus
        values = pc.replace_substring_regex(values, r"^([\d.,]+)-$", r"-\1")
    return Numerals(_parse(values, ".", ","), _parse(values, ",", "."))


def _without_common_unit(values: pa.Array) -> pa.Array:
    """Take off a unit that every value shares, as in 70 kg and 82.5 kg."""
    if not matches(values, QUANTITY).all():
        return values
    parts = pc.extract_regex(values, f"^{QUANTITY}$")
    return parts.field("number") if len(parts.field("unit").unique()) == 1 else values


def _parse(values: pa.Array, mark: str, grouping: str) -> NDArray[np.float64]:
    point = re.escape(mark)
    gap = f"[{grouping}{GAPS}]"
    grouped = rf"[+-]?[1-9]\d{{0,2}}(?:{gap}\d{{2,3}})*{gap}\d{{3}}(?:{point}\d*)?"  # 1,234 or 12,34,567
    valid = matches(values, "|".join([PLAIN.replace(r"\.", point), grouped, "[+-]?(?i:inf|infinity)"]))
    digits = pc.replace_substring(pc.replace_substring_regex(values.filter(valid), gap, ""), mark, ".")
    numbers = np.full(len(values), np.nan)
    numbers[valid] = digits.cast(pa.float64()).to_numpy()
    return numbers


def file_mark(columns: Iterable[Numerals], separator: str | None) -> str | None:
    """The file's decimal mark, for columns that cannot tell alone: "mixed" in doubt, None if unknown."""
    marks = {mark for numerals in columns if numerals.found.all() for mark in numerals.marks()}
    if marks == {","} and separator == ",":  # a quoted "1,2" may be a list, so it speaks for no other column
        return "mixed"
    if marks:
        return marks.pop() if len(marks) == 1 else "mixed"
    return "mixed" if separator == ";" else None


def to_numbers(column: Column, numerals: Numerals, setting: str | None, usual: str | None) -> NDArray[np.float64]:
    """The value of each numeral. `setting` is the user's decimal mark, and `usual` the file's."""
    mark = setting or _mark(column, numerals, usual)
    numbers = numerals.point if mark == "." else numerals.comma
    if np.isnan(numbers).any():
        raise InputError(
            f"data.decimal: column {column.name!r} is read with {mark!r} as the decimal mark, but has "
            f"{column.cite(np.isnan(numbers))}. Use one mark throughout, or correct data.decimal."
        )
    _check_one_unit(column)
    return numbers


def _mark(column: Column, numerals: Numerals, usual: str | None) -> str:
    if numerals.marks():
        return "." if np.isnan(numerals.point).sum() <= np.isnan(numerals.comma).sum() else ","
    if usual in (".", ","):
        return usual
    open_ = numerals.point != numerals.comma
    if usual is None:  # nothing in the file hints at decimal commas, so 1.234 is what it seems
        open_ &= matches(column.values, ".*,.*")
    if open_.any():
        raise InputError(
            f"data.decimal: column {column.name!r} has {column.cite(open_)}, where the mark could start "
            'the decimals or group the thousands. Set data.decimal to "." or ",".'
        )
    return "."


def _check_one_unit(column: Column) -> None:
    if not matches(column.values, f".*{UNITS}.*").any():
        return
    units = np.asarray(pc.replace_substring_regex(column.values, r"[^\p{Sc}%]", ""))
    if (other := units != units[0]).any():
        raise InputError(
            f"data.path: column {column.name!r} mixes units: {column.cite(~other)} and "
            f"{column.cite(other)}. Use one unit throughout, or add the column to data.drop."
        )
