"""Services that an operator or an auditor names: a timestamp authority, and an authority's API."""

from collections.abc import Iterator, Sequence
from typing import Any

import httpx
import stamina

from authority.errors import BusyError
from authority.files import parse_trust
from protocol.errors import ChainmarkError, CheckError
from protocol.log.checkpoint import Checkpoint
from protocol.reports import dsse
from protocol.reports.document import MAX_DOCUMENT_BYTES
from protocol.reports.timestamp import request_for, verified_time
from protocol.reports.trust import Trust

TIMEOUT_SECONDS = 20


def public_url(url: str) -> str:
    """Without user, password or query, any of which may be a credential."""
    try:
        return str(httpx.URL(url).copy_with(userinfo=b"", query=None, fragment=None))
    except httpx.InvalidURL:
        raise ChainmarkError("That URL is not valid. It should look like https://host/path.") from None


def timestamp(url: str, message: bytes, roots: Sequence[str]) -> bytes:
    headers = {"content-type": "application/timestamp-query"}
    with httpx.Client(timeout=TIMEOUT_SECONDS) as client:
        response = _fetch(client, "POST", url, content=request_for(message), headers=headers)
    try:
        verified_time(response, message, roots)
    except CheckError as error:
        raise ChainmarkError(f"{error} Check the timestamp authority and its root certificate.") from None
    return response


class RemoteAuthority:
    """The public side of a service. Nothing that it says is believed until it is checked."""

    def __init__(self, url: str) -> None:
        self._url, self._client = url.strip().rstrip("/"), httpx.Client(timeout=TIMEOUT_SECONDS)

    def trust(self) -> Trust:
        return parse_trust(self._get("/trust.json"), "The service's trust file")

    def checkpoint(self) -> str:
        Checkpoint.parse(note := self._get("/v1/log/checkpoint").decode(errors="replace"))
        return note

    def leaves(self, size: int) -> Iterator[bytes]:
        start = 0
        while start < size and (page := self._get("/v1/log/entries", start=start).splitlines()):
            yield from page[: size - start]
            start += len(page)

    def consistency(self, old_size: int, size: int) -> list[bytes]:
        lines = self._get("/v1/log/consistency", old=old_size, new=size).decode(errors="replace").split()
        return [dsse.from_base64(line) for line in lines]

    def document(self, document_id: str) -> bytes:
        return self._get(f"/v1/reports/{document_id}")

    def _get(self, path: str, **query: int) -> bytes:
        return _fetch(self._client, "GET", self._url + path, params=query)


@stamina.retry(on=BusyError, attempts=8, wait_initial=0.5)
def _fetch(client: httpx.Client, method: str, url: str, **options: Any) -> bytes:
    shown, body = public_url(url), bytearray()
    try:
        with client.stream(method, url, **options) as response:
            if response.status_code == httpx.codes.TOO_MANY_REQUESTS:
                raise BusyError(f"{shown} is limiting requests. Try again later.")
            if response.status_code != httpx.codes.OK:
                raise ChainmarkError(f"{shown} answered with status {response.status_code}. Check the URL.")
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > MAX_DOCUMENT_BYTES:
                    raise ChainmarkError(
                        f"{shown} sent more than the limit of {MAX_DOCUMENT_BYTES >> 20} MiB."
                    )
    except httpx.HTTPError as error:
        raise ChainmarkError(
            f"{shown} could not be reached ({type(error).__name__}). Check the URL."
        ) from None
    return bytes(body)
