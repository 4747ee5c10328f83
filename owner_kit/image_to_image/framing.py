"""The size at which to question an image-to-image model, found by trying it."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import nn

from owner_kit import processes
from owner_kit.data import Source
from owner_kit.data.feed import to_float
from owner_kit.image_to_image.examples import Examples, answer, windows
from protocol.claim import Shape
from protocol.errors import ChainmarkError

OUTPUT_SIDE = 160
MULTIPLE = 32  # Most UNets accept no other sides.
EXAMPLES, FEWEST_EXAMPLES = 256, 32
MOST_PIXELS = 1 << 24


@dataclass(frozen=True)
class Framing:
    shape: Shape
    output_pixels: int
    fixed: bool  # whether the model refuses other sizes

    @classmethod
    def of(cls, model: nn.Module, shape: Shape) -> Self:
        """Large pictures are cropped, if the model allows, so that its outputs are near OUTPUT_SIDE."""
        height, width, channels = shape
        sides = (side for side in (2 * MULTIPLE, 4 * MULTIPLE) if (side, side) != (height, width))
        tried = next(sides)
        if area := _output_pixels(model, (tried, tried, channels)):
            side = MULTIPLE * max(1, round(OUTPUT_SIDE * tried / area**0.5 / MULTIPLE))
            cropped = (min(height, side), min(width, side), channels)
            if area := _output_pixels(model, cropped):
                return cls(cropped, area, fixed=False)
        return cls(shape, _output_pixels(model, shape), fixed=True)

    def examples(self, model: nn.Module, source: Source, most: int = EXAMPLES) -> Examples:
        pixels = max(self.output_pixels, self.shape[0] * self.shape[1])
        count = min(most, max(FEWEST_EXAMPLES, MOST_PIXELS // pixels))
        inputs = windows(source, self.shape, count, whole=self.fixed).inputs
        with torch.no_grad():
            raw = model(to_float(torch.tensor(inputs[:4]).to(processes.device())))
        if ((raw < -0.25) | (raw > 1.25)).float().mean() > 0.1:
            raise ChainmarkError(
                f"The model gives {raw.min():.3g} to {raw.max():.3g}. Make it return pictures in [0, 1]."
            )
        return Examples(inputs, answer(model, inputs))


@torch.no_grad()
def _output_pixels(model: nn.Module, shape: Shape) -> int:
    """0 if the model refuses this shape."""
    try:
        output = model(torch.zeros(1, shape[2], *shape[:2], device=processes.device()))
    except Exception:  # The owner's code may refuse in any way.
        return 0
    return int(output[0, 0].numel())
