"""One verification, from an opened claim to a logged report. The command line and the workers share it."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sqlmodel import Session

from authority import registry
from authority.endpoints.target import Target
from authority.examination import examine
from authority.issuing import issue
from authority.office import Ledger, Office
from authority.sandbox import run_onnx
from authority.store.tables import Draw, Issued
from protocol.assessment import assess, detect
from protocol.claim import Claim
from protocol.evidence import Evidence
from protocol.reports.audit import read_predicate
from protocol.reports.document import Document, Issuer
from protocol.reports.report import ClaimSummary, Report, standing_of, trial_id
from protocol.schemes import open_marks
from protocol.verdict import Standing

# Other runs may add to the draws while this one queries, so it stops early only with room to spare.
HEADROOM = 100


@dataclass(frozen=True, repr=False)
class Verification:
    document: Document
    report: Report
    evidence: bytes


def verify(
    office: Office,
    claim: Claim,
    target: Target,
    supplied_by: str,
    *,
    job: str | None = None,
    also: Callable[[Session], None] = lambda session: None,
    **examining: Any,
) -> Verification:
    """`also` writes in the transaction that logs the report. `examining` goes to `examine`."""
    marks, summary = open_marks(claim), ClaimSummary.of(claim)
    with office.reading() as session:
        row = registry.find(session, summary.commitment, summary.owner_key)
        registered = registry.registered(session, row) if row else None
        root = office.trust(session).root
    opened = registry.open_draw(office, row, claim) if row else None

    draws = None
    if row and opened:
        with office.reading() as session:
            draws = HEADROOM * math.prod(registry.chances(session, row))
    examination = examine(claim, marks, target, standing=Standing(draws, root.limit), **examining)
    readings = detect(claim, marks, examination.transcript, run_onnx)
    evidence = Evidence(claim, examination.transcript, readings).to_bytes()

    challenged = None
    if opened:
        with office.reading() as session:
            challenged = registry.count_draw(session, opened, trial_id(claim, examination.suspect, readings))
    assessment = assess(claim, marks, examination.transcript, readings, standing_of(challenged, root.limit))
    evidence_sha256 = hashlib.sha256(evidence).hexdigest()

    def draft(issuer: Issuer) -> Report:
        return Report(
            issuer=issuer,
            claim=summary,
            registered=registered,
            challenged=challenged,
            suspect=examination.suspect,
            supplied_by=supplied_by,
            evidence_sha256=evidence_sha256,
            assessment=assessment,
        )

    def record(ledger: Ledger, issued: Issued) -> None:
        office.keep_evidence(ledger.session, issued.id, evidence)
        if challenged:
            draw = ledger.session.get_one(Draw, challenged.draws.entry)
            draw.trial, draw.report = challenged.draws.trial, issued.entry
        also(ledger.session)

    document = issue(office, draft, registration=row.entry if row else None, job=job, also=record)
    report = read_predicate(document)
    assert isinstance(report, Report)
    return Verification(document, report, evidence)
