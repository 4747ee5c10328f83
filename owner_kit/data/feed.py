"""Batches of one shape, on the device."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from owner_kit import processes
from owner_kit.data.samples import Source
from owner_kit.progress import tracked
from protocol.claim import Shape
from protocol.pixels import Pixels, conform

NO_LABEL = -1
CPU_RESIDENT_BYTES = 32 << 20
PIXELS_PER_BATCH = 64 * 32 * 32


class Feed:
    """Decodes each batch when asked. A set that fits in `resident_bytes` is decoded once and kept.

    By default that is a quarter of a GPU's free memory or, on a CPU, too little to show beside torch itself.
    """

    def __init__(
        self, source: Source, shape: Shape, crop: float = 1.0, resident_bytes: int | None = None
    ) -> None:
        self.source, self.shape, self.crop = source, shape, crop
        self.device = processes.device()
        if resident_bytes is None:
            resident_bytes = (
                torch.cuda.mem_get_info(self.device)[0] // 4 if processes.on_gpu() else CPU_RESIDENT_BYTES
            )
        self._fits = len(source) * math.prod(shape) <= resident_bytes

    def __len__(self) -> int:
        return len(self.source)

    def batch(self, indices: Tensor) -> tuple[Tensor, Tensor]:
        """uint8 NHWC images, and labels that are NO_LABEL where the data has none."""
        if self._fits:
            images, labels = self._resident
            return images[indices], labels[indices]
        return self._decode(indices)

    def random(self, count: int) -> tuple[Tensor, Tensor]:
        """Drawn where the images lie, since a GPU would wait for each copy of the positions."""
        return self.batch(torch.randint(len(self), (count,), device=self.device if self._fits else "cpu"))

    def in_order(self, label: str) -> Iterator[tuple[Tensor, Tensor]]:
        for indices in tracked(in_batches(torch.arange(len(self)), self.shape), label):
            yield self.batch(indices)

    @cached_property
    def _resident(self) -> tuple[Tensor, Tensor]:
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            images, labels = zip(*pool.map(self._decode, torch.arange(len(self)).split(256)), strict=True)
        return torch.cat(images), torch.cat(labels)

    def _decode(self, indices: Tensor) -> tuple[Tensor, Tensor]:
        images = np.empty((len(indices), *self.shape), np.uint8)
        labels = []
        for row, index in enumerate(indices.tolist()):
            sample = self.source[index]
            images[row] = fit(sample.image, self.shape, self.crop)
            labels.append(NO_LABEL if sample.label is None else sample.label)
        return torch.from_numpy(images).to(self.device), torch.tensor(labels, device=self.device)


def in_batches(rows: Tensor, shape: Sequence[int]) -> tuple[Tensor, ...]:
    """For inference: small enough for a CPU's cache, large enough to fill a GPU.

    The sizes are even, since a last batch of one would break a module that calls .squeeze().
    """
    scale = 64 if processes.on_gpu() else 1
    return rows.tensor_split(math.ceil(len(rows) / max(4, scale * PIXELS_PER_BATCH // (shape[0] * shape[1]))))


def fit(image: Pixels, shape: Shape, crop: float = 1.0) -> Pixels:
    """The central `crop` of the largest window with `shape`'s proportions, resized to it."""
    height, width = image.shape[:2]
    scale = crop * min(height / shape[0], width / shape[1])
    rows, columns = max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))
    top, left = (height - rows) // 2, (width - columns) // 2
    return conform(image[top : top + rows, left : left + columns], shape)


def to_float(images: Tensor) -> Tensor:
    """uint8 NHWC to float NCHW in [0, 1]. The memory stays channels-last."""
    return images.permute(0, 3, 1, 2).float() / 255


def to_uint8(images: Tensor) -> Tensor:
    """Rounded, since truncating shifts a quarter of the levels."""
    return (images.float().clamp(0, 1) * 255).round().to(torch.uint8).permute(0, 2, 3, 1)
