"""The structure scheme: the claimant's EXNet must find the keyed colour on the structure of the answers.

Probes are not independent trials, so they are pooled into one codeword without sight of the key. Whatever
EXNet does, it was committed first, and the chance that this codeword is the keyed one is 2^-bits.
"""

from collections.abc import Sequence
from fractions import Fraction
from itertools import islice
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from protocol.answers import Answer
from protocol.claim import Claim
from protocol.errors import ChainmarkError, CheckError
from protocol.maths.colour_code import BLANK, NO_WORD, ColourCode, Step, recover
from protocol.maths.signs import FAILED, failed_rows
from protocol.pixels import Pixels
from protocol.records import Record, canonical
from protocol.schemes.base import Instruments, OnnxRunner, Readings, Scheme
from protocol.schemes.probes import open_probes, output_shape, usable
from protocol.verdict import Finding, Standing, log10

MAX_EXNET_BYTES = 128 << 20
PIXELS_PER_RUN = 1 << 24
RANDOM_OPERATORS = ("Bernoulli", "Dropout", "Multinomial", "Random")
PICTURED = 4


class StructureSettings(Record):
    step: Step = 20
    structure: Literal["sobel", "canny", "regions"] = "sobel"


class Structure(Scheme):
    name = "structure"
    tolerance = 1

    def __init__(self, claim: Claim) -> None:
        terms = canonical(claim.terms.marks[self.name])
        self.settings = StructureSettings.from_json(terms, "The claim's structure mark")
        self.queries = open_probes(claim, self.name)
        self.shape = output_shape(claim)
        self.masks = claim.array("structure.masks", np.uint8, (len(self.queries), *self.shape[:2])) > 0
        if not self.masks.any(axis=(1, 2)).all():
            raise ChainmarkError("One of the claim's probes has no structure. Embed again.")
        self.exnet = claim.array("structure.exnet", np.uint8, (None,)).tobytes()
        _check_exnet(self.exnet)
        self.code = ColourCode(self.settings.step)
        self.word = self.code.keyed_word(claim.key(self.name))

    def extract(self, images: Pixels, run_onnx: OnnxRunner) -> Pixels:
        pictures = run_onnx(self.exnet, images)
        if pictures.dtype != np.uint8 or pictures.shape != (*images.shape[:3], 3):
            raise ChainmarkError("The claim's EXNet must give a uint8 RGB picture of its input's size.")
        return pictures

    def detect(self, answers: Sequence[Answer], instruments: Instruments) -> Readings:
        """The colour recovered from each answer."""
        readings = np.full((len(answers), 3), FAILED, np.int64)
        pending = usable(answers, self.shape)
        while run := dict(islice(pending, max(1, PIXELS_PER_RUN // self.masks[0].size))):
            pictures = self.extract(np.stack(list(run.values())), instruments.run_onnx)
            for index, picture in zip(run, pictures, strict=True):
                readings[index] = recover(picture, self.masks[index])
        return readings

    def judge(self, readings: Readings, standing: Standing) -> Finding:
        """Each bit goes by majority of the probes that show a codeword. A failed probe votes against."""
        failed = failed_rows(readings)
        failures, colours = int(failed.sum()), readings[~failed].clip(0, BLANK)
        words = self.code.decode(colours)
        margin = (self.code.signs(words[words != NO_WORD]).sum(axis=0) * self.code.signs(self.word)).min()
        worst, best = (_bound(self.code, margin + way * failures > 0) for way in (-1, 1))
        return Finding(
            scheme=self.name,
            verdict=standing.weigh(worst, best),
            log10_bound=log10(worst),
            log10_limit=log10(standing.limit),
            allowance=standing.allowance,
            queries=len(readings),
            failures=failures,
            statistic={
                "step": self.code.step,
                "bits": self.code.bits,
                "pooled_colour": "right" if worst < 1 else "not right",
                "successes": int(self.successes(colours).sum()),
                "blank": int((words == NO_WORD).sum()),
            },
        )

    def successes(self, colours: Readings) -> NDArray[np.bool_]:
        """The paper's test of one picture: no channel is off by more than half a step."""
        within: NDArray[np.bool_] = np.abs(colours - self.code.palette()[self.word]) <= self.code.step // 2
        return np.asarray(within.all(axis=1))

    def pictures(self, answers: Sequence[Answer], readings: Readings) -> Sequence[tuple[str, Pixels]]:
        """For the owner's copy of a report. They reveal probes and the colour."""
        shown = []
        for index, image in list(usable(answers, self.shape))[:PICTURED]:
            shown.append((f"Answer to probe {index + 1}", image))
            for caption, colour in (
                ("Extracted", readings[index].clip(0, BLANK)),
                ("Expected", self.code.palette()[self.word]),
            ):
                shown.append(
                    (caption, np.where(self.masks[index, ..., None], colour, BLANK).astype(np.uint8))
                )
        return shown

    @classmethod
    def check_finding(cls, finding: Finding) -> None:
        bits, right = finding.statistic.get("bits"), finding.statistic.get("pooled_colour") == "right"
        codes = [code for code in map(ColourCode, get_args(Step)) if code.bits == bits]
        if not codes or finding.log10_bound != log10(_bound(codes[0], right)):
            raise CheckError("The structure bound does not follow from its pooled colour.")


def _bound(code: ColourCode, right: bool) -> Fraction:
    return Fraction(1, 1 << code.bits) if right else Fraction(1)


def _check_exnet(exnet: bytes) -> None:
    """EXNet must see one picture at a time and remember nothing.

    Otherwise a claimant who can make probes fail could spell out the codeword in the pattern of failures.
    """
    import onnx

    if len(exnet) > MAX_EXNET_BYTES:
        raise ChainmarkError(f"The claim's EXNet exceeds the limit of {MAX_EXNET_BYTES >> 20} MiB.")
    try:
        model = onnx.ModelProto.FromString(exnet)
    except Exception:  # protobuf's backends raise different types.
        raise ChainmarkError("The claim's EXNet is not an ONNX model. Embed again.") from None
    batch = [[size.dim_value for size in given.type.tensor_type.shape.dim[:1]] for given in model.graph.input]
    if batch != [[1]]:
        raise ChainmarkError("The claim's EXNet must take exactly one picture at a time. Embed again.")
    if model.functions or any(
        node.domain
        or node.op_type.startswith(RANDOM_OPERATORS)
        or any(attribute.HasField("g") or attribute.graphs for attribute in node.attribute)
        for node in model.graph.node
    ):
        raise ChainmarkError("The claim's EXNet must be a flat graph of standard, non-random operators.")
