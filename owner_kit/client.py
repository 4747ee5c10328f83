"""The owner's side of an authority's service."""

import base64
import ipaddress
import os
import re
import secrets
import ssl
import time
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import Any, TypeVar

import httpx
from pydantic import RootModel, ValidationError

from protocol.api import (
    API_HEADER,
    ClaimStatus,
    Identity,
    JobStatus,
    Readers,
    RegistrationRequest,
    VerificationRequest,
)
from protocol.claim import Claim
from protocol.errors import ChainmarkError
from protocol.records import Record, canonical
from protocol.verdict import Standing

TIMEOUT = httpx.Timeout(300, connect=10)
PATIENCE_SECONDS = 120
BUSY = (429, 502, 503, 504)

RecordT = TypeVar("RecordT", bound=Record)


class NotFoundError(ChainmarkError):
    pass


class AuthorityClient:
    """Every call is safe to repeat, so one that is cut short by a restart of the service is sent again.

    Give each thread its own: httpx's pool can close a connection that another thread is reading.
    """

    def __init__(self, url: str, token: str | None = None) -> None:
        base = _base_url(url)
        token = (token or os.environ.get("AUTHORITY_TOKEN", "")).strip()
        if token and not re.fullmatch(r"[!-~]+", token):
            raise ChainmarkError("AUTHORITY_TOKEN is not a token. Copy it again from `authority enrol`.")
        self.url, self.has_token, self._reached = str(base).rstrip("/"), bool(token), False
        self._http = httpx.Client(
            base_url=base,
            headers={"authorization": f"Bearer {token}"} if token else {},
            timeout=TIMEOUT,
            trust_env=base.scheme == "https",  # A proxy could read plain HTTP.
            # Loading the certificate store is slow, and plain HTTP has no use for it.
            verify=base.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        )

    def check(self) -> Identity:
        """Fail now if the authority cannot be reached, or would not take a claim from this token."""
        identity = self._record(Identity, "GET", "me")
        if identity.role != "owner":
            raise ChainmarkError(
                "AUTHORITY_TOKEN is an auditor's. Ask the authority to enrol you as an owner."
            )
        return identity

    def register(self, claim: Claim) -> ClaimStatus:
        """Log the claim's commitment. Nothing secret is sent."""
        return self._record(
            ClaimStatus, "PUT", _path(claim), RegistrationRequest(signature=claim.signature.hex())
        )

    def challenge(self, claim: Claim) -> Claim:
        """Register the claim, and return it under the one nonce that the authority logs for it."""
        self.register(claim)
        nonce = self._record(ClaimStatus, "POST", f"{_path(claim)}/challenge").nonce
        if nonce is None:
            raise ChainmarkError(f"{self.url} issued no nonce. Tell its operator.")
        return claim.challenged(bytes.fromhex(nonce))

    def standing(self, claim: Claim) -> Standing:
        """How the authority would judge this claim on one more suspect."""
        try:
            status = self._record(ClaimStatus, "GET", _path(claim))
        except NotFoundError:
            return Standing()
        if status.nonce is None or bytes.fromhex(status.nonce) != claim.nonce:
            return Standing()
        return Standing(status.challenges * (status.suspects + 1), Fraction(status.challenged_limit))

    def request(
        self, claim: Claim, suspect: str | bytes, headers: Mapping[str, str] | None = None
    ) -> JobStatus:
        """Ask for a verification of a URL or an ONNX model. This discloses the claim to the authority."""
        fields: dict[str, Any] = {"url": suspect} if isinstance(suspect, str) else {"model": _base64(suspect)}
        fields["headers"] = dict(headers or {})
        body = VerificationRequest.from_json(canonical({**fields, "claim": "", "model": None}), "The request")
        self.register(claim)
        body = body.model_copy(update={**fields, "claim": _base64(claim.to_bytes())})
        return self._record(JobStatus, "PUT", f"verifications/{secrets.token_hex(16)}", body)

    def status(self, job: str) -> JobStatus:
        return self._record(JobStatus, "GET", f"verifications/{_hex_id(job, 32, 'request')}")

    def jobs(self) -> list[JobStatus]:
        """This owner's newest requests, newest first."""
        try:
            return RootModel[list[JobStatus]].model_validate_json(self._send("GET", "verifications")).root
        except ValidationError:
            raise ChainmarkError(f"{self.url} does not answer as an authority. Check the URL.") from None

    def wait(self, job: str, seen: Callable[[JobStatus], None] = lambda status: None) -> JobStatus:
        pause = 0.05
        while (status := self.status(job)).state in ("queued", "running"):
            seen(status)
            time.sleep(pause := min(2.0, 1.2 * pause))
        return status

    def report(self, report: str) -> bytes:
        return self._send("GET", f"reports/{_hex_id(report, 64, 'report')}")

    def evidence(self, report: str) -> bytes:
        return self._send("GET", f"reports/{_hex_id(report, 64, 'report')}/evidence")

    def readers(self, report: str, auditors: Sequence[str] | None = None) -> tuple[str, ...]:
        """The auditors who may read a report's evidence. Giving `auditors` replaces them."""
        body = None if auditors is None else Readers(auditors=tuple(auditors))
        path = f"reports/{_hex_id(report, 64, 'report')}/readers"
        return self._record(Readers, "PUT" if body else "GET", path, body).auditors

    def _record(self, kind: type[RecordT], method: str, path: str, body: Record | None = None) -> RecordT:
        return kind.from_json(self._send(method, path, body), f"The answer from {self.url}")

    def _send(self, method: str, path: str, body: Record | None = None) -> bytes:
        content = body.model_dump_json().encode() if body else None
        waited, pause = 0.0, 0.1
        while True:
            try:
                response = self._http.request(
                    method, f"v1/{path}", content=content, headers={"content-type": "application/json"}
                )
                self._reached = True
                if response.status_code not in BUSY or waited > PATIENCE_SECONDS:
                    return self._content(response)
            except httpx.HTTPError as error:
                # A first call fails at once, since the URL is more likely wrong than the service restarting.
                if not self._reached or waited > PATIENCE_SECONDS:
                    raise ChainmarkError(
                        f"The authority at {self.url} could not be reached ({type(error).__name__}). "
                        "Check the URL and that it is running."
                    ) from None
            time.sleep(pause := min(3.0, 1.5 * pause))
            waited += pause

    def _content(self, response: httpx.Response) -> bytes:
        if API_HEADER not in response.headers:
            raise ChainmarkError(
                f"{self.url} answered with status {response.status_code}, not as an authority. Check the URL."
            )
        if response.is_success:
            return response.content
        if response.status_code == httpx.codes.UNAUTHORIZED:
            cause = "is not one that it knows, or was revoked" if self.has_token else "is not set"
            raise ChainmarkError(
                f"{self.url} needs a token, and AUTHORITY_TOKEN {cause}. Ask it to enrol you."
            )
        message = "".join(filter(str.isprintable, str(response.json()["error"])))[:500]
        raise (NotFoundError if response.status_code == httpx.codes.NOT_FOUND else ChainmarkError)(message)


def _base_url(url: str) -> httpx.URL:
    try:
        base = httpx.URL(url.strip())
    except httpx.InvalidURL:
        base = httpx.URL()
    if base.scheme not in ("http", "https") or not base.host or base.userinfo or base.query:
        raise ChainmarkError("The authority's URL should look like https://host, with no user or query.")
    if base.scheme == "http" and not _is_loopback(base.host):
        raise ChainmarkError(
            "Plain HTTP would expose your token and claim. Use the authority's https:// URL."
        )
    return base


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _path(claim: Claim) -> str:
    return f"claims/{claim.terms.owner_key}/{claim.commitment.hex()}"


def _hex_id(text: str, length: int, what: str) -> str:
    if not re.fullmatch(f"[0-9a-f]{{{length}}}", text := text.strip().lower()):
        raise ChainmarkError(f"A {what} id is {length} hexadecimal digits. `owner-kit status` lists yours.")
    return text


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
