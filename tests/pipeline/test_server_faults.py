"""What reaches the log when Prefect's database fails. tests/services has the wait for its lock on a real server."""

import sqlite3
import subprocess
import sys
from contextlib import closing

# Its listeners stay on every engine of the process, so it has a process of its own.
REQUEST = """
import asyncio, sys, httpx, sqlalchemy
from starlette.responses import Response
from unlearnlab.deployments.write_lock import with_write_lock

engine = sqlalchemy.create_engine(f"sqlite:///{sys.argv[1]}", connect_args={"timeout": 0})

async def app(scope, receive, send):
    try:
        with engine.begin() as database:
            database.exec_driver_sql("insert into flow_run values (?)", ("zq-typed-4417",))
    except sqlalchemy.exc.OperationalError:
        await Response(status_code=503)(scope, receive, send)

asyncio.run(httpx.AsyncClient(transport=httpx.ASGITransport(with_write_lock(app))).post("http://127.0.0.1/api/runs"))
"""


def test_a_fault_is_logged_with_its_request_and_cause_and_none_of_its_values(tmp_path):
    with closing(sqlite3.connect(tmp_path / "prefect.db", isolation_level=None)) as other:
        other.execute("create table flow_run (parameters)")
        other.execute("begin immediate")
        command = [sys.executable, "-c", REQUEST, tmp_path / "prefect.db"]
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert log.splitlines() == [
        "POST '/api/runs' met a fault of the database at insert into flow_run: database is locked (SQLITE_BUSY).",
        "POST '/api/runs' was answered with 503.",
    ]
