"""The last steps of a study: its report, its MLflow runs, and what Prefect's UI shows of it."""

import json
import warnings
from importlib.metadata import version

import httpx
from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact

from unlearnlab.report.terminal import as_text
from unlearnlab.store import record
from unlearnlab.store.home import Home
from unlearnlab.store.keys import digest, digest_of
from unlearnlab.tasks.launched import fenced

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
    if not current:
        from unlearnlab.report.page import write_report

        write_report(stored, folder)
    if not (current and place and _still_shown(home, place[1])):
        from unlearnlab.store.mirror import mirror

        try:
            place = mirror(home, stored, page)
        except Exception as error:
            place, warning = None, f"MLflow was not updated ({error}). Once it works, run `unlearnlab mirror`."
            warnings.warn(warning, stacklevel=1)
            get_run_logger().warning(warning)
    (folder / _PUBLISHED).write_text(json.dumps({"stamp": stamp(), "mlflow": place}))
    run = f"{home.mlflow_page}/#/experiments/{place[0]}/runs/{place[1]}" if place else None
    links = f"[Open in MLflow]({run}), or go to its [report]({run}/artifacts/index.html).\n\n" if run else ""
    create_markdown_artifact(links + fenced(as_text(stored)), description="Results")


def _still_shown(home: Home, run: str) -> bool:
    """Asking the server of `serve` saves importing MLflow."""
    if not (served := home.served):
        return False
    user, _, password = (served.login or "").partition(":")
    try:
        reply = httpx.get(
            f"{served.mlflow}/api/2.0/mlflow/runs/get", params={"run_id": run}, auth=(user, password), trust_env=False
        )
    except httpx.HTTPError:
        return False
    return reply.is_success and reply.json()["run"]["info"]["lifecycle_stage"] == "active"
