"""A table as text, before any column has a type."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from unlearnlab._errors import InputError
from unlearnlab._words import quoted

NO_HEADER = "If it has no header, set data.columns to name them, or data.header to false to number them."


@dataclass(frozen=True)
class Cells:
    """What a file holds: named columns, and where each row stands, for messages."""

    names: Sequence[str]
    columns: Sequence[pa.Array]
    places: NDArray[np.int64]  # [rows], counted from 1
    unit: str  # "line" or "row"
    separator: str | None = None
    notes: tuple[str, ...] = ()
    numbers: frozenset[int] = frozenset()  # the columns that the file stores as numbers, and not as someone's text
    schema: pa.Schema | None = None  # of a file that declares its columns' types

    def find(self, name: str, key: str) -> int:
        """The position of the column that a setting names: spelt exactly, or else in another letter case."""
        found = [i for i, other in enumerate(self.names) if other == name]
        found = found or [i for i, other in enumerate(self.names) if fold(other) == fold(name)]
        if len(found) > 1:
            raise InputError(
                f"{key}: {name!r} could be any of {quoted([self.names[i] for i in found])}. Spell it exactly."
            )
        if not found:
            spellings = {fold(other): other for other in self.names}
            close = difflib.get_close_matches(fold(name), spellings, n=1)
            hint = f"Did you mean {spellings[close[0]]!r}?" if close else NO_HEADER
            raise InputError(
                f"{key}: the table has no column {name!r}. {hint} Its columns are {quoted(self.names, 60)}."
            )
        return found[0]


@dataclass(frozen=True)
class Column:
    """One column as its distinct values, so that each spelling is examined once."""

    name: str
    values: pa.Array  # [distinct] strings, in order of first appearance
    codes: pa.Array  # [rows] positions in `values`; null where missing
    places: NDArray[np.int64]  # [rows]
    unit: str
    stored: bool = False  # whether its numbers were stored as such, and so are spelt with a decimal point

    def counts(self) -> NDArray[np.int64]:
        """How many rows hold each value."""
        return np.bincount(self.codes.drop_null().to_numpy(), minlength=len(self.values))

    def rows(self, values: pa.Array | None = None) -> pa.Array:
        """Spread one result per distinct value, by default its text, back over the rows."""
        return (self.values if values is None else values).take(self.codes)

    def cite(self, among: NDArray[np.bool_]) -> str:
        """The first of the marked values and where it stands, such as `'abc' on line 7`."""
        index = int(np.argmax(among))
        place = self.places[pc.index(self.codes, index).as_py()]
        return f"{self.values[index].as_py()[:60]!r} on {self.unit} {place}"


def clean(cells: Cells, position: int, missing: Collection[str]) -> Column:
    """One column as trimmed text, with its missing values marked."""
    name = cells.names[position]
    raw = cells.columns[position]
    try:
        encoded = raw.cast(pa.string()).dictionary_encode()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise InputError(
            f"data.path: column {name!r} holds {raw.type}, not numbers, dates or text. Add it to data.drop."
        ) from None
    text = pc.utf8_trim_whitespace(encoded.dictionary)
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        text = pa.array([unicodedata.normalize("NFC", value) for value in text.to_pylist()])
    spellings = [spelling for value in missing for spelling in _spellings(value)]
    merged = pc.if_else(pc.is_in(text, pa.array(spellings)), None, text).dictionary_encode()
    codes = merged.indices.take(encoded.indices)
    return Column(name, merged.dictionary, codes, cells.places, cells.unit, position in cells.numbers)


def _spellings(value: str) -> list[str]:
    """A code such as -999 is also saved as -999.0 or -999,00. Three decimals are left out: they may be thousands."""
    if not (number := re.fullmatch(r"(-?\d+)(?:\.(\d*?)0*)?", value)):
        return [value]
    whole, fraction = number.groups("")
    fractions = [fraction.ljust(places, "0") for places in (1, 2, 4, 5, 6)]
    return [value, *([] if fraction else [whole]), *(whole + mark + each for mark in ".," for each in fractions)]


def matches(values: pa.Array, pattern: str) -> NDArray[np.bool_]:
    """Which values match the pattern from end to end."""
    return np.asarray(pc.match_substring_regex(values, f"^(?:{pattern})$"), dtype=bool)


def fold(name: str) -> str:
    """A column's name without its letter case or its way of parting words."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().replace("_", " ").split())


def normalised(identity: str) -> str:
    """As the table's reader leaves an id. Letter case and leading zeros count."""
    return unicodedata.normalize("NFC", identity.strip())
