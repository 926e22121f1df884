"""What planning needs to know about a study's data, found without storing anything."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from unlearnlab._errors import InputError
from unlearnlab.data.image_files import files_of
from unlearnlab.data.images import ImageData, choose
from unlearnlab.data.table import TableData, read_table
from unlearnlab.store.keys import digest, digest_of
from unlearnlab.synthesis.settings import SyntheticData

MAX_ROWS = 20_000_000


@dataclass(frozen=True)
class Source:
    temperatures: NDArray[np.float64]  # one per identity; NaN where there is none
    rows: int  # at most
    digest: str | None = None  # of a file's bytes
    held_out: int = 0  # identities of a separate test set, which `temperatures` leaves out
    shape: tuple[int, ...] | None = None  # of an image: height, width


def source_of(data: SyntheticData | TableData | ImageData) -> Source:
    if isinstance(data, ImageData):
        return _images(data, digest_of_images(data))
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


def digest_of_images(data: ImageData) -> str:
    """In a folder, a file's place counts too, since it gives the class."""
    return digest_of(
        [
            [key, file.relative_to(path).as_posix(), digest(file.read_bytes())]
            for key, path in data.paths.items()
            for file in files_of(key, path)
        ]
    )


@lru_cache(maxsize=16)
def _images(data: ImageData, files_digest: str) -> Source:
    training, *tests = choose(data)
    held_out = sum(len(set(test.identities)) for test in tests)
    shape = training.pixels(training.rows[0], data.size).shape[:2]
    return Source(np.full(len(set(training.identities)), np.nan), len(training.rows), files_digest, held_out, shape)
