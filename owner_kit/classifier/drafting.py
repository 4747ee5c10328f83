"""Choosing what a classifier's claim commits to: controls, covers and the length of the chain."""

import math
import secrets
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
import torch
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from torch import Tensor, nn

from owner_kit.classifier.scores import are_probabilities, as_logits, scores
from owner_kit.data.feed import NO_LABEL, Feed
from protocol import binomial
from protocol.claim import Claim
from protocol.errors import ChainmarkError
from protocol.schemes.chain import LIMITS, ChainSettings, Profile, paper_length

TINT = 48
CONTROLS_PER_CLASS, FEWEST_CONTROLS = 5, 120
ARRAY_BYTES = 16 << 20  # for the controls, and again for the covers
CANDIDATES_PER_CONTROL = 3


def chain_settings(profile: Profile, classes: int, survival: float | None) -> ChainSettings:
    if profile == "paper":
        if survival is not None:
            raise ChainmarkError("The paper profile has a fixed length. Leave out --survival.")
        return ChainSettings(profile=profile, length=paper_length(classes))
    # By default, two thirds of the way from chance to certainty: 70% for ten classes.
    share = (
        Fraction(str(survival))
        if survival
        else Fraction(1, classes) + Fraction(2 * (classes - 1), 3 * classes)
    )
    return ChainSettings(
        profile=profile, length=binomial.plan(classes, share, LIMITS[profile]).length, tint=TINT
    )


def draft_claim(
    owner: Ed25519PrivateKey,
    settings: ChainSettings,
    classes: Sequence[str],
    feed: Feed,
    model: nn.Module | None,
) -> Claim:
    """The controls' references are `model`'s answers or, with no trained model yet, the data's labels."""
    # Drawn afresh, so that holding the owner's data does not tell a suspect which images are controls.
    order = torch.randperm(len(feed), generator=torch.Generator().manual_seed(secrets.randbits(63)))
    most = max(32, ARRAY_BYTES // math.prod(feed.shape))
    wanted = min(most, max(FEWEST_CONTROLS, CONTROLS_PER_CLASS * len(classes)))
    images, labels = feed.batch(order[: CANDIDATES_PER_CONTROL * wanted])
    if model is not None:
        images, labels = _surer_half(model, images)
    elif (labels == NO_LABEL).any() or labels.max() >= len(classes):
        raise ChainmarkError("Training from scratch needs a label for every image. Supply class folders.")
    if len(labels.unique()) < 2:
        raise ChainmarkError(
            "The model gives every image one class. Check --weights, --mean, --std and --data."
        )
    chosen = _balanced(labels.cpu())[:wanted]
    if settings.profile == "paper":
        arrays = {
            "chain.seed": np.frombuffer(secrets.token_bytes(math.prod(feed.shape)), np.uint8).reshape(
                feed.shape
            )
        }
    else:
        arrays = {"chain.covers": feed.batch(order[-min(most, 4 * settings.length) :])[0].cpu().numpy()}
    return Claim.create(
        owner,
        controls=images[chosen].cpu().numpy(),
        references=labels[chosen].int().cpu().numpy(),
        classes=classes,
        marks={"chain": settings},
        arrays=arrays,
    )


def _surer_half(model: nn.Module, images: Tensor) -> tuple[Tensor, Tensor]:
    """The images that an independent model will most likely answer alike, taken class by class."""
    output = scores(model, images)
    confidence, labels = as_logits(output, are_probabilities(output)).log_softmax(1).max(1)
    keep = torch.ones_like(labels, dtype=torch.bool)
    for label in labels.unique():
        members = labels == label
        # Where a class has too few images to compare, they compete with all the others.
        keep[members] = (
            confidence[members] >= (confidence[members] if members.sum() > 2 else confidence).median()
        )
    return images[keep], labels[keep]


def _balanced(labels: Tensor) -> Tensor:
    """Positions in an order that takes one of each class in turn."""
    turn = torch.zeros_like(labels)
    for label in labels.unique():
        turn[labels == label] = torch.arange(int((labels == label).sum()))
    return turn.argsort(stable=True)
