"""The report: one claim, one suspect, one verdict. Public, so it holds no trigger, key or answer."""

import hashlib
import hmac
from collections.abc import Mapping
from fractions import Fraction
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field

from protocol.assessment import Assessment
from protocol.claim import Claim, Task
from protocol.container import describe
from protocol.log.entries import (
    ChallengeEntry,
    DrawEntry,
    Draws,
    Entry,
    Logged,
    RegistrationEntry,
    ReportEntry,
)
from protocol.records import Hex32, Record, canonical
from protocol.reports.document import Predicate, Subject
from protocol.reports.suspect import Suspect
from protocol.reports.trust import Name
from protocol.verdict import Standing

if TYPE_CHECKING:
    from protocol.schemes.base import Readings


class ClaimSummary(Record):
    commitment: Hex32
    owner_key: Hex32
    nonce: Hex32 | None
    task: Task
    shape: tuple[int, int, int]

    @classmethod
    def of(cls, claim: Claim) -> "ClaimSummary":
        return cls(
            commitment=claim.commitment.hex(),
            owner_key=claim.terms.owner_key,
            nonce=None if claim.nonce is None else claim.nonce.hex(),
            task=claim.terms.task,
            shape=claim.terms.shape,
        )


class Registered(Record):
    owner_name: Name
    registration: Logged[RegistrationEntry]


class Challenged(Record):
    challenge: Logged[ChallengeEntry]
    draw: DrawEntry
    draws: Draws


class Report(Predicate):
    TYPE: ClassVar[str] = "urn:chainmark:report:v1"

    claim: ClaimSummary
    registered: Registered | None = Field(description="Null when the claim has no time in the log")
    challenged: Challenged | None = Field(description="Null unless this log issued the claim's nonce")
    suspect: Suspect
    supplied_by: Name = Field(description="Who gave the authority the URL or file")
    evidence_sha256: Hex32
    assessment: Assessment

    def standing(self, challenged_limit: Fraction) -> Standing:
        return standing_of(self.challenged, challenged_limit)

    def subjects(self) -> tuple[Subject, ...]:
        return suspect_subject(self.suspect), Subject(name="claim", digest={"sha256": self.claim.commitment})

    def cited(self) -> list[tuple[int, Entry]]:
        entries: list[tuple[int, Entry]] = []
        if self.registered:
            entries.append((self.registered.registration.index, self.registered.registration.entry))
        if self.challenged:
            entries.append((self.challenged.challenge.index, self.challenged.challenge.entry))
            entries.append((self.challenged.draws.entry, self.challenged.draw))
        return entries

    def entry(self, payload_sha256: str, seal_sha256: str) -> ReportEntry:
        return ReportEntry(
            time=self.issuer.time,
            payload_sha256=payload_sha256,
            seal_sha256=seal_sha256,
            commitment=self.claim.commitment,
            verdict=self.assessment.verdict,
            draws=self.challenged.draws if self.challenged else None,
        )

    def summary(self) -> dict[str, Any]:
        """The flat form that `--json` prints."""
        context = self.model_dump(mode="json", include={"claim", "registered", "suspect", "supplied_by"})
        draws = self.challenged.draws.total if self.challenged else None
        return {**self.assessment.summary(), **context, "draws": draws}


def standing_of(challenged: Challenged | None, challenged_limit: Fraction) -> Standing:
    return Standing(challenged.draws.total if challenged else None, challenged_limit)


def suspect_subject(suspect: Suspect) -> Subject:
    """A file by its own digest, an endpoint by the digest of its URL."""
    digest = suspect.file_sha256 or hashlib.sha256(suspect.location.encode()).hexdigest()
    return Subject(name=suspect.location, digest={"sha256": digest})


def trial_id(claim: Claim, suspect: Suspect, readings: Mapping[str, "Readings"]) -> str:
    """Names one draw. The readings are in it because the model behind a URL can change between runs."""
    trial = {
        "suspect": suspect_subject(suspect).digest,
        **suspect.model_dump(mode="json", include={"recipe", "labels"}),
        "readings": {name: describe(values) for name, values in readings.items()},
    }
    return hmac.digest(claim.key("trial id"), canonical(trial), "sha256").hex()
