"""Hearing two claims to one suspect. Every test is an ordinary report, signed and logged."""

from collections.abc import Callable, Sequence
from typing import Any

from authority.endpoints.target import Target
from authority.issuing import issue
from authority.office import Office
from authority.verification import Verification, verify
from authority.wording import PARTIES
from protocol.claim import Claim
from protocol.errors import ChainmarkError
from protocol.log.checkpoint import InclusionProof
from protocol.log.entries import Logged, ReportEntry
from protocol.reports.document import Document
from protocol.reports.ruling import Hearing, Pair, Ruling, settle
from protocol.schemes import open_marks


def hear(
    office: Office,
    claims: Sequence[Claim],
    suspect: Target,
    exhibits: Sequence[Target | None],
    supplied_by: str,
    keep: Callable[[Verification], None],
    **examining: Any,
) -> Document:
    """Test both claims on the suspect and on each party's exhibit. `keep` is given each verification."""
    if claims[0].commitment == claims[1].commitment:
        raise ChainmarkError("Both files hold the same claim. Give each party's own.")
    for claim in claims:
        open_marks(claim)

    def both_on(target: Target, supplier: str) -> Pair:
        hearings = []
        for claim in claims:
            keep(done := verify(office, claim, target, supplier, **examining))
            hearings.append(_hearing(done))
        return hearings[0], hearings[1]

    # Exhibits first, so that a bad file stops the hearing before the suspect sees a trigger.
    first, second = (
        both_on(exhibit, f"the {party} claimant, as an exhibit") if exhibit else None
        for party, exhibit in zip(PARTIES, exhibits, strict=True)
    )
    on_suspect = both_on(suspect, supplied_by)
    outcome = settle(on_suspect, (first, second))
    return issue(
        office,
        lambda issuer: Ruling(issuer=issuer, suspect=on_suspect, exhibits=(first, second), outcome=outcome),
    )


def _hearing(done: Verification) -> Hearing:
    entry = done.report.entry(done.document.id, done.document.seal_sha256)
    index = InclusionProof.parse(done.document.log[0]).index
    return Hearing(report=done.report, logged=Logged[ReportEntry](index=index, entry=entry))
