"""ResNets for 32×32 images: the chain paper's ResNet-18, and He et al.'s ResNet-20 and ResNet-56."""

from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor, nn


class PaddedShortcut(nn.Module):
    """Halves the size without parameters: every second pixel, with zero channels on both sides."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.padding = (outputs - inputs) // 2

    def forward(self, x: Tensor) -> Tensor:
        return F.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, self.padding, self.padding))


def projected_shortcut(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride=2, bias=False), nn.BatchNorm2d(outputs))


Shortcut = Callable[[int, int], nn.Module]


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, shortcut: Shortcut) -> None:
        super().__init__()
        widens = inputs != outputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride=2 if widens else 1, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.shortcut = shortcut(inputs, outputs) if widens else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        inner = F.relu(self.bn1(self.conv1(x)), inplace=True)
        return F.relu(self.bn2(self.conv2(inner)) + self.shortcut(x), inplace=True)


class ResNet(nn.Sequential):
    """Parameter names follow the common CIFAR checkpoints: conv1, bn1, layer1…, linear."""

    def __init__(
        self, widths: list[int], blocks: int, shortcut: Shortcut, classes: int, channels: int
    ) -> None:
        super().__init__()
        self.add_module("conv1", nn.Conv2d(channels, widths[0], 3, padding=1, bias=False))
        self.add_module("bn1", nn.BatchNorm2d(widths[0]))
        self.add_module("relu", nn.ReLU(inplace=True))
        for stage, (before, width) in enumerate(zip([widths[0], *widths], widths, strict=False), start=1):
            layer = [Block(width if index else before, width, shortcut) for index in range(blocks)]
            self.add_module(f"layer{stage}", nn.Sequential(*layer))
        self.add_module("pool", nn.AdaptiveAvgPool2d(1))
        self.add_module("flatten", nn.Flatten())
        self.add_module("linear", nn.Linear(widths[-1], classes))


def resnet18(classes: int = 10, channels: int = 3) -> ResNet:
    return ResNet([64, 128, 256, 512], 2, projected_shortcut, classes, channels)


def resnet20(classes: int = 10, channels: int = 3) -> ResNet:
    return ResNet([16, 32, 64], 3, PaddedShortcut, classes, channels)


def resnet56(classes: int = 10, channels: int = 3) -> ResNet:
    return ResNet([16, 32, 64], 9, PaddedShortcut, classes, channels)
