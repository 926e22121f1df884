"""The record of one run of a study: Parquet tables, and what was run. Reports and MLflow are made from it."""

import json
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from unlearnlab._errors import InputError
from unlearnlab._settings import suggestion
from unlearnlab.store.artifacts import Manifest, Store, parquet
from unlearnlab.store.keys import slug


def _schema(columns: str) -> pa.Schema:
    kinds = {"": pa.string(), "int": pa.int64(), "float": pa.float64(), "bool": pa.bool_()}
    parts = (column.partition(":") for column in f"study cell {columns}".split())
    return pa.schema([(name, kinds[kind]) for name, _, kind in parts])


SCHEMAS = {
    "metrics": _schema("seed:int method metric value:float"),
    "audits": _schema("method attack level metric value:float low:float high:float"),
    "verdicts": _schema(
        "method reference verdict utility reason attack remaining:float with_labels with_outputs with_weights"
    ),
    "stages": _schema("stage computed:int cached:int seconds:float"),
    "artifacts": _schema("key"),
    "failures": _schema("method reason"),
    "datasets": _schema("seed:int rows:int identities:int classes:int bayes_accuracy:float kl_error:float"),
    "curves": _schema("method attack level fpr:float tpr:float"),
    "exposures": _schema("method attack identity rows:int auc:float p_value:float"),
    "trials": _schema("method trial:int settings distance:float cost:float outcome"),
    "points": _schema("identity label x:float y:float z:float"),
    "vulnerable": _schema("row:int identity label part confidence:float"),
    "redactions": _schema(
        "seed:int turn:int identity label redacted:bool epochs:int confidence_before:float confidence_after:float "
        "accuracy_before:float accuracy:float returned:int recovered:bool seconds:float training_seconds:float "
        "cost:float target:float remove:float redact:float target_in:float remove_in:float redact_in:float"
    ),
}


@dataclass(frozen=True)
class CellRecord:
    label: str  # as in the tables' `cell` column
    values: dict[str, Any]  # swept key → its value here
    settings: dict[str, Any]  # the study at this point, with every default filled in
    methods: dict[str, dict[str, Any]]  # name → the settings that ran, after any tuning
    axes: list[str]  # the columns that `points` holds as x, y and z; there may be fewer than three
    truth: dict[str, Any] | None  # of the first seed's synthetic data
    notes: list[str]


@dataclass(frozen=True)
class Record:
    study: str
    description: str
    finished: str  # ISO 8601, UTC
    content: str  # a digest that two runs share if they give the same results
    versions: dict[str, str]
    document: dict[str, Any]  # the study as it was given
    cells: list[CellRecord]
    tables: dict[str, pa.Table]

    def rows(self, table: str) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = self.tables[table].to_pylist()
        return rows


def tables_from(rows: Mapping[str, Iterable[Mapping[str, Any]]]) -> dict[str, pa.Table]:
    return {name: pa.Table.from_pylist(list(rows.get(name, [])), schema) for name, schema in SCHEMAS.items()}


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def save(store: Store, record: Record) -> str:
    moment = datetime.fromisoformat(record.finished).strftime("%Y%m%dT%H%M%S%f")
    key = f"record/{slug(record.study)}@{moment}-{uuid.uuid4().hex[:6]}"
    about: dict[str, Any] = vars(record) | {"cells": [vars(cell) for cell in record.cells]}
    files = {f"{name}.parquet": parquet(table) for name, table in about.pop("tables").items()}
    facts = {"study": record.study, "finished": record.finished}
    store.put(key, Manifest(facts), files | {"about.json": json.dumps(about).encode()})
    return key


def load(store: Store, key: str) -> Record:
    about = json.loads(store.read(key, "about.json"))
    about["cells"] = [CellRecord(**cell) for cell in about["cells"]]
    return Record(**about, tables={name: table_of(store, key, name) for name in SCHEMAS})


def table_of(store: Store, key: str, name: str) -> pa.Table:
    """With today's columns. A record from before a table or a column was added has it empty, or null."""
    schema = SCHEMAS[name]
    if f"{name}.parquet" not in store.manifest(key).files:
        return pa.Table.from_batches([], schema)
    stored = store.table(key, f"{name}.parquet")
    columns = [
        stored[each.name] if each.name in stored.schema.names else pa.nulls(len(stored), each.type) for each in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def artifacts_of(store: Store, key: str) -> list[str]:
    """The keys of all that a run used, whether it computed or found them."""
    keys: list[str] = store.table(key, "artifacts.parquet")["key"].to_pylist()
    return keys


def latest(store: Store) -> dict[str, str]:
    """Each study's slug, and its newest record. This reads names only, so damage never revives an older run."""
    return {key.removeprefix("record/").partition("@")[0]: key for key in store.keys("record")}


def latest_of(store: Store, study: str) -> str:
    found = latest(store)
    if slug(study) not in found:
        names = [store.manifest(key).facts["study"] for key in found.values() if store.has(key, verify=True)]
        fix = suggestion(study, names) if names else "run it first, or give the --home that it ran in"
        raise InputError(f"no study named {study!r} has run in this home; {fix}")
    return found[slug(study)]
