"""Making Prefect's server wait for SQLite's lock when a task with tags starts.

Such a task asks for its tags' concurrency slots, and the server begins that transaction as a reader. If anything else
writes meanwhile, SQLite refuses at once, the server answers 503, and the study stands still for the seconds that the
client waits before it asks again.
"""

from contextvars import ContextVar
from typing import Any

from sqlalchemy import Engine, event
from starlette.types import ASGIApp, Receive, Scope, Send

_SLOTS = "/api/v2/concurrency_limits/increment-with-lease"
_writing = ContextVar("writing", default=False)


def with_write_lock(app: ASGIApp) -> ASGIApp:
    event.listen(Engine, "before_cursor_execute", _begin_as_writer, retval=True)

    async def locking(scope: Scope, receive: Receive, send: Send) -> None:
        token = _writing.set(scope.get("path") == _SLOTS)
        try:
            await app(scope, receive, send)
        finally:
            _writing.reset(token)

    return locking


def _begin_as_writer(connection: Any, cursor: Any, statement: str, parameters: Any, *_: Any) -> tuple[str, Any]:
    return "BEGIN IMMEDIATE" if statement == "BEGIN DEFERRED" and _writing.get() else statement, parameters
