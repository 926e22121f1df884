"""Repairs of a home's own MLflow database, for which MLflow has no interface. No other module touches its tables."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

_ADDRESSES = ("artifact_location", "artifact_uri", "source", "storage_location")  # the columns that say where files are
_LEFTOVER = "_alembic_tmp_"  # how the name begins of a table that a killed migration was copying


def repair(database: Path, artifacts: str) -> bool:
    """Make the database fit for use with its files at the address `artifacts`.

    Returns False if it is absent or was never finished. It then holds nothing, since MLflow adds the first
    experiment only after the last table.
    """
    if not database.exists():
        return False
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        tables = [name for (name,) in connection.execute("select name from sqlite_master where type = 'table'")]
        if "experiments" not in tables:
            return False
        places = {place for (place,) in connection.execute("select artifact_location from experiments")}
        for table in tables:
            if table.removeprefix(_LEFTOVER) != table and table.removeprefix(_LEFTOVER) in tables:
                connection.execute(f'drop table "{table}"')
        for place in places - {artifacts, None}:
            if _is_earlier_place(place):
                _move(connection, place, artifacts)
    return bool(places)


def _is_earlier_place(address: str) -> bool:
    """A moved home leaves nothing behind, and a copied one its database. Any other folder is someone else's."""
    if not (address.startswith("file://") and address.endswith("/mlflow/artifacts")):
        return False
    folder = unquote(address.removeprefix("file://"))
    return not os.path.exists(folder) or os.path.exists(folder.removesuffix("artifacts") + "mlflow.db")  # noqa: PTH110


def _move(connection: sqlite3.Connection, old: str, new: str) -> None:
    """MLflow stores absolute addresses, which still name the original after a home is moved or copied."""
    columns = "select t.name, c.name from sqlite_master t, pragma_table_info(t.name) c where t.type = 'table'"
    for table, column in connection.execute(columns).fetchall():
        if column in _ADDRESSES:
            connection.execute(
                f'update "{table}" set {column} = :new || substr({column}, length(:old) + 1) '
                f"where instr({column} || '/', :old || '/') = 1",
                {"old": old, "new": new},
            )
