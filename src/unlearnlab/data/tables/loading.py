"""A user's table, and any test file of its own, in the form that data takes inside a study."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc

from unlearnlab._errors import InputError
from unlearnlab.data.dataset import dataset, features_of, levels_of, raw_dataset
from unlearnlab.data.tables.cells import fold
from unlearnlab.data.tables.formats import bytes_of
from unlearnlab.data.tables.new_rows import Conventions, read_new_rows
from unlearnlab.data.tables.raw import read_raw
from unlearnlab.data.tables.settings import TableData
from unlearnlab.data.tables.table import CleanTable, read_table

Loaded = tuple[pa.Table, tuple[str, ...]]  # the rows, and the reader's notes
_NUMBER = r"^(-?)0*(\d+)(?:[.,]0+)?$"  # two programs may write one id as 007, 7 and 7.0


def load_table(spec: TableData, raw: bool = False) -> Loaded:
    """The column `row` is each row's place in its file. With a test file, `held_out` marks that file's rows."""
    rows, notes = _raw(spec) if raw else _clean(read_table(spec))
    if not (test := spec.of_test_file):
        return rows, notes
    with _in_test_file():
        if bytes_of(test) == bytes_of(spec):
            raise InputError("it is the same as data.path, which models train on; give other rows, or remove the key")
        schema = features_of(rows).schema
        if raw:
            others, more = _raw(test, schema)
        else:
            others, more = _clean(read_new_rows(test, schema, Conventions.of(spec, schema)))
        if not spec.identity:
            others = others.set_column(1, "identity", pc.binary_join_element_wise("test", others["identity"], " "))
        _check_apart(rows, others, raw)
    both = (each.append_column("held_out", pa.repeat(each is others, len(each))) for each in (rows, others))
    return pa.concat_tables(both), (*notes, *(f"In data.test_path: {note}" for note in more))


def load_raw_like(spec: TableData, schema: pa.Schema) -> Loaded:
    """More rows for the user's own code, with the columns and types of the first."""
    return _raw(spec, schema)


def _clean(table: CleanTable) -> Loaded:
    rows = dataset(table.features, table.label, table.numbers if table.identity is None else table.identity)
    return rows.append_column("row", table.numbers), table.notes


def _raw(spec: TableData, schema: pa.Schema | None = None) -> Loaded:
    """With the columns and types of `schema`, if there is one."""
    if schema:
        texts = [field.name for field in schema if field.type == pa.string()]
        spec = spec.model_copy(update={"text": tuple(texts), "drop": ()})
    raw = read_raw(spec)
    columns = _conformed(raw.rows, schema) if schema else raw.rows
    identity = raw.numbers if raw.identity is None else raw.identity
    return raw_dataset(columns, identity, raw.identity_column, raw.label).append_column("row", raw.numbers), raw.notes


def _conformed(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    names = {fold(name): name for name in rows.column_names} | {name: name for name in rows.column_names}
    columns = []
    for field in schema:
        if not (name := names.get(field.name) or names.get(fold(field.name))):
            raise InputError(f"it has no column {field.name!r}; give both files the same columns")
        try:
            columns.append(rows[name].cast(field.type))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise InputError(
                f"column {name!r} holds {rows[name].type}, and in data.path {field.type}; save it alike in both files"
            ) from None
    return pa.table(columns, schema=schema)


def _check_apart(rows: pa.Table, others: pa.Table, raw: bool) -> None:
    ours, theirs = (pc.replace_substring_regex(each["identity"], _NUMBER, r"\1\2") for each in (rows, others))
    if (place := pc.index(pc.is_in(theirs, ours.combine_chunks()), True).as_py()) >= 0:
        name = others["identity"][place].as_py()
        known = rows["identity"][pc.index(ours, theirs[place]).as_py()].as_py()
        spelt = f", as {known!r}" * (known != name)
        raise InputError(f"the identity {name!r} is in data.path too{spelt}; keep each person in one of the files")
    if not raw and rows["label"].type == pa.string():
        classes = levels_of(rows["label"])
        if unknown := sorted(set(levels_of(others["label"])) - set(classes)):
            raise InputError(
                f"the class {unknown[0]!r} is not in data.path, which has {', '.join(map(repr, classes[:10]))}; "
                "spell the classes alike, or list it in data.missing to leave those rows out"
            )


@contextmanager
def _in_test_file() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"data.test_path: {str(error).removeprefix('data.path: ')}") from None
