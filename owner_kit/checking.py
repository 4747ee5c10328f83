"""Judging a model at hand with the authority's own code."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owner_kit.onnx_model import OnnxModel
from protocol.answers import Answer
from protocol.assessment import Assessment, assess_model
from protocol.claim import Claim
from protocol.pixels import Pixels
from protocol.schemes import open_marks
from protocol.verdict import Standing


def run_onnx(model: bytes, batch: NDArray[Any]) -> NDArray[Any]:
    """An OnnxRunner for the owner, who trusts their own EXNet. That takes one picture at a time."""
    session = OnnxModel(model)
    return np.concatenate([session.run(row[None]) for row in batch])


def judge(claim: Claim, ask: Callable[[Pixels], Sequence[Answer]], thorough: bool = False) -> Assessment:
    """As the first verification of the owner's first challenge would go."""
    first = Standing(draws=None if claim.nonce is None else 1)
    return assess_model(claim, open_marks(claim), ask, run_onnx, first, thorough)


def judge_pictures(claim: Claim, answers: Callable[[Pixels], Pixels]) -> Assessment:
    return judge(claim, lambda images: [Answer(image=image) for image in answers(images)])
