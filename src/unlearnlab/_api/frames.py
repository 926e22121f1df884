"""A DataFrame or an Arrow table as the Parquet file that a study reads."""

import os
import sys
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Protocol
from uuid import UUID

import pyarrow as pa

from unlearnlab._errors import InputError
from unlearnlab.data.tables.cells import fold
from unlearnlab.store.artifacts import parquet
from unlearnlab.store.keys import digest

_UNNAMED = "index"  # as `reset_index` calls it


class Table(Protocol):
    """The tables of pandas, Arrow, Polars and DuckDB all offer Arrow's stream."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


def is_table(value: object) -> bool:
    """A single column offers the stream too."""
    return hasattr(type(value), "__arrow_c_stream__") and not hasattr(type(value), "tolist")


@dataclass(frozen=True)
class Column:
    name: str
    values: pa.Array  # all null, if they are `objects`
    categorical: bool = False
    objects: str = ""  # the type of values that Parquet cannot hold


@dataclass(frozen=True)
class Frame:
    """A table's values at one moment. A level of its index is a column only for a study that names it."""

    columns: list[Column]
    index: list[Column]

    @classmethod
    def of(cls, table: Any, key: str) -> "Frame":
        pandas = sys.modules.get("pandas")
        frame = _of_pandas(table) if pandas and isinstance(table, pandas.DataFrame) else _of_arrow(table, key)
        if not frame.columns or not len(frame.columns[0].values):
            raise InputError(f"{key}: the table is empty; give one with rows and columns")
        return frame

    @property
    def digest(self) -> str:
        return digest(_parquet([*self.columns, *self.index]))

    def named_levels(self, settings: Mapping[str, Any]) -> list[Column]:
        """The levels of the index that these keys of `data` name, where no column has the name."""
        named = _names(settings, ("identity", "label", "drop", "text")) - {fold(each.name) for each in self.columns}
        return [level for level in self.index if fold(level.name) in named]

    def parquet(self, levels: list[Column]) -> bytes:
        return _parquet([*levels, *self.columns])

    def completed(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """These keys of `data`, with the categoricals under `text`. Otherwise those of numbers would be numbers."""
        dropped = _names(settings, ("drop",))
        columns = [each for each in (*self.named_levels(settings), *self.columns) if fold(each.name) not in dropped]
        if unfit := next((each for each in columns if each.objects), None):
            raise InputError(
                f"data.drop: column {unfit.name!r} holds objects of type {unfit.objects}, not numbers, dates or text. "
                "Convert it, or add it to data.drop."
            )
        if not settings.get("identity"):
            self._warn_of_people_in_index()
        settled = _names(settings, ("identity", "label", "text"))
        more = [each.name for each in columns if each.categorical and fold(each.name) not in settled]
        text = settings.get("text", [])
        return dict(settings) | ({"text": [*text, *more]} if more and isinstance(text, list) else {})

    def _warn_of_people_in_index(self) -> None:
        for level in self.index:
            if level.name != _UNNAMED and len(level.values.unique()) < len(level.values):
                warnings.warn(
                    f"Each row counts as a person, though values repeat in the table's index {level.name!r}. "
                    "If it says whose row it is, name it as data.identity.",
                    stacklevel=1,
                )
                return


def _names(settings: Mapping[str, Any], keys: Collection[str]) -> set[str]:
    """The columns that these keys of `data` name, folded for comparison."""
    given = (settings.get(key) for key in keys)
    listed = (each if isinstance(each, list) else [each] for each in given if each is not None)
    return {fold(str(name)) for names in listed for name in names}


def _parquet(columns: list[Column]) -> bytes:
    return parquet(pa.table([each.values for each in columns], [each.name for each in columns]))


def _of_arrow(given: Any, key: str) -> Frame:
    try:
        table = pa.table(given)
    except (pa.ArrowException, TypeError, ValueError):
        raise InputError(
            f"{key}: this {type(given).__name__} is no table; give a DataFrame or an Arrow table"
        ) from None
    columns = []
    for name, chunks in zip(table.column_names, table.columns, strict=True):
        values = chunks.combine_chunks()
        categorical = pa.types.is_dictionary(values.type)
        if categorical and pa.types.is_string_view(values.type.value_type):
            values = pa.DictionaryArray.from_arrays(values.indices, values.dictionary.cast(pa.large_string()))
        elif pa.types.is_string_view(values.type):
            values = values.cast(pa.large_string())
        columns.append(Column(name, values, categorical))
    return Frame(columns, [])


def _of_pandas(frame: Any) -> Frame:
    columns = [_column(_name(name), series) for name, series in frame.items()]
    levels = frame.index.nlevels
    unnamed = [f"level_{place}" if levels > 1 else _UNNAMED for place in range(levels)]
    index = [
        _column(unnamed[place] if name is None else _name(name), frame.index.get_level_values(place).to_series())
        for place, name in enumerate(frame.index.names)
    ]
    return Frame(columns, index)


def _name(name: object) -> str:
    """A column with several levels of names, such as ("age", "mean"), is age_mean."""
    return "_".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)


def _column(name: str, series: Any) -> Column:
    import pandas

    if isinstance(series.dtype, pandas.CategoricalDtype):
        levels = _column(name, series.cat.categories.to_series())
        codes = pa.array(series.cat.codes.to_numpy(), mask=series.isna().to_numpy())
        if levels.objects:
            return Column(name, pa.nulls(len(series)), objects=levels.objects)
        return Column(name, pa.DictionaryArray.from_arrays(codes, levels.values), categorical=True)
    if isinstance(series.dtype, pandas.SparseDtype):
        series = series.sparse.to_dense()
    try:
        values = pa.array(series, from_pandas=True)
        values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
        if not isinstance(values.type, pa.BaseExtensionType):
            return Column(name, values)
    except (pa.ArrowException, TypeError, ValueError, OverflowError):
        pass
    return _as_text(name, series)


def _as_text(name: str, series: Any) -> Column:
    """A column of mixed types is written as a CSV file would have it, and typed as such a file's columns are."""
    import pandas

    values = [None if missing else value for value, missing in zip(series, series.isna(), strict=True)]
    for value in values:
        if not (pandas.api.types.is_scalar(value) or isinstance(value, os.PathLike | UUID)):
            return Column(name, pa.nulls(len(values)), objects=type(value).__name__)
    return Column(name, pa.array([None if value is None else str(value) for value in values], pa.large_string()))
