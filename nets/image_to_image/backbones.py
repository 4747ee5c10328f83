"""The three convolutional bodies from which HNet, EXNet and the surrogates are made.

None normalises over the batch or the image, so a pixel's output depends on its neighbourhood alone.
That is what lets a large picture be cut into tiles without seams.
"""

from itertools import pairwise

import torch.nn.functional as F
from torch import Tensor, nn

# A UNet of depth d looks at most this many times 2^d pixels away.
STRIDES_OF_REACH = 6


def convolve(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, 3, stride, 1)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return nn.Sequential(layer, nn.ReLU(inplace=True))


def _head(inputs: int, outputs: int) -> nn.Conv2d:
    """Starts near zero, so a network that adds its output to a picture starts near the identity."""
    layer = nn.Conv2d(inputs, outputs, 3, padding=1)
    for parameter in layer.parameters():
        parameter.data *= 0.1
    return layer


def _join(coarse: Tensor, fine: Tensor) -> Tensor:
    """Halving rounds up, so doubling can overshoot an odd side by one."""
    return F.relu(coarse[:, :, : fine.shape[2], : fine.shape[3]] + fine)


class PlainNet(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, width: int, layers: int = 5) -> None:
        hidden = [convolve(width, width) for _ in range(layers - 2)]
        super().__init__(convolve(inputs, width), *hidden, _head(width, outputs))


class UNet(nn.Module):
    def __init__(self, inputs: int, outputs: int, width: int, depth: int = 2) -> None:
        super().__init__()
        widths = [width << level for level in range(depth + 1)]
        self.stem = convolve(inputs, width)
        self.down = nn.ModuleList(
            nn.Sequential(convolve(a, b, 2), convolve(b, b)) for a, b in pairwise(widths)
        )
        self.up = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, 2) for a, b in pairwise(widths))
        self.merge = nn.ModuleList(convolve(a, a) for a in widths[:-1])
        self.head = _head(width, outputs)

    def forward(self, images: Tensor) -> Tensor:
        levels = [self.stem(images)]
        for down in self.down:
            levels.append(down(levels[-1]))
        features = levels.pop()
        for level in reversed(range(len(levels))):
            features = self.merge[level](_join(self.up[level](features), levels[level]))
        result: Tensor = self.head(features)
        return result


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(convolve(width, width), _head(width, width))

    def forward(self, features: Tensor) -> Tensor:
        result: Tensor = features + self.body(features)
        return result


class ResidualAutoencoder(nn.Module):
    """Three convolutions down to a quarter of the size, residual blocks, one deconvolution, two more."""

    def __init__(self, inputs: int, outputs: int, width: int, blocks: int) -> None:
        super().__init__()
        self.stem = convolve(inputs, width)
        self.body = nn.Sequential(
            convolve(width, 2 * width, 2),
            convolve(2 * width, 2 * width, 2),
            *(_Block(2 * width) for _ in range(blocks)),
            nn.ConvTranspose2d(2 * width, width, 4, 4),
        )
        self.head = nn.Sequential(convolve(width, width), _head(width, outputs))

    def forward(self, images: Tensor) -> Tensor:
        fine = self.stem(images)
        result: Tensor = self.head(_join(self.body(fine), fine))
        return result
