"""A Prefect server that lasts for one command, and the client settings that point at it."""

import os
import secrets
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from unlearnlab.store.home import Home


@contextmanager
def connected(home: Home, meanwhile: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Flows run against PREFECT_API_URL, or else an embedded server. `meanwhile` overlaps with its start."""
    with ExitStack() as stack:
        wait = None if os.environ.get("PREFECT_API_URL") else stack.enter_context(server(home))
        os.environ.setdefault("PREFECT_HOME", str(home.folder("prefect")))  # or importing it creates ~/.prefect
        meanwhile()
        from prefect.events.worker import EventsWorker
        from prefect.logging.configuration import setup_logging
        from prefect.logging.handlers import APILogWorker
        from prefect.settings import temporary_settings

        settings: dict[Any, Any] = {"PREFECT_LOCAL_STORAGE_PATH": home.folder("prefect") / "results"}
        settings |= wait() if wait else {key: os.environ[key] for key in _CLIENT_KEYS if key in os.environ}
        stack.enter_context(temporary_settings(settings))
        setup_logging()
        _quieten()
        try:
            yield
        finally:  # tasks report through events, which must arrive before the server goes
            APILogWorker.drain_all(timeout=10)
            EventsWorker.drain_all(timeout=10)


_CLIENT_KEYS = ("PREFECT_API_URL", "PREFECT_API_AUTH_STRING")


@contextmanager
def server(home: Home) -> Iterator[Callable[[], dict[str, str]]]:
    """Start a server on the home's database. The function that it yields waits, then gives its client settings."""
    folder, password = home.folder("prefect"), f"unlearnlab:{secrets.token_urlsafe()}"
    environment = os.environ | {
        "PREFECT_HOME": str(folder),
        "PREFECT_SERVER_API_AUTH_STRING": password,  # whoever reaches the API can run code
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": "",
        "PREFECT_SERVER_DATABASE_TIMEOUT": "120",
        "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
        "PREFECT_SERVER_UI_ENABLED": "false",
    }
    ready, signal = os.pipe()
    with socket.create_server(("127.0.0.1", 0)) as listener, (folder / "server.log").open("ab") as log:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
        arguments = [str(listener.fileno()), str(signal), str(folder / "start.lock")]
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "unlearnlab.deployments.server", *arguments],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=environment,
            pass_fds=(listener.fileno(), signal),
            start_new_session=True,  # on Ctrl-C it stays up long enough to record the interrupted run
        )
    os.close(signal)

    def wait() -> dict[str, str]:
        if not os.read(ready, 1):
            raise OSError(f"the embedded Prefect server did not start; see {folder / 'server.log'}")
        return dict(zip(_CLIENT_KEYS, (url, password), strict=True))

    with process:
        try:
            yield wait
        finally:
            os.close(ready)


def _quieten() -> None:
    """Prefect keeps its logs for its UI. The terminal gets progress bars, and each error once, from us."""
    import logging

    from prefect.logging.handlers import PrefectConsoleHandler

    if "PREFECT_LOGGING_LEVEL" not in os.environ:
        for name in ("", "prefect", "prefect.flow_runs", "prefect.task_runs"):
            for handler in logging.getLogger(name).handlers:
                if isinstance(handler, PrefectConsoleHandler):
                    handler.setLevel(logging.CRITICAL)
