"""The one form that synthetic and real data take inside a study."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from unlearnlab.data.images.column import images_of

_BOOKKEEPING = ["identity", "temperature", "label"]
IDENTITY_COLUMN = b"identity column"  # in a raw data set's metadata: the user's name for it, or nothing


def dataset(
    features: pa.Table, label: pa.Array, identity: pa.Array | None, temperature: pa.Array | None = None
) -> pa.Table:
    """Columns `features` (a struct, so that a user's names collide with nothing), `identity`, `temperature`
    and `label`. Without identities each row is a person, named by its number."""
    rows = features.num_rows
    columns = [
        column.combine_chunks().cast(pa.float64() if _is_numeric(column.type) else pa.string())
        for column in features.columns
    ]
    return pa.table(
        {
            "features": pa.StructArray.from_arrays(columns, features.column_names),
            "identity": (pa.array(np.arange(1, rows + 1)) if identity is None else identity).cast(pa.string()),
            "temperature": pa.nulls(rows, pa.float64()) if temperature is None else temperature,
            "label": label if pa.types.is_floating(label.type) else label.cast(pa.string()),
        }
    )


def raw_dataset(
    rows: pa.Table, identity: pa.Array, identity_column: str | None, label: pa.Array | None = None
) -> pa.Table:
    """For the user's own training code. `features` holds all of their columns as they are, the label's too."""
    columns = {
        "features": rows.to_struct_array(),
        "identity": identity.cast(pa.string()),
        "temperature": pa.nulls(len(rows), pa.float64()),
        "label": pa.nulls(len(rows), pa.string()) if label is None else label.cast(pa.string()),
    }
    return pa.table(columns, metadata={IDENTITY_COLUMN: identity_column or ""})


def is_raw(data: pa.Table) -> bool:
    return IDENTITY_COLUMN in (data.schema.metadata or {})


def unencoded(data: pa.Table) -> pa.Table:
    """The rows as the user's own training code gets them."""
    if is_raw(data):
        return features_of(data)
    if "image" in data.column_names:
        images = pa.FixedShapeTensorArray.from_numpy_ndarray(images_of(data))
        return pa.table({"image": images, "label": data["label"], "identity": data["identity"]})
    with_identity = features_of(data).append_column("identity", data["identity"])
    return with_identity.append_column("label", data["label"].cast(pa.int64()))  # synthetic classes are numbered


def class_count(data: pa.Table) -> int | None:
    """None where the label is a number, or is left to the user's code."""
    return len(data["label"].unique()) if data["label"].type == pa.string() and not is_raw(data) else None


def from_synthetic(table: pa.Table) -> pa.Table:
    return dataset(table.drop_columns(_BOOKKEEPING), table["label"], table["identity"], table["temperature"])


def features_of(data: pa.Table) -> pa.Table:
    return pa.Table.from_struct_array(data["features"])


def levels_of(column: pa.ChunkedArray) -> list[str]:
    """Distinct values in a fixed order, in which 2 comes before 10."""
    values = pc.unique(column).drop_null().cast(pa.string())
    table = pa.table({"length": pc.utf8_length(values), "value": values})
    levels: list[str] = table.sort_by([("length", "ascending"), ("value", "ascending")])["value"].to_pylist()
    return levels


def codes_of(column: pa.ChunkedArray, levels: Sequence[str]) -> NDArray[np.int64]:
    """Each value's place in `levels`; a missing one comes after the last."""
    places = pc.index_in(column, pa.array(levels, pa.string())).fill_null(len(levels))
    return np.asarray(places.to_numpy(), np.int64)


def identities_of(data: pa.Table) -> tuple[list[str], NDArray[np.int64]]:
    """The identities' names, and each row's place among them."""
    names = levels_of(data["identity"])
    return names, codes_of(data["identity"], names)


def _is_numeric(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))
