"""A classifier's carriers: a few broad statistics of a picture, of the kind that any copy learns first."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nets.image_to_image.local_values import LocalValues
from nets.students import shrunk

GRID = 16
# No carrier passes this many standard deviations, so odd pictures lose no more accuracy than others.
CEILING = 2.5


def sampled_values(images: Tensor) -> Tensor:
    """The local values of the image marks, on a grid: N × GRID² × values."""
    values = LocalValues(images.shape[1]).to(images.device)(shrunk(images).contiguous())
    return F.interpolate(values, GRID).flatten(2).mT


def pooled_neurons(images: Tensor, projection: Tensor) -> Tensor:
    """Each neuron's mean, and its contrast of top with bottom, centre with rim, and height with width.

    None changes when the picture is mirrored. The last row of `projection` is the bias.
    """
    down, across = torch.meshgrid(*[torch.linspace(-1, 1, GRID, device=images.device)] * 2, indexing="ij")
    shapes = torch.stack([down, (-2 * (down**2 + across**2)).exp(), down**2 - across**2]).flatten(1)
    windows = F.pad(F.layer_norm(shapes, [GRID**2]), (0, 0, 1, 0), value=1) / GRID**2
    return (windows @ (sampled_values(images) @ projection[:-1] + projection[-1]).relu()).flatten(1)


class ClassCarriers(nn.Module):
    """`mixing` takes the pooled neurons to carriers of unit variance. Its last row is the bias."""

    projection: Tensor
    mixing: Tensor

    def __init__(self, projection: Tensor, mixing: Tensor) -> None:
        super().__init__()
        self.register_buffer("projection", projection)
        self.register_buffer("mixing", mixing)

    def forward(self, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, enabled=False):
            raw = pooled_neurons(images.float(), self.projection) @ self.mixing[:-1] + self.mixing[-1]
        return CEILING * (1.1 * raw / CEILING).tanh()
