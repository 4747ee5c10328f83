"""The spread scheme for image-to-image models: the answers must lean along the carriers as the key says.

A reading is a committed linear function of one answer. The key enters only when the readings are judged.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from protocol.answers import Answer
from protocol.claim import Claim
from protocol.errors import ChainmarkError
from protocol.maths import carriers
from protocol.maths.signs import (
    FAILED,
    MAX_CARRIERS,
    MAX_READING,
    check_votes,
    judge_signs,
    keyed_signs,
    quantise,
)
from protocol.pixels import Pixels
from protocol.records import Record, canonical
from protocol.schemes.base import Instruments, Readings, Scheme
from protocol.schemes.probes import MAX_PROBES, open_probes, output_shape, usable
from protocol.verdict import Finding, Standing

MAX_NEURONS = 512
MAX_TRIALS = 8
# These keep every sum finite, whatever the claimant chose.
LARGEST = {"projection": 1e4, "carriers": 1e4, "amplitudes": 1.0, "detector": 1e4, "gains": 1e5}
PICTURED = 4
MAGNIFICATION = 10


class SpreadSettings(Record):
    saturation: int = Field(ge=1, le=MAX_PROBES * MAX_READING, description="The total that earns a full vote")


class Spread(Scheme):
    name = "spread"
    tolerance = 1

    def __init__(self, claim: Claim) -> None:
        self.settings = SpreadSettings.from_json(
            canonical(claim.terms.marks[self.name]), "The claim's spread"
        )
        self.queries = open_probes(claim, self.name)
        self.shape = output_shape(claim)
        channels = self.shape[2]
        self.references = claim.array("spread.references", np.uint8, (len(self.queries), *self.shape))
        self.trials = claim.array("spread.trials", np.uint8, (len(self.queries), None, *self.shape))
        self.projection = _numbers(claim, "projection", (carriers.VALUES[channels] + 1, None))
        self.amplitudes = _numbers(claim, "amplitudes", (None, channels))
        neurons, count, trials = self.projection.shape[1], len(self.amplitudes), self.trials.shape[1]
        if neurons > MAX_NEURONS or self.amplitudes.size > MAX_CARRIERS or trials > MAX_TRIALS:
            raise ChainmarkError(
                f"A claim has at most {MAX_NEURONS} neurons, {MAX_CARRIERS} carriers and {MAX_TRIALS} trials."
            )
        self.carriers = _numbers(claim, "carriers", (neurons + 1, count))
        self.detector = _numbers(claim, "detector", (count, neurons + trials * channels + 1))
        self.gains = _numbers(claim, "gains", self.amplitudes.shape)
        self.signs = keyed_signs(claim.key(self.name), self.amplitudes.size)

    def mixture(self) -> carriers.Floats:
        """The mark as weights on the neurons, and a bias row, for each of the picture's own channels."""
        signed = self.amplitudes * self.signs.reshape(self.amplitudes.shape)
        weights: carriers.Floats = self.carriers @ signed @ carriers.opponent_basis(self.shape[2])
        return weights

    def detect(self, answers: Sequence[Answer], instruments: Instruments) -> Readings:
        readings = np.full((len(answers), self.signs.size), FAILED, np.int64)
        for index, image in usable(answers, self.shape):
            reference = self.references[index]
            known = carriers.regressors(reference, self.trials[index], self.projection)
            found = self.detector @ carriers.moments(known, carriers.sampled_difference(image, reference))
            readings[index] = quantise(found * self.gains).ravel()
        return readings

    def judge(self, readings: Readings, standing: Standing) -> Finding:
        return judge_signs(self.name, readings, self.signs, self.settings.saturation, standing)

    def pictures(self, answers: Sequence[Answer], readings: Readings) -> Sequence[tuple[str, Pixels]]:
        """For the owner's copy of a report. They reveal probes and the mark."""
        shown = []
        for index, image in list(usable(answers, self.shape))[:PICTURED]:
            shown.append((f"Answer to probe {index + 1}", image))
            shown.append(
                (f"Less the unmarked answer, ×{MAGNIFICATION}", magnified(image, self.references[index]))
            )
        return shown

    @classmethod
    def check_finding(cls, finding: Finding) -> None:
        check_votes(finding)


def magnified(marked: Pixels, unmarked: Pixels) -> Pixels:
    picture: Pixels = (
        (128 + MAGNIFICATION * (marked.astype(np.int32) - unmarked)).clip(0, 255).astype(np.uint8)
    )
    return picture


def _numbers(claim: Claim, name: str, shape: Sequence[int | None]) -> NDArray[Any]:
    array = claim.array(f"spread.{name}", np.float32, shape).astype(np.float64)
    if not (np.abs(array) <= LARGEST[name]).all():
        raise ChainmarkError(f"The claim's spread.{name} must be finite and within ±{LARGEST[name]:g}.")
    return array
