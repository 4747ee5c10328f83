"""PSNR and SSIM of 8-bit pictures, each the mean over pictures."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from owner_kit.data.feed import to_float
from protocol.pixels import Pixels


def psnr(pictures: Pixels, references: Pixels) -> float:
    """An exact match counts as if one value were off by one level."""
    errors = [np.square(a.astype(np.float32) - b).mean() for a, b in zip(pictures, references, strict=True)]
    return float(np.mean(10 * np.log10(255**2 / np.maximum(errors, 1 / pictures[0].size))))


def ssim(pictures: Pixels, references: Pixels) -> float:
    """Wang et al.'s, with an 11-pixel Gaussian window, on each colour channel."""
    pairs = zip(pictures, references, strict=True)
    return float(np.mean([_ssim(*to_float(torch.from_numpy(np.stack(pair)))) for pair in pairs]))


def _ssim(a: Tensor, b: Tensor) -> float:
    window = (-((torch.arange(11.0) - 5) ** 2) / 4.5).softmax(0)
    planes = torch.cat([a, b, a * a + b * b, a * b])[None]
    for shape in ((11, 1), (1, 11)):
        planes = F.conv2d(
            planes, window.view(shape).expand(planes.shape[1], 1, *shape), groups=planes.shape[1]
        )
    mean_a, mean_b, squares, product = planes.chunk(4, 1)
    both, apart = 2 * mean_a * mean_b, mean_a**2 + mean_b**2
    return float(
        ((both + 1e-4) * (2 * product - both + 9e-4) / ((apart + 1e-4) * (squares - apart + 9e-4))).mean()
    )
