"""HTTP to one origin, with caps, a rate limit and retries. It never logs, and never quotes a server."""

import base64
import hashlib
import json
import math
import random
import re
import ssl
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, Self

import httpcore
import httpx

from authority.endpoints.connections import Dialler, ForbiddenAddressError
from authority.endpoints.replies import EndpointError, Reply
from authority.endpoints.target import Target
from protocol.answers import Failure
from protocol.errors import ChainmarkError

MAX_RESPONSE_BYTES = 64 << 20
MAX_REDIRECTS = 3
MAX_TIMEOUTS = 4
MAX_DROPS = 10
MAX_ABANDONED = 16
RESTART_SECONDS = 10
JSON = {"Content-Type": "application/json"}

_SECRET_NAME = re.compile("key|token|secret|sig|pass|auth|code", re.IGNORECASE)
_BUSY = {
    408: Failure.TIMEOUT,
    429: Failure.OVERLOADED,
    502: Failure.SERVER_ERROR,
    503: Failure.OVERLOADED,
    504: Failure.TIMEOUT,
}
_DENIED = {401: Failure.UNAUTHORISED, 403: Failure.UNAUTHORISED, 413: Failure.TOO_LARGE}


@dataclass(frozen=True, repr=False)
class Response:
    status: int
    headers: httpx.Headers
    body: bytes
    attempts: int
    seconds: float

    def replies(self, values: list[Any], version: str | None = None) -> list[Reply]:
        digest = hashlib.sha256(self.body).hexdigest()
        return [Reply(value, None, self.attempts, digest, self.seconds, version) for value in values]


def parse_url(location: str) -> httpx.URL:
    with suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL(location.strip())
        if url.scheme in ("http", "https") and url.host and 0 < (url.port or 80) < 65536:
            return url.copy_with(fragment=None)
    raise ChainmarkError(
        "The model's URL is not valid. Write it as http://HOST:PORT/PATH or https://HOST/PATH."
    )


class Client:
    def __init__(self, target: Target) -> None:
        self.url = parse_url(target.location)
        self.path = self.url.raw_path.decode().partition("?")[0]
        self._target = target
        self.credentials = _credentials(self.url, target.headers)
        self._dialler = Dialler(target.addresses)
        self._trust = _trust(target) if self.url.scheme == "https" or target.ca_file else None
        self._idle: list[httpcore.ConnectionPool] = []
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._deadline = time.monotonic() + (target.time_limit or math.inf)
        self._next_start = 0.0
        self._last_reply: float | None = None
        self._abandoned = 0
        self._given_up: Failure | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        for connection in self._idle:
            connection.close()

    @property
    def public_url(self) -> str:
        return str(self.url.copy_with(userinfo=b"", query=None))

    @property
    def secrets(self) -> list[str]:
        sent = [value.rpartition(" ")[2] for value in self.credentials.values()]
        query = self.url.params.multi_items()
        keys = [value for name, value in query if len(value) >= 8 or _SECRET_NAME.search(name)]
        return [*sent, self.url.password or self.url.username, *keys]

    @property
    def certificate_sha256(self) -> str | None:
        return self._dialler.certificate_sha256

    def at(self, path: str) -> httpx.URL:
        """Another path on the same server. The query goes along, because it may be the credential."""
        query = b"?" + self.url.query if self.url.query else b""
        return self.url.copy_with(raw_path=httpx.URL(path=path or self.path).raw_path + query)

    def document(self, path: str, body: bytes | None = None) -> Any:
        """Optional metadata: None where the server has none to give."""
        try:
            response = self.request(
                "GET" if body is None else "POST", self.at(path), body, JSON if body else {}
            )
            return json.loads(response.body)
        except EndpointError as error:
            if error.final:
                raise
        except (ValueError, RecursionError):
            pass
        return None

    def request(
        self, method: str, url: httpx.URL, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> Response:
        """A 2xx response, or EndpointError."""
        for _ in range(MAX_REDIRECTS + 1):
            if (url.scheme, url.netloc) != (self.url.scheme, self.url.netloc):
                break
            response = self._persist(method, url, body, headers or {})
            status = response.status
            if status < 300:
                return response
            if status not in (307, 308) and not (status < 400 and method == "GET"):
                failure = _DENIED.get(status, Failure.REFUSED if status < 500 else Failure.SERVER_ERROR)
                raise EndpointError(failure, status)
            try:
                url = url.join(response.headers["location"])
            except (KeyError, ValueError, httpx.InvalidURL):
                break
        raise EndpointError(Failure.REFUSED)

    def _persist(
        self, method: str, url: httpx.URL, body: bytes | None, headers: Mapping[str, str]
    ) -> Response:
        """Retries faults of transport and load, never an answer."""
        began, attempts, timeouts, drops = time.monotonic(), 0, 0, 0
        while True:
            self._await_turn()
            attempts += 1
            patience, pause = self._target.patience, 0.0
            try:
                response = self._exchange(method, url, body, headers, attempts)
                if response.status not in _BUSY:
                    self._last_reply = time.monotonic()
                    return response
                failure, pause = _BUSY[response.status], _retry_after(response.headers)
            except ForbiddenAddressError:
                raise self._give_up(Failure.FORBIDDEN_ADDRESS) from None
            except httpcore.TimeoutException:
                failure, timeouts = Failure.TIMEOUT, timeouts + 1
            except httpcore.ConnectError as error:
                if any(isinstance(cause, ssl.SSLCertVerificationError) for cause in error.args):
                    raise self._give_up(Failure.UNTRUSTED_CERTIFICATE) from None
                # A server that has never taken a request is not coming back from a restart.
                failure, patience = (
                    Failure.UNREACHABLE,
                    min(patience, RESTART_SECONDS if self._dialler.has_connected else 0.1),
                )
            except (httpcore.NetworkError, httpcore.ProtocolError):
                # Simple servers hang up on a request that they cannot parse, and may yet take another.
                if (drops := drops + 1) == MAX_DROPS:
                    raise self._abandon(Failure.UNREACHABLE, attempts, self._last_reply is None) from None
                self._closed.wait(0.005 * drops)
                continue
            now = time.monotonic()
            if timeouts == MAX_TIMEOUTS or now + pause - began > patience:
                # If nothing else was answered meanwhile, the endpoint is lost and not just this request.
                raise self._abandon(failure, attempts, (self._last_reply or -math.inf) < began)
            if pause:
                with self._lock:
                    self._next_start = max(self._next_start, now + pause)
            self._closed.wait(min(0.01 * 2 ** min(attempts, 9), patience / 8) * random.uniform(0.5, 1))

    def _await_turn(self) -> None:
        while True:
            with self._lock:
                now = time.monotonic()
                if self._closed.is_set() or max(now, self._next_start) > self._deadline:
                    self._given_up = self._given_up or Failure.OVER_BUDGET
                if self._given_up:
                    raise EndpointError(self._given_up, final=True)
                if (wait := self._next_start - now) <= 0:
                    self._next_start = now + 1 / (self._target.rate or math.inf)
                    return
            self._closed.wait(wait)

    def _exchange(
        self, method: str, url: httpx.URL, body: bytes | None, headers: Mapping[str, str], attempts: int
    ) -> Response:
        # No compression is accepted, so the cap on bytes is also a cap on what they expand to.
        fixed = {"Host": url.netloc.decode(), "User-Agent": "python-httpx", "Accept-Encoding": "identity"}
        began = time.monotonic()
        self._dialler.start_request(min(self._target.timeout, self._deadline - began))
        with (
            self._connection() as connection,
            connection.stream(
                method,
                httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path),
                headers=list({**fixed, **headers, **self.credentials}.items()),
                content=body,
            ) as response,
        ):
            received = bytearray()
            # An error's body stays unread, which also closes a connection that may be out of step.
            for part in response.iter_stream() if response.status < 300 else ():
                received += part
                if len(received) > MAX_RESPONSE_BYTES:
                    raise EndpointError(Failure.TOO_LARGE)
        seconds = time.monotonic() - began
        return Response(response.status, httpx.Headers(response.headers), bytes(received), attempts, seconds)

    @contextmanager
    def _connection(self) -> Iterator[httpcore.ConnectionPool]:
        """A pool of one, for one thread: a shared pool can close a connection that another has just taken."""
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = httpcore.ConnectionPool(self._trust, network_backend=self._dialler)
        try:
            yield connection
        finally:
            self._idle.append(connection)

    def _abandon(self, failure: Failure, attempts: int, silent: bool) -> EndpointError:
        with self._lock:
            self._abandoned += failure is not Failure.UNREACHABLE
            lost = silent or self._abandoned >= MAX_ABANDONED
        error = self._give_up(failure) if lost else EndpointError(failure)
        error.attempts = attempts
        return error

    def _give_up(self, failure: Failure) -> EndpointError:
        self._given_up = failure
        return EndpointError(failure, final=True)


def _credentials(url: httpx.URL, headers: Mapping[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not (re.fullmatch(r"[A-Za-z0-9_-]+", name) and re.fullmatch(r"[!-~]([ -~]*[!-~])?", value)):
            raise ChainmarkError("A credential must be one line of plain ASCII, under a plain header name.")
    basic = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
    return ({"Authorization": f"Basic {basic}"} if url.userinfo else {}) | dict(headers)


def _trust(target: Target) -> ssl.SSLContext:
    try:
        return (
            ssl.create_default_context(cafile=target.ca_file)
            if target.ca_file
            else httpx.create_ssl_context()
        )
    except OSError:
        raise ChainmarkError(f"Cannot read certificates from {target.ca_file}. Give a PEM file.") from None


def _retry_after(headers: httpx.Headers) -> float:
    value = headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        return float(value)
    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except (ValueError, OverflowError):
        return 0.0
