"""Committed probes, and pictures that answer them brought to a committed size."""

import hashlib
import math
from collections.abc import Iterator, Sequence

import numpy as np

from protocol.answers import Answer
from protocol.claim import Claim
from protocol.errors import ChainmarkError
from protocol.pixels import Pixels, conform

MIN_PROBES, MAX_PROBES = 8, 1000
MIN_OUTPUT_SIDE = 16
MAX_OUTPUT_PIXELS = 1 << 22


def distinct_probes(claim: Claim, scheme: str, most: int) -> Pixels:
    probes: Pixels = claim.array(f"{scheme}.probes", np.uint8, (None, *claim.terms.shape))
    if not MIN_PROBES <= len(probes) <= most:
        raise ChainmarkError(f"A claim needs {MIN_PROBES} to {most:,} probes, not {len(probes):,}.")
    if len({hashlib.sha256(probe.data).digest() for probe in np.ascontiguousarray(probes)}) < len(probes):
        raise ChainmarkError("The claim repeats a probe, which would count twice. Embed again.")
    return probes


def open_probes(claim: Claim, scheme: str) -> Pixels:
    """For an image-to-image model."""
    if claim.terms.task != "image-to-image":
        raise ChainmarkError(f"The claim's {scheme} mark is for image-to-image models only.")
    probes = distinct_probes(claim, scheme, MAX_PROBES)
    size = output_shape(claim)[:2]
    if min(size) < MIN_OUTPUT_SIDE or math.prod(size) > MAX_OUTPUT_PIXELS:
        raise ChainmarkError(
            f"Outputs must be at least {MIN_OUTPUT_SIDE} pixels on a side and at most "
            f"{MAX_OUTPUT_PIXELS:,} pixels in all. Embed again with another --size."
        )
    return probes


def output_shape(claim: Claim) -> tuple[int, ...]:
    return claim.references.shape[1:]


def usable(answers: Sequence[Answer], shape: tuple[int, ...]) -> Iterator[tuple[int, Pixels]]:
    """Each answer that is a picture, with its position, at the size that the claim's model gives."""
    for index, answer in enumerate(answers):
        if answer.image is not None:
            yield index, conform(answer.image, shape)
