"""What image pipelines do to an upload, at random and on the device, so that triggers learn to outlast it.

Sizes are fractions of the image, or relative to a 32-pixel one, so one setting serves every input size.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

ZOOM = (0.84, 1.06)  # the share of the image kept; a centre crop commonly keeps 0.875
SHIFT = 0.09
NOISE = 0.04
BLUR = 0.9
JPEG_STEP = 0.16


def distort(images: Tensor) -> Tensor:
    """Float NCHW in [0, 1]. Each image gets its own mix, and some get nearly none."""
    images = _move(images)
    images = _blur(images, BLUR * _amount(images, 0.4))
    images = _quantise_blocks(images, JPEG_STEP * _amount(images, 0.35))
    return (images + NOISE * _amount(images, 0.25) * torch.randn_like(images)).clamp(0, 1)


def flip_and_shift(images: Tensor, reach: float = 0.125) -> Tensor:
    """The usual augmentation for training a classifier: a mirror and a whole-pixel shift."""
    count, _, height, width = images.shape
    rows, columns = (_shifted_indices(count, size, reach, images.device) for size in (height, width))
    mirrored = torch.rand(count, 1, device=images.device) < 0.5
    columns = torch.where(mirrored, columns.flip(1), columns)
    batch = torch.arange(count, device=images.device)[:, None, None]
    return images.permute(0, 2, 3, 1)[batch, rows[:, :, None], columns[:, None]].permute(0, 3, 1, 2)


def vary(images: Tensor) -> Tensor:
    """More ordinary images out of few: a third as they are, a third moved, a third magnified as well."""
    kept, moved, magnified = images.tensor_split(3)
    zoom, *offset = torch.rand(3, len(magnified), device=images.device)
    # Small images have little detail to magnify.
    scale = 1 - zoom * (0.5 if min(images.shape[2:]) > 64 else 0.1)
    centres = ((1 - scale) * (2 * amount - 1) for amount in offset)
    return torch.cat(
        [kept, flip_and_shift(moved), _resample(flip_and_shift(magnified), scale, scale, *centres)]
    )


def mingle(images: Tensor) -> Tensor:
    """Each image with some of its neighbour in the batch, always less than the half that a trigger has."""
    share = 0.4 * torch.rand(len(images), 1, 1, 1, device=images.device)
    return torch.lerp(images.float(), images.float().roll(1, 0), share)


def estrange(images: Tensor) -> Tensor:
    """Pictures as natural as these but of unfamiliar things: turned over, and half of them in other hues."""
    upturn, transpose, recolour, hue, vividness = torch.rand(5, len(images), 1, 1, 1, device=images.device)
    images = flip_and_shift(images.float(), 1 / 16)
    images = torch.where(upturn < 0.5, images.flip(2), images)
    if images.shape[2] == images.shape[3]:
        images = torch.where(transpose < 0.5, images.mT, images)
    grey, angle = images.mean(1, keepdim=True), 2 * math.pi * hue
    colour = images - grey
    turned = angle.cos() * colour + angle.sin() * (colour.roll(1, 1) - colour.roll(-1, 1)) / math.sqrt(3)
    return torch.where(recolour < 0.5, grey + (1 + 0.4 * vividness) * turned, images).clamp(0, 1)


def _shifted_indices(count: int, size: int, reach: float, device: torch.device) -> Tensor:
    most = int(size * reach)
    indices = torch.arange(size, device=device) + torch.randint(-most, most + 1, (count, 1), device=device)
    return size - 1 - (size - 1 - indices.abs()).abs()  # reflected at both edges


def _amount(images: Tensor, share: float) -> Tensor:
    """Per image: a strength between 0.4 and 1 for `share` of them, and 0 for the rest."""
    chosen, strength = torch.rand(2, len(images), 1, 1, 1, device=images.device)
    return torch.where(chosen < share, 0.4 + 0.6 * strength, 0)


def _move(images: Tensor) -> Tensor:
    mirror, zoomed, shifted, zoom, *offset = torch.rand(6, len(images), device=images.device)
    scale = torch.where(zoomed < 0.4, ZOOM[0] + (ZOOM[1] - ZOOM[0]) * zoom, 1.0)
    shifts = (
        (shifted < 0.5) * 2 * ((2 * amount - 1) * SHIFT * size).round() / size
        for amount, size in zip(offset, reversed(images.shape[2:]), strict=True)
    )
    return _resample(images, torch.where(mirror < 0.5, -scale, scale), scale, *shifts)


def _resample(images: Tensor, width: Tensor, height: Tensor, across: Tensor, down: Tensor) -> Tensor:
    """Each image's window of this size and centre, where the whole image spans -1 to 1."""
    zero = torch.zeros_like(width)
    theta = torch.stack([width, zero, across, zero, height, down], 1).view(-1, 2, 3)
    grid = F.affine_grid(theta, list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


def _blur(images: Tensor, sigma: Tensor) -> Tensor:
    """A Gaussian of its own width for each image. It also stands for shrinking and enlarging again."""

    def weights(size: int) -> Tensor:
        places = torch.arange(size, device=images.device)
        width = sigma * math.sqrt(size / 32) + 1e-3
        return torch.softmax(-0.5 * ((places[:, None] - places) / width) ** 2, dim=-1)

    return weights(images.shape[2]) @ images @ weights(images.shape[3]).mT


def _quantise_blocks(images: Tensor, step: Tensor) -> Tensor:
    """JPEG's loss: coarse 8×8 DCT coefficients, coarser for fine detail and for colour."""
    count, channels, height, width = images.shape
    frequency = torch.arange(8.0, device=images.device)
    dct = F.normalize(torch.cos(math.pi * frequency[:, None] * (frequency + 0.5) / 8), dim=1)
    coarseness = 0.3 + (frequency[:, None] + frequency) ** 1.5 / 16
    luma = images.mean(1, keepdim=True)
    planes = F.pad(torch.cat([luma, images - luma], 1), (0, -width % 8, 0, -height % 8), mode="replicate")
    blocks = planes.unflatten(3, (-1, 8)).unflatten(2, (-1, 8)).transpose(3, 4)
    per_plane = torch.arange(1, channels + 2, device=images.device).clamp(max=2).view(1, -1, 1, 1, 1, 1)
    steps = step.view(count, 1, 1, 1, 1, 1) * per_plane * coarseness + 1e-4
    blocks = dct.T @ ((dct @ blocks @ dct.T / steps).round() * steps) @ dct
    planes = blocks.transpose(3, 4).reshape(planes.shape)[..., :height, :width]
    return torch.add(planes[:, :1], planes[:, 1:])
