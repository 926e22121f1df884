"""The Prefect server of one command: the user's own, that of `serve`, or one that lasts as long as the command."""

import os
import secrets
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from unlearnlab._errors import InputError
from unlearnlab.deployments.child import Child
from unlearnlab.store.home import Home

TAG = "unlearnlab"  # on a shared server, marks the runs that our automations watch
HEARTBEAT = {"PREFECT_FLOWS_HEARTBEAT_FREQUENCY": "30"}

_prepared: dict[Home, tuple[Child, dict[str, str]]] = {}


def standing(home: Home) -> dict[str, str] | None:
    """The client settings for a server that is up already."""
    if os.environ.get("PREFECT_API_URL"):
        return {key: os.environ[key] for key in ("PREFECT_API_URL", "PREFECT_API_AUTH_STRING") if key in os.environ}
    return served.client_settings if (served := home.served) else None


def required(home: Home) -> dict[str, str]:
    if not (client := standing(home)):
        raise InputError("this needs a Prefect server that stays up; start `unlearnlab serve`, or set PREFECT_API_URL")
    return client


@contextmanager
def connected(home: Home, meanwhile: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Flows run against a standing server, or else an embedded one. `meanwhile` overlaps with its start."""
    with ExitStack() as stack:
        found = standing(home)
        wait: Callable[[], dict[str, str]] = found.copy if found else stack.enter_context(server(home))
        os.environ.setdefault("PREFECT_HOME", str(home.folder("prefect")))  # or importing it creates ~/.prefect
        meanwhile()
        from prefect import tags
        from prefect.events.worker import EventsWorker
        from prefect.logging.configuration import setup_logging
        from prefect.logging.handlers import APILogWorker
        from prefect.settings import temporary_settings

        settings: dict[Any, Any] = {"PREFECT_LOCAL_STORAGE_PATH": home.folder("prefect") / "results"}
        settings |= HEARTBEAT | wait()
        stack.enter_context(temporary_settings(settings))
        stack.enter_context(tags(TAG))
        setup_logging()
        _quieten()
        check_server()
        try:
            yield
        finally:  # tasks report through events, which must arrive before the server goes
            APILogWorker.drain_all(timeout=10)
            EventsWorker.drain_all(timeout=10)


def check_server() -> None:
    import httpx
    from prefect import get_client

    with get_client(sync_client=True) as client:
        try:
            client.api_version()
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise InputError(
                f"Prefect's server at {client.api_url} cannot be used ({str(error).splitlines()[0]}); start it, or "
                "correct PREFECT_API_URL and PREFECT_API_AUTH_STRING"
            ) from None


@contextmanager
def server(home: Home) -> Iterator[Callable[[], dict[str, str]]]:
    """Start a server on the home's database. The function that it yields waits, then gives its client settings."""
    process, settings = _prepared.pop(home) if home in _prepared else _prepare(home)

    def wait() -> dict[str, str]:
        process.wait()
        return settings

    with process:
        process.proceed()
        yield wait


@contextmanager
def prepared(home: Home) -> Iterator[None]:
    """Have the imports of the server that this block may need run on another core, while a study is being checked.

    No server starts until `server` is called. A new home is left alone, since bad input must not create it.
    """
    if (home.path / "prefect").is_dir() and not standing(home):
        _prepared[home] = _prepare(home)
    try:
        yield
    finally:
        if unused := _prepared.pop(home, None):
            unused[0].stop(patience=0)


def _prepare(home: Home) -> tuple[Child, dict[str, str]]:
    login = f"unlearnlab:{secrets.token_urlsafe()}"  # whoever reaches the API can run code
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
        return started("embedded", listener, home, login), {"PREFECT_API_URL": url, "PREFECT_API_AUTH_STRING": login}


def started(kind: str, listener: socket.socket, home: Home, login: str | None) -> Child:
    """One of the servers that `server.main` knows."""
    settings = {
        "PREFECT_HOME": str(home.folder("prefect")),
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": "",
        "PREFECT_SERVER_DATABASE_TIMEOUT": "120",
        "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home.path / "prefect" / "ui"),
    } | ({"PREFECT_SERVER_API_AUTH_STRING": login} if login else {})
    title, arguments = "MLflow" if kind == "mlflow" else "Prefect", [kind, str(listener.fileno()), str(home.path)]
    log = home.folder("logs") / f"{title.lower()}.log"
    return Child(f"{title}'s server", ["server", *arguments], settings, log, listener.fileno())


def _quieten() -> None:
    """Prefect keeps its logs for its UI. The terminal gets progress bars, and each error once, from us."""
    import logging

    from prefect.logging.handlers import PrefectConsoleHandler

    if "PREFECT_LOGGING_LEVEL" not in os.environ:
        for name in ("", "prefect", "prefect.flow_runs", "prefect.task_runs"):
            for handler in logging.getLogger(name).handlers:
                if isinstance(handler, PrefectConsoleHandler):
                    handler.setLevel(logging.CRITICAL)
