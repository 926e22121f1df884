"""Find out whether a machine unlearning method really forgets.

The public interface is what `__all__` lists here and in `unlearnlab.audit`. The rest may change.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from unlearnlab import _errors

# Nothing phones home. These must be set before Prefect or MLflow is imported; a user's own setting wins.
for _name, _value in {
    "DO_NOT_TRACK": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_WORKER_WEBSERVER_HOST": "127.0.0.1",
}.items():
    os.environ.setdefault(_name, _value)

if TYPE_CHECKING:
    from unlearnlab._api.checking import check_receipt
    from unlearnlab._api.erasing import ErasureService
    from unlearnlab._api.generating import generate
    from unlearnlab._api.inspecting import inspect
    from unlearnlab._api.notebook import unlearn
    from unlearnlab._api.planning import dry_run
    from unlearnlab._api.reading import query, write_report
    from unlearnlab._api.running import Result, run
    from unlearnlab._api.twinning import Twin, fit_twin
    from unlearnlab._errors import InputError

__all__ = [
    "ErasureService",
    "InputError",
    "Result",
    "Twin",
    "check_receipt",
    "dry_run",
    "fit_twin",
    "generate",
    "inspect",
    "query",
    "run",
    "unlearn",
    "write_report",
]

# Each is imported on first use, so that `unlearnlab query` does not wait for torch.
_MODULES = {
    "ErasureService": "_api.erasing",
    "InputError": "_errors",
    "Result": "_api.running",
    "Twin": "_api.twinning",
    "check_receipt": "_api.checking",
    "dry_run": "_api.planning",
    "fit_twin": "_api.twinning",
    "generate": "_api.generating",
    "inspect": "_api.inspecting",
    "query": "_api.reading",
    "run": "_api.running",
    "unlearn": "_api.notebook",
    "write_report": "_api.reading",
}


def __getattr__(name: str) -> Any:
    if name in ("audit", "synthesis"):
        return import_module(f"{__name__}.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name in ("run", "ErasureService"):  # the two that start servers
        _errors.refuse_windows()
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
