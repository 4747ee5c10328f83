"""Choosing what a classifier's claim commits to: controls, covers, the length of the chain and any probes."""

import math
import secrets
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
import torch
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from torch import Tensor, nn

from owner_kit.classifier.scores import as_logits, scores
from owner_kit.classifier.spread_fitting import fit_spread
from owner_kit.data.feed import NO_LABEL, Feed
from protocol.claim import Claim
from protocol.errors import ChainmarkError
from protocol.maths import binomial
from protocol.records import Record
from protocol.schemes.chain import LIMITS, ChainSettings, Profile, paper_length

TINT = 48
CONTROLS_PER_CLASS, FEWEST_CONTROLS = 8, 200
ARRAY_BYTES = 16 << 20  # for the controls, and again for the covers
CANDIDATES_PER_CONTROL = 2
DOUBTFUL_SHARE = 0.25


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
    with_spread: bool = False,
) -> Claim:
    """The controls' references are `model`'s answers or, with no trained model yet, the data's labels."""
    # Drawn afresh, so that holding the owner's data does not tell a suspect which images are controls.
    order = torch.randperm(len(feed), generator=torch.Generator().manual_seed(secrets.randbits(63)))
    most = max(32, ARRAY_BYTES // math.prod(feed.shape))
    wanted = min(most, max(FEWEST_CONTROLS, CONTROLS_PER_CLASS * len(classes)))
    images, labels = feed.batch(order[: CANDIDATES_PER_CONTROL * wanted])
    if model is not None:
        images, labels = _answerable(model, images)
    elif (labels == NO_LABEL).any() or labels.max() >= len(classes):
        raise ChainmarkError("Training from scratch needs a label for every image. Supply class folders.")
    if len(labels.unique()) < 2:
        raise ChainmarkError(
            "The model gives every image one class. Check --weights, --mean, --std and --data."
        )
    chosen = _balanced(labels.cpu())[:wanted]
    marks: dict[str, Record] = {"chain": settings}
    if settings.profile == "paper":
        arrays = {
            "chain.seed": np.frombuffer(secrets.token_bytes(math.prod(feed.shape)), np.uint8).reshape(
                feed.shape
            )
        }
    else:
        arrays = {"chain.covers": feed.batch(order[-min(most, 4 * settings.length) :])[0].cpu().numpy()}
    if with_spread and model is not None:
        marks["spread"], fitted = fit_spread(model, feed, len(classes))
        arrays |= fitted
    return Claim.create(
        owner,
        controls=images[chosen].cpu().numpy(),
        references=labels[chosen].int().cpu().numpy(),
        classes=classes,
        marks=marks,
        arrays=arrays,
    )


def _answerable(model: nn.Module, images: Tensor) -> tuple[Tensor, Tensor]:
    """Without the doubtful images, on which a sound independent model would differ.

    The easiest alone would not do either: they pass under a wrong channel order or normalisation.
    """
    output = scores(model, images)
    confidence, labels = as_logits(output).log_softmax(1).max(1)
    keep = confidence >= confidence.quantile(DOUBTFUL_SHARE)
    return (images[keep], labels[keep]) if len(labels[keep].unique()) > 1 else (images, labels)


def _balanced(labels: Tensor) -> Tensor:
    """Positions in an order that takes one of each class in turn."""
    turn = torch.zeros_like(labels)
    for label in labels.unique():
        turn[labels == label] = torch.arange(int((labels == label).sum()))
    return turn.argsort(stable=True)
