"""Whether a report's verdict follows from its own public counts. It needs no evidence."""

from dataclasses import replace
from fractions import Fraction
from typing import Protocol, runtime_checkable

from pydantic import Field

from protocol.assessment import Assessment
from protocol.claim import MAX_CLASSES
from protocol.errors import ChainmarkError, CheckError
from protocol.maths import binomial
from protocol.records import Record, canonical
from protocol.schemes import SCHEMES
from protocol.schemes.chain import LIMITS, Chain, Profile
from protocol.verdict import Finding, Standing, Verdict, log10

# Bounds are published rounded up to this step.
ROUNDING = 0.001


@runtime_checkable
class Recountable(Protocol):
    """A scheme that can tell whether a bound follows from the statistic published beside it."""

    def check_finding(self, finding: Finding) -> None: ...


class _ChainCounts(Record):
    profile: Profile
    classes: int = Field(ge=2, le=MAX_CLASSES)
    length: int = Field(ge=1, le=binomial.MAX_LENGTH)
    threshold: int
    matches: int = Field(ge=0)
    other_classes: int = Field(ge=0)


def recount(assessment: Assessment, standing: Standing) -> None:
    findings, controls = assessment.findings, assessment.controls
    schemes = [finding.scheme for finding in findings]
    _require(bool(schemes) and schemes == sorted(set(schemes)), "list of marks")
    for finding in findings:
        if finding.scheme not in SCHEMES:
            raise ChainmarkError(f"The report uses the scheme {finding.scheme[:40]!r}. Upgrade Chainmark.")
        _require(finding.failures <= finding.queries, "number of failures")
        if finding.scheme == Chain.name:
            _recount_chain(finding)
        else:
            _recount_weighed(finding, replace(standing, marks=len(findings)))
    _require(
        controls.agreed + controls.failures <= controls.queries < 2 * controls.needed
        and controls.passed == (controls.cause is None),
        "control check",
    )
    deciding = min(findings, key=lambda finding: finding.precedence)
    stands = controls.passed or deciding.verdict is Verdict.VERIFIED
    verdict = deciding.verdict if stands else Verdict.INCONCLUSIVE
    _require((assessment.scheme, assessment.verdict) == (deciding.scheme, verdict), "verdict")
    _require((assessment.cause is not None) == (verdict is Verdict.INCONCLUSIVE), "cause")


def _recount_chain(finding: Finding) -> None:
    try:
        counts = _ChainCounts.from_json(canonical(finding.statistic), "The chain's statistic")
    except ChainmarkError as error:
        raise CheckError(str(error)) from None
    length, matches, limit = counts.length, counts.matches, LIMITS[counts.profile]
    _require(matches + counts.other_classes + finding.failures <= length == finding.queries, "total")
    _require(counts.threshold == binomial.threshold(length, counts.classes, limit) <= length, "threshold")
    _require((finding.log10_limit, finding.allowance) == (log10(limit), 1), "limit")
    _require(
        finding.log10_bound == log10(binomial.tail(length, matches, Fraction(1, counts.classes))), "bound"
    )
    open_question = matches + finding.failures >= counts.threshold
    short = Verdict.INCONCLUSIVE if open_question else Verdict.NOT_VERIFIED
    _require(finding.verdict is (Verdict.VERIFIED if matches >= counts.threshold else short), "verdict")


def _recount_weighed(finding: Finding, standing: Standing) -> None:
    _require((finding.log10_limit, finding.allowance) == (log10(standing.limit), standing.allowance), "limit")
    # The exact bound lies between these two, and the verdict is the same for one of them.
    ends = [Fraction(10 ** (finding.log10_bound - step)) for step in (0, ROUNDING)]
    earned = {standing.weigh(bound, bound) for bound in ends}
    if finding.failures and Verdict.NOT_VERIFIED in earned:
        earned.add(Verdict.INCONCLUSIVE)
    _require(finding.verdict in earned, "verdict")
    if isinstance(scheme := SCHEMES[finding.scheme], Recountable):
        scheme.check_finding(finding)


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise CheckError(f"The report's {what} does not follow from its own counts.")
