"""Putting a record's report and its MLflow runs in place, and telling quickly whether they are.

Importing this module loads none of MLflow, Prefect, torch and matplotlib, so a fully cached run can skip them all.
"""

import json
import warnings
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from unlearnlab._errors import not_written
from unlearnlab._files import write_whole
from unlearnlab.store.home import Home
from unlearnlab.store.keys import digest, digest_of
from unlearnlab.store.record import Record
from unlearnlab.store.report_files import PUBLISHED

_LAYOUT = 3  # raise it when the report, or its copy in MLflow, changes: a study that runs again is then published again
_Wait = Callable[[], object]


def is_published(home: Home, record: Record) -> bool:
    """Whether `publish_record` would have nothing to do.

    Only MLflow can tell what it holds, so this is False for a server, and for a database that has changed since.
    """
    note = _note(home, record)
    if not (note.get("database") and note["database"] == _database_state(home)):
        return False
    experiment, run = note["mlflow"]
    return any((home.mlflow_files / each / run / "artifacts" / "index.html").exists() for each in ("", experiment))


def draw(record: Record, folder: Path) -> None:
    from unlearnlab.report.page import write_report

    write_report(record, folder)


def publish_record(
    home: Home, record: Record, start_drawing: Callable[[Record, Path], _Wait | None] = draw
) -> tuple[str, str] | None:
    """Returns the ids of MLflow's experiment and run. If MLflow fails, the report stands and there is a warning.

    `start_drawing` may leave the report to another process, and return a function that waits for it.
    """
    if is_published(home, record):
        experiment, run = _note(home, record)["mlflow"]
        return experiment, run
    folder = home.report_folder(record.study)
    wait = None if _note(home, record) else start_drawing(record, folder)
    drawn = wait or (lambda: None)
    from unlearnlab.store.mirror import mirror
    from unlearnlab.store.tracking import failure_of

    try:
        place = mirror(home, record, folder / "index.html", drawn)
    except Exception as error:
        drawn()  # its failure is not MLflow's, and is raised
        place = None
        cause = failure_of(home, error)
        warnings.warn(f"{cause}. The results are stored; once MLflow works, run `unlearnlab mirror`.", stacklevel=1)
    drawn()
    note = {"stamp": _stamp(home, record), "mlflow": place, "database": place and _database_state(home)}
    try:
        write_whole(folder / PUBLISHED, json.dumps(note).encode())
    except OSError as error:
        raise not_written(f"the report in {folder}", error) from error
    return place


def _note(home: Home, record: Record) -> dict[str, Any]:
    """What the last publishing noted, if the report that is there now is this record's."""
    try:
        note: dict[str, Any] = json.loads((home.report_folder(record.study) / PUBLISHED).read_bytes())
        return note if note["stamp"] == _stamp(home, record) else {}
    except (OSError, ValueError, LookupError, TypeError):
        return {}


def _stamp(home: Home, record: Record) -> str:
    page = home.report_folder(record.study) / "index.html"
    return digest_of([record.content, version("unlearnlab"), _LAYOUT, digest(page.read_bytes())])


def _database_state(home: Home) -> str | None:
    """A text that changes whenever MLflow's database is written, replaced or moved."""
    database = home.mlflow_database
    if not (database and database.exists()):
        return None
    status = database.stat()
    return f"{database} {status.st_size} {status.st_mtime_ns}"
