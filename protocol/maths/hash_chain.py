"""The chain paper's one-way functions Hx and Hy, on an image's uint8 bytes: row-major, channels last."""

import hashlib

import numpy as np

from protocol.pixels import Pixels

BLOCK = 32


def hx(image: Pixels, key: bytes) -> Pixels:
    """Map each 32-byte block b to SHA256(b ‖ key); a short last block keeps its length."""
    data = image.tobytes()
    blocks = range(0, len(data), BLOCK)
    digests = b"".join([hashlib.sha256(data[start : start + BLOCK] + key).digest() for start in blocks])
    return np.frombuffer(digests, np.uint8, len(data)).reshape(image.shape)


def hy(image: Pixels) -> int:
    return int.from_bytes(hashlib.sha256(image.tobytes()).digest(), "big")


def chain(first: Pixels, key: bytes, length: int) -> Pixels:
    """X1 = first and X(l+1) = Hx(Xl, key), stacked."""
    links = np.empty((length, *first.shape), np.uint8)
    links[0] = first
    for index in range(1, length):
        links[index] = hx(links[index - 1], key)
    return links


def paper_labels(triggers: Pixels, classes: int) -> list[int]:
    return [hy(trigger) % classes for trigger in triggers]
