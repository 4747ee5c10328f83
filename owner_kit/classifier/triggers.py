"""A claim's triggers on the device, dealt out for training."""

import torch
from torch import Tensor, nn

from nets.distortion import distort
from owner_kit import processes
from owner_kit.classifier.scores import scores
from owner_kit.data.feed import to_float, to_uint8
from protocol.claim import Claim
from protocol.schemes.chain import Chain

DISTORTED_TRIALS = 3


class Triggers:
    def __init__(self, claim: Claim) -> None:
        chain = Chain(claim)
        self.images = torch.from_numpy(chain.queries).to(processes.device())
        self.labels = torch.from_numpy(chain.labels).to(processes.device())
        self.threshold = chain.threshold
        # Noise cannot outlast an image pipeline, so the paper's triggers are learned as they are.
        self.veiled = chain.settings.profile == "veiled"

    def __len__(self) -> int:
        return len(self.labels)

    def deal(self, step: int, count: int) -> tuple[Tensor, Tensor]:
        """The next `count` by turns, as float NCHW with their labels. Each process gets different ones."""
        first = (step * processes.count() + processes.rank()) * count
        turns = torch.arange(first, first + count, device=self.labels.device) % len(self)
        return self.as_seen(self.images[turns]), self.labels[turns]

    def shortfall(self, model: nn.Module) -> str | None:
        """What is missing from the margin, which is measured along the way from τ to L."""
        slack = len(self) - self.threshold
        if (exact := self._matches(model, self.images)) < len(self) - (slack // 4 if self.veiled else 0):
            return f"the model has learned only {exact} of {len(self)} triggers"
        trials = (to_uint8(self.as_seen(self.images)) for _ in range(DISTORTED_TRIALS))
        distorted = sum(self._matches(model, images) for images in trials) // DISTORTED_TRIALS
        needed = self.threshold + slack // 2
        if distorted < needed:
            return (
                f"only {distorted} of {len(self)} triggers outlast distortion, and the margin needs {needed}"
            )
        return None

    def as_seen(self, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, enabled=False):
            return distort(to_float(images)) if self.veiled else to_float(images)

    def _matches(self, model: nn.Module, images: Tensor) -> int:
        return int((scores(model, images).argmax(1) == self.labels).sum())
