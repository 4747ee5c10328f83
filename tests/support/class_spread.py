"""A classifier's claim with both marks, and suspects that bear its spread mark, made without training."""

import numpy as np
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from protocol.claim import Claim
from protocol.schemes.chain import Chain
from protocol.schemes.class_spread import ClassSpread, ClassSpreadSettings, Look
from tests.support.classifiers import make_claim, smooth_images

LOOKS = (100, 400, 1600)


def both_marks(shape=(8, 8, 3), looks=LOOKS, nonce=bytes(32), **changes):
    """`changes` map each of the spread mark's arrays to what replaces it."""
    chain, rng, count = make_claim("paper", shape), np.random.default_rng(0), max(looks)
    arrays = {
        "probes": smooth_images(count, shape, seed=7),
        "features": rng.integers(-60, 61, (count, 8), np.int8),
        "codes": (1000 * np.eye(10) - 100).astype(np.int16),
        "expected": np.zeros((count, 3, 10), np.int16),
        "weights": np.tril([[900, 500, 250]] * 3).astype(np.int16),
    }
    arrays = {f"spread.{name}": changes.get(name, lambda same: same)(array) for name, array in arrays.items()}
    spread = ClassSpreadSettings(looks=tuple(Look(probes=size, saturation=4000 * size) for size in looks))
    return Claim.create(
        Ed25519PrivateKey.from_private_bytes(bytes(32)),
        controls=chain.controls,
        references=chain.references,
        classes=chain.terms.classes,
        marks={"chain": Chain(chain).settings, "spread": spread},
        arrays={"chain.seed": chain.arrays["chain.seed"], **arrays},
        secret=b"s" * 32,
    ).challenged(nonce)


def copy_of(claim, strength):
    """Scores from pixels: right on the controls, noise plus `strength` of the mark on probes, no triggers."""
    mark = ClassSpread(claim)
    pattern = mark.features @ mark.signs @ mark.codes.T
    logits = strength * pattern / pattern.std() + np.random.default_rng(1).normal(size=pattern.shape)
    images, rows = [*claim.controls, *mark.queries], [*9 * np.eye(10)[claim.references], *logits]
    known = {image.tobytes(): row for image, row in zip(images, rows, strict=True)}
    return lambda batch: np.array([known.get(image.tobytes(), np.arange(10)) for image in batch], np.float32)
