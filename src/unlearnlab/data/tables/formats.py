"""Give a file to the reader of its format, and give each column a name of its own."""

import codecs
import hashlib
import re
from collections import Counter
from dataclasses import replace
from functools import lru_cache
from itertools import count

import pyarrow as pa
import pyarrow.compute as pc

from unlearnlab._errors import InputError
from unlearnlab.data.tables.archives import unpack
from unlearnlab.data.tables.arff import read_arff
from unlearnlab.data.tables.cells import Cells
from unlearnlab.data.tables.delimited import read_delimited
from unlearnlab.data.tables.json_rows import read_json
from unlearnlab.data.tables.parquet import read_parquet
from unlearnlab.data.tables.settings import TableData
from unlearnlab.data.tables.sheets import WORKBOOKS, read_sheet
from unlearnlab.data.tables.signatures import format_of
from unlearnlab.data.tables.statistical import PROGRAMS, read_statistical

UNNAMED = r"unnamed \d+"  # what settings and messages call a column whose header cell is blank
ARFF = re.compile(r"\s*(%.*\s*)*+@relation\s", re.IGNORECASE)
JSON = re.compile(r'\s*(\[\s*)?\{\s*"')
# A format's revision counts in cache keys. Raise it when a correction changes what a file of that format gives.
REVISIONS = {"zip": 2, "arff": 2, "json": 2}  # once unpacked, a zip is a workbook


def read_cells(spec: TableData, content: bytes | None = None) -> Cells:
    """Those of the file at `spec.path`, or of its `content` if that is given."""
    content, notes = unpack(bytes_of(spec) if content is None else content, spec)
    cells = _read(content, spec)
    if not len(cells.places):
        raise InputError(f"data.path: {spec.path} has a header but no rows. Point it at a table with rows.")
    return _named_apart(replace(cells, notes=(*notes, *cells.notes)))


def bytes_of(spec: TableData) -> bytes:
    try:
        return spec.read_bytes()
    except OSError as error:
        raise InputError(
            f"data.path: cannot read {spec.path} ({error.strerror}). "
            "Give the path of a table, such as a CSV or xlsx file; in a study it is relative to the study file."
        ) from None


def reader_revision(spec: TableData) -> int:
    """The revision of the reader of this file's format, which is 1 until that reader is corrected."""
    found = spec.path.stat() if spec.path.is_file() else None  # `bytes_of` says what is wrong with the path
    return _revision(spec, found and (found.st_size, found.st_mtime_ns, found.st_ctime_ns))


@lru_cache(maxsize=16)
def _revision(spec: TableData, file_state: object) -> int:
    """Cached, since a plan asks once for each seed and cell, and unpacking may take seconds."""
    content, _ = unpack(bytes_of(spec), spec)
    if (kind := format_of(content)) == "text":
        kind = _text_format(content[: 1 << 20].decode(spec.encoding, "replace").lstrip("\ufeff"))
    return REVISIONS.get(kind, 1)


def _read(content: bytes, spec: TableData) -> Cells:
    kind = format_of(content)
    if kind in WORKBOOKS:
        return read_sheet(content, spec)
    if spec.sheet:
        raise InputError(f"data.sheet: {spec.path} is not a workbook, so it has no sheets. Remove the setting.")
    if kind == "parquet":
        return read_parquet(content, spec)
    if kind in PROGRAMS:
        return read_statistical(content, kind, spec)
    if kind != "text":
        raise InputError(f"data.path: {spec.path} is packed in a way that cannot be read. Unpack it first.")
    text = _decode(content, spec)
    return {"arff": read_arff, "json": read_json, "delimited": read_delimited}[_text_format(text)](text, spec)


def _text_format(text: str) -> str:
    return "arff" if ARFF.match(text) else "json" if JSON.match(text) else "delimited"


def _decode(content: bytes, spec: TableData) -> str:
    try:
        text = content.decode(spec.encoding)
    except UnicodeError as error:
        _refuse_binary(content, spec)
        raise InputError(
            f"data.encoding: {spec.path} is not {spec.encoding} text ({error}). Save it as UTF-8, or set "
            "data.encoding: Windows programs often write cp1252 or utf-16."
        ) from None
    if "\0" in text:
        _refuse_binary(content, spec)
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(
            f"data.encoding: line {line} of {spec.path} holds a NUL character, which text does not. Remove it or, "
            "if every line has them, set data.encoding, probably to utf-16-le."
        )
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def _refuse_binary(content: bytes, spec: TableData) -> None:
    """Text has hardly any control characters, and no run of zeros before its end."""
    start = content[: 1 << 16].rstrip(b"\0")
    controls = set(start) & {*range(1, 9), *range(14, 26)}
    if (len(controls) > 2 or bytes(4) in start) and not start.startswith((codecs.BOM_LE, codecs.BOM_BE)):
        raise InputError(
            f"data.path: {spec.path} is a binary file of an unknown format. Save the table as CSV, Parquet or xlsx."
        ) from None


def _named_apart(cells: Cells) -> Cells:
    """Equal copies of a column count once, and unequal ones are numbered."""
    names = [name.strip() or f"unnamed {i}" for i, name in enumerate(cells.names, start=1)]
    taken = Counter(names)
    copies: dict[str, list[bytes]] = {name: [] for name in names}  # the digests of a name's distinct columns
    kept: dict[str, int] = {}  # each final name's position in the file
    notes = list(cells.notes)
    for position, name in enumerate(names):
        digest = _digest(cells.columns[position]) if taken[name] > 1 else b""
        if digest in copies[name]:
            notes.append(f"Column {position + 1} is an equal copy of {name!r}, and is left out.")
            continue
        copies[name].append(digest)
        if name in kept:
            numbered = (f"{name} ({number})" for number in count(len(copies[name])))
            other = next(each for each in numbered if each not in taken and each not in kept)
            notes.append(f"Column {name!r} is repeated with other values. Column {position + 1} is read as {other!r}.")
            name = other
        kept[name] = position
    columns = [cells.columns[position] for position in kept.values()]
    numbers = frozenset(i for i, position in enumerate(kept.values()) if position in cells.numbers)
    return replace(cells, names=list(kept), columns=columns, numbers=numbers, notes=tuple(notes))


def _digest(column: pa.Array) -> bytes:
    trimmed = pc.utf8_trim_whitespace(column) if column.type in (pa.string(), pa.large_string()) else column
    return hashlib.sha256(pa.record_batch({"": trimmed}).serialize()).digest()
