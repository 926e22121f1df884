"""Each row's group. A table's are read from its file, since a model's inputs may leave their columns out."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from unlearnlab._errors import InputError
from unlearnlab._words import counted
from unlearnlab.data.dataset import features_of
from unlearnlab.data.tables.settings import TableData
from unlearnlab.stages.data import require_same_files
from unlearnlab.stages.keys import DataKey, SplitKey
from unlearnlab.stages.split_data import load_split
from unlearnlab.store.artifacts import Store

MISSING = "missing"
MAX_GROUPS = 100
Groups = dict[str, NDArray[np.object_]]  # by column: [rows]


def groups_of(store: Store, split: SplitKey, table: TableData | None, columns: Sequence[str]) -> Groups:
    """For all rows of the split. `table` is None for drawn data. A table's canaries belong to no group."""
    if not columns:
        return {}
    manifest = store.manifest(split)
    data = DataKey(manifest.facts["table"])
    if table:
        rows = len(load_split(store, split).part)
        found = groups_in_file(table, store.manifest(data).recipe["settings"]["file"], tuple(columns))
        return {name: np.append(each, np.full(rows - len(each), MISSING, object)) for name, each in found.items()}
    people = data.table(store)
    drawn = people
    if "fresh.parquet" in manifest.files:
        drawn = pa.concat_tables([people, store.table(split, "fresh.parquet").select(people.column_names)])
    features = features_of(drawn)
    attributes = {name: features[name] if name in features.column_names else drawn["temperature"] for name in columns}
    return {name: _as_names(each.cast(pa.string()).combine_chunks()) for name, each in attributes.items()}


@lru_cache(maxsize=4)
def groups_in_file(data: TableData, file_digest: str, columns: tuple[str, ...]) -> Groups:
    """For the rows that a study takes from the file, in their order, and then for those of any test file."""
    files = [_read(data, columns, "groups")]
    if test := data.of_test_file:
        files.append(_read(test, columns, "groups, in data.test_path"))
    require_same_files(data, file_digest)
    groups = {name: np.concatenate([each[name] for each in files]) for name in columns}
    for name, values in groups.items():
        if not 1 < (count := len(set(values))) <= MAX_GROUPS:
            raise InputError(
                f"groups: column {name!r} has {counted(count, 'distinct value')}; name a column with 2 to "
                f"{MAX_GROUPS}, or add one that puts them in bins"
            )
    return groups


def _read(data: TableData, columns: Sequence[str], key: str) -> Groups:
    from unlearnlab.data.tables.cells import clean  # the readers are slow to import
    from unlearnlab.data.tables.formats import read_cells
    from unlearnlab.data.tables.table import key_columns, uniform_labels, without_unkeyed_rows

    cells = read_cells(data)
    cells = without_unkeyed_rows(cells, key_columns(cells, data), data.gaps)
    groups = {}
    for name in columns:
        position = cells.find(name, key)
        if pa.types.is_nested(kind := cells.columns[position].type):
            raise InputError(f"{key}: column {name!r} holds {kind}; name a column of categories")
        column = clean(cells, position, data.gaps)
        groups[name] = _as_names(column.rows(uniform_labels(column.values) if len(column.values) else None))
    return groups


def _as_names(values: pa.Array) -> NDArray[np.object_]:
    """Rows of one group share one string."""
    encoded = values.fill_null(MISSING).dictionary_encode()
    names: NDArray[np.object_] = np.array(encoded.dictionary.to_pylist(), object)[encoded.indices.to_numpy()]
    return names
