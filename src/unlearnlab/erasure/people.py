"""The rows that a service holds: a study's form of data, with each row's `person`, `part` and `batch`."""

import warnings
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from unlearnlab._errors import InputError
from unlearnlab._seeds import stream
from unlearnlab.data.dataset import dataset, features_of, from_synthetic, identities_of, is_raw, levels_of
from unlearnlab.data.images.reading import read_images
from unlearnlab.data.images.settings import ImageData
from unlearnlab.data.parts import held_out_of
from unlearnlab.data.tables.formats import read_cells
from unlearnlab.data.tables.loading import load_raw_like, load_table
from unlearnlab.data.tables.new_rows import Conventions, read_new_rows
from unlearnlab.data.tables.settings import TableData
from unlearnlab.erasure.settings import Data, HeldOut, Service
from unlearnlab.erasure.vault import Vault, canonical
from unlearnlab.models.external import ExternalModel
from unlearnlab.synthesis.fit import fit
from unlearnlab.synthesis.sample import sample

Mask = NDArray[np.bool_]
PARTS = ("train", "validation", "test")


def first_rows(service: Service) -> tuple[pa.Table, tuple[str, ...]]:
    """The service's data with its parts, and the reader's notes."""
    spec = service.data
    notes: tuple[str, ...] = ()
    if isinstance(spec, TableData):
        rows, notes = load_table(spec, raw=isinstance(service.model, ExternalModel))
    elif isinstance(spec, ImageData):
        rows = read_images(spec)
    else:
        rows = from_synthetic(sample(spec, fit(spec, service.seed), service.seed))
    apart = held_out_of(rows)
    rows = _owning(rows.select([rows.column_names[0], "identity", "label"]))
    if service.held_out_path:
        others = new_rows(spec, service.held_out_path, rows, conventions_of(spec, rows))
        if pc.any(pc.is_in(others["identity"], rows["identity"].combine_chunks())).as_py():
            raise InputError("held_out_path: some of its people are in data.path too; keep each in one of them")
        rows = pa.concat_tables([rows, others])
        apart = np.append(apart, np.ones(len(others), bool))
    check_distinct(rows)
    parts = np.full(len(rows), "train", "<U10")
    if apart.any():
        parts[apart] = drawn_parts(rows.filter(apart), None, service.seed)
    else:
        parts = drawn_parts(rows, service.split, service.seed, at_least=1)
    if set(parts) != set(PARTS):
        raise InputError("data: too few identities: one is needed for each of training, validation and test; add more")
    return rows.append_column("part", pa.array(parts)).append_column("batch", pa.repeat(0, len(rows))), notes


def conventions_of(spec: Data, rows: pa.Table) -> Conventions:
    if not isinstance(spec, TableData) or (is_raw(rows) and declares_types(spec)):
        return Conventions()
    return Conventions.of(spec, features_of(rows).schema)


def declares_types(spec: Data) -> bool:
    return not isinstance(spec, TableData) or read_cells(spec, None).schema is not None


def new_rows(
    spec: Data,
    path: Path,
    earlier: pa.Table,
    conventions: Conventions,
    member: str | None = None,
    sheet: str | None = None,
) -> pa.Table:
    """Another file, read into the columns of the `earlier` rows."""
    if isinstance(spec, TableData):
        return table_like(spec.of_file(path, member, sheet), earlier, conventions)
    if not isinstance(spec, ImageData) or not spec.identity:
        raise InputError("new data needs a service on a table, or on images with data.identity, to recognise people by")
    rows = read_images(spec.model_copy(update={"path": path, "test_path": None, "limit": None}))
    if not rows.schema.field("image").equals(earlier.schema.field("image"), check_metadata=True):
        raise InputError(f"{path}: its images differ in size, channels or type from the service's; save them alike")
    return rows.select(["image", "identity", "label"])


def table_like(spec: TableData, earlier: pa.Table, conventions: Conventions) -> pa.Table:
    """A table, read into the columns of the `earlier` rows."""
    schema = features_of(earlier).schema
    if is_raw(earlier):
        rows, notes = load_raw_like(spec, schema)
    else:
        table = read_new_rows(spec, schema, conventions)
        rows, notes = dataset(table.features, table.label, table.identity), table.notes
    for note in notes:
        warnings.warn(note, stacklevel=1)
    return rows.select(["features", "identity", "label"])


def _owning(rows: pa.Table) -> pa.Table:
    """With each value in its own row. A dictionary, or a view's buffer, would keep it after the row was deleted."""
    if not is_raw(rows):
        return rows
    features = features_of(rows)
    plain = pa.schema([field.with_type(_plain(field.type)).with_nullable(True) for field in features.schema])
    return rows.set_column(0, "features", features.cast(plain).to_struct_array())


def _plain(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_plain(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        listed = pa.list_ if pa.types.is_list(kind) else pa.large_list
        return listed(kind.value_field.with_type(_plain(kind.value_type)))
    return {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(kind, kind)


def drawn_parts(rows: pa.Table, shares: HeldOut | None, seed: int, at_least: int = 0) -> NDArray[np.str_]:
    """Each row's part, by identity. With no `shares`, half are for validation and half for testing."""
    names, person = identities_of(rows)
    if shares is None:
        counts = [len(names) // 2, len(names) - len(names) // 2]
    else:
        counts = [max(at_least, round(share * len(names))) for share in (shares.validation, shares.test)]
    parts = np.repeat(["validation", "test", "train"], [*counts, len(names)])[: len(names)]
    return stream(seed, "service parts").permutation(parts)[person]


def with_pseudonyms(rows: pa.Table, vault: Vault) -> pa.Table:
    names, person = identities_of(rows)
    return rows.append_column("person", pa.array(map(vault.pseudonym, names), pa.string()).take(person))


def check_distinct(rows: pa.Table) -> None:
    """Refuse a table in which a request for one id would reach the rows of another."""
    spellings: dict[str, str] = {}
    for name in levels_of(rows["identity"]):
        if (other := spellings.setdefault(canonical(name), name)) != name:
            raise InputError(
                f"data.identity: a request could not tell {other!r} from {name!r}. Write them alike if they are one "
                "person; if they are two, put a letter before every id"
            )


def has_left(rows: pa.Table) -> Mask:
    """The rows that a refresh no longer found in the source. They stay until a model is built without them."""
    return among(rows, "origin", ["left"]) if "origin" in rows.column_names else np.zeros(len(rows), bool)


def people_in(rows: pa.Table) -> set[str]:
    return set(rows["person"].unique().to_pylist())


def has_every_part(rows: pa.Table) -> bool:
    return set(levels_of(rows["part"])) == set(PARTS)


def in_parts(rows: pa.Table, *parts: str) -> pa.Table:
    return rows.filter(among(rows, "part", parts))


def of_classes(rows: pa.Table, classes: Collection[str]) -> pa.Table:
    """Without the rows of any other class, which a model of these cannot score."""
    return rows if (known := among(rows, "label", classes)).all() else rows.filter(known)


def among(rows: pa.Table, column: str, values: Collection[object]) -> Mask:
    return np.asarray(pc.is_in(rows[column], pa.array(list(values), rows[column].type)).to_numpy(), bool)
