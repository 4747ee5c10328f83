"""Sockets for the HTTP client: dialled only where the policy permits, and bound by a deadline."""

import hashlib
import socket
import ssl
import threading
import time
from typing import Any

import httpcore

from authority.endpoints.addresses import AddressPolicy

CONNECT_SECONDS = 10


class ForbiddenAddressError(Exception):
    pass


class Dialler(httpcore.SyncBackend):
    """Looks a name up once and dials the address that it checked, so DNS cannot change in between."""

    def __init__(self, policy: AddressPolicy | None) -> None:
        self._policy = policy
        self._request = threading.local()
        self.certificate_sha256: str | None = None
        self.has_connected = False

    def start_request(self, seconds: float) -> None:
        """A timeout for each read would let a server drip bytes for ever."""
        self._request.deadline = time.monotonic() + seconds

    def seconds_left(self) -> float:
        left: float = self._request.deadline - time.monotonic()
        if left <= 0:
            raise httpcore.ReadTimeout
        return left

    def connect_tcp(self, host: str, port: int, *_: Any, **__: Any) -> httpcore.NetworkStream:
        try:
            found = [str(entry[4][0]) for entry in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
        except (OSError, UnicodeError) as error:
            raise httpcore.ConnectError from error
        problem: Exception = ForbiddenAddressError()
        for address in found:
            if self._policy is None or self._policy.permits(address, host):
                try:
                    seconds = min(CONNECT_SECONDS, self.seconds_left())
                    return _Stream(super().connect_tcp(address, port, seconds), self)
                except (httpcore.ConnectError, httpcore.ConnectTimeout):
                    problem = httpcore.ConnectError()
        raise problem


class _Stream(httpcore.NetworkStream):
    def __init__(self, stream: httpcore.NetworkStream, dialler: Dialler) -> None:
        self._stream, self._dialler = stream, dialler

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return self._stream.read(max_bytes, self._dialler.seconds_left())

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._dialler.has_connected = True
        connection: socket.socket = self._stream.get_extra_info("socket")
        try:
            connection.settimeout(self._dialler.seconds_left())
            connection.sendall(buffer)
        except TimeoutError:
            raise httpcore.WriteTimeout from None
        except OSError:
            raise httpcore.WriteError from None

    def close(self) -> None:
        self._stream.close()

    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.NetworkStream:
        secured = self._stream.start_tls(ssl_context, server_hostname, self._dialler.seconds_left())
        certificate = secured.get_extra_info("socket").getpeercert(binary_form=True)
        self._dialler.certificate_sha256 = hashlib.sha256(certificate).hexdigest()
        return _Stream(secured, self._dialler)

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)
