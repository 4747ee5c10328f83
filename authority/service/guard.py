"""What every request meets before its route: the rate limit, the size limit and the response headers."""

import time
from ipaddress import ip_network

from boltons.cacheutils import LRU
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from authority.pages import CONTENT_SECURITY_POLICY
from authority.service.policy import BURST_SECONDS, MAX_BODY_BYTES, Policy
from protocol.api import API_HEADER

UPLOAD_PATH = "/v1/verifications/"
TRACKED_CLIENTS = 100_000

_HEADERS = {
    API_HEADER: "1",
    "content-security-policy": f"{CONTENT_SECURITY_POLICY}; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, policy: Policy) -> None:
        self._app, self._policy = app, policy
        # When each client's past requests would be paid off, at the allowed rate.
        self._paid_off: LRU[str, float] = LRU(TRACKED_CLIENTS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        limit = self._policy.upload_bytes if scope["path"].startswith(UPLOAD_PATH) else MAX_BODY_BYTES
        too_large = HTTPException(413, f"The request is larger than the limit of {limit:,} bytes.")
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > limit:
                raise too_large
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        headers = Headers(scope=scope)
        if not self._admit(_client(scope)):
            message = f"More than the limit of {self._policy.rate:g} requests a second. Slow down."
            refusal = HTTPException(429, message, {"retry-after": "1"})
        elif headers.get("content-encoding", "identity") != "identity":
            refusal = HTTPException(415, "Compressed requests are never expanded. Send it as it is.")
        elif int(headers.get("content-length", 0)) > limit:
            refusal = too_large
        else:
            return await self._app(scope, counted, with_headers)
        response = JSONResponse({"error": refusal.detail}, refusal.status_code, refusal.headers)
        return await response(scope, receive, with_headers)

    def _admit(self, client: str) -> bool:
        now = time.monotonic()
        paid_off = max(now, self._paid_off.get(client) or now)
        if paid_off - now >= BURST_SECONDS:
            return False
        self._paid_off[client] = paid_off + 1 / self._policy.rate
        return True


def _client(scope: Scope) -> str:
    """An IPv6 client holds a whole /64."""
    host: str = (scope.get("client") or [""])[0]
    try:
        return str(ip_network((host, 64), strict=False)) if "." not in host else host
    except ValueError:
        return host
