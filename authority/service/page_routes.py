"""The pages. They are public, and show only what the log and the signed reports hold."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request
from fastapi.responses import HTMLResponse
from sqlmodel import col, select

from authority import pages, registry
from authority.errors import MissingError
from authority.records import PublicRecords
from authority.service.context import MAX_INDEX, Digest, Here
from authority.store.tables import Issued, Registration
from protocol.log.entries import ReportEntry, parse_entry
from protocol.reports.audit import audit_document, read_document

ROWS = 50

router = APIRouter(tags=["Pages"], default_response_class=HTMLResponse)


@router.get("/")
def log_page(service: Here, before: Annotated[int, Query(ge=1, le=MAX_INDEX)] = MAX_INDEX) -> str:
    """The log, newest first."""
    with service.office.reading() as session:
        records = PublicRecords(service.office, session)
        end = min(before, records.log.size)
        start = max(0, end - ROWS)
        rows = list(enumerate(map(parse_entry, records.log.leaves(start, end)), start))
        return pages.render(
            "log.html", root=records.trust().root, log=records.log, rows=rows[::-1], start=start, end=end
        )


@router.get("/claims/{index}")
def claim_page(service: Here, index: Annotated[int, Path(ge=0, le=MAX_INDEX)]) -> str:
    """A claim, by the place of its registration in the log."""
    with service.office.reading() as session:
        if (row := session.get(Registration, index)) is None:
            raise MissingError("That log entry is not a registration.")
        query = select(Issued.entry).filter_by(registration=index).order_by(col(Issued.entry).desc())
        newest, records = session.exec(query.limit(ROWS + 1)).all(), PublicRecords(service.office, session)
        return pages.render(
            "claim.html",
            root=records.trust().root,
            registered=registry.registered(session, row),
            challenge=registry.challenge_of(session, row),
            chances=registry.chances(session, row),
            reports=[records.log.logged(entry, ReportEntry) for entry in newest[:ROWS]],
            has_more=len(newest) > ROWS,
        )


@router.get("/reports/{report}")
def report_page(service: Here, report: Digest) -> str:
    """A report or a ruling, for a reader who is no statistician."""
    with service.office.reading() as session:
        records = PublicRecords(service.office, session)
        document, trust = read_document(records.document(report)), records.trust()
    return pages.document_page(audit_document(document, trust), trust, served=True)


@router.get("/docs")
def api_page(service: Here, request: Request) -> str:
    """This API, from its OpenAPI description."""
    with service.office.reading() as session:
        return pages.render("api.html", root=service.office.trust(session).root, api=request.app.openapi())
