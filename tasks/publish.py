"""The last step of a study: its report, its MLflow runs, and what Prefect's UI shows of it."""

from collections.abc import Callable
from pathlib import Path

from prefect import get_run_logger, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE

from unlearnlab.report.markdown import results
from unlearnlab.report.publishing import draw, publish_record
from unlearnlab.store import record
from unlearnlab.store.home import Home
from unlearnlab.store.mlflow_pages import file_page, runs_page
from unlearnlab.tasks.workers import workers


@task(task_run_name="publish {study}", tags=["publish", "cpu"], cache_policy=NO_CACHE, persist_result=False)
def publish(home: Home, key: str, study: str) -> None:
    """Write the report, and copy the record to MLflow."""
    stored = record.load(home.store, key)
    links = ""
    if place := publish_record(home, stored, _start_drawing):
        runs, report = (f"{home.mlflow_page}/{page}" for page in (runs_page(*place), file_page(*place, "index.html")))
        links = f"[Open its runs in MLflow]({runs}), or its whole [report]({report}).\n\n"
    else:
        get_run_logger().warning(f"MLflow at {home.mlflow_address} failed. Once it works, run `unlearnlab mirror`.")
    create_markdown_artifact(links + results(stored), description="Results")


def _start_drawing(stored: record.Record, folder: Path) -> Callable[[], object] | None:
    """A worker that is up draws while this process fills MLflow."""
    with workers() as pool:
        if pool.started:
            return pool.submit(False, draw, stored, folder).result
    draw(stored, folder)
    return None
