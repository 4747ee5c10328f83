"""Structure: the part of a picture that keeps its meaning when the picture is flipped, turned or resized."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

HYSTERESIS_STEPS = 4
REACH = HYSTERESIS_STEPS + 6  # how far from a pixel Canny looks, and the blur that HNet puts on its mask
TAN_22_5 = 0.41421356


def soften(images: Tensor) -> Tensor:
    """The 3×3 binomial blur, with the border repeated."""
    padded = F.pad(images, (1, 1, 1, 1), "replicate")
    rows = padded[:, :, :-2] + 2 * padded[:, :, 1:-1] + padded[:, :, 2:]
    return (rows[..., :-2] + 2 * rows[..., 1:-1] + rows[..., 2:]) / 16


def widen(mask: Tensor) -> Tensor:
    return F.max_pool2d(mask, 3, 1, 1)


def _gradients(grey: Tensor) -> tuple[Tensor, Tensor]:
    kernel = torch.outer(grey.new_tensor([1, 2, 1]), grey.new_tensor([-1, 0, 1])) / 8
    both = F.conv2d(F.pad(grey, (1, 1, 1, 1), "replicate"), torch.stack([kernel, kernel.T])[:, None])
    return both[:, :1], both[:, 1:]


class Sobel(nn.Module):
    """1 where the gradient of the grey picture passes a threshold, which `fit` sets from the owner's data."""

    share = 0.35
    threshold: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("threshold", torch.tensor(0.02))

    def strength(self, images: Tensor) -> Tensor:
        across, down = _gradients(images.mean(1, keepdim=True))
        return (across * across + down * down).sqrt()

    def fit(self, images: Tensor) -> None:
        strengths = self.strength(images).flatten()
        self.threshold.copy_(strengths.kthvalue(round((1 - self.share) * len(strengths))).values)

    def forward(self, images: Tensor) -> Tensor:
        return (self.strength(images) > self.threshold).to(images.dtype)


class Canny(Sobel):
    """Thin ridges of the gradient, followed from strong to weak, then widened to three pixels."""

    share = 0.08

    def strength(self, images: Tensor) -> Tensor:
        across, down = _gradients(soften(soften(images.mean(1, keepdim=True))))
        size = (across * across + down * down).sqrt()
        near = F.pad(size, (1, 1, 1, 1))
        beside = torch.maximum(near[..., 1:-1, :-2], near[..., 1:-1, 2:])
        above = torch.maximum(near[..., :-2, 1:-1], near[..., 2:, 1:-1])
        falling = torch.maximum(near[..., :-2, :-2], near[..., 2:, 2:])
        rising = torch.maximum(near[..., :-2, 2:], near[..., 2:, :-2])
        rival = torch.where(across * down > 0, falling, rising)
        rival = torch.where(down.abs() <= TAN_22_5 * across.abs(), beside, rival)
        rival = torch.where(across.abs() <= TAN_22_5 * down.abs(), above, rival)
        return size * (size >= rival)

    def forward(self, images: Tensor) -> Tensor:
        ridges = self.strength(images)
        edges, weak = ((ridges > self.threshold * part).to(images.dtype) for part in (1, 0.5))
        for _ in range(HYSTERESIS_STEPS):
            edges = widen(edges) * weak
        return widen(edges)


class Regions(nn.Module):
    """The owner's own segmenter: a module that gives N×1×H×W, above one half inside the region."""

    def __init__(self, segmenter: nn.Module) -> None:
        super().__init__()
        self.segmenter = segmenter.requires_grad_(False).eval()

    def forward(self, images: Tensor) -> Tensor:
        inside: Tensor = self.segmenter(images) > 0.5
        return inside.to(images.dtype)


EDGES: dict[str, Callable[[], Sobel]] = {"sobel": Sobel, "canny": Canny}
