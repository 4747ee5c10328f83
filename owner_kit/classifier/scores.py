"""Running a classifier over images, and what marking has cost it."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from owner_kit import processes
from owner_kit.data.feed import NO_LABEL, Feed, in_batches, to_float

# Without labels, accuracy cannot be measured. Changed answers bound the loss, but most are near-ties
# that cancel out, so this many may change for each point of the budget.
CHANGES_PER_POINT = 6


def as_logits(output: Tensor, probabilities: bool | None = None) -> Tensor:
    """Centred logits, whether the module ends in a softmax, a log-softmax or neither.

    Say whether they are `probabilities` where that is known: finding out waits for the device.
    """
    if probabilities is None:
        probabilities = are_probabilities(output)
    logits = (output.float() + 1e-12).log() if probabilities else output.float()
    return logits - logits.mean(1, keepdim=True)


def are_probabilities(output: Tensor) -> bool:
    return bool((output >= 0).all() and ((output.sum(1) - 1).abs() < 1e-3).all())


@torch.no_grad()
def scores(model: nn.Module, images: Tensor) -> Tensor:
    """For uint8 NHWC images, in float32 as the exported model computes."""
    batches = in_batches(images, images.shape[1:])
    return torch.cat([model(to_float(batch.to(processes.device()))) for batch in batches])


def head_name(model: nn.Module, classes: int) -> str | None:
    """The linear layer that gives the scores, if there is one."""
    layers = [(name, layer) for name, layer in model.named_modules() if isinstance(layer, nn.Linear)]
    return layers[-1][0] if layers and layers[-1][1].out_features == classes else None


@contextlib.contextmanager
def features_seen(model: nn.Module, head: str | None) -> Iterator[list[Tensor]]:
    """Collects the input of each call of the head: nothing, where there is no head."""
    seen: list[Tensor] = []
    layer = nn.Identity() if head is None else model.get_submodule(head)
    with layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].flatten(1).float())):
        yield seen


def logits_and_labels(model: nn.Module, feed: Feed, label: str) -> tuple[Tensor, Tensor]:
    """The model's centred logits for each image, and the data's labels."""
    outputs, labels = zip(
        *((scores(model, images), given) for images, given in feed.in_order(label)), strict=True
    )
    return as_logits(torch.cat(outputs)).cpu(), torch.cat(labels).cpu()


def percent_equal(first: Tensor, second: Tensor) -> float:
    return round(100 * int((first == second).sum()) / len(first), 2)


@dataclass(frozen=True)
class Cost:
    """On images that marking did not train on, in percent. Accuracies are None without labels."""

    held_out: int
    agreement: float
    accuracy_before: float | None
    accuracy_after: float | None

    @classmethod
    def between(cls, before: Tensor, after: Tensor, labels: Tensor | None) -> Self:
        accuracies = (None if labels is None else percent_equal(found, labels) for found in (before, after))
        return cls(len(before), percent_equal(before, after), *accuracies)

    def within(self, max_drop: float) -> bool:
        if self.accuracy_before is None or self.accuracy_after is None:
            return round(100 - self.agreement, 2) <= CHANGES_PER_POINT * max_drop
        return round(self.accuracy_before - self.accuracy_after, 2) <= max_drop

    def __str__(self) -> str:
        agreement = f"agreement with the original {self.agreement:.2f}% on {self.held_out:,} held-out images"
        if self.accuracy_before is None:
            return f"No labels, so accuracy is not measured; {agreement}"
        return f"Accuracy {self.accuracy_before:.2f}% before, {self.accuracy_after:.2f}% after; {agreement}"


def labels_fit(predicted: Tensor, labels: Tensor, classes: int) -> bool:
    """Labels that the model misses this badly are in another order, and no loss would show against them."""
    if (labels == NO_LABEL).any() or labels.max() >= classes:
        return False
    return percent_equal(predicted, labels) > 100 / classes + 0.25 * (100 - 100 / classes)
