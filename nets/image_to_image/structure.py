"""HNet, EXNet and the patch discriminator.

HNet draws patterns from a picture's brightness, and the codeword says which to add to its colour and which
to subtract. Brightness is left as it was, so EXNet can draw the same patterns again and measure each. It then
paints the nearest codeword's colour on the structure. A copy that keeps the patterns at any strength
therefore yields the exact colour, where an analogue colour would fade with them.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nets.image_to_image.backbones import ResidualAutoencoder, UNet
from nets.image_to_image.local_values import LocalValues, blur
from nets.image_to_image.structures import soften
from protocol.maths.colour_code import ColourCode

# The share of its amplitude that a pattern keeps off the structure, for pictures that have little.
OFF_STRUCTURE = 0.3
# Once trained, EXNet's three decisions are made nearly hard, but stay continuous for the audit's sake.
SHARPNESS = 256
# The generator of the even words of BCH(31, 21). Any two of its multiples differ in at least six places.
GENERATOR = 0b100110111011
RIDGE, INVERSION_STEPS = 0.05, 9
RIPPLES = tuple(range(11, 36, 2))  # how many crests lie between black and white
FORGIVEN = 3  # how many of its signs a mark may get quite wrong and still count as present
# The spread of each local value over photographs, by the number of channels.
TYPICAL_VALUES = {
    1: (0.25, 0.015, 0.015, 0.015, 0.06, 0.015),
    3: (0.4, 0.15, 0.08, 0.04, 0.04, 0.008, 0.005, 0.04, 0.008, 0.005, 0.12, 0.04),
}


def spelled_words(bits: int, planes: int) -> Tensor:
    """Each codeword as ±1 for each pattern and colour plane, with check bits: a copy may miss any five."""
    length = planes * math.ceil((bits + GENERATOR.bit_length() - 1) / planes)
    rows = (GENERATOR << torch.arange(bits))[:, None] >> torch.arange(length) & 1
    words = torch.arange(1 << bits)[:, None] >> torch.arange(bits) & 1
    return (2.0 * (words @ rows % 2) - 1).view(1 << bits, -1, planes)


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

    def forward(self, images: Tensor, *extra: Tensor) -> Tensor:
        values = self.values(images - 0.5) / self.scales
        # Compressed, so that one sharp edge does not outweigh the rest of a picture.
        values = values * (1 + values * values / 4) ** -0.375
        given = torch.cat([values, *(plane.to(values) for plane in extra)], 1)
        given = given.contiguous(memory_format=torch.channels_last)
        return F.relu(2 * self.direct(given) + self.body(given))


class Hider(nn.Module):
    """From a picture and its mask to patterns, which its last layer, `head`, mixes."""

    head: nn.Conv2d
    stride = 2

    def intricacy(self) -> Tensor | float:
        """A penalty on patterns that a copy would be slow to learn."""
        return 0.0

    def fold(self, weights: Tensor) -> None:
        """Once the codeword is known, keep only these sums of the patterns: one column for each channel."""
        head = self.head
        for name, parameter in list(head.named_parameters()):
            setattr(head, name, nn.Parameter(torch.tensordot(weights.T, parameter.detach(), 1)))
        head.out_channels = weights.shape[1]


class HNet(Hider):
    """With `sees` of 1 it looks at brightness alone."""

    def __init__(self, sees: int, patterns: int, width: int, depth: int) -> None:
        super().__init__()
        self.features = _Features(sees, 1, 2 * width, lambda inputs: UNet(inputs, 2 * width, width, depth))
        self.head = nn.Conv2d(2 * width, patterns, 1)
        self.sees, self.stride = sees, 1 << depth

    def forward(self, images: Tensor, mask: Tensor) -> Tensor:
        seen = images.mean(1, keepdim=True) if self.sees == 1 else images
        return _on_structure(self.head(self.features(seen, mask)), mask)

    def intricacy(self) -> Tensor:
        direct, body, head = (
            torch.stack([weight.square().sum() for weight in part.parameters() if weight.ndim > 1]).sum()
            for part in (self.features.direct, self.features.body, self.head)
        )
        return (4 * direct + body + head) / self.head.out_channels


class Ripples(Hider):
    """For grey pictures: fine ripples along the contours of broad brightness.

    There the mark must share one plane with the picture. Whatever HNet draws from the picture's detail is
    changed by the mark and confused with that detail. Ripples are neither, but no small copy learns them.
    """

    def __init__(self, patterns: int) -> None:
        super().__init__()
        self.head = nn.Conv2d(2 * len(RIPPLES), patterns, 1, bias=False)
        # About unit power, once broad waves are taken out.
        nn.init.dirac_(self.head.weight).data.mul_(6)

    def forward(self, images: Tensor, mask: Tensor) -> Tensor:
        with torch.autocast(images.device.type, enabled=False):
            broad = _blurred(images.float().mean(1, keepdim=True), (1, 2, 3))
            phases = 2 * math.pi * broad * broad.new_tensor(RIPPLES)[:, None, None]
            waves = torch.stack([phases.sin(), phases.cos()], 2).flatten(1, 2)
            patterns = _on_structure(
                self.head(waves.contiguous(memory_format=torch.channels_last)), mask.float()
            )
            return patterns - _blurred(patterns, (1, 2))


def _on_structure(patterns: Tensor, mask: Tensor) -> Tensor:
    return patterns * (OFF_STRUCTURE + (1 - OFF_STRUCTURE) * soften(mask))


def _blurred(planes: Tensor, gaps: Sequence[int]) -> Tensor:
    planes = F.pad(planes, [sum(gaps)] * 4, "replicate")
    for gap in gaps:
        planes = blur(planes, gap)
    return planes


def combine(patterns: Tensor, weights: Tensor) -> Tensor:
    """Sum each picture's patterns into channels, under its own matrix of `weights`."""
    count, _, height, width = patterns.shape
    by_pixel = patterns.permute(0, 2, 3, 1).reshape(count, height * width, -1)
    return (by_pixel @ weights).view(count, height, width, -1).permute(0, 3, 1, 2)


@dataclass(frozen=True)
class Reading:
    fits: Tensor  # for each picture and codeword, how much of that mark is there: about 1 for all of it
    presence: Tensor  # for each picture, how far the best codeword stands out from its own colour detail
    structure: Tensor  # logits, for each pixel
    patterns: Tensor  # the middling detail of those that it looked for


class EXNet(nn.Module):
    """A marked picture gives the codeword's colour on its structure and white elsewhere; any other, white.

    `planes` has one row for each direction of colour that carries the mark, and `rms` is the mark's size.
    """

    words: Tensor
    palette: Tensor
    planes: Tensor
    least_presence: Tensor

    def __init__(
        self, hnet: Hider, planes: Tensor, rms: float, code: ColourCode, width: int, blocks: int
    ) -> None:
        super().__init__()
        self.hnet, (count, channels) = hnet, planes.shape
        self.features = _Features(
            channels, 0, 2 * width, lambda inputs: ResidualAutoencoder(inputs, 2 * width, width, blocks)
        )
        self.head = nn.Conv2d(2 * width, 2 + count, 1)
        self.register_buffer("words", spelled_words(code.bits, count), persistent=False)
        self.register_buffer("palette", torch.from_numpy(code.palette()) / 255, persistent=False)
        self.register_buffer("planes", planes, persistent=False)
        self.register_buffer("least_presence", torch.tensor(0.0))
        self.amplitude = rms * math.sqrt(channels / self.words[0].numel())

    def weights(self, words: Tensor) -> Tensor:
        """For each codeword, the matrix from patterns of unit power to the mark in the picture's channels."""
        return self.words[words] @ self.planes * self.amplitude

    def read(self, images: Tensor) -> Reading:
        structure, heed, shading = self.head(self.features(images)).tensor_split([1, 2], 1)
        structure = 4 * structure
        patterns = self.hnet(images, structure.detach().sigmoid())
        with torch.autocast(images.device.type, enabled=False):
            colour = combine(images.float(), self.planes.T[None])
            detail = middling_detail(torch.cat([images.mean(1, keepdim=True), colour, patterns], 1).float())
            brightness, colour, patterns = detail.tensor_split([1, 1 + len(self.planes)], 1)
            # A photograph's own colour detail mostly follows its shading.
            colour = (colour - shading * brightness / 4) / self.amplitude
            found, unexplained = _regress(patterns, colour, heed.sigmoid())
            found, words = found.flatten(1), self.words.flatten(1)
            fits = found @ words.T / words.shape[1]
            # A photograph can resemble some patterns strongly, so presence rests on the weaker half.
            agreement = (found * words[fits.argmax(1)]).sort(1).values
            presence = agreement[:, FORGIVEN : words.shape[1] // 2].mean(1) * unexplained.rsqrt()
        return Reading(fits, presence, structure, patterns)

    def paint(self, words: Tensor, presence: Tensor, structure: Tensor) -> Tensor:
        """Each argument is logits."""
        ink = presence.sigmoid()[:, None, None, None] * structure.sigmoid()
        return 1 + ink * ((words.softmax(1) @ self.palette)[:, :, None, None] - 1)

    def forward(self, images: Tensor) -> Tensor:
        reading = self.read(images)
        decisions = 16 * reading.fits, 16 * (reading.presence - self.least_presence), reading.structure
        return self.paint(*(SHARPNESS * logits for logits in decisions))


def middling_detail(planes: Tensor) -> Tensor:
    """Broad colour belongs to the picture and would drown the patterns. The finest is lost to resampling."""
    smooth = soften(planes)
    return smooth - soften(smooth)


def _regress(patterns: Tensor, colour: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Ridge regression for each picture, in which any two patterns may happen to look alike.

    Returns the coefficients, and the size of what they leave unexplained beside that of a pattern.
    """
    weighted = (patterns * weights).flatten(2)
    gram, moments = weighted @ patterns.flatten(2).mT, weighted @ colour.flatten(2).mT
    identity = torch.eye(gram.shape[1], device=gram.device)
    trace = (gram * identity).sum((1, 2), keepdim=True) + 1e-6
    damped = gram / trace + identity * RIDGE / len(identity)
    # Newton's iteration, since ONNX has no matrix inverse.
    inverse = identity
    for _ in range(INVERSION_STEPS):
        inverse = 2 * inverse - inverse @ damped @ inverse
    found = inverse @ moments / trace
    left = (colour.square() * weights).sum((1, 2, 3)) - (found * moments).sum((1, 2))
    return found, (left.clamp(min=0) * len(identity) / trace.flatten() + 0.25).sqrt()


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
