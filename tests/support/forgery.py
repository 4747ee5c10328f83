"""A forger who holds the model and redraws a claim again and again."""

import numpy as np
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from owner_kit.classifier.drafting import chain_settings
from protocol.answers import LabelMap
from protocol.claim import Claim
from protocol.schemes.base import Instruments
from protocol.schemes.chain import Chain
from protocol.verdict import Standing


def forged_matches(real, ask, profile, count):
    """The findings for `count` claims with seeded secrets, built from the real claim's own controls."""
    classes, forger = real.terms.classes, Ed25519PrivateKey.from_private_bytes(bytes(32))
    settings = chain_settings(profile, len(classes), None)
    instruments = Instruments(LabelMap().reader(classes), run_onnx=None)
    findings = []
    for secret in np.random.default_rng(0).integers(0, 256, (count, 32), np.uint8):
        claim = Claim.create(
            forger,
            controls=real.controls,
            references=real.references,
            classes=classes,
            marks={"chain": settings},
            arrays={"chain.seed": real.controls[0], "chain.covers": real.controls},
            secret=secret.tobytes(),
        )
        chain = Chain(claim)
        findings.append(chain.judge(chain.detect(ask(chain.queries), instruments), Standing()))
    return findings
