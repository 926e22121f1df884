"""An external model, as it serves: its code gets the columns and the types that it was trained on."""

import base64
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from unlearnlab._errors import InputError
from unlearnlab.erasure.external import External
from unlearnlab.erasure.served_rows import as_text, columns_of, read


class ExternalPredictor:
    def __init__(self, folder: Path) -> None:
        self._model = External.load(folder)
        self._reading = self._model.reading
        self.inputs = self._model.inputs
        self.outputs = self._model.outputs
        self.requirements = self._model.requirements

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """Rows are anything that makes a DataFrame, and further columns are ignored."""
        rows = self._table(columns_of(model_input, self.inputs.names))
        return (self._model.served(rows) if len(rows) else self.outputs.empty_table()).to_pandas()

    def _table(self, frame: pd.DataFrame) -> pa.Table:
        """Numbers are read together, since one column may show which decimal mark another has."""
        types = dict(zip(self.inputs.names, self.inputs.types, strict=True))
        written = {name: pa.float64() for name in frame if _is_number(types[name]) and frame[name].dtype.kind == "O"}
        if not self._reading.get("typed"):
            written |= {name: pa.string() for name in frame if types[name] == pa.string()}
        found = read(frame[list(written)], pa.schema(written), self._reading)
        columns = {}
        for name, kind in types.items():
            try:
                columns[name] = _cast(found[name] if name in written else _array(frame[name], kind), kind)
            except (pa.ArrowException, TypeError, ValueError):
                raise InputError(f"column {name!r} must hold {kind}, as in training; correct it") from None
        return pa.table(columns)


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind))


def _array(column: pd.Series, kind: pa.DataType) -> pa.Array:
    if isinstance(kind, pa.FixedShapeTensorType):
        return pa.ExtensionArray.from_storage(kind, pa.array(list(map(np.ravel, column)), kind.storage_type))
    if pa.types.is_dictionary(kind):
        return _array(column, kind.value_type).cast(kind.value_type).dictionary_encode()
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return as_text(column)
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind):  # which JSON carries as Base64
        column = column.map(lambda each: base64.b64decode(each, validate=True) if isinstance(each, str) else each)
    return pa.nulls(len(column), kind) if column.isna().all() else pa.array(column, from_pandas=True)


def _cast(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """A column whose numbers happened to be whole in training may get a fraction, and then stays as it is."""
    if pa.types.is_integer(kind) and pa.types.is_floating(values.type):
        with suppress(pa.ArrowInvalid):
            return values.cast(kind)
        return values
    return values.cast(kind, safe=not pa.types.is_floating(kind))
