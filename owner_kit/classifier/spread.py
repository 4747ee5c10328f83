"""What a classifier's spread mark adds to its logits, and how much of that the accuracy budget allows."""

from bisect import bisect

import torch
from torch import Tensor

from nets.class_carriers import ClassCarriers
from owner_kit import processes
from owner_kit.classifier.scores import Cost
from protocol.claim import Claim
from protocol.schemes.class_spread import ClassSpread

# The mark's size on a typical image, as a share of its logits'.
STRENGTHS = [0.2 * 0.95**step for step in reversed(range(80))]
MOST_GAIN = 3.0
SIMULATED_ANSWERS = 200_000


class SpreadMark:
    def __init__(self, claim: Claim, logits: Tensor) -> None:
        """`logits` are the unmarked model's, centred, on ordinary images."""
        scheme = ClassSpread(claim)
        arrays = (torch.tensor(claim.arrays[f"spread.{name}"]) for name in ("projection", "mixing"))
        self.carriers = ClassCarriers(*arrays).to(processes.device())
        shifts = torch.from_numpy(scheme.signs @ scheme.codes.T).float().to(processes.device())
        self.shifts = shifts / shifts.square().sum(0).mean().sqrt()
        self.typical_size = float(logits.square().mean().sqrt())
        self.strength = STRENGTHS[0]

    def added_to(self, logits: Tensor, images: Tensor) -> Tensor:
        mark: Tensor = self.carriers(images) @ self.shifts
        return logits + self.strength * self._scale(logits) * mark

    def spend(self, points: float, logits: Tensor, labels: Tensor | None) -> None:
        """Take the strength at which noise of the mark's size would cost this much on these images."""
        repeats = max(1, SIMULATED_ANSWERS * 10 // logits.numel())
        logits, labels = logits.repeat(repeats, 1), None if labels is None else labels.repeat(repeats)
        noise = self._scale(logits) * torch.randn(logits.shape, generator=torch.Generator().manual_seed(0))

        def too_dear(strength: float) -> bool:
            return not Cost.between(logits.argmax(1), (logits + strength * noise).argmax(1), labels).within(
                points
            )

        self.strength = STRENGTHS[max(0, bisect(STRENGTHS, False, key=too_dear) - 1)]

    def _scale(self, logits: Tensor) -> Tensor:
        """Larger where the logits are small, as on the unfamiliar images that a thief asks about."""
        gain = self.typical_size * logits.square().mean(1, keepdim=True).rsqrt()
        return self.typical_size * gain.clamp(max=MOST_GAIN)
