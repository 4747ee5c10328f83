"""The networks that a thief trains on an API's answers: the paper's CNet, Res9, Res16 and UNet."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nets.image_to_image.backbones import PlainNet, ResidualAutoencoder, UNet

Body = Callable[[int, int, int], nn.Module]

BODIES: dict[str, Body] = {
    "cnet": lambda inputs, outputs, width: PlainNet(inputs, outputs, 3 * width // 2),
    "res9": lambda inputs, outputs, width: ResidualAutoencoder(inputs, outputs, width, 9),
    "res16": lambda inputs, outputs, width: ResidualAutoencoder(inputs, outputs, width, 16),
    "unet": UNet,
    # The owner's own trial copies. No attack uses it, so none meets a network that the mark was fitted to.
    "trial": lambda inputs, outputs, width: UNet(inputs, outputs, width, depth=1),
}
THIEVES = ("cnet", "res9", "res16", "unet")


class Surrogate(nn.Module):
    """Learns a correction to its input, which must already have the output's size."""

    def __init__(self, architecture: str, inputs: int = 3, outputs: int = 3, width: int = 16) -> None:
        super().__init__()
        self.body, self.outputs = BODIES[architecture](inputs, outputs, width), outputs

    def forward(self, images: Tensor) -> Tensor:
        start = images if images.shape[1] == self.outputs else images.mean(1, keepdim=True)
        result: Tensor = start + self.body(2 * images - 1) / 4
        return result


class PerceptualLoss(nn.Module):
    """Distance between the features of a fixed, random convolutional network, at three scales.

    It stands in for VGG's, which would need a download. Like VGG's, it weighs texture above exact colour.
    """

    def __init__(self, channels: int, width: int = 16) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Conv2d(n, width, 3) for n in (channels, width, width))
        self.requires_grad_(False)

    def forward(self, made: Tensor, wanted: Tensor) -> Tensor:
        features, distances = torch.cat([made, wanted]) - 0.5, []
        for layer in self.layers:
            features = (2.5 * layer(features)).relu()
            distances.append(F.mse_loss(*features.chunk(2)))
            features = F.avg_pool2d(F.pad(features, (1, 1, 1, 1), "replicate"), 2)
        return torch.stack(distances).mean()
