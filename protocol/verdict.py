"""The verdict rule: which bound on a false claim earns which verdict."""

from dataclasses import dataclass
from decimal import ROUND_CEILING, Context, Decimal
from enum import StrEnum
from fractions import Fraction

from pydantic import Field

from protocol.records import Record

PAPER_LIMIT = Fraction(1, 10**32)
UNCHALLENGED_LIMIT = Fraction(1, 2**128)
CHALLENGED_LIMIT = Fraction(1, 10**9)
INDICATION = Fraction(1, 10**3)

_EXACT = Context(prec=40)


class Verdict(StrEnum):
    """In the order in which one mark's verdict outranks another's."""

    VERIFIED = "verified"
    INDICATED = "indicated"
    INCONCLUSIVE = "inconclusive"
    NOT_VERIFIED = "not-verified"

    @property
    def exit_code(self) -> int:
        return {"verified": 0, "not-verified": 1, "inconclusive": 3, "indicated": 4}[self.value]


class Finding(Record):
    """One mark's result. Public, so `statistic` holds nothing that reveals a trigger, probe or code."""

    scheme: str
    verdict: Verdict
    log10_bound: float = Field(le=0, description="For one draw, before `allowance`")
    log10_limit: float = Field(le=0)
    allowance: int = Field(ge=1, description="What the bound is multiplied by before it meets the limit")
    queries: int = Field(ge=1)
    failures: int = Field(ge=0)
    statistic: dict[str, int | float | str]

    @property
    def precedence(self) -> tuple[int, float]:
        """Of several findings, the one with the least decides."""
        return list(Verdict).index(self.verdict), self.log10_bound


@dataclass(frozen=True)
class Standing:
    """How many chances the claimant has had.

    `draws` is None unless the judging authority itself logged this claim's challenge: a nonce from
    anywhere else is only one more thing that the claimant chose.
    """

    draws: int | None = None
    challenged_limit: Fraction = CHALLENGED_LIMIT
    marks: int = 1

    @property
    def limit(self) -> Fraction:
        return UNCHALLENGED_LIMIT if self.draws is None else self.challenged_limit

    @property
    def allowance(self) -> int:
        return (self.draws or 1) * self.marks

    def weigh(self, bound: Fraction, best_case: Fraction) -> Verdict:
        """`bound` counts failed probes at their worst, `best_case` at their best."""
        earned = self._earned(bound)
        if earned is Verdict.NOT_VERIFIED and self._earned(best_case) is not Verdict.NOT_VERIFIED:
            return Verdict.INCONCLUSIVE
        return earned

    def _earned(self, bound: Fraction) -> Verdict:
        if bound * self.allowance <= self.limit:
            return Verdict.VERIFIED
        if self.draws is not None and bound <= INDICATION:
            return Verdict.INDICATED
        return Verdict.NOT_VERIFIED


def log10(bound: Fraction) -> float:
    """Rounded up to 3 places in decimal arithmetic: it never flatters, and is equal on every machine."""
    exact = _EXACT.log10(_EXACT.divide(Decimal(bound.numerator), Decimal(bound.denominator)))
    return float(exact.quantize(Decimal("0.001"), ROUND_CEILING)) + 0.0
