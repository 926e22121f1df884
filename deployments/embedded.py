"""The Prefect server of one command: the user's own, that of `serve`, or one that lasts as long as the command."""

import errno
import logging
import os
import secrets
import socket
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryFile
from typing import Any

from unlearnlab._environment import environment, without_proxy
from unlearnlab._errors import InputError, not_written
from unlearnlab.deployments.child import Child
from unlearnlab.deployments.user_settings import CLIENT, no_new_folder, user_settings
from unlearnlab.store.home import Home

TAG = "unlearnlab"  # on a shared server, marks the runs that our automations watch
HEARTBEAT = {"PREFECT_FLOWS_HEARTBEAT_FREQUENCY": "30"}


def standing(home: Home) -> dict[str, str] | None:
    """The client settings for a server that is up already: the one that the user names, or else that of `serve`."""
    settings = user_settings()
    if settings.get("PREFECT_API_URL"):
        return settings
    return served.client_settings if (served := home.served) else None


def required(home: Home) -> dict[str, str]:
    """As `standing`, for the commands that cannot do with an embedded server."""
    if not (client := standing(home)):
        raise InputError("this needs a Prefect server that stays up; start `unlearnlab serve`, or set PREFECT_API_URL")
    return client


@contextmanager
def connected(home: Home, meanwhile: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Flows run against a standing server, or else an embedded one. `meanwhile` overlaps with its start.

    Afterwards the process has the environment, and Prefect the settings, that they would have had without us.
    """
    with ExitStack() as stack:
        found = standing(home)
        if "prefect" not in sys.modules:
            stack.callback(_reload_settings)
        stack.enter_context(_failures_explained(home))
        wait: Callable[[], dict[str, str]] = (lambda: found) if found else stack.enter_context(server(home))
        folder = home.folder("prefect")
        own_hosts = [served.host] if (served := home.served) else []
        variables = {"PREFECT_HOME": os.environ.get("PREFECT_HOME") or str(folder)}  # for the workers' imports too
        stack.enter_context(environment(variables | without_proxy(*own_hosts)))
        meanwhile()
        from prefect import tags
        from prefect.settings import temporary_settings

        from unlearnlab.tasks.refusals import log_refusals_plainly

        log_refusals_plainly()
        settings: dict[Any, Any] = dict.fromkeys([*CLIENT, "PREFECT_RESULTS_DEFAULT_STORAGE_BLOCK"])
        settings |= {"PREFECT_LOCAL_STORAGE_PATH": folder / "results"} | HEARTBEAT | wait()
        stack.enter_context(temporary_settings(settings))
        stack.enter_context(tags(TAG))
        stack.enter_context(_quiet_console())
        check_server()
        stack.callback(_send_pending_events)
        yield


def check_server() -> None:
    import httpx
    from prefect import get_client

    with get_client(sync_client=True) as client:
        try:
            client.api_version()
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise InputError(
                f"Prefect's server at {client.api_url} cannot be used ({str(error).splitlines()[0]}); start it, or "
                "correct PREFECT_API_URL and PREFECT_API_AUTH_STRING in your environment or your Prefect profile"
            ) from None


def check_writable(home: Home) -> None:
    """Try a write like those of Prefect's server, which does not say why it fails."""
    folder = home.path / "prefect"
    try:
        with TemporaryFile(dir=home.folder("prefect")) as file:
            for database in folder.glob("prefect.db*"):
                if not os.access(database, os.W_OK):
                    raise PermissionError(errno.EACCES, database)
                file.seek(max(file.tell(), database.stat().st_size))  # there may be a limit on each file's size
            file.write(bytes(2**22))
    except OSError as error:
        raise not_written(f"Prefect's folder {folder}", error) from error


@contextmanager
def server(home: Home) -> Iterator[Callable[[], dict[str, str]]]:
    """Start a server on the home's database. The function that it yields waits, then gives its client settings."""
    check_writable(home)
    login = f"unlearnlab:{secrets.token_urlsafe()}"  # whoever reaches the API can run code
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
        process = started("embedded", listener, home, login)

    def wait() -> dict[str, str]:
        process.wait()
        return {"PREFECT_API_URL": url, "PREFECT_API_AUTH_STRING": login}

    with process:
        yield wait


def started(kind: str, listener: socket.socket, home: Home, login: str | None) -> Child:
    """One of the servers that `server.main` knows."""
    title = "MLflow" if kind == "mlflow" else "Prefect"
    arguments = ["server", kind, str(listener.fileno()), str(home.path)]
    settings = {"PREFECT_SERVER_API_AUTH_STRING": login} if login else {}
    log = home.folder("logs") / f"{title.lower()}.log"
    return Child(f"{title}'s server", arguments, settings, log, listener.fileno())


@contextmanager
def _failures_explained(home: Home) -> Iterator[None]:
    """A failure of Prefect's server becomes one line."""
    try:
        yield
    except Exception as error:
        import httpx

        if not isinstance(error, httpx.HTTPError):
            raise
        check_writable(home)
        cause = (str(error) or repr(error)).splitlines()[0]
        raise OSError(
            f"Prefect's server failed ({cause}); see its log, which is in {home.path / 'logs'} unless the server is "
            "your own. What was finished is kept, and the same command goes on from there"
        ) from error


def _send_pending_events() -> None:
    """Tasks report through events, which must arrive before the server goes. Prefect documents no way to wait."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    with ThreadPoolExecutor(1) as thread:  # in a notebook's event loop, they would return a coroutine and not wait
        thread.submit(APILogWorker.drain_all, timeout=10).result()
        thread.submit(EventsWorker.drain_all, timeout=10).result()


def _reload_settings() -> None:
    """Prefect read its settings when it was first imported, which was with our folder as its home."""
    if "prefect.context" in sys.modules:
        from prefect.context import refresh_global_settings_context

        with no_new_folder():
            refresh_global_settings_context()


@contextmanager
def _quiet_console() -> Iterator[None]:
    """Prefect keeps its logs for its UI. The terminal gets progress bars, and each error once, from us."""
    from prefect.logging.configuration import setup_logging
    from prefect.logging.handlers import PrefectConsoleHandler

    setup_logging()
    names = () if "PREFECT_LOGGING_LEVEL" in os.environ else ("", "prefect", "prefect.flow_runs", "prefect.task_runs")
    with ExitStack() as stack:
        stack.callback(setattr, logging, "raiseExceptions", logging.raiseExceptions)
        logging.raiseExceptions = False  # or a server that fails is reported again for each batch of logs
        for handler in {each for name in names for each in logging.getLogger(name).handlers}:
            if isinstance(handler, PrefectConsoleHandler):
                stack.callback(handler.setLevel, handler.level)
                handler.setLevel(logging.CRITICAL)
        yield
