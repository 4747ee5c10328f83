"""The chain scheme: a classifier must give keyed triggers their keyed labels."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Literal

import numpy as np
from pydantic import Field

from protocol.answers import Answer
from protocol.claim import MAX_CLAIM_BYTES, Claim
from protocol.errors import ChainmarkError
from protocol.maths import binomial
from protocol.maths.hash_chain import chain, hx, paper_labels
from protocol.maths.veil import veiled_labels, veiled_triggers
from protocol.records import Record, canonical
from protocol.schemes.base import Instruments, Readings, Scheme
from protocol.verdict import PAPER_LIMIT, UNCHALLENGED_LIMIT, Finding, Standing, Verdict, log10

Profile = Literal["paper", "veiled"]

LIMITS = {"paper": PAPER_LIMIT, "veiled": UNCHALLENGED_LIMIT}
PAPER_SURVIVAL = Fraction(99, 100)
# The paper's Table 1. Its row for 10 classes is valid but one trigger longer than the smallest.
PUBLISHED_LENGTHS = {2: 135, 5: 55, 10: 38, 20: 29, 50: 23, 100: 20}

OTHER_CLASS, FAILED = -1, -2


class ChainSettings(Record):
    """The claimant's choices. There is no threshold, key or label among them."""

    profile: Profile
    length: int = Field(ge=1, le=binomial.MAX_LENGTH)
    tint: int = Field(0, ge=0, le=255, description="Veiled only: the strongest wash, in grey levels")


def paper_length(classes: int) -> int:
    return PUBLISHED_LENGTHS.get(classes) or binomial.plan(classes, PAPER_SURVIVAL, PAPER_LIMIT).length


class Chain(Scheme):
    name = "chain"

    def __init__(self, claim: Claim) -> None:
        if claim.terms.task != "classifier":
            raise ChainmarkError("The chain scheme marks classifiers only.")
        self.settings = ChainSettings.from_json(canonical(claim.terms.marks[self.name]), "The claim's chain")
        self.classes = len(claim.terms.classes)
        self.limit = LIMITS[self.settings.profile]
        key, length, shape = claim.key(self.name), self.settings.length, claim.terms.shape
        if length * math.prod(shape) > MAX_CLAIM_BYTES:
            raise ChainmarkError(f"The claim's triggers exceed the limit of {MAX_CLAIM_BYTES >> 20} MiB.")
        self.threshold = binomial.threshold(length, self.classes, self.limit)
        if self.threshold > length:
            raise ChainmarkError(f"A chain of {length} triggers is too short to prove anything. Embed again.")
        if self.settings.profile == "paper":
            # The seed itself is no trigger: an image chosen freely would be a free match.
            self.queries = chain(hx(claim.array("chain.seed", np.uint8, shape), key), key, length)
            self.labels = np.array(paper_labels(self.queries, self.classes))
        else:
            covers = claim.array("chain.covers", np.uint8, (None, *shape))
            if len(covers) < 2:
                raise ChainmarkError("A veiled chain needs at least two cover images. Embed again.")
            self.queries = veiled_triggers(covers, key, length, self.settings.tint)
            self.labels = np.array(veiled_labels(key, length, self.classes))
        if len({trigger.tobytes() for trigger in self.queries}) < length:
            raise ChainmarkError("The claim repeats a trigger, which would count twice. Embed again.")

    def detect(self, answers: Sequence[Answer], instruments: Instruments) -> Readings:
        found = [FAILED if answer.label is None else instruments.class_of(answer.label) for answer in answers]
        return np.array([OTHER_CLASS if index is None else index for index in found], np.int64)

    def judge(self, readings: Readings, standing: Standing) -> Finding:
        """The limit is beyond any search, so `standing` cannot lower or raise the threshold."""
        length = self.settings.length
        matches, failures = int((readings == self.labels).sum()), int((readings == FAILED).sum())
        if matches >= self.threshold:
            verdict = Verdict.VERIFIED
        elif matches + failures < self.threshold:
            verdict = Verdict.NOT_VERIFIED
        else:
            verdict = Verdict.INCONCLUSIVE
        return Finding(
            scheme=self.name,
            verdict=verdict,
            log10_bound=log10(binomial.tail(length, matches, Fraction(1, self.classes))),
            log10_limit=log10(self.limit),
            allowance=1,
            queries=length,
            failures=failures,
            statistic={
                "profile": self.settings.profile,
                "classes": self.classes,
                "length": length,
                "threshold": self.threshold,
                "matches": matches,
                "other_classes": int((readings == OTHER_CLASS).sum()),
            },
        )
