"""Making Prefect's server wait for SQLite's lock, and say so in its log when the database fails all the same.

Prefect begins most transactions as a reader, and takes the lock only at their first write. If anything else has written
since, or is writing, SQLite cannot let that transaction wait, and refuses at once. The server then answers 503, and
logs nothing. Its Python client asks again after some seconds, and its UI does not. A transaction that takes the lock
as it begins waits for its turn.
"""

import logging
import sqlite3
from contextvars import ContextVar
from typing import Any

from sqlalchemy import Engine, event
from sqlalchemy.engine import ExceptionContext
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_log = logging.getLogger("prefect.server")
_request: ContextVar[str | None] = ContextVar("request", default=None)  # the method and path of the one being answered


def with_write_lock(app: ASGIApp) -> ASGIApp:
    event.listen(Engine, "before_cursor_execute", _begin_as_writer, retval=True)
    event.listen(Engine, "handle_error", _log_fault)

    async def locking(scope: Scope, receive: Receive, send: Send) -> None:
        async def logged(message: Message) -> None:
            if message["type"] == "http.response.start" and message["status"] >= 500:
                _log.error("%s was answered with %d.", _request.get(), message["status"])
            await send(message)

        token = _request.set(f"{scope['method']} {scope['path']!r}" if scope["type"] == "http" else None)
        try:
            await app(scope, receive, logged)
        finally:
            _request.reset(token)

    return locking


def _begin_as_writer(connection: Any, cursor: Any, statement: str, parameters: Any, *_: Any) -> tuple[str, Any]:
    """Requests that only read begin no transaction, so they never wait."""
    return "BEGIN IMMEDIATE" if statement == "BEGIN DEFERRED" and _request.get() else statement, parameters


def _log_fault(fault: ExceptionContext) -> None:
    """Prefect has a setting for this, but it logs the statement's values too, which may be the ids of a request."""
    if isinstance(error := fault.original_exception, sqlite3.OperationalError):
        statement = " ".join((fault.statement or "connecting").split()[:3])
        work = _request.get() or "Background work"
        _log.error("%s met a fault of the database at %s: %s (%s).", work, statement, error, error.sqlite_errorname)
