"""A bounded set of the owner's pictures with the model's answers, from which everything else is cut."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from owner_kit import processes
from owner_kit.data import Source
from owner_kit.data.feed import fit, to_float, to_uint8
from owner_kit.progress import tracked
from protocol.claim import Shape
from protocol.errors import ChainmarkError
from protocol.pixels import Pixels, conform, decode, encode

PIXELS_PER_BATCH = 1 << 16
GREYEST_COLOUR = 3  # levels between a pixel's highest and lowest channel, on average

Filter = Callable[[Pixels], Pixels]  # on a stack of pictures
ImageMap = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Examples:
    inputs: Pixels
    outputs: Pixels

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return type(self)(self.inputs[rows], self.outputs[rows])

    def enlarged_inputs(self) -> Pixels:
        """The inputs at the outputs' size, where the model changes it."""
        shape = (*self.outputs.shape[1:3], self.inputs.shape[3])
        return np.stack([conform(image, shape) for image in self.inputs])


def windows(source: Source, shape: Shape, count: int, *, whole: bool, seed: int = 0) -> Examples:
    """Up to `count` distinct windows of the source's inputs, with their targets or else themselves.

    A small source is visited several times, at other places and mirrored. With `whole`, for a model of
    one fixed size, each picture is resized to `shape` where it would otherwise be cropped.
    """
    rng = np.random.default_rng(seed)
    found: dict[bytes, tuple[Pixels, Pixels]] = {}
    for turn in tracked(range(count), "Reading images"):
        sample = source[turn % len(source)]
        image, target = sample.image, sample.image if sample.target is None else sample.target
        scale = target.shape[0] / image.shape[0]
        target_shape = (round(shape[0] * scale), round(shape[1] * scale), target.shape[2])
        if not whole and image.shape[0] >= shape[0] and image.shape[1] >= shape[1]:
            top, left = (rng.integers(image.shape[axis] - shape[axis] + 1) for axis in (0, 1))
            image = image[top : top + shape[0], left : left + shape[1]]
            target = target[round(top * scale) :, round(left * scale) :][: target_shape[0], : target_shape[1]]
        first_target = next(iter(found.values()))[1].shape if found else target_shape
        pair = fit(image, shape), fit(target, first_target)
        mirror = turn // len(source) % 4
        image, target = (part[:: -1 if mirror & 2 else 1, :: -1 if mirror & 1 else 1].copy() for part in pair)
        found.setdefault(image.tobytes(), (image, target))
    return Examples(*(np.stack(side) for side in zip(*found.values(), strict=True)))


@torch.no_grad()
def answer(model: ImageMap, images: Pixels) -> Pixels:
    """What a user of the model's API would get: rounded to 8 bits."""
    device = processes.device()
    rows = max(1, PIXELS_PER_BATCH * (64 if processes.on_gpu() else 1) // images[0, ..., 0].size)
    parts = []
    for batch in tracked(torch.tensor(images).split(rows), "Running the model"):
        output = model(to_float(batch.to(device)))
        if not output.isfinite().all():
            raise ChainmarkError("The model's output is not finite. Check --mean, --std and the weights.")
        parts.append(to_uint8(output).cpu().numpy())
    return np.concatenate(parts)


def marked_planes(outputs: Pixels) -> slice:
    """Which opponent colours carry a mark: the two of hue, unless the pictures have none.

    A photograph's own detail and a copy's own errors both lie mostly in brightness, and would drown it there.
    """
    return slice(1, 3) if np.ptp(outputs[:, ::4, ::4], axis=3).mean() > GREYEST_COLOUR else slice(0, 1)


def compression(file_format: str, quality: int) -> Filter:
    return lambda pictures: np.stack(
        [decode(encode(one, file_format, quality=quality), "A picture", one.shape[2]) for one in pictures]
    )


class Patches:
    """Random square patches, cut at the same place from each of several stacks of pictures."""

    def __init__(self, *stacks: Pixels) -> None:
        self.depths = [stack.shape[3] for stack in stacks]
        self.pixels = torch.from_numpy(np.concatenate(stacks, axis=3)).to(processes.device())
        self.largest = min(self.pixels.shape[1:3])

    def draw(self, count: int, side: int) -> Tensor:
        """Float NCHW with the stacks on channels, smaller than `side` only if the pictures are."""
        side = min(side, self.largest)
        places = self.pixels.unfold(1, side, 1).unfold(2, side, 1).permute(0, 1, 2, 4, 5, 3)
        picture, top, left = (torch.randint(size, (count,)) for size in places.shape[:3])
        return to_float(places[picture, top, left])

    def split(self, patches: Tensor) -> list[Tensor]:
        return [part.contiguous(memory_format=torch.channels_last) for part in patches.split(self.depths, 1)]
