"""EXNet: it measures each of HNet's patterns, and paints the nearest codeword's colour on the structure.

A copy that keeps the patterns at any strength therefore yields the exact colour, where an analogue colour
would fade with them.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from nets.image_to_image.backbones import ResidualAutoencoder
from nets.image_to_image.hiding import Features, Hider, combine
from nets.image_to_image.structures import soften
from protocol.maths.colour_code import ColourCode

# Once trained, EXNet's three decisions are made nearly hard, but stay continuous for the audit's sake.
SHARPNESS = 256
# The generator of the even words of BCH(31, 21). Any two of its multiples differ in at least six places.
GENERATOR = 0b100110111011
RIDGE, INVERSION_STEPS = 0.05, 9
FORGIVEN = 3  # how many of its signs a mark may get quite wrong and still count as present


def spelled_words(bits: int, planes: int) -> Tensor:
    """Each codeword as ±1 for each pattern and colour plane, with check bits: a copy may miss any five."""
    length = planes * math.ceil((bits + GENERATOR.bit_length() - 1) / planes)
    rows = (GENERATOR << torch.arange(bits))[:, None] >> torch.arange(length) & 1
    words = torch.arange(1 << bits)[:, None] >> torch.arange(bits) & 1
    return (2.0 * (words @ rows % 2) - 1).view(1 << bits, -1, planes)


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
        self.features = Features(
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
