"""Reports and rulings in plain sentences, for the terminal and the pages alike."""

import math
from datetime import datetime

from protocol.reports.audit import Audited
from protocol.reports.report import Report
from protocol.reports.ruling import Exhibit, Ground, Ruling
from protocol.reports.trust import Trust
from protocol.verdict import Finding, Verdict

PARTIES = ("first", "second")

_VERDICTS = {
    Verdict.VERIFIED: "The suspect's answers carry this claim's mark.",
    Verdict.INDICATED: "The suspect's answers point to this claim's mark, but too weakly to verify it.",
    Verdict.INCONCLUSIVE: "The test could not decide whether the suspect carries this claim's mark.",
    Verdict.NOT_VERIFIED: "The suspect answered soundly, and its answers do not establish this claim's mark.",
}
_GROUNDS = {
    Ground.ONLY_MARK: "only its mark is on the suspect",
    Ground.SOLE_EXHIBIT: "the suspect bears both marks, and only this owner showed a model with one alone",
    Ground.LOG_ORDER: "the suspect bears both marks, no exhibit settles it, and it entered the log first",
    Ground.NO_MARK: "neither mark was verified on the suspect",
    Ground.INCONCLUSIVE: "the tests on the suspect are too weak or incomplete to rule on",
    Ground.NO_ORDER: "the suspect bears both marks, no exhibit settles it, and neither claim is in the log",
}
EXHIBITS = {
    Exhibit.ABSENT: "None was handed in.",
    Exhibit.SOLE: "It bears this claim's mark and not the rival's.",
    Exhibit.SHARED: "It bears the rival's mark too.",
    Exhibit.UNMARKED: "This claim's mark was not verified on it.",
    Exhibit.UNCLEAR: "It bears this claim's mark, but the test for the rival's was inconclusive.",
}


def verdict_sentence(report: Report) -> str:
    return " ".join(filter(None, (_VERDICTS[report.assessment.verdict], report.assessment.cause)))


def finding_sentence(finding: Finding) -> str:
    counts = finding.statistic
    if {"matches", "length", "threshold"} <= counts.keys():
        seen = "{matches} of {length} triggers matched, and {threshold} are needed".format_map(counts)
    else:
        seen = f"{finding.queries - finding.failures} of {finding.queries} test images were answered"
        if "looks" in counts and finding.failures:
            seen += ", and the rest failed or were not needed"
    allowing = f", after multiplying by {finding.allowance:,} for the chances taken" * (finding.allowance > 1)
    return (
        f"{seen}. An unmarked model does as well with probability at most "
        f"{probability(finding.log10_bound)}; the limit is {probability(finding.log10_limit)}{allowing}."
    )


def standing_sentence(report: Report) -> str:
    if report.registered is None:
        return "The claim has no time in the log, so this report says nothing of who came first."
    registration = report.registered.registration
    logged = f"{report.registered.owner_name} registered the claim on {moment(registration.entry.time)}"
    if report.challenged is None:
        return f"{logged}, as log entry {registration.index}."
    draws = report.challenged.draws
    return (
        f"{logged}, as log entry {registration.index}, before its challenge. Draws: {draws.total:,} "
        f"(challenges to this owner: {draws.challenges:,}; suspects tried: {draws.suspects:,})."
    )


def ruling_sentence(ruling: Ruling) -> str:
    winner, ground = ruling.outcome.winner, _GROUNDS[ruling.outcome.ground]
    if winner is None:
        return f"Neither claim prevails: {ground}."
    registered = ruling.suspect[winner].report.registered
    whose = f", registered by {registered.owner_name}," if registered else ""
    return f"The {PARTIES[winner]} claim{whose} prevails: {ground}."


def report_lines(report: Report) -> list[str]:
    return [
        f"{report.assessment.verdict}: {verdict_sentence(report)}",
        *(f"  {finding.scheme}: {finding_sentence(finding)}" for finding in report.assessment.findings),
        f"  Suspect: {report.suspect.location}, supplied by {report.supplied_by}.",
        f"  {standing_sentence(report)}",
    ]


def ruling_lines(ruling: Ruling) -> list[str]:
    lines = [ruling_sentence(ruling)]
    for party, hearing, exhibit in zip(PARTIES, ruling.suspect, ruling.outcome.exhibits, strict=True):
        lines += [
            f"  The {party} claim is {hearing.report.assessment.verdict} on the suspect.",
            f"    {standing_sentence(hearing.report)}",
            f"    Exhibit: {EXHIBITS[exhibit]}",
        ]
    return lines


def audit_lines(audited: Audited, trust: Trust, *, with_evidence: bool) -> list[str]:
    predicate = audited.predicate
    stamped = (
        f"A timestamp dates it {moment(audited.timestamp)}." if audited.timestamp else "It has no timestamp."
    )
    depth = (
        "the signature, the log proofs, and the verdict worked out again from every answer in the evidence."
        if with_evidence
        else "the signature, the log proofs, and the verdict against the public counts. "
        "The counts themselves are the authority's word: --evidence checks them."
    )
    return [
        f"The {'report' if isinstance(predicate, Report) else 'ruling'} holds.",
        f"  Checked: {depth}",
        f"  Signed by {predicate.issuer.name} and logged as entry {audited.index}. {stamped}",
        f"  Trust file: version {trust.root.version} of {moment(trust.root.issued)}. "
        "A later revocation would not show.",
        *(report_lines(predicate) if isinstance(predicate, Report) else ruling_lines(predicate)),
    ]


def probability(log10: float) -> str:
    """Two figures, rounded up, and never through a float that could underflow."""
    exponent = math.floor(log10)
    tenths = math.ceil(10 ** (log10 - exponent + 1) - 1e-9)
    tenths, exponent = (10, exponent + 1) if tenths == 100 else (tenths, exponent)
    return f"{tenths / 10 * 10**exponent:.2g}" if exponent >= -3 else f"{tenths / 10:g}e{exponent}"


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d at %H:%M:%S %Z}"
