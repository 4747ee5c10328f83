"""A ruling on two claims to one suspect, and the rule that settles it from reports alone."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any, ClassVar, Literal

from pydantic import Field

from protocol.errors import CheckError
from protocol.log.entries import Entry, Logged, ReportEntry, RulingEntry
from protocol.records import Record
from protocol.reports.document import Predicate, Subject
from protocol.reports.report import Report, suspect_subject
from protocol.verdict import Verdict

# An exhibit with a bound below this for the rival's mark still bears it, though too worn to verify.
# It is near 2^-64, so a rival cannot redraw claims until an honest exhibit seems to.
LOG10_TRACE = -19

Party = Literal[0, 1]


class Ground(StrEnum):
    ONLY_MARK = "only-mark-on-suspect"
    SOLE_EXHIBIT = "model-with-one-mark"
    LOG_ORDER = "earlier-in-log"
    NO_MARK = "neither-mark-on-suspect"
    INCONCLUSIVE = "inconclusive"
    NO_ORDER = "neither-in-log"


class Exhibit(StrEnum):
    """What a party's own model shows."""

    ABSENT = "absent"
    SOLE = "bears-own-mark-only"
    SHARED = "bears-rival-mark"
    UNMARKED = "lacks-own-mark"
    UNCLEAR = "unclear"


class Hearing(Record):
    """One report, whole, with the log entry that it was issued under."""

    report: Report
    logged: Logged[ReportEntry]


# The first claim's report on one model, then the second claim's.
Pair = tuple[Hearing, Hearing]


class Outcome(Record):
    winner: Party | None
    ground: Ground
    exhibits: tuple[Exhibit, Exhibit]


class Ruling(Predicate):
    TYPE: ClassVar[str] = "urn:chainmark:ruling:v1"

    suspect: Pair
    exhibits: tuple[Pair | None, Pair | None] = Field(description="The model that each party handed in")
    outcome: Outcome

    def hearings(self) -> list[Hearing]:
        return [hearing for pair in (self.suspect, *self.exhibits) if pair for hearing in pair]

    def subjects(self) -> tuple[Subject, ...]:
        first, second = (hearing.report.subjects() for hearing in self.suspect)
        return *first, second[1]

    def cited(self) -> list[tuple[int, Entry]]:
        entries: dict[tuple[int, bytes], Entry] = {}
        for hearing in self.hearings():
            for index, entry in [*hearing.report.cited(), (hearing.logged.index, hearing.logged.entry)]:
                entries[index, entry.canonical()] = entry
        return [(index, entries[index, leaf]) for index, leaf in sorted(entries)]

    def entry(self, payload_sha256: str, seal_sha256: str) -> RulingEntry:
        return RulingEntry(time=self.issuer.time, payload_sha256=payload_sha256, seal_sha256=seal_sha256)

    def summary(self) -> dict[str, Any]:
        parties = [hearing.report.summary() for hearing in self.suspect]
        return {**self.outcome.model_dump(mode="json"), "parties": parties}


def settle(suspect: Pair, exhibits: Sequence[Pair | None]) -> Outcome:
    """By the marks on the suspect, then by a model that bears one mark only, then by order in the log."""
    reports = [hearing.report for hearing in suspect]
    _check_same_case(reports, [pair for pair in (suspect, *exhibits) if pair])
    shown = _exhibit(exhibits[0], 0), _exhibit(exhibits[1], 1)

    def outcome(ground: Ground, winner: int | None = None) -> Outcome:
        return Outcome.model_validate({"winner": winner, "ground": ground, "exhibits": shown})

    verdicts = [report.assessment.verdict for report in reports]
    if Verdict.INCONCLUSIVE in verdicts:
        return outcome(Ground.INCONCLUSIVE)
    if Verdict.VERIFIED not in verdicts:
        return outcome(Ground.NO_MARK)
    # A thief can wear the first mark down to just under its threshold and then add a whole one.
    present = [_bears(report) for report in reports]
    if not all(present):
        return outcome(Ground.ONLY_MARK, present.index(True))
    # An unclear exhibit may be the rival's doing, by controls that only the rival's own model passes.
    if shown.count(Exhibit.SOLE) == 1 and Exhibit.UNCLEAR not in shown:
        ground, winner = Ground.SOLE_EXHIBIT, shown.index(Exhibit.SOLE)
    elif places := [(r.registered.registration.index, i) for i, r in enumerate(reports) if r.registered]:
        ground, winner = Ground.LOG_ORDER, min(places)[1]
    else:
        return outcome(Ground.NO_ORDER)
    # A trace is enough to stop the rival from winning, but nobody wins without a verified mark.
    return outcome(ground, winner) if verdicts[winner] is Verdict.VERIFIED else outcome(Ground.INCONCLUSIVE)


def _bears(report: Report) -> bool:
    return any(
        finding.verdict in (Verdict.VERIFIED, Verdict.INDICATED) or finding.log10_bound <= LOG10_TRACE
        for finding in report.assessment.findings
    )


def _exhibit(pair: Pair | None, party: Party) -> Exhibit:
    if pair is None:
        return Exhibit.ABSENT
    own, rival = pair[party].report, pair[1 - party].report
    if own.assessment.verdict is not Verdict.VERIFIED:
        return Exhibit.UNMARKED
    if _bears(rival):
        return Exhibit.SHARED
    return Exhibit.SOLE if rival.assessment.verdict is Verdict.NOT_VERIFIED else Exhibit.UNCLEAR


def _check_same_case(reports: Sequence[Report], pairs: Sequence[Pair]) -> None:
    claims = [report.claim for report in reports]
    if claims[0].commitment == claims[1].commitment:
        raise CheckError("A dispute needs two different claims.")
    for first, second in pairs:
        if [first.report.claim, second.report.claim] != claims:
            raise CheckError("The ruling's reports are not all about the same two claims.")
        if suspect_subject(first.report.suspect).digest != suspect_subject(second.report.suspect).digest:
            raise CheckError("The ruling compares the two claims on different models.")
