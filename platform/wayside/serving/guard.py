"""Who may talk to the server, and how much they may say."""

import base64
import contextlib
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wayside.serving.messages import MAX_MESSAGE, MAX_TRAJECTORY, Refusal
from wayside.serving.tokens import is_loopback


class Guard:
    """Middleware that turns a request away before any route sees it."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        try:
            _check_origin(headers)
            self._check_caller(scope, headers)
            if scope.get("method") == "POST":
                receive = await _checked_body(scope, headers, receive)
        except Refusal as refusal:
            challenge = {"WWW-Authenticate": 'Basic realm="Wayside"'} if refusal.status == 401 else None
            return await JSONResponse({"detail": str(refusal)}, refusal.status, challenge)(scope, receive, send)
        await self._app(scope, receive, send)

    def _check_caller(self, scope: Scope, headers: Headers) -> None:
        if self._token is None:
            # A page whose name has been pointed at 127.0.0.1 is its own origin, but cannot hide that name.
            with contextlib.suppress(ValueError):
                if is_loopback(urlsplit(f"//{headers.get('host', '')}").hostname):
                    return
            raise Refusal(403, "Host: a server without a token answers only to localhost and loopback addresses")
        if scope["path"] != "/health" and not secrets.compare_digest(_offered_token(headers), self._token.encode()):
            raise Refusal(401, "the token is missing or wrong; send the header Authorization: Bearer TOKEN")


def _check_origin(headers: Headers) -> None:
    origin = headers.get("origin")
    is_foreign = origin is not None and origin.partition("://")[2] != headers.get("host")
    # Browsers name no origin when they load an image or a frame. A link that the user follows is welcome.
    is_embedded = headers.get("sec-fetch-site") in ("cross-site", "same-site") and (
        headers.get("sec-fetch-dest") != "document"
    )
    if is_foreign or is_embedded:
        raise Refusal(403, "Origin: pages from other web origins may not use this server")


def _offered_token(headers: Headers) -> bytes:
    """Browsers send it as the password of Basic authentication."""
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.encode() if scheme.lower() == "bearer" else b""


async def _checked_body(scope: Scope, headers: Headers, receive: Receive) -> Receive:
    limit, body, more = MAX_TRAJECTORY if scope["path"] == "/grader" else MAX_MESSAGE, bytearray(), True
    while more:
        part = await receive()
        if part["type"] == "http.disconnect":
            raise Refusal(400, "the body was cut short")
        body += part.get("body", b"")
        more = part.get("more_body", False)
        if max(len(body), int(headers.get("content-length", 0))) > limit:
            raise Refusal(413, f"the body is larger than {limit >> 20} MiB")
    if body and headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise Refusal(415, "Content-Type: should be application/json")
    unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

    async def again() -> Message:
        return unread.pop() if unread else await receive()

    return again
