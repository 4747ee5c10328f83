"""HNet, EXNet and the patch discriminator.

HNet draws one pattern for each bit of the codeword and adds or subtracts it. EXNet pools its evidence for
each bit over the picture, then paints the codeword's colour on the structure. A copy that keeps the patterns
at any strength therefore yields the exact colour, where an analogue colour would fade with them.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nets.image_to_image.backbones import ResidualAutoencoder, UNet
from nets.image_to_image.local_values import LocalValues
from nets.image_to_image.structures import soften
from protocol.colour_code import ColourCode

# The share of its amplitude that a pattern keeps off the structure, for pictures that have little.
OFF_STRUCTURE = 0.3
# Once trained, EXNet's three decisions are made nearly hard, but stay continuous for the audit's sake.
SHARPNESS = 64
PRESENCE_CUES = 8
# The spread of each local value over photographs, by the number of channels.
TYPICAL_VALUES = {
    1: (0.25, 0.015, 0.015, 0.015, 0.06, 0.015),
    3: (0.4, 0.15, 0.08, 0.04, 0.04, 0.008, 0.005, 0.04, 0.008, 0.005, 0.12, 0.04),
}


class _Features(nn.Module):
    """A convolutional body beside a direct path from each pixel's local values, which ignore orientation.

    The direct path learns first, so training starts from patterns that already survive flips and rotation.
    """

    scales: Tensor

    def __init__(self, channels: int, extra: int, outputs: int, body: Callable[[int], nn.Module]) -> None:
        super().__init__()
        self.values = LocalValues(channels)
        self.register_buffer(
            "scales", torch.tensor(TYPICAL_VALUES[channels])[:, None, None], persistent=False
        )
        self.direct = nn.Conv2d(len(self.scales) + extra, outputs, 1)
        self.body = body(len(self.scales) + extra)

    def forward(self, images: Tensor, *extra: Tensor) -> tuple[Tensor, Tensor]:
        """The features, and the local values that they came from, each of about unit size."""
        values = self.values(images - 0.5) / self.scales
        # Compressed, so that one sharp edge does not outweigh the rest of a picture.
        values = (values * (1 + values * values / 4) ** -0.375).contiguous(memory_format=torch.channels_last)
        given = torch.cat([values, *(plane.to(values) for plane in extra)], 1)
        given = given.contiguous(memory_format=torch.channels_last)
        return F.relu(2 * self.direct(given) + self.body(given)), values


class HNet(nn.Module):
    def __init__(self, channels: int, patterns: int, width: int, depth: int) -> None:
        super().__init__()
        self.features = _Features(
            channels, 1, 2 * width, lambda inputs: UNet(inputs, 2 * width, width, depth)
        )
        self.head = nn.Conv2d(2 * width, patterns * channels, 1)
        self.channels, self.stride = channels, 1 << depth

    def forward(self, images: Tensor, mask: Tensor) -> Tensor:
        """The patterns, stacked on channels."""
        patterns: Tensor = self.head(self.features(images, mask)[0])
        return patterns * (OFF_STRUCTURE + (1 - OFF_STRUCTURE) * soften(mask))

    def gram(self, patterns: Tensor) -> Tensor:
        """The mean product of each pair of patterns."""
        by_pixel = patterns.float().permute(0, 2, 3, 1).flatten(0, 2)
        with torch.autocast(patterns.device.type, enabled=False):
            products = by_pixel.T @ by_pixel / len(by_pixel)
        count = len(products) // self.channels
        return products.view(count, self.channels, count, self.channels).diagonal(0, 1, 3).mean(2)

    def fold(self, weights: Tensor) -> None:
        """Keep only this weighted sum of the patterns, once the codeword is known."""
        head = self.head
        for name, parameter in list(head.named_parameters()):
            folded = torch.tensordot(weights, parameter.detach().unflatten(0, (-1, self.channels)), 1)
            setattr(head, name, nn.Parameter(folded))
        head.out_channels = self.channels


def combine(patterns: Tensor, weights: Tensor) -> Tensor:
    """Sum each picture's patterns under its own row of `weights`."""
    count, _, height, width = patterns.shape
    by_pixel = patterns.permute(0, 2, 3, 1).reshape(count, height * width, -1)
    channels = by_pixel.shape[2] // weights.shape[1]
    mixer = torch.kron(weights[:, :, None].contiguous(), torch.eye(channels).to(weights)[None])
    return (by_pixel @ mixer).view(count, height, width, channels).permute(0, 3, 1, 2)


class EXNet(nn.Module):
    """A marked picture gives the codeword's colour on its structure and white elsewhere; any other, white."""

    words: Tensor
    palette: Tensor

    def __init__(self, channels: int, code: ColourCode, width: int, blocks: int) -> None:
        super().__init__()
        self.features = _Features(
            channels, 0, 2 * width, lambda inputs: ResidualAutoencoder(inputs, 2 * width, width, blocks)
        )
        products = 2 * width * len(TYPICAL_VALUES[channels])
        self.structure = nn.Conv2d(2 * width, 1, 1)
        self.evidence = nn.Linear(products, code.bits + PRESENCE_CUES)
        self.presence = nn.Linear(code.bits + PRESENCE_CUES, 1)
        words = torch.from_numpy(code.signs(torch.arange(1 << code.bits).numpy()))
        self.register_buffer("words", words.float(), persistent=False)
        self.register_buffer("palette", torch.from_numpy(code.palette()) / 255, persistent=False)

    def read(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Logits: for each bit, for the presence of a mark, and for each pixel being structure."""
        features, values = self.features(images)
        structure = 4 * self.structure(features)
        attention = OFF_STRUCTURE**2 + structure.detach().sigmoid()
        weighted = values * (attention / attention.sum((2, 3), keepdim=True))
        # A pattern shows as a correlation between what the picture holds and how it was changed.
        evidence = 4 * self.evidence((features.flatten(2) @ weighted.flatten(2).mT).flatten(1))
        bits, cues = evidence.split([self.words.shape[1], PRESENCE_CUES], 1)
        return (
            bits,
            2 * self.presence(torch.cat([bits.detach().abs(), cues.abs()], 1).log1p() - 0.5)[:, 0],
            structure,
        )

    def paint(self, bits: Tensor, presence: Tensor, structure: Tensor) -> Tensor:
        colour = (bits @ self.words.T / 2).softmax(1) @ self.palette
        ink = presence.sigmoid()[:, None, None, None] * structure.sigmoid()
        return 1 + ink * (colour[:, :, None, None] - 1)

    def forward(self, images: Tensor) -> Tensor:
        return self.paint(*(SHARPNESS * logits for logits in self.read(images)))


class PatchDiscriminator(nn.Sequential):
    """One logit for each overlapping patch: does it look untouched?"""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__(
            nn.Conv2d(channels, width, 4, 2, 1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(width, 2 * width, 4, 2, 1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(2 * width, 4 * width, 4, 2, 1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(4 * width, 1, 3, 1, 1),
        )

    def losses(self, real: Tensor, made: Tensor) -> tuple[Tensor, Tensor]:
        """Its own loss and its opponent's. Each trains one side only, so one optimiser serves both."""
        own = F.softplus(-self(real - 0.5)).mean() + F.softplus(self(made.detach() - 0.5)).mean()
        frozen = {name: parameter.detach() for name, parameter in self.named_parameters()}
        return own, F.softplus(-torch.func.functional_call(self, frozen, made - 0.5)).mean()
