"""The protocol's local values of a picture, as a module."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from protocol.maths import carriers


class LocalValues(nn.Module):
    basis: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        basis = torch.from_numpy(carriers.opponent_basis(channels)).float()
        self.register_buffer("basis", basis, persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        # Differences between neighbours are too small for half precision.
        with torch.autocast(images.device.type, enabled=False):
            opponent = (self.basis @ images.float().flatten(2)).view(images.shape)
            values: Tensor = carriers.local_values(F.pad(opponent, [carriers.REACH] * 4, "replicate"), torch)
        return values
