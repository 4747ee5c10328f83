"""The spread scheme for classifiers: the classes that a suspect prefers must vary with each probe's features
as the key says.

A reading is how far one answer's ranking of the classes lies from the committed expectation. A label is a
ranking of one class, so scores only deepen the same test.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from pydantic import Field

from protocol.answers import KEPT_SCORES, Answer
from protocol.claim import Claim
from protocol.errors import ChainmarkError
from protocol.maths.signs import FAILED, MAX_CARRIERS, MAX_READING, Leaning, failed_rows, keyed_signs
from protocol.records import Record, canonical
from protocol.schemes.base import Instruments, Readings, Scheme
from protocol.schemes.probes import distinct_probes
from protocol.verdict import Finding, Standing

MAX_PROBES = 10_000
MAX_LOOKS = 4
UNIT_WEIGHT = 1000
UNKNOWN = -1  # a rank past the end of an answer, or a class that the claim lacks: it says nothing


class Look(Record):
    """A test on the first so many probes. A strong mark is proved without sending the rest."""

    probes: int = Field(ge=1, le=MAX_PROBES)
    saturation: int = Field(ge=1, le=1 << 40, description="The total that earns a full vote")


class ClassSpreadSettings(Record):
    looks: tuple[Look, ...] = Field(min_length=1, max_length=MAX_LOOKS)


class ClassSpread(Scheme):
    name = "spread"

    def __init__(self, claim: Claim) -> None:
        terms = canonical(claim.terms.marks[self.name])
        self.settings = ClassSpreadSettings.from_json(terms, "The claim's spread")
        self.queries = distinct_probes(claim, self.name, MAX_PROBES)
        count = len(self.queries)
        if self.stages[-1] != count or any(a >= b for a, b in pairwise(self.stages)):
            raise ChainmarkError("The claim's looks must grow, and end with all of its probes. Embed again.")
        features = claim.array("spread.features", np.int8, (count, None))
        codes = claim.array("spread.codes", np.int16, (len(claim.terms.classes), None))
        expected = claim.array("spread.expected", np.int16, (count, None, codes.shape[1]))
        depth, carriers = expected.shape[1], features.shape[1] * codes.shape[1]
        if depth > KEPT_SCORES or carriers > MAX_CARRIERS:
            raise ChainmarkError(f"A claim has at most {KEPT_SCORES} ranks and {MAX_CARRIERS} carriers.")
        weights = claim.array("spread.weights", np.int16, (depth, depth))
        self.features, self.codes, self.expected, self.weights = (
            array.astype(np.int64) for array in (features, codes, expected, weights)
        )
        self.signs = keyed_signs(claim.key(self.name), carriers).reshape(features.shape[1], -1)

    @property
    def stages(self) -> tuple[int, ...]:
        return tuple(look.probes for look in self.settings.looks)

    def detect(self, answers: Sequence[Answer], instruments: Instruments) -> Readings:
        classes, depths = (
            np.full((len(answers), len(self.weights)), UNKNOWN),
            np.zeros(len(answers), np.int64),
        )
        for index, answer in enumerate(answers):
            found = [instruments.class_of(label) for label in ranking(answer)[: len(self.weights)]]
            classes[index, : len(found)] = [UNKNOWN if known is None else known for known in found]
            depths[index] = len(found)
        weights = self.weights[depths - 1] * (classes != UNKNOWN)
        totals = np.einsum("pr,prk->pk", weights, self.codes[classes] - self.expected)
        readings = ((totals + UNIT_WEIGHT // 2) // UNIT_WEIGHT).clip(-MAX_READING, MAX_READING)
        return np.where(depths[:, None] > 0, readings, FAILED)

    def judge(self, readings: Readings, standing: Standing) -> Finding:
        """The best look, with its bound multiplied by the number of looks, whichever of them were taken."""
        findings = (self._judge_look(look, readings[: look.probes], standing) for look in self.settings.looks)
        return min(findings, key=lambda finding: (*finding.precedence, -finding.queries))

    def _judge_look(self, look: Look, readings: Readings, standing: Standing) -> Finding:
        failed, features = failed_rows(readings), self.features[: look.probes]
        totals = features[~failed].T @ readings[~failed].clip(-MAX_READING, MAX_READING)
        doubt = np.abs(features[failed]).sum(axis=0).repeat(totals.shape[1]) * MAX_READING
        leaning = Leaning((totals * self.signs).ravel(), doubt, look.probes, int(failed.sum()))
        return leaning.judge(self.name, look.saturation, standing, len(self.settings.looks))


def ranking(answer: Answer) -> list[str]:
    """The label, then the other classes by score, as far as no two scores tie."""
    if answer.label is None:
        return []
    scores = answer.scores
    others = sorted(set(scores) - {answer.label}, key=scores.__getitem__, reverse=True)
    ties = (place for place, (a, b) in enumerate(pairwise(others)) if scores[a] == scores[b])
    return [answer.label, *others[: next(ties, len(others))]]
