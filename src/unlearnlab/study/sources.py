"""What planning needs to know about a study's data, found without storing anything."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from unlearnlab._errors import InputError
from unlearnlab.data.dataset import features_of, levels_of
from unlearnlab.data.images.settings import ImageData
from unlearnlab.data.parts import held_out_of
from unlearnlab.data.split import Split
from unlearnlab.data.tables.settings import TableData
from unlearnlab.stages.data import digest_of_files
from unlearnlab.synthesis.settings import SyntheticData
from unlearnlab.twin.settings import TwinData

MAX_ROWS = 20_000_000


@dataclass(frozen=True)
class Size:
    """Of all the data, a separate test set included."""

    rows: int  # at most
    identities: int
    classes: int
    numbers: int  # numeric inputs of a row
    texts: int  # text columns
    features: int  # a model's inputs: the numbers, and one for each category
    row_bytes: int  # as it is stored
    image: tuple[int, ...] | None = None  # channels, height, width


@dataclass(frozen=True, eq=False)
class Source:
    temperatures: NDArray[np.float64]  # one per identity; NaN where there is none
    rows: int  # at most
    size: Size
    digest: str | None = None  # of a file's bytes
    held_out: int = 0  # identities of a separate test set, which `temperatures` leaves out
    shape: tuple[int, ...] | None = None  # of an image: height, width
    identities: pa.Array | None = None  # those that `temperatures` counts; synthetic people are numbered from 0
    classes: Mapping[str, str] = field(default_factory=dict)  # each label, by every name that it has
    least_rows: int | None = None  # where their number is drawn

    def names(self) -> list[str]:
        numbered = map(str, range(len(self.temperatures)))
        return list(numbered if self.identities is None else self.identities.to_pylist())

    def units(self, split: Split) -> NDArray[np.float64]:
        """The temperature of each thing that the split keeps whole."""
        return self.temperatures if split.unit == "person" else np.full(self.least_rows or self.rows, np.nan)


def source_of(data: SyntheticData | TableData | ImageData, raw: bool = False) -> Source:
    """`raw` is for an external model."""
    if isinstance(data, TwinData):
        from unlearnlab.study.twin_source import twin_source  # it imports the readers, which is slow

        return twin_source(data, raw)
    if isinstance(data, ImageData):
        return _images(data, digest_of_files(data))
    if isinstance(data, TableData):
        return _table(data, digest_of_files(data), raw)
    check_rows(rows := data.most_rows, "use fewer identities or rows. `unlearnlab generate` can write more")
    temperatures = data.temperatures()
    texts = sum(column.kind == "categorical" for column in data.columns)
    numbers = len(data.columns) - texts
    features = len(data.latent_names)
    size = Size(rows, len(temperatures), data.classes, numbers, texts, features, data.row_bytes)
    classes = {str(label): str(label) for label in range(data.classes)}
    return Source(temperatures, rows, size, classes=classes, least_rows=len(temperatures) * data.row_range[0])


def check_rows(rows: int, fix: str) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"data: it has {rows:,} rows, and a study's limit is {MAX_ROWS:,}; {fix}")


@lru_cache(maxsize=16)
def _table(data: TableData, file_digest: str, raw: bool) -> Source:
    from unlearnlab.data.tables.loading import load_table  # the readers are slow to import

    table, _ = load_table(data, raw)
    check_rows(rows := len(table), "take a sample of its people")
    training = table.select(["identity", "label"]).filter(~held_out_of(table))
    people = len(table["identity"].unique())
    features = features_of(table)
    labels = [] if data.task == "regression" else levels_of(training["label"])
    columns = [] if raw else features.columns
    texts = [column for column in columns if pa.types.is_string(column.type)]
    numbers = sum(1 + (column.null_count > 0) for column in columns if not pa.types.is_string(column.type))
    inputs = numbers + sum(len(column.unique()) for column in texts)
    size = Size(rows, people, 1 if raw else len(labels) or 1, numbers, len(texts), inputs, features.nbytes // rows)
    identities = training["identity"].unique()
    return Source(
        np.full(len(identities), np.nan),
        len(training),
        size,
        file_digest,
        people - len(identities),
        identities=identities,
        classes={label: label for label in labels},
    )


@lru_cache(maxsize=16)
def _images(data: ImageData, files_digest: str) -> Source:
    from unlearnlab.data.images.reading import choose
    from unlearnlab.data.tables.table import MAX_CLASSES

    training, *tests = choose(data)
    held_out = sum(len(set(test.identities)) for test in tests)
    check_rows(rows := sum(len(each.rows) for each in (training, *tests)), "lower data.limit")
    if (classes := len({label for each in (training, *tests) for label in each.labels})) > MAX_CLASSES:
        raise InputError(
            f"data.label: the images have {classes:,} classes, and the limit is {MAX_CLASSES:,}; name the column "
            "of classes, or group them first"
        )
    first = training.pixels(training.rows[0], data.size)
    people = len(set(training.identities))
    shape = first.shape[:2]
    row_bytes = first.size * (1 if first.dtype == np.uint8 else 4)
    size = Size(rows, people + held_out, classes, first.size, 0, first.size, row_bytes, (first.shape[2], *shape))
    labels = {label: label for label in sorted(set(training.labels))}
    named = {name: str(label) for label, name in enumerate(training.files.class_names) if str(label) in labels}
    identities = pa.array(dict.fromkeys(training.identities), pa.string())
    return Source(
        np.full(people, np.nan), len(training.rows), size, files_digest, held_out, shape, identities, named | labels
    )
