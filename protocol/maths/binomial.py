"""Exact binomial tails in integers, and the smallest chain length L and threshold τ that they allow."""

from dataclasses import dataclass
from fractions import Fraction

from protocol.errors import ChainmarkError

MAX_LENGTH = 10_000
OWNER_SUCCESS = Fraction(99, 100)


@dataclass(frozen=True)
class Plan:
    length: int
    threshold: int


class _Tail:
    """P(at least `threshold` successes in `length` trials), moved a step at a time without a new sum."""

    def __init__(self, chance: Fraction) -> None:
        self._hit, self._total = chance.numerator, chance.denominator
        self._miss = self._total - self._hit
        self.length, self.threshold = 0, 1
        # Numerators over total**length. The edge is the chance of exactly threshold - 1 successes.
        self._tail, self._edge, self._scale = 0, 1, 1

    def add_trial(self) -> None:
        self.length += 1
        self._tail = self._tail * self._total + self._edge * self._hit
        self._edge = self._edge * self.length * self._miss // (self.length - self.threshold + 1)
        self._scale *= self._total

    def raise_threshold(self) -> None:
        ways = self.length - self.threshold + 1
        self._edge = self._edge * ways * self._hit // (self.threshold * self._miss)
        self._tail -= self._edge
        self.threshold += 1

    def exceeds(self, limit: Fraction) -> bool:
        return self._tail * limit.denominator > limit.numerator * self._scale

    def value(self) -> Fraction:
        return Fraction(self._tail, self._scale)


def _after(length: int, chance: Fraction) -> _Tail:
    walk = _Tail(chance)
    for _ in range(length):
        walk.add_trial()
    return walk


def tail(length: int, successes: int, chance: Fraction) -> Fraction:
    """P(Binomial(length, chance) ≥ successes), for 0 < chance < 1 and successes ≤ length."""
    if successes <= 0:
        return Fraction(1)
    walk = _after(length, chance)
    while walk.threshold < successes:
        walk.raise_threshold()
    return walk.value()


def threshold(length: int, classes: int, forgery: Fraction) -> int:
    """The fewest matches that chance reaches with probability at most `forgery`; length + 1 if none."""
    forger = _after(length, Fraction(1, classes))
    while forger.exceeds(forgery):
        forger.raise_threshold()
    return forger.threshold


def plan(classes: int, survival: Fraction, forgery: Fraction) -> Plan:
    """The shortest chain that a forger passes with chance ≤ `forgery` and the owner with chance > 0.99.

    `survival` is the chance that one trigger still gets its label from a stolen model.
    """
    if classes < 2:
        raise ChainmarkError("A classifier needs at least 2 classes.")
    if not Fraction(1, classes) < survival <= 1:
        raise ChainmarkError(f"Survival must be above chance (1/{classes}) and at most 1.")
    if not 0 < forgery < 1:
        raise ChainmarkError("The forgery bound must lie between 0 and 1, such as 1e-32.")
    forger = _Tail(Fraction(1, classes))
    owner = _Tail(survival) if survival < 1 else None
    while forger.length < MAX_LENGTH:
        forger.add_trial()
        if owner:
            owner.add_trial()
        while forger.exceeds(forgery):
            forger.raise_threshold()
            if owner:
                owner.raise_threshold()
        if owner.exceeds(OWNER_SUCCESS) if owner else forger.threshold <= forger.length:
            return Plan(forger.length, forger.threshold)
    raise ChainmarkError(
        f"No chain of up to {MAX_LENGTH:,} triggers meets that. Raise the survival or the forgery bound."
    )
