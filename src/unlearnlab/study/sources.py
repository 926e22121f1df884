"""What planning needs to know about a study's data, found without storing anything."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from unlearnlab._errors import InputError
from unlearnlab.data.table import TableData, read_table
from unlearnlab.store.keys import digest
from unlearnlab.synthesis.settings import SyntheticData

MAX_ROWS = 20_000_000


@dataclass(frozen=True)
class Source:
    temperatures: NDArray[np.float64]  # one per identity; NaN where there is none
    rows: int  # at most
    digest: str | None = None  # of a file's bytes


def source_of(data: SyntheticData | TableData) -> Source:
    if isinstance(data, TableData):
        return _table(data, digest(bytes_of(data)))
    rows = data.row_range[1] * sum(group.count for group in data.groups())
    if rows > MAX_ROWS:
        raise InputError(
            f"data: {rows:,} rows are more than a study holds in memory ({MAX_ROWS:,}); use fewer identities "
            "or rows. `unlearnlab generate` has no such limit"
        )
    return Source(data.temperatures(), rows)


def bytes_of(data: TableData) -> bytes:
    try:
        return data.path.read_bytes()
    except OSError as error:
        raise InputError(
            f"data.path: cannot read {data.path} ({error.strerror}); correct the path, which is relative to "
            "the study file"
        ) from error


@lru_cache(maxsize=16)
def _table(data: TableData, file_digest: str) -> Source:
    table = read_table(data)
    people = len(table.label) if table.identity is None else pc.count_distinct(table.identity).as_py()
    return Source(np.full(people, np.nan), len(table.label), file_digest)
