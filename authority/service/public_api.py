"""The routes that need no token. Everything here is signed, so it can be checked and need not be trusted."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import PlainTextResponse

from authority.records import PublicRecords
from authority.service.context import MAX_INDEX, Digest, Here
from authority.store.log import PAGE, Log
from protocol.reports.dsse import to_base64
from protocol.reports.trust import Trust

router = APIRouter(tags=["Public"])

Size = Annotated[int, Query(ge=0, le=MAX_INDEX)]


@router.get("/trust.json")
def trust_file(service: Here) -> Trust:
    """The authority's keys and limit. Get your first copy by another channel."""
    with service.office.reading() as session:
        return service.office.trust(session)


@router.get("/v1/log/checkpoint", response_class=PlainTextResponse)
def checkpoint(service: Here) -> str:
    """The latest signed checkpoint, as a C2SP note."""
    with service.office.reading() as session:
        return str(Log(session).checkpoint)


@router.get("/v1/log/entries", response_class=PlainTextResponse)
def entries(service: Here, start: Size = 0) -> bytes:
    """Up to 1,000 entries from `start`, one to a line, byte for byte as they are hashed."""
    with service.office.reading() as session:
        return b"".join(leaf + b"\n" for leaf in Log(session).leaves(start, start + PAGE))


@router.get("/v1/log/inclusion", response_class=PlainTextResponse)
def inclusion(service: Here, index: Size) -> str:
    """A C2SP proof that the entry at `index` is under the latest checkpoint."""
    with service.office.reading() as session:
        return str(PublicRecords(service.office, session).inclusion(index))


@router.get("/v1/log/consistency", response_class=PlainTextResponse)
def consistency(service: Here, old: Size, new: Size) -> str:
    """The RFC 6962 proof that the log at size `new` extends the log at size `old`, one hash to a line."""
    with service.office.reading() as session:
        proof = PublicRecords(service.office, session).consistency(old, new)
    return "".join(f"{to_base64(digest)}\n" for digest in proof)


@router.get("/v1/reports/{report}")
def report_file(service: Here, report: Digest) -> Response:
    """A signed report or ruling, with log proofs that hold under the current trust file."""
    with service.office.reading() as session:
        return Response(
            PublicRecords(service.office, session).document(report), media_type="application/json"
        )
