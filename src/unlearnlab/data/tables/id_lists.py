"""People's ids, as a file lists them or a program holds them.

An id that is misread matches no one, so its person would silently stay in a model. Whatever looks so is refused.
"""

import csv
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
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

IsPerson = Callable[[str], bool]

_TITLES = 100  # lines that may stand above the ids
_WRAPPING = re.compile(r"```\w*|sep=.?")  # a code fence, and the line that tells Excel the separator
_LIKE_AN_ID = re.compile(r"\S*[\d@]\S*")
_INVISIBLE = r"[\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]"  # within a word, some scripts need these
_NOT_IDS = {  # what a cell may hold in place of an id, and the fix
    r'^(\{"|\[)': "JSON; give CSV, Parquet or one id to a line",
    r"\n": "several lines in one id; give each id a line of its own, without quotes around them",
    r"^# ": "a comment; delete it",
    r"^#(N/A|DIV/0!|REF!|VALUE!|NAME\?|NUM!|NULL!|##+)$": "a spreadsheet's error; put the id in its place",
    r"^[-?.\u2013\u2014]+$": "only a mark for a gap; put the id in its place, or leave the row out",
    r"^[\uff10-\uff19]+$": "full-width digits; type them again as plain ones",
    rf"[\0-\x08\x0b-\x1f]|^{_INVISIBLE}|{_INVISIBLE}$": "an invisible character; remove it, and save the file as UTF-8",
}


@dataclass(frozen=True)
class _Records:
    """A file's rows that are not empty, each a list of cells."""

    path: Path
    key: str
    rows: list[list[str]]
    unit: str = "row"  # or "line", in delimited text
    places: Sequence[int] = ()  # of the rows in the file, where they are known

    def refusal(self, row: int, problem: str) -> InputError:
        """It does not quote the row, since a message may be stored where a person's id must not be."""
        where = f"{self.unit} {self.places[row]}" if self.places else "a row"
        return InputError(f"{self.key}: {where} of {self.path} {problem}")


def ids_in(
    path: Path, column: str, is_person: IsPerson = lambda _: False, key: str = "--file", most: int | None = None
) -> list[str]:
    """One id to a line, or a table whose header names the identity `column`. Messages begin with `key`."""
    records = _records(path, column, key, most)
    wide = next((number for number, row in enumerate(records.rows) if any(row[1:])), None)  # past any title
    ids = _of_list(records, column, is_person) if wide is None else _of_table(records, wide, column, is_person)
    _check_count(len(ids), most, path, key)
    _check_ids(records, ids, is_person)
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


def _of_list(records: _Records, column: str, is_person: IsPerson) -> list[str]:
    """The ids of a file of one column, which needs no header."""
    ids = [row[0] for row in records.rows]
    head = ids[:_TITLES]
    header = next((row for row, each in enumerate(head) if fold(each) == fold(column)), None)
    if header == 0:
        if is_person(ids[0]) and normalised(ids[0]) not in map(normalised, ids[1:]):
            raise InputError(
                f"{records.key}: {records.path} starts with {ids[0]!r}, which is both the column's name and a "
                "person's id; delete that line if it is a header, and write it twice if it is the person"
            )
        return ids[1:]
    _check_one_column(records, head, column, is_person)
    if header and not is_person(head[header]):  # above it stands a title, or another list that was joined to this one
        for row, each in enumerate(head[:header]):
            if not (_LIKE_AN_ID.fullmatch(each.strip()) or is_person(each)):
                raise records.refusal(row, "stands above the header; delete it if it is a title, or move the header up")
    return ids


def _check_one_column(records: _Records, head: list[str], column: str, is_person: IsPerson) -> None:
    """A table whose cells are parted by bars or spaces has the column's name among other words, and not in every line.

    Ids such as `patient 7` have it in every line.
    """
    words = [[fold(word) for word in re.split(r"[|\s]+", each.strip())] for each in head]
    naming = [row for row, own in enumerate(words) if len(own) > 1 and fold(column) in own]
    for row in naming[:1]:
        if ("|" in head[row] or len(naming) < len(head)) and not is_person(head[row]):
            raise records.refusal(
                row,
                "looks like a title, or a header with bars or spaces; give CSV, or one id to a line below a first "
                f"line that is just {column!r}",
            )


def _of_table(records: _Records, header: int, column: str, is_person: IsPerson) -> list[str]:
    names = [fold(cell) for cell in records.rows[header]]
    if fold(column) not in names:
        raise InputError(
            f"{records.key}: {records.path} has several columns; head the ids' with {column!r}, or give one id to "
            "a line"
        )
    for row, (title, *_) in enumerate(records.rows[: min(header, _TITLES)]):
        if is_person(title):
            raise records.refusal(row, "is a person's id, above the header; move it into the table")
    at = names.index(fold(column))
    ids = []
    for row, cells in enumerate(records.rows[header + 1 :], start=header + 1):
        if records.unit == "line" and any(cells[len(names) :]):  # a stray separator may have cut the id, or moved it
            raise records.refusal(row, "has more cells than the header; quote any cell that holds the separator")
        ids.append(cells[at] if at < len(cells) else "")
    return ids


def _check_ids(records: _Records, ids: list[str], is_person: IsPerson) -> None:
    """`ids` are those of the last of the `records`' rows."""
    suspect = re.compile("|".join(_NOT_IDS))
    for row, each in enumerate(map(str.strip, ids), start=len(records.rows) - len(ids)):
        if not each:
            raise records.refusal(row, "has no id; fill it in, or leave the row out")
        if suspect.search(each) and not is_person(each):
            what = next(what for pattern, what in _NOT_IDS.items() if re.search(pattern, each))
            raise records.refusal(row, f"holds {what}")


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


def _records(path: Path, column: str, key: str, most: int | None) -> _Records:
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
        return _Records(path, key, sheet.records, "row", sheet.rows)
    if kind == "parquet":
        return _Records(path, key, _parquet_column(content, path, column, key, most))
    if most:  # before anything is parsed
        filled = islice(re.finditer(r"[^\s,;][^\r\n]*", text), most + _TITLES + 1)
        _check_count(sum(1 for _ in filled) - _TITLES, most, path, key)
    return _delimited(text, path, key)


def _delimited(text: str, path: Path, key: str) -> _Records:
    """Files that were joined have a byte-order mark at the start of each."""
    lines = [line.lstrip("\ufeff").rstrip(" ") for line in text.rstrip("\x1a").splitlines()]
    lines = [line if line.strip(" ,;\t") and not _WRAPPING.fullmatch(line) else "" for line in lines]
    marked = (line for line in lines if "," in line or ";" in line or "\t" in line)
    separator = next((found[0] for line in marked if (found := re.search("[,;\t]", re.sub('"[^"]*"', "", line)))), ",")
    # Were it not strict, a quote that is never closed would take all the ids after it into one.
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True, strict=True)
    rows = []
    places = []
    line = 1
    try:
        for row in reader:
            if row:
                rows.append(row)
                places.append(line)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{key}: line {line} of {path} cannot be read ({error}); close its quote right before the separator, or "
            "give one id to a line"
        ) from None
    return _Records(path, key, rows, "line", places)
