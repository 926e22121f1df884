"""The last steps of a study: its report, its MLflow runs, and what Prefect's UI shows of it."""

import json
import os
import sqlite3
import warnings
from collections.abc import Callable
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact

from unlearnlab.report.terminal import as_text
from unlearnlab.store import record
from unlearnlab.store.home import Home
from unlearnlab.store.keys import digest, digest_of
from unlearnlab.tasks.drawing import draw
from unlearnlab.tasks.launched import fenced
from unlearnlab.tasks.workers import workers

_PUBLISHED = ".published.json"  # beside a report: of which results it is, and their run in MLflow


def publish(home: Home, key: str) -> None:
    """The results stand even if MLflow cannot be reached. The same results are not drawn or logged again."""
    stored = record.load(home.store, key)
    folder = home.report_folder(stored.study)
    page = folder / "index.html"

    def stamp() -> str:
        return digest_of([stored.content, version("unlearnlab"), digest(page.read_bytes())])

    try:
        earlier = json.loads((folder / _PUBLISHED).read_bytes())
        current, place = earlier["stamp"] == stamp(), earlier["mlflow"]
    except (FileNotFoundError, ValueError):
        current, place = False, None
    drawn = (lambda: None) if current else _drawing(stored, folder)
    if not (current and place and _still_shown(home, place[1])):
        from unlearnlab.store.mirror import mirror

        try:
            place = mirror(home, stored, page, drawn)
        except Exception as error:
            drawn()  # whose failure is not MLflow's
            place, warning = None, f"MLflow was not updated ({error}). Once it works, run `unlearnlab mirror`."
            warnings.warn(warning, stacklevel=1)
            get_run_logger().warning(warning)
    drawn()
    (folder / _PUBLISHED).write_text(json.dumps({"stamp": stamp(), "mlflow": place}))
    run = f"{home.mlflow_page}/#/experiments/{place[0]}/runs/{place[1]}" if place else None
    view = "?workflowType=machine_learning"
    links = f"[Open in MLflow]({run}{view}), or its [report]({run}/artifacts/index.html{view}).\n\n" if run else ""
    create_markdown_artifact(links + fenced(as_text(stored)), description="Results")


def _drawing(stored: record.Record, folder: Path) -> Callable[[], object]:
    """A worker that is up draws while this process fills MLflow. The function that is returned waits for it."""
    with workers() as pool:
        if pool.started:
            return pool.submit(False, draw, stored, folder).result
    draw(stored, folder)
    return lambda: None


def _still_shown(home: Home, run: str) -> bool:
    """A look into the home's own database saves importing MLflow. In any doubt, MLflow is asked."""
    if os.environ.get("MLFLOW_TRACKING_URI"):
        return False
    try:
        with closing(sqlite3.connect(f"{(home.path / 'mlflow' / 'mlflow.db').as_uri()}?mode=ro", uri=True)) as database:
            sql = "select 1 from runs where run_uuid = ? and lifecycle_stage = 'active'"
            return bool(database.execute(sql, [run]).fetchall())
    except sqlite3.Error:
        return False
