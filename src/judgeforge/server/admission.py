"""What stands before every request: the token, and the limits on size and number."""

import binascii
import secrets
from base64 import b64decode
from contextlib import suppress

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

REQUESTS_AT_ONCE = 4096
MAX_BODY_BYTES = 16 * 2**20
_TOO_LARGE = f"A body may hold at most {MAX_BODY_BYTES:,} bytes."


class Admission:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token, self._open = app, token, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def limited() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_BODY_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        refusal = self._refusal(HTTPConnection(scope)) if scope["type"] == "http" else None
        self._open += 1
        try:
            await (refusal or self._app)(scope, limited, send)
        finally:
            self._open -= 1

    def _refusal(self, request: HTTPConnection) -> JSONResponse | None:
        token = (self._token or "").encode()
        guarded = token and request.scope["path"] != "/health"
        if guarded and not any(secrets.compare_digest(offer, token) for offer in _offers(request)):
            challenge = {"WWW-Authenticate": 'Basic realm="judgeforge"'}
            return JSONResponse({"detail": "The token is missing or wrong."}, 401, challenge)
        if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return JSONResponse({"detail": _TOO_LARGE}, 413)
        if self._open >= REQUESTS_AT_ONCE and request.scope["method"] == "POST":
            return JSONResponse(
                {"detail": "Too many requests are open."}, 429, {"Retry-After": "1"}
            )
        return None


def _offers(request: HTTPConnection) -> list[bytes]:
    """A bearer token; or, for clients that take only a URL, its user or password."""
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    offers = [value.encode()]
    with suppress(binascii.Error, ValueError):
        offers += b64decode(value).split(b":", 1) if scheme.lower() == "basic" else []
    return offers
