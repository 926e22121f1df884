"""Reading a few named columns of any table file, for commands that take a file and no study."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import ValidationError

from unlearnlab._errors import InputError
from unlearnlab._words import quoted
from unlearnlab.data.tables.cells import Cells, Column, clean, fold
from unlearnlab.data.tables.formats import UNNAMED, bytes_of, read_cells
from unlearnlab.data.tables.numerals import numerals_of, to_numbers
from unlearnlab.data.tables.settings import TableData
from unlearnlab.data.tables.signatures import format_of
from unlearnlab.data.tables.table import people_of

OPTIONS = ("sheet", "member", "encoding", "separator", "decimal")  # the settings that such a command takes as flags


@dataclass(frozen=True)
class NamedColumns:
    spec: TableData
    cells: Cells

    @classmethod
    def read(cls, path: Path, column: str, options: Mapping[str, str]) -> "NamedColumns":
        """The header is the line that names `column`."""
        try:
            spec = TableData.model_validate({"path": path, "label": column or " ", **options})
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"--{first['loc'][0]}: {first['msg'].removeprefix('Value error, ')}") from None
        with _in_a_commands_words(path):
            return cls(spec, _cells(spec))

    def has(self, name: str) -> bool:
        return fold(name) in map(fold, self.cells.names)

    def where(self, row: int) -> str:
        return f"{self.cells.unit} {self.cells.places[row]}"

    def text(self, name: str, missing: Collection[str] = ("",)) -> Column:
        if not self.has(name):
            named = [each for each in self.cells.names if not re.fullmatch(UNNAMED, each)]
            raise InputError(f"{self.spec.path} has no column {name!r}, only {quoted(named, 20)}; check its header")
        with _in_a_commands_words(self.spec.path):
            return clean(self.cells, self.cells.find(name, "data.path"), missing)

    def ids(self, name: str, missing: Collection[str] = ("",)) -> Column:
        column = self.text(name, missing)
        with _in_a_commands_words(self.spec.path):
            return people_of(column, self.spec)

    def filled(self, column: Column) -> tuple[list[str], NDArray[np.int64]]:
        """A column's distinct values, and each row's place among them."""
        if column.codes.null_count:
            row = int(np.argmax(column.codes.is_null()))
            raise InputError(f"{self.where(row)} of {self.spec.path} has no {column.name}; fill it in")
        return column.values.to_pylist(), column.codes.to_numpy().astype(np.int64)

    def numbers(self, name: str) -> NDArray[np.float64]:
        """[rows], with NaN where a cell is missing. Stored floats keep every bit."""
        stored = self.cells.columns[self.cells.find(name, str(self.spec.path))] if self.has(name) else None
        if stored is not None and pa.types.is_floating(stored.type):
            return np.asarray(stored.cast(pa.float64()).to_numpy(zero_copy_only=False))
        column = self.text(name, self.spec.gaps)
        numerals = numerals_of(column)
        if not numerals.found.all():
            raise InputError(f"{self.spec.path} has {column.cite(~numerals.found)} as a {name}; write a plain number")
        with _in_a_commands_words(self.spec.path):
            values = to_numbers(column, numerals, self.spec.decimal, "mixed" if self.cells.separator == ";" else None)
        return np.asarray(column.rows(pa.array(values, pa.float64())).to_numpy(zero_copy_only=False))


def _cells(spec: TableData) -> Cells:
    """A study's table has two columns at least, so a plain list is given an empty second one."""
    content = bytes_of(spec)
    try:
        return read_cells(spec, content)
    except InputError as error:
        if not str(error).startswith("data.separator") or format_of(content) != "text":
            raise
    widened = re.sub(r"\r\n?|\n|\Z", "\t\n", content.decode(spec.encoding))
    return read_cells(spec.model_copy(update={"separator": "\t", "encoding": "utf-8"}), widened.encode())


@contextmanager
def _in_a_commands_words(path: Path) -> Iterator[None]:
    """The readers' messages name a study's keys."""
    try:
        yield
    except InputError as error:
        message = re.sub(r"^data\.\w+: |; in a study it is[^.]*| Add it to data\.drop\.", "", str(error))
        message = re.sub(rf"(?<![\w/.-])data\.({'|'.join(OPTIONS)})\b", r"--\1", message)
        raise InputError(message if str(path) in message else f"{path}: {message}") from None
