"""Letting a client on another machine fetch the files of a home's own MLflow, through `unlearnlab serve`.

A run that was written straight to the database has a path for an address, and MLflow's clients open a path themselves.
The server has the same folder behind its proxy, so they are given that address instead.
"""

import json

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_ASKED_BEFORE_A_DOWNLOAD = ("/api/2.0/mlflow/runs/get", "/api/2.0/mlflow/model-versions/get-download-uri")


class WithProxyAddresses:
    def __init__(self, app: ASGIApp, folder: str) -> None:
        self._app = app
        self._folder = folder

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") not in _ASKED_BEFORE_A_DOWNLOAD:
            await self._app(scope, receive, send)
            return
        messages: list[Message] = []

        async def hold(message: Message) -> None:
            messages.append(message)

        await self._app(scope, receive, hold)
        start = messages[0]
        body = b"".join(each.get("body", b"") for each in messages)
        if start["status"] == 200 and body:
            body = json.dumps(json.loads(body, object_hook=self._proxied)).encode()
            MutableHeaders(scope=start)["content-length"] = str(len(body))
        await send(start)
        await send({"type": "http.response.body", "body": body})

    def _proxied(self, fields: dict[str, object]) -> dict[str, object]:
        address = fields.get("artifact_uri")
        if isinstance(address, str) and address.startswith(f"{self._folder}/"):
            fields["artifact_uri"] = address.replace(self._folder, "mlflow-artifacts:", 1)
        return fields
