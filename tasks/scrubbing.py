"""Taking a run's parameters out of Prefect's database."""

import sqlite3
from contextlib import closing
from typing import Any
from uuid import UUID

from prefect import get_client
from prefect.exceptions import PrefectHTTPStatusError

from unlearnlab.store.home import Home


def scrub(home: Home, run: UUID, kept: dict[str, Any]) -> str:
    """Leave only the parameters `kept`. Returns how far that reached: `files`, `record` or `nowhere`."""
    try:
        with get_client(sync_client=True) as client:
            client.update_flow_run(run, parameters=kept)
            if client.read_flow_run(run).parameters != kept:
                return "nowhere"
    except PrefectHTTPStatusError:
        return "nowhere"
    # The old value is still in free pages and in the write-ahead log, which only a database of this home lets us reach.
    address = f"{(home.path / 'prefect' / 'prefect.db').as_uri()}?mode=rw"
    try:
        with closing(sqlite3.connect(address, 60, uri=True, isolation_level=None)) as database:
            if not database.execute("select 1 from flow_run where id = ?", [str(run)]).fetchall():
                return "record"
            database.execute("vacuum")
            busy = database.execute("pragma wal_checkpoint(truncate)").fetchone()[0]
    except sqlite3.Error:
        return "record"
    return "record" if busy else "files"
