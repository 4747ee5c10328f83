"""The patch discriminator of the structure paper, and of its adversarial thieves."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class PatchDiscriminator(nn.Sequential):
    """One logit for each overlapping patch: does it look untouched?"""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__(
            nn.Conv2d(channels, width, 4, 2, 1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(width, 2 * width, 4, 2, 1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(2 * width, 4 * width, 4, 2, 1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(4 * width, 1, 3, 1, 1),
        )

    def losses(self, real: Tensor, made: Tensor) -> tuple[Tensor, Tensor]:
        """Its own loss and its opponent's. Each trains one side only, so one optimiser serves both."""
        own = F.softplus(-self(real - 0.5)).mean() + F.softplus(self(made.detach() - 0.5)).mean()
        frozen = {name: parameter.detach() for name, parameter in self.named_parameters()}
        return own, F.softplus(-torch.func.functional_call(self, frozen, made - 0.5)).mean()
