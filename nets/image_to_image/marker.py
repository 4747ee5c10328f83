"""The stage that marks a model's outputs, at any resolution."""

import math
from collections.abc import Mapping
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nets.image_to_image.backbones import STRIDES_OF_REACH
from nets.image_to_image.hiding import Hider
from nets.image_to_image.local_values import LocalValues
from nets.image_to_image.structures import REACH as STRUCTURE_REACH
from nets.image_to_image.structures import Regions
from protocol.maths import carriers

# No pixel moves by more than this many times the mark's RMS, even in colours that the owner's data lacks.
PEAK = 5
TILE = 512
PIXELS_IN_CACHE = 2048


class Layer(nn.Module):
    """One mark. `forward` gives it at about unit power, and `rms` and `gain` bring it to the owner's PSNR."""

    reach: int  # how far from a pixel its mark looks; a multiple of any stride that the layer has
    rms: Tensor
    gain: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("rms", torch.tensor(0.0))
        self.register_buffer("gain", torch.tensor(1.0))

    def guide(self, images: Tensor) -> Tensor | None:
        """Whatever must be worked out from the whole picture, before it is cut into tiles."""
        return None

    def residual(self, images: Tensor, guide: Tensor | None) -> Tensor:
        mark: Tensor = (self(images, guide) * self.gain).clamp(-PEAK, PEAK) * self.rms
        return mark


class SpreadLayer(Layer):
    """The carriers, already summed under their signs: two small matrices applied at every pixel."""

    reach = carriers.REACH

    def __init__(self, channels: int, neurons: int) -> None:
        super().__init__()
        self.project = nn.Conv2d(carriers.VALUES[channels], neurons, 1)
        self.mix = nn.Conv2d(neurons, channels, 1)
        self.values = LocalValues(channels)

    def forward(self, images: Tensor, guide: Tensor | None = None) -> Tensor:
        values = self.values(images)
        if not images.is_cpu or torch.compiler.is_compiling() or images.requires_grad:
            mark: Tensor = self.mix(self.project(values).relu())
            return mark
        return torch.stack([self._in_cache(one.flatten(1)) for one in values]).view(images.shape)

    def _in_cache(self, values: Tensor) -> Tensor:
        """On a CPU the neurons of a whole picture cost more to store than to compute."""
        first, second = (layer.weight.flatten(1) for layer in (self.project, self.mix))
        assert self.project.bias is not None and self.mix.bias is not None  # noqa: PT018
        first = torch.cat([first, self.project.bias[:, None]], 1)
        parts = F.pad(values, (0, 0, 0, 1), value=1).split(PIXELS_IN_CACHE, 1)
        return torch.cat([second @ (first @ part).relu_() for part in parts], 1) + self.mix.bias[:, None]


class StructureLayer(Layer):
    """HNet with its codeword folded in."""

    def __init__(self, hnet: Hider, structure: nn.Module) -> None:
        super().__init__()
        self.hnet, self.structure = hnet, structure
        self.reach = hnet.stride * (STRIDES_OF_REACH + math.ceil(STRUCTURE_REACH / hnet.stride))

    def guide(self, images: Tensor) -> Tensor | None:
        """Edges are found tile by tile, but a segmenter needs the whole picture."""
        return self.structure(images) if isinstance(self.structure, Regions) else None

    def forward(self, images: Tensor, guide: Tensor | None = None) -> Tensor:
        mark: Tensor = self.hnet(images, self.structure(images) if guide is None else guide)
        return mark


class Marker(nn.Module):
    """Float NCHW in [0, 1] to the same, marked. Beyond the picture itself, memory is that of one tile."""

    def __init__(self, layers: Mapping[str, Layer], channels: int, tile: int = TILE) -> None:
        super().__init__()
        self.layers, self.channels, self.tile = nn.ModuleDict(layers), channels, tile
        self.requires_grad_(False).eval()

    def forward(self, images: Tensor) -> Tensor:
        # Carriers were fitted to 8-bit pictures, and the faintest would magnify the difference.
        images = (images.float().clamp(0, 1) * 255).round_().div_(255)
        marked = images.clone()
        for layer in self.layers.values():
            assert isinstance(layer, Layer)
            guide = layer.guide(images)
            if torch.compiler.is_compiling():
                marked = marked + layer.residual(images, guide)
                continue
            for top, left in product(*(range(0, size, self.tile) for size in images.shape[2:])):
                above, before = min(top, layer.reach), min(left, layer.reach)
                rows = slice(top - above, top + self.tile + layer.reach)
                columns = slice(left - before, left + self.tile + layer.reach)
                part = None if guide is None else guide[..., rows, columns]
                mark = layer.residual(images[..., rows, columns], part)
                core = mark[..., above : above + self.tile, before : before + self.tile]
                marked[..., top : top + self.tile, left : left + self.tile] += core
        return marked.clamp_(0, 1)
