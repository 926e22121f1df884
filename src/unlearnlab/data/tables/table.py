"""Read a user's table into typed features, a label and an identity."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unlearnlab._errors import InputError
from unlearnlab._words import quoted
from unlearnlab.data.tables.bins import binned, edges_of
from unlearnlab.data.tables.cells import Cells, Column, clean, matches
from unlearnlab.data.tables.columns import FEW, Typed, spelling_notes, type_columns
from unlearnlab.data.tables.formats import UNNAMED, read_cells
from unlearnlab.data.tables.numerals import numerals_of, read_numerals
from unlearnlab.data.tables.settings import TableData

MAX_CLASSES = 1_000
MAX_CATEGORIES = 5_000
MAX_FEATURES = 20_000
TOTAL = r"(?i)(grand )?(totals?|sum|mean|average):?"
ROUNDED = r"\d[.,]\d+[Ee]\+\d\d"  # a long id, as a spreadsheet writes it


@dataclass(frozen=True)
class CleanTable:
    """The rows that have a label and an identity, in the file's order."""

    features: pa.Table  # each column float64 or string; null where missing
    label: pa.Array  # string, or float64 for a regression
    identity: pa.Array | None  # string
    notes: tuple[str, ...]  # sentences for the user
    numbers: pa.Array | None = None  # each row's place among the file's rows of data, from 1
    types: dict[str, str] = field(default_factory=dict)  # each feature's: number, boolean, date or category
    keys: dict[str, str] = field(default_factory=dict)  # the file's names for the label and the identity
    left_out: int = 0  # rows
    edges: tuple[float, ...] = ()  # between the classes, where they are bins of a number


def read_table(spec: TableData, content: bytes | None = None) -> CleanTable:
    """Read the file at `spec.path`, or its bytes if they are given. Bad input raises `InputError`."""
    table = clean_table(spec, content)
    for _, objection in objections(table):
        raise InputError(objection)
    return table


def clean_table(spec: TableData, content: bytes | None = None) -> CleanTable:
    """As `read_table`, but keeping the columns to which there are `objections`."""
    if spec.label is None:
        raise InputError("data.label: this key is required; add it")
    cells = read_cells(spec, content)
    keys = key_columns(cells, spec)
    chosen = feature_columns(cells, spec, keys)
    places = cells.places
    cells = without_unkeyed_rows(cells, keys, spec.gaps)
    keyed = {role: clean(cells, position, spec.gaps) for role, position in keys.items()}
    edges: tuple[float, ...] = ()
    if spec.numeric_label:  # the label is typed with the features, which may settle its mark
        _check_numeric(keyed["label"], "data.bins" if spec.bins else "data.task")
        features, notes = _features(cells, chosen, spec, keyed["label"])
        numbers = features.pop(keyed["label"].name).rows
        edges = edges_of(numbers, spec.bins) if spec.bins else ()
        label = _bins(binned(numbers, edges), spec, notes) if spec.bins else _varying(numbers, keyed["label"].name)
    else:
        label = _label(keyed["label"])
        features, notes = _features(cells, chosen, spec)
    if "identity" in keyed:
        keyed["identity"] = people_of(keyed["identity"], spec)
    notes += [note for column in keyed.values() for note in spelling_notes(column)]
    return CleanTable(
        pa.table({name: each.rows for name, each in features.items()}),
        label,
        keyed["identity"].rows() if "identity" in keyed else None,
        (*cells.notes, *notes),
        numbers=pa.array(places.searchsorted(cells.places) + 1),
        types={name: each.kind for name, each in features.items()},
        keys={role: column.name for role, column in keyed.items()},
        left_out=len(places) - len(cells.places),
        edges=edges,
    )


def key_columns(cells: Cells, spec: TableData) -> dict[str, int]:
    named = {"label": spec.label, "identity": spec.identity}
    keys = {role: cells.find(name, f"data.{role}") for role, name in named.items() if name is not None}
    if len(set(keys.values())) < len(keys):
        raise InputError(
            f"data.identity: {spec.identity!r} is also the label. Name the column that says whose row it is, "
            "or leave data.identity out."
        )
    return keys


def feature_columns(cells: Cells, spec: TableData, keys: dict[str, int]) -> list[int]:
    dropped = {cells.find(name, "data.drop") for name in spec.drop}
    for role, position in keys.items():
        if position in dropped:
            raise InputError(
                f"data.drop: {cells.names[position]!r} is the {role}, which is never a feature. "
                "Take it out of data.drop."
            )
    return [i for i in range(len(cells.names)) if i not in dropped and i not in keys.values()]


def without_unkeyed_rows(cells: Cells, keys: dict[str, int], missing: Collection[str]) -> Cells:
    last = cells.places[-1]
    for role, position in keys.items():
        absent = np.asarray(clean(cells, position, missing).codes.is_null(), dtype=bool)
        name = cells.names[position]
        if absent.all():
            raise InputError(f"data.{role}: column {name!r} has no values. Name a column that is filled in.")
        if absent.any():
            note = (
                f"Left out {absent.sum():,} of {len(absent):,} rows for having no {role} in column {name!r}; "
                f"the first is {cells.unit} {cells.places[absent.argmax()]}."
            )
            columns = [column.filter(~absent) for column in cells.columns]
            cells = replace(cells, columns=columns, places=cells.places[~absent], notes=(*cells.notes, note))
    return _without_totals(cells) if cells.places[-1] == last else cells


def _without_totals(cells: Cells) -> Cells:
    """A row of sums may have a label too. It comes last, and starts with a word that its column has nowhere else."""
    texts = (column for column in cells.columns if column[-1].as_py() not in (None, ""))
    if (column := next(texts, None)) is None:
        return cells
    word = column[-1].as_py()
    if not re.fullmatch(TOTAL, str(word).strip()) or len(column) == 1 or word in column[:-1].to_pylist():
        return cells
    note = f"Left out {cells.unit} {cells.places[-1]}, which starts {word!r}, as a row of totals."
    columns = [each[:-1] for each in cells.columns]
    return replace(cells, columns=columns, places=cells.places[:-1], notes=(*cells.notes, note))


def uniform_labels(values: pa.Array) -> pa.Array:
    """Programs differ in how they spell 1.0 and true."""
    if read_numerals(values).found.all():
        values = pc.replace_substring_regex(values, r"^(-?\d+),(\d\d?)$", r"\1.\2")
        return pc.replace_substring_regex(values, r"^(-?\d+)\.0+$", r"\1")
    return pc.utf8_lower(values) if matches(values, "(?i:true|false)").all() else values


def _label(column: Column) -> pa.Array:
    values = uniform_labels(column.values)
    numeric = read_numerals(column.values).found.all()
    classes = len(values.unique())
    rows = len(column.codes)
    fractional = numeric and not matches(values, r"[+-]?\d+").all()
    if classes == 1:
        raise InputError(
            f"data.label: column {column.name!r} has only one class, {values[0].as_py()!r}. "
            "Name a column with at least two."
        )
    if classes > MAX_CLASSES or (classes > FEW and (fractional or classes > rows / 2)):
        fix = "set data.bins to group its values or data.task to regression" if numeric else "group its values"
        raise InputError(
            f"data.label: column {column.name!r} has {classes:,} distinct values in {rows:,} rows, so it "
            f"looks {'continuous' if numeric else 'like an id or free text'}. Name a column of at most "
            f"{MAX_CLASSES:,} classes, or {fix}."
        )
    return column.rows(values)


def _varying(label: pa.Array, name: str) -> pa.Array:
    if len(label.unique()) == 1:
        raise InputError(
            f"data.label: column {name!r} is {label[0].as_py():g} in every row. Name a column that varies."
        )
    return label


def _check_numeric(label: Column, key: str) -> None:
    if (words := ~numerals_of(label).found).any():
        raise InputError(
            f"{key}: the label must be a number, but column {label.name!r} has {label.cite(words)}. Correct it, "
            f"list it in data.missing, or remove {key}."
        )


def _bins(label: pa.Array, spec: TableData, notes: list[str]) -> pa.Array:
    """Refuse bins that leave one class, and add a note if they leave fewer than were asked for."""
    if (classes := len(label.unique())) == 1:
        raise InputError(f"data.bins: every row is {label[0].as_py()!r}. Give edges that lie among the label's values.")
    if isinstance(spec.bins, int) and classes < spec.bins:
        notes.append(f"The label has too many equal values for {spec.bins} classes, and makes {classes}.")
    return label


def people_of(column: Column, spec: TableData) -> Column:
    """The column of ids, with each id replaced by its person."""
    if (rounded := matches(column.values, ROUNDED)).any():
        raise InputError(
            f"data.identity: column {column.name!r} has {column.cite(rounded)}, a long id that a spreadsheet "
            "has rounded, which merges people. Export the file again with that column as text."
        )
    if not spec.identity_pattern:
        return column
    people = pa.array(map(spec.person, column.values.to_pylist()), pa.string())
    if (unmatched := matches(people, "")).any():
        raise InputError(
            f"data.identity_pattern: it finds no person in {column.cite(unmatched)} of column {column.name!r}. "
            "Correct the id, or the pattern."
        )
    people = people.dictionary_encode()
    return replace(column, values=people.dictionary, codes=column.rows(people.indices))


def _features(
    cells: Cells, chosen: list[int], spec: TableData, label: Column | None = None
) -> tuple[dict[str, Typed], list[str]]:
    """The `chosen` columns with their types, and the `label` if it is given."""
    text = {cells.find(name, "data.text") for name in spec.text}
    columns = {i: clean(cells, i, spec.gaps) for i in chosen}
    empty = [c.name for c in columns.values() if not len(c.values) and not re.fullmatch(UNNAMED, c.name)]
    columns = {i: column for i, column in columns.items() if len(column.values)}
    if not columns:
        raise InputError(
            "data.drop: no feature is left besides the label, the identity and the dropped or empty columns. "
            "Drop fewer columns, or use a table that has more."
        )
    extra = [label] if label else []
    found = type_columns([*(column for i, column in columns.items() if i not in text), *extra], spec, cells.separator)
    features = {
        each.name: found.get(each.name) or Typed("category", each.rows()) for each in (*columns.values(), *extra)
    }
    notes = [note for each in features.values() for note in each.notes]
    return features, notes + ([f"Left out columns that have no values: {quoted(empty)}."] if empty else [])


def objections(table: CleanTable) -> Iterator[tuple[str | None, str]]:
    """Why no model can take these features: each the column at fault, if it is one, and the message."""
    widths = {}  # the model's inputs: one per number or category, and one more for a column with gaps
    for name, column in zip(table.features.column_names, table.features.columns, strict=True):
        distinct = pc.count_distinct(column).as_py() if column.type == pa.string() else 1
        filled = len(column) - column.null_count
        if re.fullmatch(UNNAMED, name):
            message = (
                f"data.drop: column {name.split()[1]} has values but no name, as row numbers often do. "
                f"Name it in the header, or add {name!r} to data.drop."
            )
            yield name, message
        elif distinct > MAX_CATEGORIES or distinct > max(50, 0.9 * filled):
            message = (
                f"data.drop: column {name!r} has {distinct:,} distinct texts in {filled:,} rows, such as "
                f"{column.drop_null()[0].as_py()[:60]!r}, so it is an id or free text (the limit is "
                f"{MAX_CATEGORIES:,} categories, and nine for every ten rows). Add it to data.drop, "
                "or name it as data.identity."
            )
            yield name, message
        else:
            widths[name] = distinct + (column.null_count > 0)
    if (total := sum(widths.values())) > MAX_FEATURES:
        message = (
            f"data.drop: the columns encode to {total:,} features, and the limit is {MAX_FEATURES:,}. "
            f"Drop some; the widest are {quoted(sorted(widths, key=lambda name: -widths[name])[:5])}."
        )
        yield None, message
