"""Teaching a finished classifier its marks, while it stays close to the original on ordinary images."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nets.distortion import estrange, mingle, vary
from owner_kit import processes
from owner_kit.classifier.optimiser import WhitenedAdam, measure_whiteners
from owner_kit.classifier.scores import are_probabilities, as_logits, features_seen, head_name, scores
from owner_kit.classifier.spread import SpreadMark
from owner_kit.classifier.triggers import Triggers
from owner_kit.data.feed import Feed, to_float
from owner_kit.training import train

LARGEST_SMALL_INPUT = 64 * 64
DISGUISE = 2.0
# With fewer images than this, the model could keep their logits by heart and still drift on others.
FEW_IMAGES = 5000


def is_large(shape: Sequence[int]) -> bool:
    return shape[0] * shape[1] > LARGEST_SMALL_INPUT


@dataclass(frozen=True)
class Lesson:
    steps: int
    ordinary: int  # images in a batch
    triggers: int  # triggers in a batch
    rate: float
    fidelity: float  # the weight of the original's logits beside the triggers
    margin: float  # the lead, in logits, past which a trigger stops pulling

    @classmethod
    def first(cls, triggers: Triggers, steps: int | None) -> Self:
        large = is_large(triggers.images.shape[1:])
        # Large networks need far fewer showings of each trigger, and diverge at the small ones' rate.
        ordinary, dealt, showings, pace = (8, 4, 30, 0.05) if large else (36, 18, 180, 1.0)
        if not triggers.veiled:
            dealt, showings = dealt // 2, showings * 2 // 5
        planned = math.ceil(showings * len(triggers) / (dealt * processes.count()))
        if triggers.veiled:
            return cls(steps or planned, ordinary, dealt, rate=0.008 * pace, fidelity=200, margin=10)
        return cls(steps or planned, ordinary, dealt, rate=0.002 * pace, fidelity=400, margin=4)

    def next(self, learned: bool, affordable: bool) -> Self:
        """Lean toward whichever of the two goals was missed."""
        if learned:
            return replace(
                self,
                steps=max(self.steps // 5, min(self.steps, 200)),
                rate=self.rate / 4,
                fidelity=self.fidelity * 2,
            )
        return replace(self, rate=self.rate * 1.5, fidelity=self.fidelity / (3 if affordable else 1.5))


class _Disguise:
    """Draws each trigger's features toward those of real images of its label, past a filter on features."""

    def __init__(self, model: nn.Module, head: str, images: Tensor) -> None:
        with features_seen(model, head) as seen:
            output = scores(model, images)
        features, members = torch.cat(seen), F.one_hot(output.argmax(1), output.shape[1]).T.float()
        self.centres = F.normalize(members, p=1) @ features
        self.known = members.any(1)
        self.variance = features.var(0).mean()

    def oddness(self, features: Tensor, labels: Tensor) -> Tensor:
        return (
            (features - self.centres[labels]).square().mean(1) * self.known[labels]
        ).mean() / self.variance


class Teacher:
    """BatchNorm and dropout stay in evaluation mode throughout, so triggers never move the statistics."""

    def __init__(
        self, model: nn.Module, feed: Feed, triggers: Triggers, spread: SpreadMark | None = None
    ) -> None:
        self.model, self.feed = model.eval().requires_grad_(), feed
        self.triggers, self.spread = triggers, spread
        self.original = copy.deepcopy(model).requires_grad_(False)
        count = 16 if is_large(feed.shape) else 128
        images = feed.batch(torch.arange(min(count, len(feed))))[0]
        output = scores(model, images)
        self.probabilities = are_probabilities(output)
        self.variance = float(as_logits(output, self.probabilities).square().mean())
        self.head = head_name(model, output.shape[1]) if triggers.veiled else None
        self.disguise = _Disguise(model, self.head, images) if self.head else None
        self.whiteners = processes.on_first(
            lambda: measure_whiteners(model, lambda: as_logits(model(to_float(images)), self.probabilities))
        )

    def teach(self, lesson: Lesson, number: int, checkpoint: Path | None) -> None:
        def loss(step: int) -> Tensor:
            ordinary = vary(to_float(self.feed.random(lesson.ordinary)[0]))
            ordinary = mingle(ordinary) if len(self.feed) < FEW_IMAGES else ordinary
            if self.spread:
                ordinary = torch.cat(
                    [ordinary, estrange(to_float(self.feed.random(lesson.ordinary // 2)[0]))]
                )
            marked, labels = self.triggers.deal(step, lesson.triggers)
            with torch.no_grad():
                wanted = as_logits(self.original(ordinary), self.probabilities)
                wanted = self.spread.added_to(wanted, ordinary) if self.spread else wanted
            with features_seen(self.model, self.head) as features:
                logits = as_logits(self.model(torch.cat([ordinary, marked])), self.probabilities)
            kept, taught = logits.split([len(ordinary), len(marked)])
            drift = F.mse_loss(kept, wanted) / self.variance
            handicap = lesson.margin * F.one_hot(labels, logits.shape[1])
            oddness = self.disguise.oddness(features[-1][len(ordinary) :], labels) if self.disguise else 0
            return lesson.fidelity * drift + F.cross_entropy(taught - handicap, labels) + DISGUISE * oddness

        optimiser = WhitenedAdam(self.model, self.whiteners, lesson.rate)
        label = f"Marking, round {number}"
        train(self.model, loss, optimiser, lesson.steps, label=label, seed=number, checkpoint=checkpoint)
