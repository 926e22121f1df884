"""The child process that serves Prefect or MLflow on an inherited socket."""

import asyncio
import os
import re
import socket
import sys
from contextlib import suppress
from urllib.parse import quote

import uvicorn
from filelock import FileLock
from starlette.types import ASGIApp

from unlearnlab.deployments import child
from unlearnlab.deployments.guard import Guard
from unlearnlab.store.home import Home

# The user's variables of these kinds are meant for a server of their own.
_THEIRS = re.compile(
    r"PREFECT_.*(DATABASE|SQLALCHEMY|DOCKET|BROKER|MESSAGING|STOR|ORDERING|PROFILE|PATH|TEST|URL)", re.I
)


def main(kind: str, descriptor: int, home: Home) -> None:
    """`kind` is mlflow, prefect, or embedded for Prefect's API with no UI and no scheduler."""
    if kind != "mlflow":
        _use_only(home)
    login = os.environ.get("PREFECT_SERVER_API_AUTH_STRING")
    config = uvicorn.Config(Guard(_app(kind, home, login), login, kind == "mlflow"), log_level="error", lifespan="on")
    config.timeout_graceful_shutdown = 3
    server = uvicorn.Server(config)

    async def serve() -> None:
        # Two servers must not migrate one database at once.
        with FileLock(home.folder("mlflow" if kind == "mlflow" else "prefect") / "start.lock"):
            if kind != "mlflow":
                _create_database(home)
            serving = asyncio.create_task(server.serve([socket.socket(fileno=descriptor)]))
            while not (server.started or serving.done()):
                await asyncio.sleep(0.02)
        if server.started:
            child.answer()
        await serving

    child.on_release(lambda: setattr(server, "should_exit", True))
    asyncio.run(serve())
    os._exit(0)


def _use_only(home: Home) -> None:
    """Keep Prefect from the user's own database, which it would migrate, and from their other settings for it."""
    folder = home.folder("prefect")
    os.chdir(folder)  # where it finds no .env, prefect.toml or pyproject.toml
    for name in filter(_THEIRS.match, list(os.environ)):
        del os.environ[name]
    os.environ |= {
        "PREFECT_HOME": str(folder),
        "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": "",
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{quote(str(folder / 'prefect.db'))}",
        "PREFECT_SERVER_DATABASE_TIMEOUT": "120",
        "PREFECT_SERVER_EVENTS_CAUSAL_ORDERING": f"{__package__}.event_order",
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(folder / "ui"),
    }


def _create_database(home: Home) -> None:
    """Only a shortcut. If it fails, as it may with a later Prefect, the server creates its database itself."""
    if not any(home.folder("prefect").glob("prefect.db*")):
        with suppress(Exception):
            from unlearnlab.deployments.new_database import create

            create(home.folder("prefect") / "prefect.db")


def _app(kind: str, home: Home, login: str | None) -> ASGIApp:
    if kind == "mlflow":
        from unlearnlab.store.tracking import server_app

        app: ASGIApp = server_app(home, protected=bool(login))
        return app
    from prefect.server.api.server import create_app

    from unlearnlab.deployments.write_lock import with_write_lock

    return with_write_lock(create_app(ephemeral=kind == "embedded", final=True))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Home.at(sys.argv[3]))
