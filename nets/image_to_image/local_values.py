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
            padded = F.pad(opponent, [carriers.REACH] * 4, "replicate")
            values: Tensor = carriers.local_values(padded, torch, blur)
        return values


def blur(planes: Tensor, gap: int) -> Tensor:
    """The protocol's slices run twice as fast in torch as a convolution, but take twice as long to export."""
    if not torch.compiler.is_compiling():
        sliced: Tensor = carriers.blur_by_slices(planes, gap)
        return sliced
    weights, channels = planes.new_tensor([0.25, 0.5, 0.25]), planes.shape[1]
    return F.conv2d(planes, weights.outer(weights).expand(channels, 1, 3, 3), dilation=gap, groups=channels)
