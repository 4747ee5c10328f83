"""The `veiled` profile: triggers that look like photographs, and labels that only the key reveals.

A trigger never depends on its label. If it did, a liar could commit to covers that show each class.
"""

import hmac

import numpy as np
from numpy.typing import NDArray

from protocol.maths.hash_chain import BLOCK, chain, hx
from protocol.pixels import Pixels

GRID = 5
LINK_BLOCKS = 3


def veiled_labels(key: bytes, length: int, classes: int) -> list[int]:
    digests = (hmac.digest(key, index.to_bytes(8, "big"), "sha256") for index in range(length))
    return [int.from_bytes(digest, "big") % classes for digest in digests]


def veiled_triggers(covers: Pixels, key: bytes, length: int, tint: int) -> Pixels:
    """Each link of the chain picks two covers to blend, and a smooth wash of colour to lay over them."""
    counters = b"".join(index.to_bytes(BLOCK, "big") for index in range(LINK_BLOCKS))
    links = chain(hx(np.frombuffer(counters, np.uint8), key), key, length)
    return np.stack([_trigger(covers, link, tint) for link in links])


def _trigger(covers: Pixels, link: Pixels, tint: int) -> Pixels:
    count, height, width, channels = covers.shape
    first = int.from_bytes(link[:8].tobytes(), "big") % count
    second = (first + 1 + int.from_bytes(link[8:16].tobytes(), "big") % (count - 1)) % count
    blend = (covers[first].astype(np.int64) + covers[second]) // 2
    knots = 2 * link[16 : 16 + GRID * GRID * channels].astype(np.int64).reshape(GRID, GRID, channels) - 255
    rows = np.tensordot(_interpolation(height), knots, 1)
    wash = _interpolation(width) @ rows * tint // (255 * 4 * height * width)
    trigger: Pixels = np.clip(blend + wash, 0, 255).astype(np.uint8)
    return trigger


def _interpolation(size: int) -> NDArray[np.int64]:
    """Linear weights from GRID knots to `size` pixel centres. Each row sums to 2·size."""
    centres = (2 * np.arange(size) + 1) * (GRID - 1)
    weights: NDArray[np.int64] = np.maximum(
        0, 2 * size - np.abs(centres[:, None] - 2 * size * np.arange(GRID))
    )
    return weights
