"""Whoever reaches Prefect's API can run code, so no web page but a server's own UI may use it."""

import base64
import ipaddress
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Guard:
    """`login` is user:password. `asks` says whether to demand it here, for an app that does not do so itself."""

    def __init__(self, app: ASGIApp, login: str | None, asks: bool) -> None:
        self._app = app
        self._login = login
        self._asks = asks

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def unframed(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["X-Frame-Options"] = "SAMEORIGIN"
            await send(message)

        refusal = None if scope["type"] == "lifespan" else self._refusal(Headers(scope=scope))
        if refusal and scope["type"] == "websocket":
            await WebSocketClose(1008)(scope, receive, send)
        else:
            await (refusal or self._app)(scope, receive, unframed)

    def _refusal(self, headers: Headers) -> Response | None:
        host = headers.get("host", "")
        if "origin" in headers and headers["origin"].partition("://")[2] != host:
            return PlainTextResponse("Pages of another origin may not use this server.", 403)
        if not self._login:  # a hostile page can point its own name at loopback, and is then of the same origin
            known = is_loopback(urlsplit(f"//{host}").hostname or "")
            return None if known else PlainTextResponse("Without a password, this server answers on loopback.", 403)
        expected = b"Basic " + base64.b64encode(self._login.encode())
        if self._asks and not secrets.compare_digest(headers.get("authorization", "").encode(), expected):
            return PlainTextResponse("Sign in.", 401, {"WWW-Authenticate": 'Basic realm="unlearnlab"'})
        return None
