"""The differentiable augmentation layer: flip, rotate, crop and resize as one resampling."""

import math
from collections.abc import Collection

import torch
import torch.nn.functional as F
from torch import Tensor, nn

OPERATIONS = ("flip", "rotate", "crop", "resize")
MAX_ZOOM = 1.5


class Augmentation(nn.Module):
    """Cuts a window of `side` pixels from each picture. Stack on channels whatever must move together.

    Flips are horizontal, rotation is by any angle, and zoom is log-uniform from 2/3 to 3/2. Without `crop`
    the window is central. Whatever falls outside the picture is its reflection.
    """

    def __init__(self, side: int, operations: Collection[str] = OPERATIONS, mode: str = "bicubic") -> None:
        super().__init__()
        self.side, self.operations, self.mode = side, frozenset(operations), mode

    def forward(self, images: Tensor) -> Tensor:
        count, _, height, width = images.shape
        flip, angle, zoom, across, down = 2 * torch.rand(5, count) - 1
        flip = torch.where((flip < 0) & ("flip" in self.operations), -1.0, 1.0)
        angle = angle * math.pi * ("rotate" in self.operations)
        step = MAX_ZOOM ** (zoom * ("resize" in self.operations))
        cos, sin = step * angle.cos() * self.side, step * angle.sin() * self.side
        rows = [
            torch.stack([flip * cos, -sin, self._shift(across, width)], 1) / width,
            torch.stack([flip * sin, cos, self._shift(down, height)], 1) / height,
        ]
        # Half precision cannot place a sample to within a pixel.
        with torch.autocast(images.device.type, enabled=False):
            grid = F.affine_grid(
                torch.stack(rows, 1).to(images.device), [count, 1, self.side, self.side], False
            )
            return F.grid_sample(images.float(), grid, self.mode, "reflection", align_corners=False)

    def _shift(self, draw: Tensor, size: int) -> Tensor:
        """Twice the window's offset from the centre. It lands on whole pixels, so a crop alone is exact."""
        slack = max(size - self.side, 0)
        return 2 * ((draw * ("crop" in self.operations) + 1) / 2 * slack).round() - slack
