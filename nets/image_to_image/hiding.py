"""HNet: patterns drawn from a picture's brightness, which the codeword adds to its colour or subtracts.

Brightness is left as it was, so EXNet can draw the same patterns again.
"""

import math
from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nets.image_to_image.backbones import UNet
from nets.image_to_image.local_values import LocalValues, blur
from nets.image_to_image.structures import soften

# The share of its amplitude that a pattern keeps off the structure, for pictures that have little.
OFF_STRUCTURE = 0.3
RIPPLES = tuple(range(11, 36, 2))  # how many crests lie between black and white
# The spread of each local value over photographs, by the number of channels.
TYPICAL_VALUES = {
    1: (0.25, 0.015, 0.015, 0.015, 0.06, 0.015),
    3: (0.4, 0.15, 0.08, 0.04, 0.04, 0.008, 0.005, 0.04, 0.008, 0.005, 0.12, 0.04),
}


class Features(nn.Module):
    """A convolutional body beside a direct path from each pixel's local values, which ignore orientation.

    The direct path learns first, so training starts from patterns that already survive flips and rotation.
    """

    scales: Tensor

    def __init__(self, channels: int, extra: int, outputs: int, body: Callable[[int], nn.Module]) -> None:
        super().__init__()
        self.values = LocalValues(channels)
        self.register_buffer(
            "scales", torch.tensor(TYPICAL_VALUES[channels])[:, None, None], persistent=False
        )
        self.direct = nn.Conv2d(len(self.scales) + extra, outputs, 1)
        self.body = body(len(self.scales) + extra)

    def forward(self, images: Tensor, *extra: Tensor) -> Tensor:
        values = self.values(images - 0.5) / self.scales
        # Compressed, so that one sharp edge does not outweigh the rest of a picture.
        values = values * (1 + values * values / 4) ** -0.375
        given = torch.cat([values, *(plane.to(values) for plane in extra)], 1)
        given = given.contiguous(memory_format=torch.channels_last)
        return F.relu(2 * self.direct(given) + self.body(given))


class Hider(nn.Module):
    """From a picture and its mask to patterns, which its last layer, `head`, mixes."""

    head: nn.Conv2d
    stride = 2

    def intricacy(self) -> Tensor | float:
        """A penalty on patterns that a copy would be slow to learn."""
        return 0.0

    def fold(self, weights: Tensor) -> None:
        """Once the codeword is known, keep only these sums of the patterns: one column for each channel."""
        head = self.head
        for name, parameter in list(head.named_parameters()):
            setattr(head, name, nn.Parameter(torch.tensordot(weights.T, parameter.detach(), 1)))
        head.out_channels = weights.shape[1]


class HNet(Hider):
    """With `sees` of 1 it looks at brightness alone."""

    def __init__(self, sees: int, patterns: int, width: int, depth: int) -> None:
        super().__init__()
        self.features = Features(sees, 1, 2 * width, lambda inputs: UNet(inputs, 2 * width, width, depth))
        self.head = nn.Conv2d(2 * width, patterns, 1)
        self.sees, self.stride = sees, 1 << depth

    def forward(self, images: Tensor, mask: Tensor) -> Tensor:
        seen = images.mean(1, keepdim=True) if self.sees == 1 else images
        return _on_structure(self.head(self.features(seen, mask)), mask)

    def intricacy(self) -> Tensor:
        direct, body, head = (
            torch.stack([weight.square().sum() for weight in part.parameters() if weight.ndim > 1]).sum()
            for part in (self.features.direct, self.features.body, self.head)
        )
        return (4 * direct + body + head) / self.head.out_channels


class Ripples(Hider):
    """For grey pictures: fine ripples along the contours of broad brightness.

    There the mark must share one plane with the picture. Whatever HNet draws from the picture's detail is
    changed by the mark and confused with that detail. Ripples are neither, but no small copy learns them.
    """

    def __init__(self, patterns: int) -> None:
        super().__init__()
        self.head = nn.Conv2d(2 * len(RIPPLES), patterns, 1, bias=False)
        # About unit power, once broad waves are taken out.
        nn.init.dirac_(self.head.weight).data.mul_(6)

    def forward(self, images: Tensor, mask: Tensor) -> Tensor:
        with torch.autocast(images.device.type, enabled=False):
            broad = _blurred(images.float().mean(1, keepdim=True), (1, 2, 3))
            phases = 2 * math.pi * broad * broad.new_tensor(RIPPLES)[:, None, None]
            waves = torch.stack([phases.sin(), phases.cos()], 2).flatten(1, 2)
            patterns = _on_structure(
                self.head(waves.contiguous(memory_format=torch.channels_last)), mask.float()
            )
            return patterns - _blurred(patterns, (1, 2))


def _on_structure(patterns: Tensor, mask: Tensor) -> Tensor:
    return patterns * (OFF_STRUCTURE + (1 - OFF_STRUCTURE) * soften(mask))


def _blurred(planes: Tensor, gaps: Sequence[int]) -> Tensor:
    planes = F.pad(planes, [sum(gaps)] * 4, "replicate")
    for gap in gaps:
        planes = blur(planes, gap)
    return planes


def combine(patterns: Tensor, weights: Tensor) -> Tensor:
    """Sum each picture's patterns into channels, under its own matrix of `weights`."""
    count, _, height, width = patterns.shape
    by_pixel = patterns.permute(0, 2, 3, 1).reshape(count, height * width, -1)
    return (by_pixel @ weights).view(count, height, width, -1).permute(0, 3, 1, 2)
