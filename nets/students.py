"""Small classifiers that learn from another's answers. Larger inputs are shrunk to 32 pixels first."""

import torch.nn.functional as F
from torch import Tensor, nn

SIDE = 32

# The widths of each stage. No attack uses the owner's own `trial`, to which the detector is fitted.
STAGES = {"thief": ((16,), (32,), (64,), (96, 96)), "trial": ((), (20,), (40,), (80,))}


def shrunk(images: Tensor) -> Tensor:
    return images if max(images.shape[2:]) <= SIDE else F.adaptive_avg_pool2d(images, SIDE)


class Student(nn.Module):
    def __init__(self, kind: str, channels: int, classes: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for number, widths in enumerate(STAGES[kind]):
            if number:
                layers.append((nn.MaxPool2d if layers else nn.AvgPool2d)(2, ceil_mode=True))
            for width in widths:
                layers += [
                    nn.Conv2d(channels, width, 3, padding=1, bias=False),
                    nn.BatchNorm2d(width),
                    nn.ReLU(True),
                ]
                channels = width
        self.layers = nn.Sequential(
            *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes)
        )

    def forward(self, images: Tensor) -> Tensor:
        scores: Tensor = self.layers(shrunk(images) - 0.5)
        return scores
