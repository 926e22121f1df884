"""Reaching the MLflow of a home: its client, its files and its server."""

import logging
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from filelock import FileLock

from unlearnlab._environment import environment, without_proxy
from unlearnlab._files import drafted
from unlearnlab.store.home import Home
from unlearnlab.store.mlflow_pages import opening_on_runs
from unlearnlab.store.mlflow_repairs import repair

if TYPE_CHECKING:
    from mlflow import MlflowClient

_PROXY = "mlflow-artifacts:"
_IN_A_HOME = re.compile(r"file://.*/mlflow/artifacts(/[0-9a-f]{32}/artifacts(/.*)?)")
_DEFAULTS = {
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # MLflow's own seven take four minutes
    "MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool",  # a kept connection would outlive a move or a deletion of its file
}
_FIRST_REQUEST = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}


class MlflowError(OSError):
    """MLflow could not be reached, or refused. The message is one line."""


@contextmanager
def opened(home: Home) -> Iterator["MlflowClient"]:
    """A client for tracking and the registry. A failure of MLflow within the block becomes an `MlflowError`."""
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException
    from sqlalchemy.exc import SQLAlchemyError

    first_request = _unless_set(_FIRST_REQUEST)
    logger = logging.getLogger("mlflow")
    level = logger.level
    logger.setLevel(logging.CRITICAL)  # it logs a traceback before it raises
    try:
        with environment(_unless_set(_DEFAULTS) | without_proxy()):
            with lock(home):
                _prepare(home)
                client = MlflowClient(home.tracking_uri, home.tracking_uri)
            with environment(first_request):
                client.search_experiments(max_results=1)
            yield client
    except (MlflowException, SQLAlchemyError, sqlite3.Error, ModuleNotFoundError) as error:
        raise failure_of(home, error) from error
    finally:
        logger.setLevel(level)


def failure_of(home: Home, error: BaseException) -> MlflowError:
    """Names the innermost cause. The libraries that keep MLflow's files raise errors of their own kinds too."""
    if isinstance(error, MlflowError):
        return error
    while inner := error.__cause__ or error.__context__:
        error = inner
    if isinstance(error, KeyboardInterrupt):  # Ctrl-C makes a migration fail in its turn
        raise error
    cause = re.sub(r"//[^/ ]*@", "//", str(error).strip().partition("\n")[0])[:200]  # without a password
    if isinstance(error, ModuleNotFoundError) and error.name in ("boto3", "botocore"):
        cause = "it keeps its files on S3, which needs `pip install boto3`"
    return MlflowError(f"MLflow at {home.mlflow_address} failed ({cause})")


def lock(home: Home) -> FileLock:
    """Creating the database, or a run that must exist only once, races."""
    return FileLock(home.folder("mlflow") / "mirror.lock")


def address_in(home: Home, address: str) -> str:
    """Where this home finds the files that MLflow has at `address`, which may name a home's earlier place.

    An experiment keeps the kind of address that its first writer gave it: a path if that opened the database, and
    the proxy's if it came through `serve`. Both are one folder, which each writer must reach in its own way.
    """
    root = _PROXY if home.tracking_uri.startswith("http") else home.mlflow_files.as_uri()
    if found := _IN_A_HOME.fullmatch(address):
        return root + found[1]
    return address.replace(_PROXY, root, 1)


def files_of(home: Home, address: str) -> Any:
    """MLflow's repository of the files at an address that it has stored."""
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    return get_artifact_repository(address_in(home, address), home.tracking_uri)


def holds_a_file(files: Any, folder: str | None = None) -> bool:
    """Whether a repository from `files_of` has a file. Some S3 servers go on listing a folder that has been emptied."""
    return any(not each.is_dir or holds_a_file(files, each.path) for each in files.list_artifacts(folder))


def server_app(home: Home, protected: bool) -> Any:
    """What `mlflow server` would start, in this process and without its 2 GB of job runners.

    Its front page opens on the latest study's runs.
    """
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    if protected:  # which would refuse every host name but the local ones
        os.environ["MLFLOW_SERVER_DISABLE_SECURITY_MIDDLEWARE"] = "true"
    from mlflow.server import constants, handlers

    os.environ |= {
        constants.BACKEND_STORE_URI_ENV_VAR: home.tracking_uri,
        constants.REGISTRY_STORE_URI_ENV_VAR: home.tracking_uri,
        constants.ARTIFACT_ROOT_ENV_VAR: f"{_PROXY}/",
        constants.ARTIFACTS_DESTINATION_ENV_VAR: home.mlflow_files.as_uri(),
        constants.SERVE_ARTIFACTS_ENV_VAR: "true",
    }
    with opened(home):
        handlers.initialize_backend_stores(home.tracking_uri, home.tracking_uri, f"{_PROXY}/")
    from mlflow import MlflowClient
    from mlflow.server import app as flask_app
    from mlflow.server.fastapi_app import app
    from starlette.responses import HTMLResponse
    from starlette.routing import Route

    from unlearnlab.store.addresses import WithProxyAddresses

    client = MlflowClient(home.tracking_uri, home.tracking_uri)
    page = Path(str(flask_app.static_folder), "index.html").read_text(encoding="utf-8")

    def front_page(_: object) -> HTMLResponse:
        opening = opening_on_runs(page, client.search_experiments(order_by=["creation_time DESC"]))
        return HTMLResponse(opening, headers={"Cache-Control": "no-store"})

    app.router.routes.insert(0, Route("/", front_page))
    return WithProxyAddresses(app, home.mlflow_files.as_uri())


def _prepare(home: Home) -> None:
    """Repair the home's own database, or create it whole or not at all. Any other is left to MLflow."""
    from mlflow import MlflowClient

    database = home.mlflow_database
    if database and home.has_own_mlflow and not repair(database, home.mlflow_files.as_uri()):
        for leftover in database.parent.glob(f"{database.name}[.-]*"):
            if leftover.name.endswith((".partial", "-journal")):
                leftover.unlink()
        with drafted(database, durable=True) as draft:
            MlflowClient(f"sqlite:///{quote(str(draft))}").search_experiments(max_results=1)


def _unless_set(values: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in values.items() if name not in os.environ}
