"""MLflow's server on a home's store, and reaching a run's files from either side of it."""

import os
import re
from typing import Any

from filelock import FileLock

from unlearnlab.store.home import Home

_PROXY = "mlflow-artifacts:"


def server_app(home: Home, protected: bool) -> Any:
    """What `mlflow server` would start, in this process and without its 2 GB of job runners."""
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    if protected:  # which would refuse every host name but the local ones
        os.environ["MLFLOW_SERVER_DISABLE_SECURITY_MIDDLEWARE"] = "true"
    from mlflow.server import constants, handlers

    os.environ |= {
        constants.BACKEND_STORE_URI_ENV_VAR: home.tracking_uri,
        constants.REGISTRY_STORE_URI_ENV_VAR: home.tracking_uri,
        constants.ARTIFACT_ROOT_ENV_VAR: f"{_PROXY}/",
        constants.ARTIFACTS_DESTINATION_ENV_VAR: (home.folder("mlflow") / "artifacts").as_uri(),
        constants.SERVE_ARTIFACTS_ENV_VAR: "true",
    }
    with FileLock(home.folder("mlflow") / "mirror.lock"):  # creating the database races
        handlers.initialize_backend_stores(home.tracking_uri, home.tracking_uri, f"{_PROXY}/")
    from mlflow.server.fastapi_app import app

    return app


def files_of(home: Home, address: str) -> Any:
    """The repository of a run's artifact address.

    An experiment keeps the kind of address that its first writer gave it: a path if that opened the database, and
    the proxy's if it came through `serve`. Both are one folder, which each writer must reach in its own way.
    """
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    if not home.tracking_uri.startswith("http"):
        address = address.replace(_PROXY, (home.folder("mlflow") / "artifacts").as_uri(), 1)
    elif ours := re.fullmatch(r"file://.*/mlflow/artifacts(/\w+/artifacts)", address):
        address = _PROXY + ours[1]
    return get_artifact_repository(address, home.tracking_uri)
