"""The spread statistic: do a suspect's readings lean the way that the claim's secret signs do?

Each probe gives one bounded integer reading for each carrier. A carrier's readings are summed and squashed
to a weight w. With signs b drawn after everything else was fixed, the bound is the exact chance that
fresh signs s reach Σ w·s ≥ Σ w·b. It holds for any model and any detector that were chosen without b.

That chance equals P(Σ_{j in S} w_j·b_j ≤ 0) over uniformly random subsets S, so it can only fall when some
w_j·b_j rises. Setting every reading of a failed probe to its limit, against the sign, is therefore the worst
that any answer could have done: nobody gains by dropping probes, even knowing b.
"""

import hashlib
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from protocol.errors import CheckError
from protocol.verdict import Finding, Standing, log10

MAX_CARRIERS = 1024
MAX_READING = 1000
MAX_WEIGHT = 16
# Fills the row of a probe that got no usable answer. No tolerance can bridge the gap to a real reading.
FAILED = -(1 << 32)


def keyed_signs(key: bytes, count: int) -> NDArray[np.int64]:
    """+1 for each set bit of SHAKE-256(key) and -1 for each clear one, most significant bit first."""
    stream = np.frombuffer(hashlib.shake_256(key).digest((count + 7) // 8), np.uint8)
    return 2 * np.unpackbits(stream)[:count].astype(np.int64) - 1


def quantise(values: NDArray[Any]) -> NDArray[np.int64]:
    """Readings from a detector's finite output, in which ±1 is the most that one probe may say."""
    readings: NDArray[np.int64] = np.rint(np.clip(values, -1, 1) * MAX_READING).astype(np.int64)
    return readings


def squash(totals: NDArray[np.int64], saturation: int) -> NDArray[np.int64]:
    """Odd and never decreasing, reaching MAX_WEIGHT at `saturation`, so no few carriers outvote the rest."""
    sizes = np.minimum((2 * MAX_WEIGHT * np.abs(totals) + saturation) // (2 * saturation), MAX_WEIGHT)
    weights: NDArray[np.int64] = np.sign(totals) * sizes
    return weights


def tail(votes: Iterable[int]) -> Fraction:
    """The exact chance that Σ ±|vote|, with fair signs, is at least Σ vote."""
    cast = [int(vote) for vote in votes if vote]
    against = -sum(vote for vote in cast if vote < 0)
    # Counts the subsets that sum to at most `against`: the product of (1 + x^|vote|), packed in one integer.
    digit = len(cast) + 1
    kept = (1 << digit * (against + 1)) - 1
    counts = 1
    for size in sorted(map(abs, cast)):
        counts = (counts + (counts << digit * size)) & kept
    return Fraction(counts % ((1 << digit) - 1) if cast else 1, 1 << len(cast))


@dataclass(frozen=True)
class Leaning:
    """For each carrier, the answered probes' total toward its sign, and the most that the rest could add."""

    totals: NDArray[np.int64]
    doubt: NDArray[np.int64] | int
    probes: int
    failures: int

    def judge(self, scheme: str, saturation: int, standing: Standing, looks: int = 1) -> Finding:
        """`saturation` and `looks`, the number of tests of which this is one, must be committed."""
        worst, best = (squash(self.totals + way * self.doubt, saturation) for way in (-1, 1))
        bound = _bound(worst, looks)
        return Finding(
            scheme=scheme,
            verdict=standing.weigh(bound, _bound(best, looks) if self.failures else bound),
            log10_bound=log10(bound),
            log10_limit=log10(standing.limit),
            allowance=standing.allowance,
            queries=self.probes,
            failures=self.failures,
            statistic=_statistic(worst, looks),
        )


def failed_rows(readings: NDArray[np.int64]) -> NDArray[np.bool_]:
    return np.asarray((readings < FAILED // 2).any(axis=1))


def judge_signs(
    scheme: str, readings: NDArray[np.int64], signs: NDArray[np.int64], saturation: int, standing: Standing
) -> Finding:
    """`readings` has a row for each probe and a column for each sign."""
    failed = failed_rows(readings)
    totals, failures = readings[~failed].clip(-MAX_READING, MAX_READING).sum(axis=0), int(failed.sum())
    leaning = Leaning(totals * signs, failures * MAX_READING, len(readings), failures)
    return leaning.judge(scheme, saturation, standing)


def check_votes(finding: Finding) -> None:
    """Recompute a finding's bound from its public tally of votes. Raises CheckError if it differs."""
    tally, looks = str(finding.statistic.get("votes")), finding.statistic.get("looks", 1)
    if re.fullmatch(rf"\d{{1,4}}( \d{{1,4}}){{{2 * MAX_WEIGHT}}}", tally, re.ASCII) and isinstance(
        looks, int
    ):
        votes = np.repeat(np.arange(-MAX_WEIGHT, MAX_WEIGHT + 1), list(map(int, tally.split())))
        if (
            len(votes) <= MAX_CARRIERS
            and finding.statistic == _statistic(votes, looks)
            and finding.log10_bound == log10(_bound(votes, looks))
        ):
            return
    raise CheckError(f"The {finding.scheme} bound does not follow from its votes.")


def _statistic(votes: NDArray[np.int64], looks: int) -> dict[str, int | float | str]:
    """The tally runs from -MAX_WEIGHT up. It does not say which carrier cast which vote, so it hides b."""
    tally = " ".join(map(str, np.bincount(votes + MAX_WEIGHT, minlength=2 * MAX_WEIGHT + 1)))
    counts = {
        "carriers": len(votes),
        "agreeing": int((votes > 0).sum()),
        **({"looks": looks} if looks > 1 else {}),
    }
    return {**counts, "z": _z(votes), "votes": tally}


def _bound(votes: NDArray[np.int64], looks: int = 1) -> Fraction:
    return min(looks * tail(votes), Fraction(1)) if votes.sum() > 0 else Fraction(1)


def _z(votes: NDArray[np.int64]) -> float:
    """Σ vote / ‖votes‖, cut to two places in integers."""
    total, energy = int(votes.sum()), int((votes**2).sum())
    hundredths = math.isqrt(10_000 * total**2 // energy) if energy else 0
    return (hundredths if total > 0 else -hundredths) / 100
